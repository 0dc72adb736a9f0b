//! The editor sends whole lists of breakpoints. The job keeps one table, which other front ends change too.

use std::collections::{BTreeMap, HashMap};

use anyhow::{Context, Result, bail, ensure};
use dbg_protocol::RankSet;
use dbg_protocol::action::{
    Access, Breakpoint, BreakpointChange, BreakpointId, Location, Mishap, Query, Scene, Trigger,
};
use dbg_protocol::answer::Answer;
use dbg_protocol::session::{Command, Reply};
use dbg_protocol::state::State;
use futures_util::future::join_all;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::variables::Named;
use super::{Adapter, memory, wire};
use crate::console::parse::checked;
use crate::hub::{Placed, refusal};
use crate::show;

#[derive(Default)]
pub struct Owned {
    /// By a source's path, or else by the request's name: what the editor has asked for, and what that became.
    lists: HashMap<String, Vec<(Wanted, BreakpointId)>>,
    /// As the editor has been told.
    told: BTreeMap<BreakpointId, Value>,
}

impl Owned {
    pub fn throws(&self) -> Vec<BreakpointId> {
        self.lists.get("setExceptionBreakpoints").into_iter().flatten().map(|(_, id)| *id).collect()
    }
}

#[derive(Deserialize)]
pub struct Request {
    source: Option<Value>,
    #[serde(default)]
    breakpoints: Vec<Wanted>,
    #[serde(default)]
    filters: Vec<String>,
}

/// A breakpoint of any kind.
#[derive(Clone, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Wanted {
    line: Option<u32>,
    name: Option<String>,
    instruction_reference: Option<String>,
    offset: i64,
    data_id: Option<String>,
    access_type: Option<String>,
    condition: Option<String>,
    hit_condition: Option<String>,
    log_message: Option<String>,
    #[serde(skip)]
    filter: String,
}

#[derive(Serialize, Deserialize)]
struct DataId {
    ranks: String,
    scene: Scene,
    expression: String,
}

fn given(text: &Option<String>) -> Option<&str> {
    text.as_deref().filter(|text| !text.trim().is_empty())
}

impl Wanted {
    fn breakpoint(&self, file: Option<&str>, line_shift: u32) -> Result<Breakpoint> {
        let trigger = match self {
            Self { line: Some(line), .. } => {
                let location = Location::Line { file: file.map(String::from), line: line.saturating_add(line_shift) };
                match given(&self.log_message).map(log_format).transpose()? {
                    Some((format, arguments)) => Trigger::Log { location, format, arguments },
                    None => Trigger::Code(location),
                }
            }
            Self { name: Some(name), .. } => Trigger::Code(crate::console::parse::location(&checked(name)?)?),
            Self { instruction_reference: Some(reference), offset, .. } => {
                Trigger::Code(Location::Address(format!("{:#x}", memory::address(reference, *offset)?)))
            }
            Self { data_id: Some(id), access_type, .. } => {
                let DataId { expression, .. } = serde_json::from_str(id)?;
                let access = match access_type.as_deref() {
                    Some("read") => Access::Read,
                    Some("readWrite") => Access::Any,
                    _ => Access::Write,
                };
                // A variable's watchpoint ends with its frame. That of a part needs none for the way there.
                Trigger::Data {
                    pinned: expression.contains(['[', '(', '.', '>', '*', '%']),
                    expression: checked(&expression)?,
                    access,
                }
            }
            Self { filter, .. } if filter == "nan" => Trigger::Arithmetic(vec![Mishap::Nan]),
            _ => Trigger::Throw,
        };
        let hits = given(&self.hit_condition).map_or(Ok(1), hit_count)?;
        Ok(Breakpoint {
            trigger,
            condition: given(&self.condition).map(checked).transpose()?,
            hits,
            threads: None,
            temporary: false,
            enabled: true,
        })
    }
}

fn hit_count(text: &str) -> Result<u32> {
    let (text, extra) = (text.trim(), u32::from(text.trim().starts_with('>') && !text.contains('=')));
    let count = text
        .trim_start_matches(">=")
        .trim_start_matches('>')
        .trim()
        .parse::<u32>()
        .ok()
        .and_then(|count| count.checked_add(extra));
    count
        .filter(|count| (1..=i32::MAX as u32).contains(count))
        .context("a hit count is a number from 1 to 2147483647, from which hit on it stops")
}

