//! Stands in for a launcher and for the agents of thousands of ranks, behind a real session.
//! Link it as `mpirun`, and run `dbg ./mpirun -n N PROGRAM`. Each `continue` leads to the next scene.
//! Any expression gives the number of steps so far, and at `lose(N)` the agent of node N ends.

use std::sync::LazyLock;

use anyhow::Result;
use dbg_protocol::action::{Action, Location, Motion, Query, Trigger};
use dbg_protocol::agent::{FromAgent, ToAgent};
use dbg_protocol::answer::{Answer, Binding, Stack, Thread};
use dbg_protocol::session::{Origin, Output};
use dbg_protocol::state::{Frame, Place, Reason, SourceLine, State, Stop};
use dbg_protocol::variable::{Inspection, Parts, Path, Variable};
use dbg_protocol::{Groups, Rank, RankSet};
use dbg_server::agent::Uplink;
use dbg_server::ticket::Ticket;
use tokio::sync::Semaphore;

const PER_NODE: u32 = 64;
const SOURCE: &str = include_str!("ocean.c");

fn at(function: &str, marker: &str) -> Frame {
    static PATH: LazyLock<String> =
        LazyLock::new(|| std::env::current_dir().unwrap().join("ocean.c").display().to_string());
    static MARKERS: LazyLock<Vec<&str>> =
        LazyLock::new(|| SOURCE.lines().map(|line| line.trim_end_matches(" */").rsplit(' ').next().unwrap()).collect());
    let line = MARKERS.iter().position(|own| *own == marker).unwrap() as u32 + 1;
    Frame {
        function: Some(function.into()),
        source: Some(SourceLine { path: PATH.clone(), line, folders: 0 }),
        ..Frame::default()
    }
}

#[derive(Clone, Copy)]
struct Simulated {
    rank: Rank,
    size: u32,
    scene: u32,
    steps: u32,
}

impl Simulated {
    /// In the second scene one rank crashes, its neighbours wait for it, and all others wait for those.
    fn stop(self) -> (Reason, Stack) {
        let (culprit, main) = (self.size * 2 / 3, at("main", "SOLVE"));
        let inside = |name: &str| Frame {
            function: Some(name.into()),
            library: Some("libmpi.so.40".into()),
            ..Frame::default()
        };
        let (reason, frames) = match (self.scene, self.rank.abs_diff(culprit)) {
            (0, _) => (Reason::Start, vec![at("main", "START")]),
            (1, _) => (Reason::Step, vec![at("solve", ["REDUCE", "EXCHANGE", "RELAX"][self.steps as usize % 3]), main]),
            (_, 0) => {
                let reason =
                    Reason::Signal { name: "SIGSEGV".into(), meaning: "Segmentation fault".into(), fatal: true };
                (reason, vec![at("relax", "UPDATE"), at("solve", "RELAX"), main])
            }
            (_, 1..=3 | 61..=67 | 125..=131) => {
                (Reason::Paused, vec![inside("MPI_Waitall"), at("exchange", "WAIT"), at("solve", "EXCHANGE"), main])
            }
            _ => (Reason::Paused, vec![inside("MPI_Allreduce"), at("solve", "REDUCE"), main]),
        };
        (reason, Stack { home: frames[0].source.is_none().into(), frames, truncated: false })
    }

    fn state(self) -> State {
        let (reason, stack) = self.stop();
        let place = Place { thread: 1, frame: stack.frames[stack.home as usize].clone(), ..Place::default() };
        State::Stopped(
            Stop { reason, place, inside: stack.frames[0].function.clone().filter(|_| stack.home > 0) }.into(),
        )
    }

    fn variables(self) -> Vec<Variable> {
        let wave =
            (f64::from(self.rank) * 19.0 / f64::from(self.size)).sin() + f64::from(self.rank * 7919 % 100) / 250.0;
        let residual = match self.rank {
            rank if rank == self.size * 2 / 3 => "nan".into(),
            rank if rank == self.size / 5 => "0.917".into(),
            _ => format!("{:.6}", 0.0031 + wave / 2000.0),
        };
        let values = [
            ("step", (41 + self.steps / 3).to_string()),
            ("steps", "500".into()),
            ("residual", residual),
            ("rank", self.rank.to_string()),
            ("depth", if self.rank < self.size / 4 { "12" } else { "40" }.into()),
        ];
        let variable = |(name, value): (&str, String)| Variable {
            name: name.into(),
            value,
            type_name: "double".into(),
            path: Some(Path::of(name.into())),
            parts: Parts::None,
        };
        values.map(variable).into()
    }

