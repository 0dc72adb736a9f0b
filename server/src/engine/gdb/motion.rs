//! Resuming, pausing and letting go.

use anyhow::{Result, bail};
use dbg_protocol::action::Motion;
use dbg_protocol::state::{Reason, SourceLine, State};
use rustix::process::Signal;

use super::mi::Value;
use super::process::{console_command, optional};
use super::rank::Debuggee;

/// What a rank is in the middle of.
#[derive(Default)]
pub struct Progress {
    /// The command that resumed it, to be repeated after a stop that is not the user's.
    pub command: String,
    pub by_instruction: bool,
    /// The frame that the last stop selected. Steps start from there, not from the library below it.
    pub home_level: u32,
    /// The step to take once that library has returned, unless the rank has left this line by then.
    pub then: Option<(Motion, Option<SourceLine>)>,
    /// A function that `print` called has stopped, and is yet to return.
    pub in_call: bool,
    /// Asks gdb-oneapi whether it has left the rank at a stop of its own.
    pub knock: Option<u64>,
    /// Asks for the threads after a warning, which may be all that gdb says of a stop.
    pub look: Option<u64>,
    pub has_warned: bool,
    pub pause_wanted: bool,
    /// A SIGSTOP of ours has yet to arrive.
    pub pause_owed: bool,
    /// The fatal signal that the rank was resumed with.
    pub passed_signal: Option<String>,
}

pub const CONTINUE: &str = "-exec-continue";

impl Debuggee {
    pub async fn resume(&mut self, motion: Motion) -> Result<()> {
        let State::Stopped(stop) = self.state.clone() else { return Ok(()) };
        let thread = self.scope_of(self.thread, 0);
        let has_line = stop.place.frame.source.is_some();
        let mut then = None;
        let command = match &motion {
            _ if matches!(stop.reason, Reason::Exiting { .. }) && self.breakpoints.checks_leaks => {
                return self.let_exit().await;
            }
            _ if matches!(stop.reason, Reason::Exiting { .. }) => CONTINUE.to_owned(),
            Motion::Continue => CONTINUE.to_owned(),
            Motion::Finish => format!("-exec-finish {}", self.scope()),
            Motion::Until(Some(location)) => {
                self.prepare_location(location).await?;
                console_command(&self.scope(), &format!("advance {} &", super::breakpoints::console_location(location)))
            }
            _ if self.progress.home_level > 0 => {
                then = Some((motion.clone(), stop.place.frame.source.clone()));
                format!("-exec-finish {}", self.scope_of(self.thread, self.progress.home_level - 1))
            }
            Motion::Next if has_line => format!("-exec-next {thread}"),
            Motion::Step if has_line => format!("-exec-step {thread}"),
            Motion::Until(None) if has_line => console_command(&thread, "until &"),
            Motion::Next | Motion::NextInstruction | Motion::Until(None) => format!("-exec-next-instruction {thread}"),
            Motion::Step | Motion::StepInstruction => format!("-exec-step-instruction {thread}"),
        };
        if then.is_some() {
            self.refocus(self.progress.home_level - 1).await?;
        }
        if matches!(stop.reason, Reason::Fault(_)) {
            self.drop_abort_hooks().await?;
        }
        self.gdb.call(&command).await?;
        self.progress = Progress {
            command,
            by_instruction: matches!(motion, Motion::NextInstruction | Motion::StepInstruction),
            then,
            in_call: self.progress.in_call,
            pause_owed: self.progress.pause_owed,
            passed_signal: self.progress.passed_signal.take(),
            ..Progress::default()
        };
        self.enter(State::Running);
        Ok(())
    }

    pub fn pause(&mut self) {
        if self.state.is_running() {
            self.progress.pause_wanted = true;
            self.send_stop();
        }
    }

    fn send_stop(&mut self) {
        // Even if one is owed: a SIGCONT from the launcher would have discarded it.
        self.progress.pause_owed = true;
        self.process.signal(Signal::STOP);
    }

    /// Whether a stop is the arrival of our SIGSTOP.
    pub fn is_own_stop(&mut self, stop: &Value) -> bool {
        stop.text("signal-name") == Some("SIGSTOP")
            && (std::mem::take(&mut self.progress.pause_owed) || self.progress.pause_wanted)
    }

    /// Stops a rank that is continuing, unseen, since gdb before version 12 cannot change
    /// one that runs. Tells whether the caller must resume it. A step is left alone: a stop would end it.
    pub async fn halt_briefly(&mut self) -> Result<bool> {
        if !self.state.is_running() || self.progress.command != CONTINUE || self.progress.pause_wanted {
            return Ok(false);
        }
        self.send_stop();
        while self.state.is_running() {
            let stop = self.next_stop().await?;
            if self.is_own_stop(&stop) {
                self.refresh_libraries().await?;
                return Ok(true);
            }
            self.on_stop(stop).await?;
        }
        Ok(false)
    }

    pub async fn detach(&mut self) -> Result<()> {
        if self.state.is_running() {
            self.send_stop();
            let mut stop = self.next_stop().await?;
            while self.is_tile_business(&stop).await? {
                stop = self.next_stop().await?;
            }
            if let Some(end) = super::stops::end_of(&stop) {
                self.enter(end);
                return Ok(());
            }
            self.is_own_stop(&stop);
        }
        self.release().await?;
        self.enter(State::Detached);
        Ok(())
    }

    async fn release(&mut self) -> Result<()> {
        self.leave_tiles().await?;
        if optional(self.gdb.call("-target-detach").await)?.is_none() && self.death().is_none() {
            bail!("the debugger could not let go of process {}", self.process.pid);
        }
        if self.progress.pause_owed {
            self.process.signal(Signal::CONT);
        }
        Ok(())
    }

    /// The leak check must trace the rank itself, and may still change its exit status.
    async fn let_exit(&mut self) -> Result<()> {
        self.release().await?;
        self.enter(State::Running);
        // It is no child of ours, so there is no event to wait on.
        while self.death().is_none() {
            tokio::time::sleep(std::time::Duration::from_millis(20)).await;
        }
        self.enter(State::Exited(None));
        Ok(())
    }
}
