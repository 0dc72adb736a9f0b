//! `dbg why`: an attach that only looks, and asks one question.

use anyhow::{Result, bail};

use crate::connection::Outcome;
use crate::{cli, console};

pub async fn run(cli::Why { running, samples, json }: cli::Why) -> Result<i32> {
    let script = cli::Script { batch: true, json, samples: Some(samples), ..Default::default() };
    let attach = cli::Attach { running, simulator: None, source: Vec::new(), options: Default::default(), script };
    let Outcome::Session(mut connection) = crate::attach(attach).await? else { bail!("there is no job to look at") };
    connection.acceptance.only_observes = true;
    console::run(*connection, Vec::new()).await
}
