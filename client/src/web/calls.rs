//! What the page can ask and do.

use anyhow::{Context, Result, bail, ensure};
use dbg_protocol::action::{Breakpoint, BreakpointChange, FrameChoice, Location, Query, Trigger};
use dbg_protocol::answer::{Answer, Stack};
use dbg_protocol::comms::CommsRequest;
use dbg_protocol::session::{Command, Output, Reply};
use dbg_protocol::state::SourceLine;
use dbg_protocol::variable::{Inspection, Path};
use dbg_protocol::{Groups, RankSet};
use serde::Deserialize;
use serde_json::{Value, json};

use super::views::{self, cuda, row, threads};
use super::{arrays, findings, plot};
use crate::console::parse::{self, Order, checked};
use crate::hub::{Hub, Picture, refusal};
use crate::show::rows::{Row, Rows};

const STACK: Query = Query::Stack { depth: 200, all_threads: false };
const PARTS: u32 = 100;
const INSTRUCTIONS: u32 = 60;

#[derive(Deserialize)]
#[serde(tag = "call", rename_all = "camelCase")]
pub enum Call {
    Picture,
    Stacks,
    Source {
        path: String,
    },
    Instructions,
    Threads,
    /// Without a path, the locals.
    Variables {
        path: Option<Path>,
        #[serde(default)]
        first: u64,
    },
    Watch {
        expression: String,
    },
    Plot {
        expression: String,
    },
    Array {
        expression: String,
        chart: arrays::Chart,
    },
    /// What follows `info cuda`.
    Cuda {
        table: String,
        first: u64,
    },
    Communicators,
    /// Without a step, all of them, with only their counts.
    Timeline {
        step: Option<u64>,
    },
    /// A line of the console.
    Command {
        line: String,
    },
    /// Sets one for the focus, or deletes those that are there.
    Breakpoint {
        path: Option<String>,
        line: Option<u32>,
        address: Option<String>,
    },
    /// Focuses on these ranks, and selects the frame that is this far from their outermost.
    Frame {
        ranks: String,
        depth: usize,
    },
}

pub async fn answer(hub: &Hub, call: Call) -> Result<Value> {
    let picture = hub.picture();
    let stopped = &picture.stopped() & &picture.focus;
    let inspect = async |inspection| {
        ensure!(!stopped.is_empty(), "no rank in focus is stopped");
        hub.look(&stopped, Query::Inspect(inspection)).await
    };
    Ok(match call {
        Call::Picture => {
            let (hosts, breakpoints) = tokio::try_join!(hub.hosts(), hub.breakpoints())?;
            views::picture(&picture, &hosts, &breakpoints)
        }
        Call::Stacks => views::stacks(&hub.look(&picture.stopped(), STACK).await?),
        Call::Source { path } => {
            let text = hub.text_of(&path).await?;
            Value::from_iter((1..).map_while(|number| text.line(number)))
        }
        Call::Instructions => {
            let answers = hub
                .look(&RankSet::from_iter(stopped.first()), Query::Instructions { address: None, count: INSTRUCTIONS })
                .await?;
            refusal(&answers)?;
            let Some((_, Answer::Instructions(all))) = answers.into_iter().next() else { return Ok(json!([])) };
            Value::from_iter(all.iter().map(|own| json!({"address": format!("{:#x}", own.address), "symbol": own.symbol, "text": own.text, "current": own.current})))
        }
        Call::Threads => Value::from_iter(hub.look(&stopped, Query::Threads).await?.iter().flat_map(threads)),
        Call::Variables { path, first } => {
            let path = path.map(|path| checked(&path.expression).map(|_| path)).transpose()?;
            let rows = Rows::merge(
                &inspect(path.map_or(Inspection::Locals, |path| Inspection::Parts { path, first, count: PARTS }))
                    .await?,
            )?;
            json!({"rows": Value::from_iter(rows.rows.iter().map(|own| row(own, &stopped))), "next": rows.more.then_some(first + u64::from(PARTS))})
        }
        Call::Watch { expression } => {
            row(&single(&inspect(Inspection::Expression(checked(&expression)?)).await?)?, &stopped)
        }
        Call::Plot { expression } => {
            plot::points(&single(&inspect(Inspection::Expression(checked(&expression)?)).await?)?.values)
        }
        Call::Array { expression, chart } => arrays::draw(hub, &stopped, checked(&expression)?, chart).await?,
        Call::Cuda { table, first } => {
            let Order::Send(Command::Ask(Query::CudaTable { name, filter, .. })) = parse::cuda_table(table.trim())?
            else {
                bail!("that is no table")
            };
            cuda(&hub.look(&stopped, Query::CudaTable { name, filter, first }).await?)
        }
        Call::Communicators => findings::comms(hub, CommsRequest::List).await?,
        Call::Timeline { step } => {
            findings::comms(hub, step.map_or(CommsRequest::Timeline, CommsRequest::Step)).await?
        }
        Call::Command { line } => command(hub, &picture, &line).await.map(|()| Value::Null)?,
        Call::Breakpoint { path, line, address } => {
            let by_line = path.zip(line).map(|(path, line)| Location::Line { file: Some(path), line });
            let by_address = address.as_deref().map(checked).transpose()?.map(Location::Address);
            toggle(hub, &picture, by_line.or(by_address).context("name a line or an address")?)
                .await
                .map(|()| Value::Null)?
        }
        Call::Frame { ranks, depth } => {
            let ranks = &ranks.parse().map_err(anyhow::Error::msg)? & &picture.all;
            ensure!(!ranks.is_empty(), "the job has none of these ranks");
            for (share, answer) in hub.look(&ranks, STACK).await? {
                if let Answer::Stack(Stack { frames, .. }) = answer {
                    drop(hub.ask(
                        share,
                        Query::SelectFrame(FrameChoice::Level(frames.len().saturating_sub(depth + 1) as u32)),
                    ));
                }
            }
            hub.set_focus(ranks, false);
            Value::Null
        }
    })
}

