//! A listener that admits only the holders of its invitation, over QUIC or TLS on TCP.

use std::collections::VecDeque;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use dbg_protocol::frame::Pipe;
use futures_util::FutureExt;
use futures_util::future::select_ok;
use rustix::process::{Resource, getrlimit};
use serde::{Deserialize, Serialize};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::task::AbortHandle;
use tokio::time::{sleep, timeout};
use tokio_rustls::{TlsAcceptor, TlsConnector};
use tokio_util::task::AbortOnDropHandle;

use super::quic;
use super::tls::{Identity, SERVER_NAME};
use crate::environment::host_name;

/// QUIC has this long to get through before TCP is tried beside it.
const QUIC_HEAD_START: Duration = Duration::from_millis(300);
/// Ample for a handshake between nodes that are starting thousands of processes.
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(20);

const MAX_HANDSHAKES: u64 = 4096;

pub struct Door {
    pub invitation: Invitation,
    guests: UnboundedReceiver<Pipe>,
    _listener: AbortOnDropHandle<()>,
}

/// A secret: whoever has it may come in.
#[derive(Clone, Serialize, Deserialize)]
pub struct Invitation {
    pub host: String,
    addresses: Vec<IpAddr>,
    udp_port: u16,
    tcp_port: u16,
    pub fingerprint: String,
    guest: Identity,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Reach {
    ThisHost,
    Cluster,
}

impl Door {
    pub async fn open(reach: Reach) -> Result<Self> {
        let (host, guest) = (Identity::generate()?, Identity::generate()?);
        let tls = Arc::new(host.serve(guest.fingerprint())?);
        let addresses = own_addresses(reach)?;
        let bound = match reach {
            Reach::ThisHost => SocketAddr::new(addresses[0], 0),
            Reach::Cluster => any_port(addresses[0]),
        };
        let udp = quic::listen(bound, tls.clone()).context("cannot open a UDP port")?;
        let tcp = TcpListener::bind(bound).await.context("cannot open a TCP port")?;
        let invitation = Invitation {
            host: host_name(),
            addresses,
            udp_port: udp.local_addr()?.port(),
            tcp_port: tcp.local_addr()?.port(),
            fingerprint: host.fingerprint(),
            guest,
        };
        let (admitted, guests) = unbounded_channel();
        let listener = tokio::spawn(listen(udp, tcp, tls.into(), admitted));
        Ok(Self { invitation, guests, _listener: AbortOnDropHandle::new(listener) })
    }

    pub async fn accept(&mut self) -> Pipe {
        self.guests.recv().await.expect("the listener runs as long as the door exists")
    }
}

async fn listen(udp: quinn::Endpoint, tcp: TcpListener, tls: TlsAcceptor, admitted: UnboundedSender<Pipe>) {
    // Strangers must not use up the descriptors. The oldest go, since a guest's handshake is quick.
    let mut over_tcp = VecDeque::<AbortHandle>::new();
    loop {
        let (handshake, has_descriptor) = tokio::select! {
            Some(incoming) = udp.accept() => (quic::accept(incoming).boxed(), false),
            accepted = tcp.accept() => {
                let Ok((socket, _)) = accepted else {
                    // Out of descriptors, most likely; handshakes that time out free some.
                    sleep(QUIC_HEAD_START).await;
                    continue;
                };
                let _ = socket.set_nodelay(true);
                (tls.accept(socket).map(|stream| Ok(Box::new(stream?) as Pipe)).boxed(), true)
            }
        };
        let admitted = admitted.clone();
        let task = tokio::spawn(async move {
            if let Ok(Ok(pipe)) = timeout(HANDSHAKE_TIMEOUT, handshake).await {
                let _ = admitted.send(pipe);
            }
        });
        if has_descriptor {
            over_tcp.retain(|task| !task.is_finished());
            over_tcp.push_back(task.abort_handle());
            let most =
                getrlimit(Resource::Nofile).current.map_or(MAX_HANDSHAKES, |limit| MAX_HANDSHAKES.min(limit / 4));
            over_tcp.drain(..over_tcp.len().saturating_sub(most as usize)).for_each(|task| task.abort());
            // Only then are the descriptors of those closed.
            tokio::task::yield_now().await;
        }
    }
}

impl Invitation {
    pub fn reach(&self) -> Reach {
        if self.addresses.iter().all(IpAddr::is_loopback) { Reach::ThisHost } else { Reach::Cluster }
    }

