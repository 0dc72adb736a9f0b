//! The local socket between the rank wrappers of a node and its agent.
//!
//! Its name is abstract, so it leaves no file, and binding it elects the wrapper that
//! starts the agent. The agent sends its process id or a refusal; the wrapper sends an
//! `Arrival`; the agent answers, with variables for the rank, once it traces the wrapper.

use std::ffi::OsString;
use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::process::{Command, Stdio};

use anyhow::{Result, bail, ensure};
use dbg_protocol::Rank;
use rustix::io::Errno;
use rustix::net::{
    self, AddressFamily, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, SocketAddrUnix, SocketFlags, SocketType,
};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::sys;
use crate::ticket::Ticket;

/// Another user can take a name first, so there are several to try.
const NAMES: u32 = 16;
const CONTROL_BYTES: usize = rustix::cmsg_space!(ScmRights(4));

/// Comes with the descriptors of the rank's output.
#[derive(Serialize, Deserialize)]
pub struct Arrival {
    pub rank: Rank,
    pub size: Option<u32>,
    pub pid: i32,
    /// The executable to wait for, if the command line tells.
    pub program: Option<OsString>,
    /// Whether something before the program may give the rank a GPU.
    pub scripted: bool,
}

pub struct Socket(OwnedFd);

impl Socket {
    pub fn to_agent(ticket: &Ticket) -> Result<Self> {
        let open = || net::socket_with(AddressFamily::UNIX, SocketType::SEQPACKET, SocketFlags::CLOEXEC, None);
        for attempt in 0..NAMES {
            let name = format!("dbg-{}-{}-{attempt}", ticket.fingerprint, ticket.run);
            let address = SocketAddrUnix::new_abstract_name(name.as_bytes())?;
            // The name may be bound but not listened on yet, for the moment between those two calls.
            for _ in 0..500 {
                let listener = open()?;
                if net::bind(&listener, &address).is_ok() {
                    net::listen(&listener, i32::MAX)?;
                    start_agent(ticket, listener)?;
                }
                let socket = Self(open()?);
                match net::connect(&socket.0, &address) {
                    Ok(()) if socket.is_own_user() => return Ok(socket),
                    Ok(()) => break,
                    Err(Errno::CONNREFUSED | Errno::INTR) => std::thread::sleep(std::time::Duration::from_millis(10)),
                    Err(error) => return Err(error.into()),
                }
            }
        }
        bail!("another user holds all the names of its socket")
    }

    /// The next wrapper of this user.
    pub fn accept(listener: impl AsFd) -> io::Result<Self> {
        loop {
            let socket = Self(net::accept_with(&listener, SocketFlags::CLOEXEC)?);
            if socket.is_own_user() {
                return Ok(socket);
            }
        }
    }

    pub fn send(&self, message: &impl Serialize, descriptors: &[BorrowedFd]) -> Result<()> {
        let mut space = [MaybeUninit::uninit(); CONTROL_BYTES];
        let mut control = SendAncillaryBuffer::new(&mut space);
        control.push(SendAncillaryMessage::ScmRights(descriptors));
        net::sendmsg(&self.0, &[IoSlice::new(&serde_json::to_vec(message)?)], &mut control, SendFlags::NOSIGNAL)?;
        Ok(())
    }

    pub fn receive<T: DeserializeOwned>(&self) -> Result<(T, Vec<OwnedFd>)> {
        let mut space = [MaybeUninit::uninit(); CONTROL_BYTES];
        let mut control = RecvAncillaryBuffer::new(&mut space);
        let mut bytes = vec![0; 32 << 10];
        let receive =
            || net::recvmsg(&self.0, &mut [IoSliceMut::new(&mut bytes)], &mut control, RecvFlags::CMSG_CLOEXEC);
        let length = rustix::io::retry_on_intr(receive)?.bytes;
        ensure!(length > 0, Closed);
        let mut descriptors = Vec::new();
        for message in control.drain() {
            if let RecvAncillaryMessage::ScmRights(received) = message {
                descriptors.extend(received);
            }
        }
        Ok((serde_json::from_slice(&bytes[..length])?, descriptors))
    }

    fn is_own_user(&self) -> bool {
        net::sockopt::socket_peercred(&self.0).is_ok_and(|peer| peer.uid == rustix::process::geteuid())
    }
}

#[derive(Debug)]
pub struct Closed;

impl std::fmt::Display for Closed {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str("the link between rank and agent closed")
    }
}

/// The listener travels as the agent's standard input.
fn start_agent(ticket: &Ticket, listener: OwnedFd) -> io::Result<()> {
    let mut agent = Command::new(std::env::current_exe()?);
    agent.arg(crate::role::AGENT).arg(ticket.encode()).env_remove("LD_PRELOAD");
    agent.stdin(listener).stdout(Stdio::null()).stderr(Stdio::null());
    sys::process::as_orphan(&mut agent);
    // Where SIGCHLD is ignored, there is nothing to reap.
    drop(agent.spawn()?.wait());
    Ok(())
}