fn single(answers: &Groups<Answer>) -> Result<Row> {
    Rows::merge(answers)?.single().context("it has no value")
}

async fn command(hub: &Hub, picture: &Picture, line: &str) -> Result<()> {
    let focus = picture.focus.clone();
    // Scattered ranks can be longer than a line may be.
    let reply =
        match line.strip_prefix("focus ").map_or_else(|| parse::line(line), |ranks| parse::focus(ranks.trim()))? {
            Order::Focus(ranks) => {
                let ranks = ranks.unwrap_or(picture.all.clone());
                let unknown = &ranks - &picture.all;
                ensure!(unknown.is_empty(), "the job has no {}; it has {}", unknown.named(), picture.all.named());
                hub.set_focus(ranks, false);
                return Ok(());
            }
            Order::Send(Command::Resume { motion, .. }) => return hub.resume(focus, motion).await,
            Order::Send(Command::Pause) => hub.pause(focus).await?,
            Order::Send(
                command @ (Command::Restart
                | Command::Kill
                | Command::Why { .. }
                | Command::Comms(_)
                | Command::Ask(Query::SelectThread(..) | Query::SelectCudaThread(_))),
            ) => hub.request(focus, command).await?,
            _ => bail!("the page does not take this command; type it in the console"),
        };
    if let Reply::Answers(answers) = reply { refusal(&answers) } else { Ok(()) }
}

async fn toggle(hub: &Hub, picture: &Picture, location: Location) -> Result<()> {
    let (table, trigger) = (hub.breakpoints().await?, Trigger::Code(location.clone()));
    let is_at = |source: &SourceLine| location == Location::Line { file: Some(source.path.clone()), line: source.line };
    let there = table.iter().filter(|placed| {
        placed.row.breakpoint.trigger == trigger
            || placed.locations.iter().filter_map(|frame| frame.source.as_ref()).any(is_at)
    });
    let command = match there.map(|placed| placed.row.id).collect::<Vec<_>>() {
        ids if ids.is_empty() => Command::AddBreakpoint(Breakpoint {
            trigger,
            condition: None,
            hits: 1,
            threads: None,
            temporary: false,
            enabled: true,
        }),
        ids => Command::ChangeBreakpoints(ids, BreakpointChange::Delete),
    };
    if let Reply::Answers(answers) = hub.request(picture.focus.clone(), command).await? {
        refusal(&answers)
    } else {
        Ok(())
    }
}

pub fn output(Output { origin, text }: &Output) -> Value {
    let (rank, stream) = origin.parts();
    json!({"rank": rank, "stream": stream, "text": crate::terminal::harmless(text)})
}