/// From `x is {x}`. `{{` and `}}` stand for braces.
fn log_format(message: &str) -> Result<(String, Vec<String>)> {
    let (mut format, mut arguments, mut letters) = (String::new(), Vec::new(), message.chars().peekable());
    while let Some(letter) = letters.next() {
        match letter {
            '{' | '}' if letters.next_if_eq(&letter).is_some() => format.push(letter),
            '{' => {
                ensure!(letters.clone().any(|letter| letter == '}'), "a `{{` in the message is not closed");
                arguments.push(checked(&letters.by_ref().take_while(|&letter| letter != '}').collect::<String>())?);
                format += "%V";
            }
            '%' => format += "%%",
            '"' | '\\' => format.extend(['\\', letter]),
            letter => format.push(if letter.is_control() { ' ' } else { letter }),
        }
    }
    Ok((format + "\\n", arguments))
}

impl Adapter {
    pub fn data_breakpoint_info(&self, named: Named) -> Result<Value> {
        let (handle, path) = self.find(&named)?;
        let Some(expression) = path.as_expression().filter(|own| !own.starts_with('$')) else {
            return Ok(
                json!({"dataId": null, "description": "only a value in memory that an expression reaches can be watched"}),
            );
        };
        let id = DataId { ranks: handle.ranks.to_string(), scene: handle.scene, expression: expression.into() };
        Ok(json!({
            "dataId": serde_json::to_string(&id)?, "description": format!("{expression} on {}", handle.ranks.named()),
            "accessTypes": ["write", "read", "readWrite"], "canPersist": false,
        }))
    }

    pub async fn set_breakpoints(&self, command: &str, request: Request) -> Result<Value> {
        let (mut owned, hub) = (self.breakpoints.lock().await, self.hub()?);
        let file = futures_util::future::OptionFuture::from(request.source.as_ref().map(|source| self.path_of(source)))
            .await
            .transpose()?;
        let wanted = [
            request.breakpoints,
            request
                .filters
                .iter()
                .filter(|filter| ["throw", "nan"].contains(&filter.as_str()))
                .map(|filter| Wanted { filter: filter.clone(), ..Wanted::default() })
                .collect(),
        ]
        .concat();
        let key = file.clone().unwrap_or(command.into());
        let (table, mut old) = (hub.breakpoints().await?, owned.lists.remove(&key).unwrap_or_default());
        let mut taken: Vec<_> = owned.lists.values().flatten().chain(&old).map(|(_, id)| *id).collect();

        let mut plans = Vec::new();
        for wanted in wanted {
            let breakpoint = wanted.breakpoint(file.as_deref(), self.line_shift());
            let kept = old.iter().position(|(other, _)| *other == wanted).map(|index| old.remove(index).1);
            // After a rejoin, the job has it from the editor's last session.
            let is_twin = |placed: &&Placed| {
                !taken.contains(&placed.row.id) && breakpoint.as_ref().is_ok_and(|own| *own == placed.row.breakpoint)
            };
            let there = table.iter().find(|placed| Some(placed.row.id) == kept).or_else(|| table.iter().find(is_twin));
            taken.extend(there.map(|placed| placed.row.id));
            plans.push((wanted, there, breakpoint));
        }
        let spent: Vec<_> =
            old.into_iter().map(|(_, id)| id).filter(|id| table.iter().any(|placed| placed.row.id == *id)).collect();
        owned.told.retain(|id, _| !spent.contains(id));
        let deleted = (!spent.is_empty())
            .then(|| hub.request(RankSet::default(), Command::ChangeBreakpoints(spent, BreakpointChange::Delete)));
        let place = async |(wanted, there, breakpoint): (Wanted, Option<&Placed>, Result<Breakpoint>)| {
            let placed = match there {
                Some(placed) => Ok(placed.clone()),
                None => async { self.add(&wanted, breakpoint?).await }.await,
            };
            (wanted, placed)
        };
        let mut results = Vec::new();
        // A watchpoint is set in the selected frame, so each must wait for the last.
        match command {
            "setDataBreakpoints" => {
                for plan in plans {
                    results.push(place(plan).await)
                }
            }
            _ => results = join_all(plans.into_iter().map(place)).await,
        }
        futures_util::future::OptionFuture::from(deleted).await.transpose()?;

        let mut described = Vec::new();
        for (wanted, placed) in results {
            described.push(match placed {
                Ok(placed) => {
                    owned.lists.entry(key.clone()).or_default().push((wanted, placed.row.id));
                    owned.told.entry(placed.row.id).insert_entry(self.describe(&placed)).get().clone()
                }
                Err(error) => json!({"verified": false, "reason": "failed", "message": format!("{error:#}")}),
            });
        }
        Ok(json!({"breakpoints": described}))
    }

