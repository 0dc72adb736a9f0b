//! What gdb-oneapi adds: each tile of a GPU is a further inferior, whose threads have lanes.

use anyhow::Result;
use dbg_protocol::ranks::ThreadSet;

use super::mi::Value;
use super::motion::CONTINUE;
use super::process::optional;
use super::rank::Debuggee;
use super::stops::end_of;
use crate::engine::Family;

/// `None` unless the record, of a thread or a stop, is of a GPU's thread.
pub fn active_lanes(record: &Value) -> Option<ThreadSet> {
    let is_gpu = record.text("target-id").is_some_and(|id| id.starts_with("ZE "));
    lanes(record, "execution-mask").or(is_gpu.then(ThreadSet::default))
}

/// The stop that gdb reports when it has no thread left to wait for.
pub fn nothing_runs() -> Value {
    Value::Tuple(vec![("reason".into(), Value::Text("no-resumed".into()))])
}

fn lanes(record: &Value, mask: &str) -> Option<ThreadSet> {
    record.address(mask).map(|mask| (0..64).filter(|lane| mask >> lane & 1 == 1).collect())
}

impl Debuggee {
    fn is_oneapi(&self) -> bool {
        matches!(self.debugger.family, Family::Oneapi)
    }

    /// Having attached to the GPU, gdb-oneapi resumes the rank in the foreground, and takes no commands meanwhile.
    pub fn listens_while_running(&self) -> bool {
        !self.is_oneapi()
    }

    /// Tells whether the stop is gdb-oneapi's own affair, after which the rank goes on.
    pub async fn is_tile_business(&mut self, stop: &Value) -> Result<bool> {
        if !self.is_oneapi() || !self.state.is_running() {
            return Ok(false);
        }
        if (end_of(stop).is_some() && !self.host_exited) || stop["reason"] == nothing_runs()["reason"] {
            self.gdb.console("inferior 1").await?;
            optional(self.gdb.console("set schedule-multiple on").await)?;
            self.progress.command = CONTINUE.into();
            self.gdb.call(CONTINUE).await?;
            return Ok(true);
        }
        // Its hook and its attaching give stops without a reason. So does the end of an interrupted call.
        let own = stop.text("reason").is_none() && !std::mem::take(&mut self.progress.in_call);
        if own {
            self.progress.knock = Some(self.gdb.knock().await);
        }
        Ok(own)
    }

    /// The lane that gdb has selected at a stop.
    pub async fn lane_at(&mut self, stop: &Value) -> Result<Option<u32>> {
        let Some(active) = active_lanes(stop) else { return Ok(None) };
        let selected = optional(self.gdb.call("-data-evaluate-expression $_simd_lane").await)?;
        Ok(selected.and_then(|result| result.number("value")).or(active.first()))
    }

    pub async fn lanes_of(&mut self, thread: u32) -> Result<Option<ThreadSet>> {
        if !self.is_oneapi() {
            return Ok(None);
        }
        Ok(self.gdb.call(&format!("-thread-info {thread}")).await?.list("threads").first().and_then(active_lanes))
    }

    /// The driver refuses to switch debugging off while a debugger is connected.
    pub async fn leave_tiles(&mut self) -> Result<()> {
        if self.is_oneapi() {
            let listed = self.gdb.call("-list-thread-groups").await?;
            let tiles = listed.list("groups").iter().filter(|group| group.text("pid").is_some());
            for tile in tiles.filter_map(|group| group.text("id")?.strip_prefix('i')).filter(|&tile| tile != "1") {
                optional(self.gdb.console(&format!("detach inferiors {tile}")).await)?;
            }
            self.gdb.console("inferior 1").await?;
        }
        Ok(())
    }
}
