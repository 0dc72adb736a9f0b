//! The console's part in debugging accelerators: what nodes ask for, and the ports of TPC simulators.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result, ensure};
use dbg_protocol::Rank;
use dbg_protocol::job::{Need, Provisions};
use dbg_protocol::session::ToSession;
use dbg_protocol::tunnel::{self, Parcel, Piece};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio_util::task::AbortOnDropHandle;

use super::Console;
use crate::simulator::{PORT, Port};
use crate::terminal;

/// From the task of a port.
pub enum FromPort {
    Parcel(Parcel),
    Notice(String),
}

/// A rank keeps its port across restarts.
pub struct Ports {
    open: HashMap<Rank, (Arc<Port>, AbortOnDropHandle<()>)>,
    connections: Arc<Mutex<HashMap<u64, UnboundedSender<Piece>>>>,
    sender: UnboundedSender<FromPort>,
    pub news: UnboundedReceiver<FromPort>,
}

impl Ports {
    pub fn new() -> Self {
        let (sender, news) = unbounded_channel();
        Self { open: HashMap::new(), connections: Arc::default(), sender, news }
    }

    async fn of(&mut self, rank: Rank, index: u32) -> Result<Arc<Port>> {
        if let Some((port, _)) = self.open.get(&rank) {
            return Ok(port.clone());
        }
        let first = PORT.saturating_add(index.try_into().unwrap_or(u16::MAX));
        let port = Arc::new(Port::open(first..=u16::MAX).await?);
        let (served, connections, sender) = (port.clone(), self.connections.clone(), self.sender.clone());
        let task = tokio::spawn(async move {
            let connections = || connections.lock().expect("nothing panics under this lock");
            let sender = &sender;
            let carry = |editor| {
                let (connection, (pieces, incoming)) = (RandomState::new().hash_one(rank), unbounded_channel());
                let send = move |piece| drop(sender.send(FromPort::Parcel(Parcel { rank, connection, piece })));
                connections().retain(|_, pieces| !pieces.is_closed());
                connections().insert(connection, pieces);
                send(Piece::Open);
                tunnel::carry(editor, incoming, send)
            };
            let tell = |text| drop(sender.send(FromPort::Notice(text)));
            if let Err(error) = served.serve(carry, tell).await {
                tell(format!("Port {} is closed: {error:#}", served.number));
            }
        });
        self.open.insert(rank, (port.clone(), AbortOnDropHandle::new(task)));
        Ok(port)
    }

    pub fn deliver(&self, parcel: Parcel) {
        if let Some(pieces) = self.connections.lock().expect("nothing panics under this lock").get(&parcel.connection) {
            let _ = pieces.send(parcel.piece);
        }
    }
}

impl Console {
    pub async fn on_simulator(&mut self, rank: Rank, index: u32) {
        match self.wire.ports.of(rank, index).await {
            Ok(port) => {
                self.screen.simulator(rank, port.number, format!("the TPC simulator waits at {}", port.directions()))
            }
            Err(error) => self.screen.notice(format!("[{rank}] {error:#}")),
        }
    }

    pub fn on_port(&mut self, news: FromPort) {
        match news {
            FromPort::Parcel(parcel) => self.hub.send(ToSession::Tunnel(parcel)),
            FromPort::Notice(text) => self.screen.notice(text),
        }
    }

    pub async fn provide(&mut self, need: Need) {
        let in_words = |error| format!("{error:#}");
        let mut given = Provisions::default();
        self.screen.started();
        self.screen.flush();
        match need {
            Need::Gpu { host, gpus } => given.gpu = Some(choose_gpu(&host, gpus).await.map_err(in_words)),
            Need::DebuggerHost => {
                let host = async { self.cluster.as_ref().context("there is no login node")?.host_debuggers().await };
                given.debugger_host = Some(host.await.map_err(in_words));
            }
        }
        self.hub.send(ToSession::Provide(given));
    }
}

async fn choose_gpu(host: &str, gpus: Vec<String>) -> Result<Option<u32>> {
    let mut choices: Vec<_> = gpus.iter().enumerate().map(|(index, name)| format!("--gpu {index}    {name}")).collect();
    choices.push("--gpu all  all of them, for a program that picks its own; they stop together".into());
    ensure!(
        terminal::can_ask(),
        "there are {} GPUs; choose with one of these:\n  {}",
        gpus.len(),
        choices.join("\n  ")
    );
    let chosen =
        terminal::select(&format!("{host} has {} GPUs. Which should each rank use?", gpus.len()), choices).await?;
    Ok((chosen < gpus.len()).then_some(chosen as u32))
}