    /// Tries all addresses at once, since nodes have interfaces that lead nowhere.
    /// The caller must speak first.
    pub async fn dial(&self) -> Result<Pipe> {
        let tls = Arc::new(self.guest.dial(self.fingerprint.clone())?);
        let here = self.host == host_name();
        let mut attempts = Vec::new();
        for &address in self.addresses.iter().filter(|address| here || !address.is_loopback()) {
            attempts.push(quic::dial(any_port(address), (address, self.udp_port).into(), tls.clone()).boxed());
            attempts.push(dial_tcp((address, self.tcp_port).into(), tls.clone().into()).boxed());
        }
        let failed = |cause: String| {
            anyhow!(
                "{} cannot reach {} on UDP port {} or TCP port {} ({cause}); a firewall between them must admit one of the two",
                host_name(),
                self.host,
                self.udp_port,
                self.tcp_port
            )
        };
        if attempts.is_empty() {
            return Err(failed("it has no network address".into()));
        }
        match timeout(HANDSHAKE_TIMEOUT, select_ok(attempts)).await {
            Ok(Ok((pipe, _))) => Ok(pipe),
            Ok(Err(error)) => Err(failed(error.to_string())),
            Err(_) => Err(failed("no answer".into())),
        }
    }
}

async fn dial_tcp(address: SocketAddr, tls: TlsConnector) -> Result<Pipe> {
    sleep(QUIC_HEAD_START).await;
    let socket = TcpStream::connect(address).await?;
    socket.set_nodelay(true)?;
    Ok(Box::new(tls.connect(SERVER_NAME.try_into()?, socket).await?))
}

/// Addresses of one family, loopback first: IPv6 only on a host that has nothing else.
fn own_addresses(reach: Reach) -> Result<Vec<IpAddr>> {
    let mut interfaces = if reach == Reach::Cluster { if_addrs::get_if_addrs()? } else { Vec::new() };
    interfaces.retain(|interface| !interface.is_loopback() && !interface.is_link_local());
    let (v4, v6): (Vec<_>, Vec<_>) = interfaces.iter().map(|interface| interface.ip()).partition(IpAddr::is_ipv4);
    Ok(if v4.is_empty() && !v6.is_empty() {
        [vec![Ipv6Addr::LOCALHOST.into()], v6].concat()
    } else {
        [vec![Ipv4Addr::LOCALHOST.into()], v4].concat()
    })
}

fn any_port(family: IpAddr) -> SocketAddr {
    match family {
        IpAddr::V4(_) => (Ipv4Addr::UNSPECIFIED, 0).into(),
        IpAddr::V6(_) => (Ipv6Addr::UNSPECIFIED, 0).into(),
    }
}

#[cfg(test)]
mod tests {
    use tokio::io::{AsyncReadExt, AsyncWriteExt};

    use super::*;

    /// Whether a byte gets in, with a refusal seen as the end of the caller's pipe.
    async fn gets_in(door: &mut Door, invitation: &Invitation) -> bool {
        let call = async {
            let mut pipe = invitation.dial().await?;
            pipe.write_u8(7).await?;
            pipe.flush().await?;
            anyhow::Ok(pipe.read_u8().await?)
        };
        tokio::select! {
            _ = call => false,
            mut pipe = door.accept() => pipe.read_u8().await.unwrap() == 7,
        }
    }

    #[tokio::test]
    async fn only_the_invited_get_in_and_only_to_the_right_door() {
        let mut door = Door::open(Reach::ThisHost).await.unwrap();
        let silent = std::net::UdpSocket::bind("127.0.0.1:0").unwrap();
        let over_quic = door.invitation.clone();
        let over_tcp = Invitation { udp_port: silent.local_addr().unwrap().port(), ..over_quic.clone() };
        let stranger = Identity::generate().unwrap();
        for invitation in [&over_quic, &over_tcp] {
            assert!(gets_in(&mut door, invitation).await);
            assert!(!gets_in(&mut door, &Invitation { guest: stranger.clone(), ..invitation.clone() }).await);
        }
        assert!(!gets_in(&mut door, &Invitation { fingerprint: stranger.fingerprint(), ..over_quic }).await);
    }
}
