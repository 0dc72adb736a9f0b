//! The desktop's port for a TPC simulator, at which Habana's extension finds it.

use std::net::Ipv4Addr;
use std::str::FromStr;

use anyhow::{Context, Result};
use dbg_protocol::frame::{self, Pipe};
use dbg_protocol::relay::ToRelay;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

use crate::profile::{Profile, Profiles, Word};
use crate::terminal::note;
use crate::{login, remote};

/// The default of the simulator and of the extension.
pub const PORT: u16 = 4710;

#[derive(Clone)]
pub struct Address {
    host: String,
    port: u16,
}

impl FromStr for Address {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (host, port) = text.split_once(':').map_or((text, Ok(PORT)), |(host, port)| (host, port.parse()));
        let port = port.ok().filter(|&port| port > 0).ok_or("a port is a number from 1 to 65535")?;
        Ok(Self { host: Word::try_from(host.to_owned())?.0, port })
    }
}

impl Address {
    /// Through the login node of a profile, if one is named.
    pub async fn dial(self, profile: Option<&str>) -> Result<std::net::TcpStream> {
        let stream = match profile {
            None => TcpStream::connect((self.host.as_str(), self.port)).await?,
            Some(name) => {
                let (cluster, port) =
                    ((name.to_owned(), Profiles::load()?.get(name)?), Port::open(PORT..=u16::MAX).await?);
                login::open(name, &cluster.1, |_| {}).await?;
                let stream = TcpStream::connect((Ipv4Addr::LOCALHOST, port.number)).await?;
                tokio::task::spawn_local(async move { self.serve(port, Some(cluster)).await });
                stream
            }
        };
        let stream = stream.into_std()?;
        Ok(stream.set_nonblocking(false).map(|()| stream)?)
    }

    async fn serve(&self, port: Port, cluster: Option<(String, Profile)>) -> Result<()> {
        let carry = async |editor| {
            if let Err(error) = connect(editor, self, cluster.as_ref()).await {
                note(&format!("No simulator answers at {}:{}: {error:#}", self.host, self.port));
            }
        };
        port.serve(&carry, |text| note(&text)).await
    }
}

pub struct Port {
    listener: TcpListener,
    pub number: u16,
}

impl Port {
    /// At the first of these numbers that is free.
    pub async fn open(numbers: impl Iterator<Item = u16>) -> Result<Self> {
        anyhow::ensure!(cfg!(target_os = "linux"), "only on Linux can dbg keep other users from a simulator's port");
        for number in numbers {
            if let Ok(listener) = TcpListener::bind((Ipv4Addr::LOCALHOST, number)).await {
                return Ok(Self { listener, number });
            }
        }
        anyhow::bail!("no port is free on this machine for the simulator")
    }

    /// What to tell the user.
    pub fn directions(&self) -> String {
        let settings = match self.number {
            PORT => "its default settings".into(),
            number => format!("\"remote_host\": \"127.0.0.1\", \"remote_port\": \"{number}\""),
        };
        format!("127.0.0.1:{}; attach Habana's TPC extension with {settings}", self.number)
    }

    /// Gives `carry` one connection at a time, and only the user's own. `tell` hears of those that are refused.
    pub async fn serve<F: Future<Output = ()>>(
        &self,
        carry: impl Fn(TcpStream) -> F,
        tell: impl Fn(String),
    ) -> Result<()> {
        let refused = |cause: &str| tell(format!("A connection to port {} was refused: {cause}.", self.number));
        let mut current = None;
        loop {
            tokio::select! {
                // An editor that reconnects has closed its last connection first.
                biased;
                Some(()) = futures_util::future::OptionFuture::from(current.as_mut()) => current = None,
                accepted = self.listener.accept() => match accepted?.0 {
                    stream if !is_own(&stream) => refused("it is not known to be yours"),
                    _ if current.is_some() => refused("an editor is connected already"),
                    stream => {
                        stream.set_nodelay(true)?;
                        current = Some(Box::pin(carry(stream)));
                    }
                },
            }
        }
    }
}

#[cfg(target_os = "linux")]
fn is_own(stream: &TcpStream) -> bool {
    let ends = stream.local_addr().ok().zip(stream.peer_addr().ok());
    ends.is_some_and(|(own, peer)| dbg_server::gpu::tpc::is_own_peer(own, peer))
}

#[cfg(not(target_os = "linux"))]
fn is_own(_: &TcpStream) -> bool {
    false
}

/// `dbg attach --simulator`. The simulator is dialled only when an editor connects.
pub async fn join(address: Address, profile: Option<String>) -> Result<i32> {
    let cluster = profile.map(|name| Profiles::load()?.get(&name).map(|profile| (name, profile))).transpose()?;
    let serve = async {
        if let Some((name, profile)) = &cluster {
            login::open(name, profile, |_| {}).await?;
        }
        // On this machine, the simulator's own port must stay its own.
        let port = Port::open((PORT..=u16::MAX).filter(|&port| cluster.is_some() || port != address.port)).await?;
        println!("{}:{} is at {}. Ctrl-C ends this.", address.host, address.port, port.directions());
        address.serve(port, cluster).await
    };
    tokio::select! {
        result = serve => result.map(|()| 0),
        _ = tokio::signal::ctrl_c() => Ok(0),
    }
}

async fn connect(
    editor: TcpStream,
    Address { host, port }: &Address,
    cluster: Option<&(String, Profile)>,
) -> Result<()> {
    let simulator: Pipe = match cluster {
        Some((name, profile)) => {
            let request = ToRelay::Dial { host: host.clone(), port: *port };
            frame::unframe(remote::join::<(), ()>(login::open(name, profile, |_| {}).await?, request).await?)
        }
        None => Box::new(TcpStream::connect((host.as_str(), *port)).await?),
    };
    let ((mut from_editor, mut to_editor), (mut from_simulator, mut to_simulator)) =
        (editor.into_split(), tokio::io::split(simulator));
    let answer = async {
        let first = from_simulator
            .read_u8()
            .await
            .ok()
            .context("it must be waiting, and the login node must reach its host")?;
        to_editor.write_u8(first).await?;
        let _ = tokio::io::copy(&mut from_simulator, &mut to_editor).await;
        Ok(())
    };
    let ask = async {
        let _ = tokio::io::copy(&mut from_editor, &mut to_simulator).await;
        let _ = to_simulator.shutdown().await;
        tokio::time::sleep(dbg_protocol::tunnel::LINGER).await;
    };
    tokio::select! {
        outcome = answer => outcome,
        () = ask => Ok(()),
    }
}
