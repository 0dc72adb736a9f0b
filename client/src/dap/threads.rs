//! The editor's list of threads. Ranks at one place are one entry, which can be opened to its ranks and their threads.

use std::collections::{BTreeSet, HashMap};

use anyhow::{Context, Result, bail};
use dbg_protocol::action::{FrameChoice, Motion, Query};
use dbg_protocol::answer::Answer;
use dbg_protocol::state::{Reason, State, Stop};
use dbg_protocol::{Rank, RankSet};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Adapter, wire};
use crate::hub::Picture;
use crate::show::{places, rows};

/// So many ranks or threads are listed singly at a time.
const OPENED: usize = 64;

#[derive(Default)]
pub struct List {
    /// By an entry's first rank, so that it keeps its number as it moves.
    ids: HashMap<(Kind, Rank), u64>,
    /// As the editor has been told.
    entries: Vec<Entry>,
    opened_ranks: RankSet,
    opened_threads: RankSet,
    /// The entry that the user has last set running.
    moved: Option<Entry>,
    /// Whether a stop has been shown since then.
    has_stopped: bool,
    lead: Option<u64>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Kind {
    Group,
    Rank,
    Thread(u32),
}

#[derive(Clone, PartialEq)]
pub struct Entry {
    id: u64,
    name: String,
    kind: Kind,
    pub ranks: RankSet,
    /// Of its first rank.
    stop: Option<Stop>,
}

impl Entry {
    pub fn thread(&self) -> Option<u32> {
        if let Kind::Thread(thread) = self.kind { Some(thread) } else { None }
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Aim {
    thread_id: u64,
    #[serde(default)]
    single_thread: bool,
}

impl List {
    fn entry(&mut self, kind: Kind, ranks: RankSet, name: String, stop: Option<Stop>) -> Entry {
        let next = self.ids.len() as u64 + 1;
        Entry { id: *self.ids.entry((kind, ranks.first().unwrap_or(0))).or_insert(next), name, kind, ranks, stop }
    }

    /// The focus keeps apart from the rest, since the buttons act on it.
    fn groups(&mut self, picture: &Picture) -> Vec<Entry> {
        let alive = picture.states.only(&picture.states.ranks_where(State::is_alive));
        let place = |state: &State| {
            state
                .stop()
                .cloned()
                .map(|stop| (stop.place.frame, stop.place.thread, stop.place.gpu, stop.reason.is_fault()))
        };
        let mut sets = Vec::new();
        for share in [&picture.focus, &(&picture.all - &picture.focus)] {
            sets.extend(alive.only(share).map(place).iter().map(|(ranks, _)| ranks.clone()));
        }
        let group = |ranks: RankSet| {
            let stop = stop_of_first(picture, &ranks);
            let place = stop
                .as_ref()
                .map(|stop| format!("{}{}", places::thread_prefix(&stop.place), places::frame(&stop.place.frame)));
            let noun = if ranks.len() == 1 { "rank" } else { "ranks" };
            let name = format!(
                "{noun} {}{}",
                rows::brief(&ranks),
                place.map(|place| format!(": {place}")).unwrap_or_default()
            );
            self.entry(Kind::Group, ranks, name, stop)
        };
        sets.into_iter().map(group).collect()
    }
}

fn stop_of_first(picture: &Picture, ranks: &RankSet) -> Option<Stop> {
    picture.states.only(&RankSet::one(ranks.first()?)).into_iter().next()?.1.stop().cloned()
}

/// For what the editor has been answered before it is done.
pub fn report_failure<T>(task: impl Future<Output = Result<T>> + 'static) {
    tokio::task::spawn_local(async {
        task.await.map_err(|error| wire::output("important", &format!("{error:#}"))).map(drop)
    });
}

impl Adapter {
    pub fn entry(&self, id: u64) -> Result<Entry> {
        self.list.borrow().entries.iter().find(|entry| entry.id == id).cloned().context("those ranks have moved on")
    }

    /// Brings the list up to date, and tells whether it has changed.
    async fn regroup(&self) -> Result<bool> {
        let hub = self.hub()?;
        let mut with_threads = self.list.borrow().opened_threads.clone();
        with_threads |= &Some(hub.focus()).filter(|focus| focus.len() == 1).unwrap_or_default();
        let wanted = &with_threads & &hub.picture().stopped();
        let threads = if wanted.is_empty() { Default::default() } else { hub.look(&wanted, Query::Threads).await? };

        let (picture, list, mut entries) = (hub.picture(), &mut *self.list.borrow_mut(), Vec::new());
        for group in list.groups(&picture) {
            let (members, is_lone) = (&group.ranks & &list.opened_ranks, group.ranks.len() == 1);
            let members = if is_lone { group.ranks.clone() } else { members };
            entries.push(group);
            for rank in members.iter() {
                let (one, indent) = (RankSet::one(rank), if is_lone { "" } else { "\u{2003}" });
                let stop = stop_of_first(&picture, &one);
                entries.extend(
                    (!is_lone).then(|| list.entry(Kind::Rank, one.clone(), format!("↳ rank {rank}"), stop.clone())),
                );
                let Some((_, Answer::Threads { threads, .. })) =
                    threads.only(&one).into_iter().next().filter(|_| stop.is_some())
                else {
                    continue;
                };
                let count: u32 = threads.iter().map(|(ids, _)| ids.len()).sum();
                for (ids, thread) in threads.iter().filter(|_| count > 1) {
                    let singly = thread.gpu.is_none() && count as usize <= OPENED;
                    for ids in if singly { ids.iter().map(RankSet::one).collect() } else { vec![ids.clone()] } {
                        let name = format!("{indent}↳ {}", places::thread(&ids, thread, false).trim());
                        entries.push(list.entry(
                            Kind::Thread(ids.first().unwrap_or(1)),
                            one.clone(),
                            name,
                            stop.clone(),
                        ));
                    }
                }
            }
        }
        let ids = |entries: &[Entry]| entries.iter().map(|entry| entry.id).collect::<BTreeSet<_>>();
        let (old, new) = (ids(&list.entries), ids(&entries));
        for (reason, ids) in [("exited", &old - &new), ("started", &new - &old)] {
            ids.into_iter().for_each(|id| wire::event("thread", json!({"reason": reason, "threadId": id})));
        }
        Ok(std::mem::replace(&mut list.entries, entries) != list.entries)
    }

    pub async fn threads(&self) -> Result<Value> {
        if self.hub.get().is_some() {
            self.regroup().await?;
        }
        let entries = &self.list.borrow().entries;
        Ok(
            json!({"threads": Value::from_iter(entries.iter().map(|entry| json!({"id": entry.id, "name": entry.name})))}),
        )
    }

    /// A large group opens a page of ranks at a time.
    pub async fn open_entry(&self, aim: Aim) -> Result<Value> {
        let ranks = self.entry(aim.thread_id)?.ranks;
        {
            let list = &mut *self.list.borrow_mut();
            match ranks.len() {
                1 => list.opened_threads |= &ranks,
                _ => list.opened_ranks |= &(&ranks - &list.opened_ranks).iter().take(OPENED).collect(),
            }
        }
        self.on_selection().await.map(|()| Value::Null)
    }

    pub async fn close_entries(&self) -> Result<Value> {
        {
            let list = &mut *self.list.borrow_mut();
            (list.opened_ranks, list.opened_threads) = Default::default();
        }
        self.on_selection().await.map(|()| Value::Null)
    }

    /// A group in focus stands for the whole focus, as in the console. Any other entry stands for itself.
    fn aimed(&self, aim: &Aim) -> Result<(Entry, RankSet)> {
        let (entry, focus) = (self.entry(aim.thread_id)?, self.hub()?.focus());
        let is_focus = entry.kind == Kind::Group && !aim.single_thread && (&entry.ranks - &focus).is_empty();
        Ok((entry.clone(), if is_focus { focus } else { entry.ranks }))
    }

    pub fn resume(&self, aim: Aim, motion: Motion) -> Result<Value> {
        let (hub, (entry, ranks)) = (self.hub()?, self.aimed(&aim)?);
        let (picture, is_continue) = (hub.picture(), motion == Motion::Continue);
        // These go ahead of the motion without waiting. It starts from the entry's own thread and frame.
        match (entry.thread(), &picture.frames.ranks() & &ranks) {
            (Some(thread @ 1..), _) if !is_continue => drop(hub.ask(ranks.clone(), Query::SelectThread(thread, None))),
            (_, moved) if !moved.is_empty() => drop(hub.ask(moved, Query::SelectFrame(FrameChoice::FromHome(0)))),
            _ => {}
        }
        let all = (&picture.stopped() - &ranks).is_empty();
        report_failure(hub.resume(ranks, motion));
        self.list.borrow_mut().moved = Some(entry);
        Ok(if is_continue { json!({"allThreadsContinued": all}) } else { Value::Null })
    }

    pub fn pause(&self, aim: Aim) -> Result<Value> {
        let hub = self.hub()?;
        // The editor may not have listed the threads since the ranks were set running.
        report_failure(hub.pause(self.aimed(&aim).map_or_else(|_| hub.focus(), |(_, ranks)| ranks)));
        self.list.borrow_mut().has_stopped = false;
        Ok(Value::Null)
    }

    pub async fn on_resumed(&self, ranks: &RankSet) -> Result<()> {
        self.handles.borrow_mut().forget(ranks);
        self.console_frame.take();
        let others_stay = {
            let list = &mut *self.list.borrow_mut();
            list.has_stopped = false;
            let (moving, staying): (Vec<_>, Vec<_>) = list
                .entries
                .iter()
                .filter(|entry| entry.stop.is_some())
                .partition(|entry| (&entry.ranks - ranks).is_empty());
            for entry in moving.iter().take(if staying.is_empty() { 1 } else { usize::MAX }) {
                wire::event("continued", json!({"threadId": entry.id, "allThreadsContinued": staying.is_empty()}));
            }
            !staying.is_empty() || list.entries.is_empty()
        };
        // A rank that was picked from a group leaves it.
        if others_stay && self.life.is_configured() {
            self.regroup().await?;
        }
        Ok(())
    }

    pub async fn on_stopped(&self, ranks: &RankSet, faults: &RankSet) -> Result<()> {
        if !self.life.is_configured() || self.go_on().await? {
            return Ok(());
        }
        self.regroup().await?;
        let (lead, keeps_focus) = {
            let list = &mut *self.list.borrow_mut();
            let (moved, lead) = (list.moved.as_ref(), list.lead);
            let interest = |entry: &&Entry| {
                let is_new = !(&entry.ranks & ranks).is_empty();
                let is_event = matches!(
                    entry.stop.as_ref().map(|stop| &stop.reason),
                    Some(Reason::Breakpoint(_) | Reason::Watchpoint { .. })
                );
                let is_moved = moved.is_some_and(|moved| moved.id == entry.id);
                let has_moved =
                    moved.and_then(|moved| moved.ranks.first()).is_some_and(|rank| entry.ranks.contains(rank));
                (!(&entry.ranks & faults).is_empty(), is_new, is_event, is_moved, has_moved, lead == Some(entry.id))
            };
            let Some(lead) = list.entries.iter().rev().filter(|entry| entry.stop.is_some()).max_by_key(interest) else {
                return Ok(());
            };
            (lead.clone(), std::mem::replace(&mut list.has_stopped, true) && faults.is_empty())
        };
        self.announce(&lead, keeps_focus).await
    }

    /// The editor follows a new focus or thread, and otherwise stays where it is.
    pub async fn on_selection(&self) -> Result<()> {
        let before = self.list.borrow().lead.and_then(|id| self.entry(id).ok());
        if !self.life.is_configured() || !self.regroup().await? {
            return Ok(());
        }
        let first = self.list.borrow().entries.iter().find(|entry| entry.stop.is_some()).cloned();
        let focus = self.hub()?.focus();
        let same = before.filter(|before| {
            !(&before.ranks & &focus).is_empty() && self.entry(before.id).is_ok_and(|now| now == *before)
        });
        match (same, first) {
            (Some(same), _) => self.announce(&same, false).await,
            (_, Some(first)) => self.announce(&first, false).await,
            _ => Ok(()),
        }
    }

    async fn announce(&self, lead: &Entry, keeps_focus: bool) -> Result<()> {
        let throws: Vec<_> = self.breakpoints.lock().await.throws();
        let list = &mut *self.list.borrow_mut();
        list.lead = if keeps_focus { list.lead } else { Some(lead.id) };
        let all = list.entries.iter().all(|entry| entry.stop.is_some());
        let others = list.entries.iter().filter(|entry| !all && entry.id != lead.id);
        for (entry, stop) in [lead].into_iter().chain(others).filter_map(|entry| Some((entry, entry.stop.as_ref()?))) {
            let (words, detail) = places::reason(&stop.reason);
            let (reason, hit) = match stop.reason {
                Reason::Start => ("entry", None),
                Reason::Step | Reason::Returned(_) | Reason::WatchpointOutOfScope(_) => ("step", None),
                Reason::Paused | Reason::Recorded(_) => ("pause", None),
                Reason::Breakpoint(id) => (if throws.contains(&id) { "exception" } else { "breakpoint" }, Some([id])),
                Reason::KernelLaunch => ("breakpoint", None),
                Reason::Watchpoint { id, .. } => ("data breakpoint", Some([id])),
                Reason::Arithmetic(..)
                | Reason::Failed(_)
                | Reason::Signal { .. }
                | Reason::Fault(_)
                | Reason::Exiting { .. } => ("exception", None),
            };
            let description = matches!(reason, "exception").then_some(&words);
            wire::event(
                "stopped",
                json!({
                    "reason": reason, "description": description, "text": detail, "threadId": entry.id, "hitBreakpointIds": hit,
                    "allThreadsStopped": all, "preserveFocusHint": keeps_focus || entry.id != lead.id,
                }),
            );
        }
        Ok(())
    }

    pub fn exception_info(&self, aim: Aim) -> Result<Value> {
        let entry = self.entry(aim.thread_id)?;
        let stop = entry.stop.context("those ranks are running")?;
        let (words, detail) = places::reason(&stop.reason);
        let (id, mode) = match &stop.reason {
            Reason::Signal { name, .. } => (name.as_str(), "unhandled"),
            Reason::Fault(_) | Reason::Exiting { .. } => ("fault", "unhandled"),
            Reason::Failed(_) => ("error", "always"),
            Reason::Arithmetic(..) => ("arithmetic", "always"),
            Reason::Breakpoint(_) => ("throw", "always"),
            _ => bail!("those ranks have not stopped for an exception"),
        };
        let cause = match &stop.reason {
            Reason::Failed(cause) => cause.clone(),
            Reason::Breakpoint(_) => "a C++ exception is thrown".into(),
            _ => words,
        };
        let inside =
            stop.inside.as_ref().map(|call| format!(", inside {}", places::call_name(call))).unwrap_or_default();
        let description = format!(
            "{cause} on {}{inside}{}",
            entry.ranks.named(),
            detail.map(|more| format!("; {more}")).unwrap_or_default()
        );
        Ok(json!({"exceptionId": id, "description": description, "breakMode": mode}))
    }
}
