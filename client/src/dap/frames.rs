//! Stacks and sources, and the numbers by which the editor names frames and values.

use std::collections::HashMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use anyhow::{Context, Result, bail};
use dbg_protocol::action::{Query, Scene};
use dbg_protocol::answer::{Answer, Stack};
use dbg_protocol::state::{Frame, SourceLine};
use dbg_protocol::variable::Inspection;
use dbg_protocol::{Rank, RankSet};
use futures_util::future::join_all;
use serde::Deserialize;
use serde_json::{Value, json};

use super::Adapter;
use super::variables::Content;
use crate::hub::{Hub, Whereabouts};
use crate::show::{self, places};
use crate::sources;

const DEPTH: u32 = 200;

#[derive(Default)]
pub struct Handles {
    all: HashMap<u64, Handle>,
    last: u64,
    /// The files that only the cluster has.
    files: HashMap<u64, String>,
    /// The rank whose stack was last shown. Plain addresses are its.
    pub current: Rank,
}

/// A frame on some ranks, or something in it that can be opened.
#[derive(Clone)]
pub struct Handle {
    pub ranks: RankSet,
    pub scene: Scene,
    pub content: Content,
}

impl Handles {
    pub fn add(&mut self, handle: Handle) -> u64 {
        self.last += 1;
        self.all.insert(self.last, handle);
        self.last
    }

    pub fn get(&self, id: u64) -> Result<Handle> {
        self.all.get(&id).cloned().context("those ranks have moved on")
    }

    pub fn get_mut(&mut self, id: u64) -> Option<&mut Handle> {
        self.all.get_mut(&id)
    }

    pub fn forget(&mut self, ranks: &RankSet) {
        self.all.retain(|_, handle| (&handle.ranks & ranks).is_empty());
    }
}

/// Every editor asks these at a stop.
pub fn expect_views(hub: &Hub) {
    let queries = [
        Query::Stack { depth: DEPTH, all_threads: false },
        Query::Addresses { depth: DEPTH },
        Query::Inspect(Inspection::Locals),
    ];
    queries.into_iter().for_each(|query| hub.expect(&query.at(Scene::default())));
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct StackRequest {
    thread_id: u64,
    #[serde(default)]
    start_frame: u32,
    levels: Option<u32>,
}

/// The calls from the home frame to this one.
fn calls(stack: &Stack, frame: i32) -> Option<&[Frame]> {
    let level = stack.home.checked_add_signed(frame)?;
    stack.frames.get(level.min(stack.home) as usize..=level.max(stack.home) as usize)
}

impl Adapter {
    pub async fn stack_trace(&self, request: StackRequest) -> Result<Value> {
        let (hub, entry) = (self.hub()?, self.entry(request.thread_id)?);
        let (first, scene) = (RankSet::from_iter(entry.ranks.first()), Scene { thread: entry.thread(), frame: 0 });
        let levels = request.levels.filter(|&levels| levels > 0).unwrap_or(DEPTH);
        let depth = request.start_frame.saturating_add(levels).min(100_000).next_multiple_of(DEPTH);
        let (stacks, addresses) = tokio::try_join!(
            hub.look(&entry.ranks, Query::Stack { depth, all_threads: false }.at(scene)),
            hub.look(&first, Query::Addresses { depth }.at(scene)),
        )?;
        let stack = match stacks.iter().next() {
            Some((_, Answer::Stack(stack))) => stack,
            Some((_, Answer::Unavailable(_))) | None => return Ok(json!({"stackFrames": [], "totalFrames": 0})),
            Some((_, other)) => bail!("{}", show::text(other, None)),
        };
        let addresses =
            if let Some((_, Answer::Addresses(own))) = addresses.into_iter().next() { own } else { Vec::new() };
        self.handles.borrow_mut().current = first.first().unwrap_or(0);

        let (stacks, addresses) = (&stacks, &addresses);
        let describe = async |(level, frame): (usize, &Frame)| {
            let scene = Scene { frame: level as i32 - stack.home as i32, ..scene };
            // Ranks at one line may have come there by different calls.
            let is_alike = |other: &Answer| matches!(other, Answer::Stack(other) if calls(other, scene.frame) == calls(stack, scene.frame));
            let id = self.handles.borrow_mut().add(Handle {
                ranks: stacks.ranks_where(is_alike),
                scene,
                content: Content::Frame,
            });
            let mut source =
                futures_util::future::OptionFuture::from(frame.source.as_ref().map(|own| self.source(own)))
                    .await
                    .flatten();
            if let Some(source) = source.as_mut().filter(|_| scene.frame < 0) {
                source["presentationHint"] = "deemphasize".into();
            }
            let function = places::call_name(frame.function.as_deref().unwrap_or("??"));
            json!({
                "id": id,
                "name": if source.is_some() { function.into() } else { places::frame(frame) },
                "line": frame.source.as_ref().filter(|_| source.is_some()).map_or(0, |own| own.line.saturating_sub(self.line_shift())),
                "column": u8::from(source.is_some() && self.greeting.borrow()["arguments"]["columnsStartAt1"] != false),
                "presentationHint": (scene.frame < 0).then_some("subtle"),
                "source": source,
                "instructionPointerReference": addresses.get(level).map(|address| format!("{address:#x}")),
            })
        };
        let frames = stack.frames.iter().enumerate().skip(request.start_frame as usize).take(levels as usize);
        let total = stack.frames.len() + if stack.truncated { DEPTH as usize } else { 0 };
        Ok(json!({"stackFrames": join_all(frames.map(describe)).await, "totalFrames": total}))
    }

    /// `None` if no side has the file.
    pub async fn source(&self, source: &SourceLine) -> Option<Value> {
        let name = sources::short_name(source);
        match self.hub.get()?.whereabouts(&source.path).await {
            Whereabouts::Here(path) => Some(json!({"name": name, "path": path.to_string_lossy()})),
            Whereabouts::Cluster => {
                // It is the same in every session, since editors keep it with their breakpoints.
                let reference = BuildHasherDefault::<DefaultHasher>::new().hash_one(&source.path) % i32::MAX as u64 + 1;
                self.handles.borrow_mut().files.insert(reference, source.path.clone());
                Some(
                    json!({"name": name, "path": source.path, "sourceReference": reference, "origin": "the cluster's copy"}),
                )
            }
            Whereabouts::Nowhere => None,
        }
    }

    /// The name that the job has for a source of the editor's.
    pub async fn path_of(&self, source: &Value) -> Result<String> {
        let reference = source["sourceReference"].as_u64().filter(|&reference| reference > 0);
        let known = reference.and_then(|reference| self.handles.borrow().files.get(&reference).cloned());
        match (known, source["path"].as_str()) {
            (Some(path), _) => Ok(path),
            (_, Some(path)) if reference.is_some() => Ok(path.into()),
            (_, Some(path)) => Ok(self.hub()?.remote_name(path).await),
            _ => bail!("that source is not known"),
        }
    }

    pub async fn source_text(&self, arguments: &Value) -> Result<Value> {
        let path = self.path_of(arguments.get("source").unwrap_or(arguments)).await?;
        Ok(json!({"content": String::from_utf8_lossy(&self.hub()?.text_of(&path).await?.bytes)}))
    }
}