    async fn add(&self, wanted: &Wanted, breakpoint: Breakpoint) -> Result<Placed> {
        let hub = self.hub()?;
        let data: Option<DataId> = wanted.data_id.as_deref().map(serde_json::from_str).transpose()?;
        let ranks = data.as_ref().map_or(Ok(hub.all()), |data| data.ranks.parse()).map_err(anyhow::Error::msg)?;
        if let Some(data) = data {
            self.select(&ranks, data.scene).await?;
            self.console_frame.take();
        }
        match hub.request(ranks, Command::AddBreakpoint(breakpoint)).await? {
            Reply::Breakpoint(row, answers) => {
                refusal(&answers)
                    .unwrap_or_else(|error| wire::output("console", &format!("Breakpoint {}: {error}", row.id)));
                Ok(Placed::new(row, &answers))
            }
            Reply::Answers(answers) => refusal(&answers).and_then(|()| bail!("no rank has taken it")),
            _ => bail!("no rank has taken it"),
        }
    }

    fn describe(&self, placed: &Placed) -> Value {
        let (line, pending) =
            (placed.locations.iter().find_map(|frame| Some(frame.source.as_ref()?.line)), placed.is_pending());
        let message = match () {
            () if pending => Some("That is not in the program, but may be in a library that is loaded later."),
            () => (!placed.row.breakpoint.enabled).then_some("It is disabled, by the command `disable`."),
        };
        json!({
            "id": placed.row.id, "verified": message.is_none(), "reason": pending.then_some("pending"), "message": message,
            "line": line.map(|line| line.saturating_sub(self.line_shift())),
        })
    }

    /// The ranks wait on the first line of their program, and would pass over a breakpoint there.
    pub async fn hit_at_start(&self) -> Result<RankSet> {
        let (hub, mut hit) = (self.hub()?, RankSet::default());
        for Placed { row, locations } in hub.breakpoints().await?.iter() {
            let is_there = |state: &State| matches!(state, State::Stopped(stop) if locations.iter().any(|frame| frame.source.is_some() && frame.source == stop.place.frame.source));
            let mut ranks = &hub.picture().states.ranks_where(is_there) & &row.ranks;
            if ranks.is_empty() || !row.breakpoint.enabled || row.breakpoint.hits > 1 {
                continue;
            } else if let Some(expression) = row.breakpoint.condition.clone() {
                let is_false = |answer: &Answer| matches!(answer, Answer::Value { text, .. } if ["0", "false", ".FALSE."].contains(&text.as_str()));
                ranks -=
                    &hub.ask(ranks.clone(), Query::Evaluate { expression, format: None }).await?.ranks_where(is_false);
            }
            match row.breakpoint.trigger.clone() {
                Trigger::Log { format, arguments, .. } => {
                    let printed = hub.ask(ranks, Query::Format { format, arguments }).await?;
                    printed.iter().for_each(|(ranks, text)| {
                        wire::output("console", &format!("[{ranks}] {}", show::text(text, None)))
                    });
                }
                _ => hit |= &ranks,
            }
        }
        Ok(hit)
    }

    /// Those that have bound, and those that the console or the page has set or deleted.
    pub async fn tell_of_breakpoints(&self) -> Result<()> {
        let mut owned = self.breakpoints.lock().await;
        if !self.life.is_configured() {
            return Ok(());
        }
        let table = self.hub()?.breakpoints().await?;
        let tell = |reason: &str, breakpoint: &Value| {
            wire::event("breakpoint", json!({"reason": reason, "breakpoint": breakpoint}))
        };
        owned
            .told
            .extract_if(.., |id, _| table.iter().all(|placed| placed.row.id != *id))
            .for_each(|(_, old)| tell("removed", &old));
        for placed in table.iter() {
            let (id, mut now) = (placed.row.id, self.describe(placed));
            if let Some(old) = owned.told.get_mut(&id) {
                if std::mem::replace(old, now.clone()) != now {
                    tell("changed", &now);
                }
            } else if let Some(line) = placed.locations.iter().find_map(|frame| frame.source.as_ref())
                && let Some(source) = self.source(line).await
            {
                let wanted = Wanted { line: Some(line.line.saturating_sub(self.line_shift())), ..Wanted::default() };
                owned.lists.entry(self.path_of(&source).await?).or_default().push((wanted, id));
                owned.told.insert(id, now.clone());
                now["source"] = source;
                tell("new", &now);
            }
        }
        Ok(())
    }
}
