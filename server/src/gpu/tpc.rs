//! Habana's TPC simulator, which is its own debugger: dbg gives each rank's a port, and carries its stream.
//!
//! A connection made only to test the port might be the only one that the simulator takes.
//! So the kernel's table of sockets tells when it waits.

use std::collections::HashMap;
use std::net::{IpAddr, Ipv4Addr, SocketAddr, TcpListener};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{self, UnixDatagram};
use std::time::Duration;

use anyhow::{Context, Result};
use dbg_protocol::agent::FromAgent;
use dbg_protocol::tunnel::{self, Parcel, Piece};
use dbg_protocol::{Rank, RankSet};
use procfs::net::{TcpNetEntry, TcpState};
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};

use crate::environment::host_name;

pub(crate) const VARIABLE: &str = "TPC_VSCODE_DEBUG";
pub(crate) const POLL_INTERVAL: Duration = Duration::from_millis(250);
/// Below those that the kernel hands out, one of which could be gone by the time the simulator wants it.
const PORTS: std::ops::Range<u16> = 20000..30000;

pub(crate) struct Simulators {
    session: UnboundedSender<FromAgent>,
    all: HashMap<Rank, Simulator>,
}

struct Simulator {
    port: u16,
    /// Keeps other dbg jobs off the port until the simulator has it.
    _reservation: UnixDatagram,
    address: Option<SocketAddr>,
    connection: Option<(u64, UnboundedSender<Piece>)>,
}

fn sockets() -> impl Iterator<Item = TcpNetEntry> {
    let user = rustix::process::geteuid().as_raw();
    [procfs::net::tcp(), procfs::net::tcp6()].into_iter().flatten().flatten().filter(move |socket| socket.uid == user)
}

/// Whether the other end of a connection within this machine is this user's.
pub fn is_own_peer(own: SocketAddr, peer: SocketAddr) -> bool {
    let plain = |address: SocketAddr| (address.ip().to_canonical(), address.port());
    // A closed socket shows as root's.
    sockets().any(|socket| {
        socket.inode != 0 && [socket.local_address, socket.remote_address].map(plain) == [peer, own].map(plain)
    })
}

/// What to tell of a simulator that other hosts can reach.
pub fn exposure(host: &str, port: u16) -> String {
    format!(
        "the simulator listens on all interfaces of {host}, at port {port}, and asks for no password: other users of the cluster can connect to it"
    )
}

pub fn is_linked_by(program: &std::path::Path) -> bool {
    crate::program::device::DeviceCode::read(program)
        .is_ok_and(|code| code.engine == Some(dbg_protocol::job::Engine::Tpc))
}

impl Simulators {
    pub fn new(session: UnboundedSender<FromAgent>) -> Self {
        Self { session, all: HashMap::new() }
    }

    pub fn reserve(&mut self, rank: Rank) -> Result<u16> {
        let reserve = |port: u16| {
            let name = net::SocketAddr::from_abstract_name(format!("dbg-tpc-{port}")).ok()?;
            let reservation = UnixDatagram::bind_addr(&name).ok()?;
            TcpListener::bind((Ipv4Addr::UNSPECIFIED, port)).ok().map(|_| (port, reservation))
        };
        let (port, _reservation) = PORTS.into_iter().find_map(reserve).context("no port is free for the simulator")?;
        self.all.insert(rank, Simulator { port, _reservation, address: None, connection: None });
        let _ = self.session.send(FromAgent::Simulator(rank, false));
        Ok(port)
    }

    pub fn has(&self, rank: Rank) -> bool {
        self.all.contains_key(&rank)
    }

    pub fn any_to_come(&self) -> bool {
        self.all.values().any(|simulator| simulator.address.is_none())
    }

    pub fn poll(&mut self) {
        let listening: Vec<_> = sockets().filter(|socket| socket.state == TcpState::Listen).collect();
        for (&rank, simulator) in self.all.iter_mut().filter(|(_, simulator)| simulator.address.is_none()) {
            let Some(socket) = listening.iter().find(|socket| socket.local_address.port() == simulator.port) else {
                continue;
            };
            let mut address = socket.local_address;
            if !address.ip().to_canonical().is_loopback() {
                let _ =
                    self.session.send(FromAgent::Remark(RankSet::one(rank), exposure(&host_name(), simulator.port)));
            }
            if address.ip().is_unspecified() {
                address.set_ip(if address.is_ipv4() {
                    Ipv4Addr::LOCALHOST.into()
                } else {
                    IpAddr::from(std::net::Ipv6Addr::LOCALHOST)
                });
            }
            simulator.address = Some(address);
            let _ = self.session.send(FromAgent::Simulator(rank, true));
        }
    }

    pub fn deliver(&mut self, Parcel { rank, connection, piece }: Parcel) {
        let session = self.session.clone();
        let send = move |piece| drop(session.send(FromAgent::Tunnel(Parcel { rank, connection, piece })));
        let Some(simulator) = self.all.get_mut(&rank) else { return send(Piece::Close) };
        let current = simulator.connection.take().filter(|(_, pieces)| !pieces.is_closed());
        simulator.connection = match (piece, current, simulator.address) {
            (Piece::Open, None, Some(address)) => {
                let (pieces, incoming) = unbounded_channel();
                tokio::spawn(async move {
                    match tokio::net::TcpStream::connect(address)
                        .await
                        .and_then(|stream| stream.set_nodelay(true).map(|()| stream))
                    {
                        Ok(stream) => tunnel::carry(stream, incoming, send).await,
                        Err(_) => send(Piece::Close),
                    }
                });
                Some((connection, pieces))
            }
            (Piece::Open, current, _) => {
                send(Piece::Close);
                current
            }
            (Piece::Close, Some((own, _)), _) if own == connection => None,
            (piece, current, _) => {
                if let Some((_, pieces)) = current.as_ref().filter(|(own, _)| *own == connection) {
                    let _ = pieces.send(piece);
                }
                current
            }
        };
    }
}