    fn answer(self, query: &Query) -> Answer {
        let tree = |variables| Answer::Tree { variables, more: false };
        match query.bare() {
            Query::Stack { .. } => Answer::Stack(self.stop().1),
            Query::Evaluate { .. } => Answer::Value { text: self.steps.to_string(), more: None },
            Query::Addresses { .. } => Answer::Addresses(Vec::new()),
            Query::Threads => {
                let thread = Thread { name: "ocean".into(), frame: self.stop().1.frames.into_iter().next(), gpu: None };
                Answer::Threads { selected: 1, threads: vec![(RankSet::one(1), thread)] }
            }
            Query::Inspect(Inspection::Locals) => tree(self.variables()),
            Query::Inspect(Inspection::Expression(name)) => {
                tree(self.variables().into_iter().filter(|own| own.name == *name).collect())
            }
            _ => Answer::Failed("that is not simulated".into()),
        }
    }
}

async fn agent(ticket: &Ticket, node: u32, size: u32, dialling: &Semaphore) -> Result<()> {
    let turn = dialling.acquire().await?;
    let (Uplink { mut incoming, outgoing: link, flushed }, _) =
        dbg_server::agent::connect(ticket, format!("c{node:03}")).await?;
    drop(turn);
    let first = node * PER_NODE;
    let mut ranks: Vec<_> =
        (first..size.min(first + PER_NODE)).map(|rank| Simulated { rank, size, scene: 0, steps: 0 }).collect();
    let mut bindings = Vec::new();
    for own in &ranks {
        link.send(FromAgent::Arrived { rank: own.rank, size: Some(size) })?;
    }
    link.send(FromAgent::States(ranks.iter().map(|own| (RankSet::one(own.rank), own.state())).collect()))?;
    while let Some(message) = incoming.recv().await {
        let (id, asked, action) = match message {
            ToAgent::Act(id, asked, action) => (id, asked, action),
            ToAgent::End { .. } => break,
            _ => continue,
        };
        let answers = match action {
            Action::Ask(Query::Evaluate { expression, .. }) if expression == format!("lose({node})") => return Ok(()),
            Action::Ask(query) => {
                asked.iter().map(|rank| (RankSet::one(rank), ranks[(rank - first) as usize].answer(&query))).collect()
            }
            Action::Resume(motion) => {
                let mut states = Groups::default();
                for own in ranks.iter_mut().filter(|own| asked.contains(own.rank)) {
                    *(if motion == Motion::Continue { &mut own.scene } else { &mut own.steps }) += 1;
                    states.add(&RankSet::one(own.rank), own.state());
                }
                let text = format!("node {node}: tiles read, step {}\n", 41 + ranks[0].steps);
                if motion == Motion::Continue {
                    link.send(FromAgent::Output(Output { origin: Origin::Stdout(first), text }))?;
                }
                link.send(FromAgent::States(states))?;
                Groups::of(asked, Answer::Done)
            }
            Action::AddBreakpoint(id, breakpoint) => {
                let Trigger::Code(Location::Line { line, .. }) = breakpoint.trigger else {
                    panic!("that is not simulated")
                };
                let mut frame = at("solve", "REDUCE");
                frame.source.iter_mut().for_each(|source| source.line = line);
                bindings.push(Binding { id, locations: vec![frame], hits: 0 });
                Groups::of(asked, Answer::Bindings(bindings.clone()))
            }
            Action::ListBreakpoints => Groups::of(asked, Answer::Bindings(bindings.clone())),
            _ => Groups::of(asked, Answer::Done),
        };
        link.send(FromAgent::Answers(id, answers))?;
    }
    drop(link);
    Ok(flushed.await?)
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    // -n N dbg __rank TICKET PROGRAM
    let words: Vec<_> = std::env::args().collect();
    let (size, ticket): (u32, _) = (words[2].parse()?, Ticket::decode(words[5].as_ref())?);
    dbg_server::raise_descriptor_limit();
    std::fs::write("ocean.c", SOURCE)?;
    // Handshakes of thousands at once, all on one processor, would time out.
    let dialling = Semaphore::new(16);
    let nodes = (0..size.div_ceil(PER_NODE)).map(|node| agent(&ticket, node, size, &dialling));
    futures_util::future::try_join_all(nodes).await.map(drop)
}
