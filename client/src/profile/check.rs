//! `dbg profile test`

use anyhow::{Context, Result, bail, ensure};
use dbg_protocol::relay::{Check, FromRelay, ToRelay};
use futures_util::{SinkExt, StreamExt};

use super::Profiles;
use crate::login;
use crate::terminal::{harmless, print};

pub async fn test(name: &str) -> Result<()> {
    let profile = Profiles::load()?.get(name)?;
    // A fault of the output is told at the next line.
    let mut relay = login::open(name, &profile, |check| drop(show(check)))
        .await
        .with_context(|| format!("the test of {name} failed"))?;
    relay.send(ToRelay::Check { site: profile.site(), debugger: profile.options.debugger }).await?;
    let mut failed = false;
    loop {
        match relay.next().await {
            Some(Ok(FromRelay::Checked(check))) => {
                failed |= check.outcome.is_err();
                show(&check)?;
            }
            Some(Ok(FromRelay::AllChecked { hint })) => {
                ensure!(!failed, "the test of {name} failed");
                print(&format!("\nIn a job, run `{} COMMAND`. Here, run `dbg listen {name}`.", harmless(&hint)))?;
                return Ok(());
            }
            _ => bail!("the login to the cluster was closed during the test"),
        }
    }
}

fn show(check: &Check) -> Result<()> {
    let verdict = if check.outcome.is_ok() { console::style("passed").green() } else { console::style("FAILED").red() };
    let (Ok(text) | Err(text)) = &check.outcome;
    print(&format!("{verdict}  {:14} {}", harmless(&check.name), harmless(text)))
}
