//! Listing and selecting threads, of the host and of GPUs.

use anyhow::{Context, Result, ensure};
use dbg_protocol::answer::{Answer, Thread};
use dbg_protocol::ranks::ThreadSet;
use dbg_protocol::state::{Place, State};

use super::mi::Value;
use super::process::optional;
use super::rank::Debuggee;
use super::{cuda, oneapi};
use crate::engine::selection::merged;
use crate::engine::words;

impl Debuggee {
    pub async fn all_stacks(&mut self, depth: u32) -> Result<Answer> {
        let mut stacks = Vec::new();
        if self.thread == cuda::THREAD {
            stacks.push((cuda::THREAD, self.stack(cuda::THREAD, depth).await?));
        }
        for (thread, _) in self.list_threads().await? {
            stacks.push((thread, self.stack(thread, depth).await?));
        }
        Ok(Answer::Stacks(merged(stacks)))
    }

    pub async fn threads(&mut self) -> Result<Answer> {
        let mut threads = Vec::new();
        if self.thread == cuda::THREAD && self.state.is_stopped() {
            let frame = self.frames(cuda::THREAD, 1).await?.first().map(|frame| self.frame(frame));
            let name = self.gpu_place().unwrap_or_default();
            threads.push((cuda::THREAD, Thread { name, frame, gpu: Some(ThreadSet::default()) }));
        }
        for (id, raw) in self.list_threads().await? {
            let mut thread = Thread { name: raw.owned("name"), frame: None, gpu: oneapi::active_lanes(&raw) };
            if thread.gpu.is_some() {
                // There are thousands, so they go without names, which would keep them apart, and are not unwound.
                (thread.name, thread.frame) = (String::new(), Some(self.frame(&raw["frame"])));
            } else if self.state.is_stopped() {
                let (frames, level) = self.frames_to_user_code(id).await?;
                thread.frame = frames.get(level).map(|frame| self.frame(frame));
            }
            threads.push((id, thread));
        }
        Ok(Answer::Threads { selected: self.thread, threads: merged(threads) })
    }

    /// Without those of a GPU that have no work.
    async fn list_threads(&mut self) -> Result<Vec<(u32, Value)>> {
        let Value::List(threads) = self.gdb.call("-thread-info").await?.take("threads") else { return Ok(Vec::new()) };
        let busy = threads.into_iter().filter(|thread| thread.text("state") != Some("unavailable"));
        Ok(busy.filter_map(|thread| Some((thread.number("id")?, thread))).collect())
    }

    pub async fn select_thread(&mut self, thread: u32, lane: Option<u32>) -> Result<Answer> {
        let found = optional(self.frames_to_user_code(thread).await)?;
        let (frames, level) = found.with_context(|| words::no_thread(thread))?;
        let lanes = self.lanes_of(thread).await?;
        if let Some(lane) = lane {
            let lanes = lanes.as_ref().context(words::NO_LANES)?;
            ensure!(lanes.contains(lane), "lane {lane} is not active; these are: {lanes}");
        }
        self.lane = lane.or(lanes.and_then(|lanes| lanes.first()));
        self.enter_thread(thread, &frames, level).await
    }

    pub async fn enter_thread(&mut self, thread: u32, frames: &[Value], level: usize) -> Result<Answer> {
        (self.thread, self.progress.home_level) = (thread, level as u32);
        let answer = self.select(frames.get(level).unwrap_or(&Value::Null)).await?;
        // Steps go by the place of the thread that they move.
        if let (State::Stopped(stop), Answer::Place { place, .. }) = (&mut self.state, &answer) {
            stop.place = Place::clone(place);
        }
        Ok(answer)
    }

    pub fn gpu_place(&self) -> Option<String> {
        if self.thread == cuda::THREAD {
            return Some(self.cuda.coordinates.clone());
        }
        self.lane.map(|lane| format!("lane {lane}"))
    }
}
