//! The part of `dbg profile test` that runs on the login node.

use anyhow::{Context, Result};
use dbg_protocol::relay::{Check, FromRelay, Site};
use futures_util::SinkExt;
use tokio::io::AsyncWriteExt;

use super::Desktop;
use super::listen::connect_command;
use crate::environment::{self, Variables, host_name};
use crate::gpu::tool::{self, Tool};
use crate::net::card::{self, Folder, Kind};
use crate::net::door::{Door, Reach};

pub async fn run(desktop: &mut Desktop, site: &Site, debugger: Option<&str>) -> Result<()> {
    let mut report = async |name: &str, outcome: Result<String>| {
        desktop
            .send(FromRelay::Checked(Check {
                name: name.into(),
                outcome: outcome.map_err(|error| format!("{error:#}")),
            }))
            .await
    };
    report("shared folder", meet(site).await).await?;
    let variables = environment::after_setup(&site.setup).await;
    let prepared = variables.as_ref().map_or_else(|_| std::env::vars_os().collect(), Variables::clone);
    if !site.setup.is_empty() {
        let outcome = variables
            .map(|_| site.setup.join("; "))
            .map_err(|error| anyhow::anyhow!("{error:#}; correct it with `dbg profile edit`"));
        report("set-up lines", outcome).await?;
    }
    report("debugger", version(debugger, &prepared).await).await?;
    Ok(desktop.send(FromRelay::AllChecked { hint: connect_command(site) }).await?)
}

/// Does what a job does to reach a relay.
async fn meet(site: &Site) -> Result<String> {
    let (folder, mut door) = (Folder::locate(site.shared_dir.as_deref())?, Door::open(Reach::Cluster).await?);
    let card = folder.post(Kind::Local, &door.invitation)?;
    let mut pipe = card::read(&card)?.dial().await?;
    pipe.write_u8(0).await?;
    pipe.flush().await?;
    tokio::time::timeout(std::time::Duration::from_secs(10), door.accept())
        .await
        .context("the relay's port does not answer")?;
    Ok(format!("{} takes cards, and {} takes links", folder.base().display(), host_name()))
}

async fn version(debugger: Option<&str>, variables: &Variables) -> Result<String> {
    let name = debugger.unwrap_or("gdb");
    let Some(path) = tool::find(name, variables) else {
        anyhow::ensure!(debugger.is_none(), tool::not_found(name));
        return Ok(format!(
            "dbg's own engine needs none, but calls and some other expressions do: {}",
            tool::not_found(name)
        ));
    };
    let tool = Tool::examine(path, variables).await;
    let tool = tool.map_err(|error| anyhow::anyhow!("{error:#}; name another with `dbg profile edit --debugger`"))?;
    Ok(format!("{}: {}", tool.path.display(), tool.banner.lines().next().unwrap_or_default()))
}
