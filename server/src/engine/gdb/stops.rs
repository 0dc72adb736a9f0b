//! Turns gdb's account of a stop into a rank's state.

use anyhow::Result;
use dbg_protocol::state::{Place, Reason, State, Stop};

use super::mi::Value;
use super::motion::CONTINUE;
use super::process::optional;
use super::rank::Debuggee;
use super::{cuda, silent};
use crate::engine::code::{self, Hook};
use crate::engine::observer::hold::HARMLESS_SIGNALS;
use crate::sys::process::signal_name;

/// The state of a rank that has ended.
pub fn end_of(stop: &Value) -> Option<State> {
    match stop.text("reason")? {
        "exited-normally" => Some(State::Exited(Some(0))),
        "exited" => Some(State::Exited(stop.text("exit-code").and_then(|code| i32::from_str_radix(code, 8).ok()))),
        "exited-signalled" => Some(State::Killed(stop.owned("signal-name"))),
        _ => None,
    }
}

impl Debuggee {
    pub async fn on_stop(&mut self, stop: Value) -> Result<()> {
        if self.is_tile_business(&stop).await? {
            return Ok(());
        }
        if let Some(end) = end_of(&stop) {
            self.enter(end);
            return Ok(());
        }
        // A function that `print` called has stopped. After a signal gdb has undone the call, and its error says so.
        if !self.state.is_running() && matches!(stop.text("reason"), None | Some("signal-received")) {
            return Ok(());
        }
        self.progress.in_call |= !self.state.is_running();
        let warnings = std::mem::take(&mut self.warnings);
        if let Some(id) = stop.text(silent::UNANNOUNCED) {
            self.gdb.call(&format!("-thread-select {id}")).await?;
        }
        self.refresh_libraries().await?;
        let on_device = self.note_cuda_focus(&stop);
        let thread = if on_device { cuda::THREAD } else { stop.number("thread-id").unwrap_or(self.thread.max(1)) };
        let launched = on_device && self.cuda.breaks_on_launch;
        let earlier_lane = self.lane;
        self.lane = self.lane_at(&stop).await?;
        let reason = match stop.text("reason").unwrap_or_default() {
            "signal-received" => return self.on_signal(thread, &stop, earlier_lane).await,
            silent::FAILURE => {
                let what = stop.text("log-point").map_or("the debugger".into(), |id| format!("log point {id}"));
                return self
                    .stop_in_user_frame(thread, Reason::Failed(format!("{what} failed: {}", warnings.trim())))
                    .await;
            }
            "" if launched => Reason::KernelLaunch,
            "breakpoint-hit" => {
                let number = stop.number("bkptno").unwrap_or_default();
                if let Some(hook) = self.breakpoints.hook(number) {
                    return self.on_hook(thread, hook).await;
                }
                match (self.breakpoints.id_of(number), condition_error(&warnings)) {
                    (None, _) if on_device => Reason::KernelLaunch,
                    (None, _) => Reason::Start,
                    (Some(id), None) if stop["frame"].text("func") == Some(code::THROW) => {
                        return self.stop_in_user_frame(thread, Reason::Breakpoint(id)).await;
                    }
                    (Some(id), None) => Reason::Breakpoint(id),
                    (Some(id), Some(error)) => {
                        Reason::Failed(format!("the condition of breakpoint {id} failed: {error}"))
                    }
                }
            }
            "watchpoint-trigger" | "read-watchpoint-trigger" | "access-watchpoint-trigger" => {
                let number = ["wpt", "hw-rwpt", "hw-awpt"].iter().find_map(|name| stop[name].number("number"));
                let (id, value) =
                    (self.breakpoints.id_of(number.unwrap_or_default()).unwrap_or_default(), &stop["value"]);
                let new = value.text("new").or(value.text("value")).unwrap_or_default().to_owned();
                return self
                    .stop_in_user_frame(
                        thread,
                        Reason::Watchpoint { id, old: value.text("old").map(String::from), new },
                    )
                    .await;
            }
            "watchpoint-scope" => Reason::WatchpointOutOfScope(
                self.breakpoints.id_of(stop.number("wpnum").unwrap_or_default()).unwrap_or_default(),
            ),
            "function-finished" if self.progress.then.is_none() => {
                Reason::Returned(stop.text("return-value").map(String::from))
            }
            _ => Reason::Step,
        };

        (self.thread, self.level, self.progress.home_level, self.gdb.selected) = (thread, 0, 0, Some(thread));
        // The stop record is enough for a frame with source, which keeps a step at one command.
        let frame = if stop["frame"].text("line").is_some() {
            stop["frame"].clone()
        } else {
            self.frames(thread, 1).await?.pop().unwrap_or_default()
        };
        let place = self.place(&frame, self.progress.by_instruction).await?;
        let further =
            self.progress.then.take().filter(|(_, line)| reason == Reason::Step && *line == place.frame.source);
        let state = State::Stopped(Box::new(Stop { reason, place, inside: None }));
        if let Some((motion, _)) = further.filter(|_| !self.progress.pause_wanted && !self.progress.by_instruction) {
            self.state = state.clone();
            if optional(self.resume(motion).await)?.is_some() {
                return Ok(());
            }
        }
        self.enter(state);
        Ok(())
    }

