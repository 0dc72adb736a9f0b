//! Requests to the debugger host: a process on the login node that runs cuda-gdb for nodes that lack it.
//!
//! Each pipe to it starts with one request.

pub mod service;

use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Result, anyhow};
use dbg_protocol::frame::{self, Duplex, Pipe};
use futures_util::SinkExt;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::gpu::tool::Tool;
use crate::net::door::Invitation;

#[derive(Serialize, Deserialize)]
enum Request {
    /// From the session. The host ends when this pipe does.
    Claim,
    Find(String),
    /// Answered by the file's stamp.
    Look(PathBuf),
    /// Answered by a process id; then the pipe is the debugger's streams.
    Start(PathBuf, Vec<String>),
    Interrupt(u32),
    /// Answered by the path of a private socket; then the pipe leads to the one debugger that connects there.
    Socket,
}

type Stamp = Option<(u64, SystemTime)>;

/// Such a process, as engines know it: they get pipes from it, and see nothing of the network.
#[derive(Clone, Deserialize)]
pub(crate) struct Host(Invitation);

impl Host {
    pub fn name(&self) -> &str {
        &self.0.host
    }
}

async fn ask<T: DeserializeOwned>(host: &Host, request: Request) -> Result<(T, Pipe)> {
    let mut link = frame::link::<Result<T, String>, _>(host.0.dial().await?);
    link.send(request).await?;
    let answer = frame::receive(&mut link).await?.map_err(|cause| anyhow!(cause))?;
    Ok((answer, frame::unframe(link)))
}

/// The host lives until the returned pipe is shut down.
pub async fn claim(invitation: &str) -> Result<Pipe> {
    Ok(ask::<()>(&serde_json::from_str(invitation)?, Request::Claim).await?.1)
}

pub(crate) async fn find(host: &Host, name: &str) -> Result<Option<Tool>> {
    Ok(ask(host, Request::Find(name.into())).await?.0)
}

/// Whether the host has the same file at this path.
pub(crate) async fn sees(host: &Host, path: &Path) -> Result<bool> {
    Ok(ask::<Stamp>(host, Request::Look(path.into())).await?.0 == stamp(path))
}

pub(crate) async fn start(host: &Host, program: &Path, arguments: Vec<String>) -> Result<(u32, Pipe)> {
    ask(host, Request::Start(program.into(), arguments)).await
}

pub(crate) async fn interrupt(host: Host, pid: u32) {
    let _ = ask::<()>(&host, Request::Interrupt(pid)).await;
}

pub(crate) async fn open_socket(host: &Host) -> Result<(String, Pipe)> {
    ask(host, Request::Socket).await
}

fn stamp(path: &Path) -> Stamp {
    path.metadata().ok().and_then(|metadata| Some((metadata.len(), metadata.modified().ok()?)))
}

/// Copies both ways until either side ends.
pub(crate) async fn splice(one: &mut impl Duplex, other: &mut impl Duplex) {
    let ((mut from_one, mut to_one), (mut from_other, mut to_other)) = (tokio::io::split(one), tokio::io::split(other));
    tokio::select! {
        _ = tokio::io::copy(&mut from_one, &mut to_other) => {}
        _ = tokio::io::copy(&mut from_other, &mut to_one) => {}
    }
}
