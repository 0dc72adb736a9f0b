//! `dbg why`: an attach that only looks, and asks one question.

use anyhow::{Result, bail};
use dbg_protocol::job::Mode;

use crate::connection::Outcome;
use crate::{cli, console};

pub async fn run(cli::Why { running, samples, json }: cli::Why) -> Result<i32> {
    let script = cli::Script { batch: true, json, samples: Some(samples), ..Default::default() };
    let given = cli::Debugging { script, ..Default::default() };
    let Outcome::Session(mut connection) = crate::attach(running.target(), running.profile, given).await? else {
        bail!("there is no job to look at")
    };
    connection.acceptance.mode = Mode::Observing;
    console::run(*connection, Vec::new()).await
}