    async fn on_signal(&mut self, thread: u32, stop: &Value, earlier_lane: Option<u32>) -> Result<()> {
        if self.is_own_stop(stop) {
            // A pause that another stop overtook arrives at the next resume, before the rank has moved.
            let (command, selected) = (self.progress.command.clone(), self.thread);
            // A kernel that was running has more to tell than the host thread that waits for it.
            let alive = thread != cuda::THREAD
                && optional(self.gdb.call(&format!("-thread-select {selected}")).await)?.is_some()
                && optional(self.frames(selected, 1).await)?.is_some();
            if alive {
                self.lane = earlier_lane;
            }
            if !self.progress.pause_wanted && optional(self.gdb.call(&command).await)?.is_some() {
                return Ok(());
            }
            return self.stop_in_user_frame(if alive { selected } else { thread }, Reason::Paused).await;
        }
        let name = stop.owned("signal-name");
        if self.is_observer_s(&name).await? {
            return self.gdb.call(&self.progress.command.clone()).await.map(drop);
        }
        // The crash handlers of MPI and Fortran raise the signal again. The user has seen it and moved on.
        if self.progress.passed_signal.as_ref() == Some(&name)
            && !(1..=64).any(|number| signal_name(number) == name && self.process.catches(number))
        {
            return self.gdb.call(CONTINUE).await.map(drop);
        }
        let (fatal, mut meaning) = (code::is_fatal(&name), stop.owned("signal-meaning"));
        self.progress.passed_signal = (fatal && self.lane.is_none() && thread != cuda::THREAD).then(|| name.clone());
        if fatal && self.is_cuda() && name.starts_with("CUDA") {
            meaning.extend(self.exception_origin().await?.map(|origin| format!(", caused at {origin}")));
        }
        self.stop_in_user_frame(thread, Reason::Signal { name, meaning, fatal }).await
    }

    /// The observer's signals stop a rank only if the user has asked for that with `handle`.
    async fn is_observer_s(&mut self, signal: &str) -> Result<bool> {
        if !HARMLESS_SIGNALS.into_iter().any(|number| signal_name(number) == signal) {
            return Ok(false);
        }
        let sender = optional(self.gdb.call("-data-evaluate-expression $_siginfo._sifields._kill.si_pid").await)?;
        Ok(sender.and_then(|sender| sender.number("value")) == Some(std::process::id()))
    }

    async fn on_hook(&mut self, thread: u32, hook: Hook) -> Result<()> {
        let reason = match hook {
            Hook::Abort(cause) | Hook::Report(cause) => Reason::Fault(cause.into()),
            Hook::MpiError => Reason::Fault(code::MPI_ERROR.into()),
            Hook::Finalize | Hook::SetHandler => Reason::Paused,
            Hook::Exit | Hook::LeakCheck => {
                let argument = self.gdb.call(&format!("-data-evaluate-expression ${}", code::FIRST_ARGUMENT)).await?;
                let status = argument.text("value").and_then(|value| value.parse::<i64>().ok()).unwrap_or(0);
                self.leave_tiles().await?;
                Reason::Exiting { status: (status & 0xff) as i32, finalized: self.breakpoints.finalized() }
            }
        };
        if reason.is_fault() || reason == Reason::Paused {
            return self.stop_in_user_frame(thread, reason).await;
        }
        // Nobody sees a clean exit, so it is not worth a stack.
        self.enter(State::Stopped(Box::new(Stop { reason, place: Place::default(), inside: None })));
        Ok(())
    }

    /// Stops with the innermost frame of the user's own code selected.
    pub async fn stop_in_user_frame(&mut self, thread: u32, mut reason: Reason) -> Result<()> {
        self.thread = thread;
        let (frames, level) = self.frames_to_user_code(thread).await?;
        (self.level, self.progress.home_level) = (level as u32, level as u32);
        let functions = || frames[..level].iter().filter_map(|frame| frame.text("func"));
        if let Some(cause) = functions()
            .find_map(code::abort_cause)
            .filter(|_| matches!(&reason, Reason::Signal { name, .. } if name == "SIGABRT"))
        {
            reason = Reason::Fault(cause.into());
        }
        let inside = functions().next_back().filter(|&name| name != "??").map(String::from);
        let place = self.place(frames.get(level).unwrap_or(&Value::Null), false).await?;
        self.enter(State::Stopped(Box::new(Stop { reason, place, inside })));
        Ok(())
    }
}

/// gdb stops at a condition that it cannot evaluate, and says so only in its log.
fn condition_error(warnings: &str) -> Option<String> {
    let (_, rest) = warnings.split_once("Error in testing")?;
    Some(rest.split_once(':').map_or(rest, |(_, cause)| cause).trim().to_owned())
}
