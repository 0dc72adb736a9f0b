//! The task of one rank: takes actions one at a time, and follows gdb's news.

use std::collections::HashMap;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use dbg_protocol::Rank;
use dbg_protocol::action::{Action, Query, Setting, SignalRule};
use dbg_protocol::answer::Answer;
use dbg_protocol::session::RequestId;
use dbg_protocol::state::State;
use tokio::sync::Notify;
use tokio::sync::mpsc::UnboundedReceiver;

use super::breakpoints::Breakpoints;
use super::cuda::{self, Cuda};
use super::libraries::Libraries;
use super::mi::{Record, Value};
use super::motion::Progress;
use super::node::Node;
use super::process::{Died, Gdb, News};
use crate::engine::{Backlog, Debugger, Event, Origin};
use crate::sys::process::{Handle, signal_name};

/// gdb does not notice that a stopped rank was killed, and the launcher cannot reap it until gdb does.
const DEATH_POLL: Duration = Duration::from_millis(500);

pub struct Debuggee {
    pub node: Arc<Node>,
    pub rank: Rank,
    pub process: Handle,
    pub debugger: Arc<Debugger>,
    pub gdb: Gdb,
    pub state: State,
    pub thread: u32,
    /// Of a thread of an Intel GPU.
    pub lane: Option<u32>,
    pub cuda: Cuda,
    /// Whether the rank's own process is gone, as opposed to one that stands for a GPU's tile.
    pub host_exited: bool,
    pub level: u32,
    pub progress: Progress,
    pub libraries: Libraries,
    pub breakpoints: Breakpoints,
    /// An assistant's searches for globals, by their patterns. They hold for all ranks that have the same files.
    pub found_globals: Option<HashMap<String, Value>>,
    pub backlog: Backlog,
    /// What gdb has warned of since the rank last stopped or was resumed.
    pub warnings: String,
}

pub async fn serve(
    node: Arc<Node>,
    rank: Rank,
    process: Handle,
    origin: Origin,
    debugger: Arc<Debugger>,
    mut mail: UnboundedReceiver<(RequestId, Action)>,
    abandon: Arc<Notify>,
) {
    match Debuggee::start(node.clone(), rank, process, origin, debugger, abandon).await {
        Err(error) => node.tell(Event::Failed(rank, format!("{error:#}"))),
        Ok(mut debuggee) => {
            if let Err(error) = debuggee.serve(&mut mail).await {
                let end = debuggee.death().filter(|_| !error.is::<Died>());
                debuggee.enter(end.unwrap_or_else(|| debuggee.lose(&error)));
            }
        }
    }
    mail.close();
    while let Ok((id, _)) = mail.try_recv() {
        node.tell(Event::Answered(id, rank, Answer::Unavailable("ended".into())));
    }
}

impl Debuggee {
    async fn serve(&mut self, mail: &mut UnboundedReceiver<(RequestId, Action)>) -> Result<()> {
        while self.state.is_alive() {
            self.look_for_silent_stop().await;
            let is_held_back = self.backlog.is_full() && !self.progress.pause_wanted;
            tokio::select! {
                biased;
                news = self.gdb.next(), if !is_held_back => {
                    if let Some(stop) = self.on_news(news?) {
                        self.on_stop(stop).await?;
                    }
                }
                () = tokio::time::sleep(Backlog::POLL), if is_held_back => {}
                mail = mail.recv() => {
                    let Some((id, action)) = mail else { return self.detach().await };
                    let result = self.act(action).await;
                    let answer = result.as_ref().map_or_else(|error| Answer::Failed(format!("{error:#}")), Answer::clone);
                    self.node.tell(Event::Answered(id, self.rank, answer));
                    super::process::optional(result)?;
                }
                () = tokio::time::sleep(DEATH_POLL), if self.state.is_stopped() || self.has_server() => {
                    if let Some(end) = self.death().filter(|_| self.state.is_stopped()).or_else(|| self.lost_server()) {
                        self.enter(end);
                    }
                }
            }
        }
        Ok(())
    }

    /// A debugger that crashes leaves its traps in the rank. Meeting one would end the whole job.
    fn lose(&self, error: &anyhow::Error) -> State {
        let crashed = error.downcast_ref::<Died>().and_then(|died| died.status?.signal()).is_some();
        if crashed && !self.has_server() {
            self.process.signal(rustix::process::Signal::STOP);
        }
        State::Lost(format!("{error:#}"))
    }

    pub fn enter(&mut self, state: State) {
        self.state = state.clone();
        self.node.tell(Event::Changed(self.rank, state));
    }

    /// Takes note of one piece of news, and returns it if it is a stop.
    pub fn on_news(&mut self, news: News) -> Option<Value> {
        match news {
            News::Logged(text) => {
                self.breakpoints.last_hit = None;
                self.node.tell(Event::Logged(self.rank, text, self.backlog.clone()));
            }
            News::Record(Record::Log(text)) => {
                self.warnings.push_str(&text);
                self.progress.has_warned = true;
            }
            News::Record(Record::Async { class, fields }) => match class.as_str() {
                "stopped" => {
                    (self.progress.knock, self.progress.look, self.progress.has_warned) = (None, None, false);
                    return Some(fields);
                }
                "running" => {
                    (self.progress.knock, self.progress.look, self.progress.has_warned) = (None, None, false);
                    self.warnings.clear();
                    self.breakpoints.last_hit = None;
                }
                "thread-group-exited" => self.host_exited |= fields.text("id") == Some("i1"),
                // A GPU's tiles have libraries of their own.
                _ if fields.text("thread-group").is_some_and(|group| group != "i1") => {}
                "library-loaded" => self.libraries.loaded(&fields),
                "library-unloaded" => self.libraries.unloaded(&fields),
                "breakpoint-modified" => self.breakpoints.modified(&fields, &self.libraries),
                "breakpoint-deleted" => self.breakpoints.deleted(&fields),
                _ => {}
            },
            News::Record(Record::Result { token: token @ Some(_), .. }) if token == self.progress.knock => {
                return Some(super::oneapi::nothing_runs());
            }
            News::Record(Record::Result { token: token @ Some(_), fields, .. }) if token == self.progress.look => {
                self.progress.look = None;
                return self.silent_stop(&fields);
            }
            News::Record(_) => {}
        }
        None
    }

    /// Takes note of what arrived during commands, up to a stop.
    pub fn catch_up(&mut self) {
        let asked = [self.progress.knock, self.progress.look];
        let is_stop = |news: &News| match news {
            News::Record(Record::Async { class, .. }) => class == "stopped",
            News::Record(Record::Result { token, .. }) => token.is_some() && asked.contains(token),
            _ => false,
        };
        while let Some(news) = self.gdb.news.pop_front_if(|news| !is_stop(news)) {
            self.on_news(news);
        }
    }

    pub async fn next_stop(&mut self) -> Result<Value> {
        loop {
            self.look_for_silent_stop().await;
            let news = self.gdb.next().await?;
            if let Some(stop) = self.on_news(news) {
                return Ok(stop);
            }
        }
    }

    /// MI's options for the selected thread and frame.
    pub fn scope(&self) -> String {
        if self.state.is_running() { String::new() } else { self.scope_of(self.thread, self.level) }
    }

    /// Empty where gdb is there already, since selecting a frame costs more than most commands do.
    pub fn scope_of(&self, thread: u32, level: u32) -> String {
        let lane = self.lane.filter(|_| thread == self.thread);
        if thread == cuda::THREAD || (level == 0 && lane.is_none() && self.gdb.selected == Some(thread)) {
            return String::new();
        }
        format!("--thread {thread} {} --frame {level}", lane.map(|lane| format!("--lane {lane}")).unwrap_or_default())
    }

    /// How the process ended, if it has. A main thread that ended before the others is a zombie too.
    pub fn death(&self) -> Option<State> {
        let Some(stat) = self.process.stat() else { return Some(State::Exited(None)) };
        let status = ExitStatus::from_raw(stat.exit_code.filter(|_| stat.state == 'Z')?);
        match status.signal() {
            Some(signal) => Some(State::Killed(signal_name(signal))),
            None => (stat.num_threads == 1).then(|| State::Exited(status.code())),
        }
    }

    async fn act(&mut self, action: Action) -> Result<Answer> {
        if let Some(end) = self.lost_server() {
            self.enter(end);
            return Ok(Answer::Unavailable("lost".into()));
        }
        if self.state.is_stopped() && !matches!(action, Action::Kill | Action::Detach) {
            super::process::optional(self.refocus(self.level).await)?;
        }
        match action {
            Action::Resume(motion) => self.resume(motion).await?,
            Action::Pause => self.pause(),
            Action::Abandon | Action::Observe(_) => {}
            Action::Ask(query) => {
                let answer = self.answer(query).await;
                // A function that it called may have stopped the rank elsewhere.
                self.catch_up();
                if self.state.is_stopped() && !self.gdb.news.is_empty() {
                    let stop = self.next_stop().await?;
                    self.on_stop(stop).await?;
                }
                return answer;
            }
            Action::ListBreakpoints => return Ok(self.breakpoints.list()),
            Action::Detach => self.detach().await?,
            Action::Kill => {
                self.process.kill();
                self.enter(State::Killed("SIGKILL".into()));
            }
            Action::AddBreakpoint(..) | Action::ChangeBreakpoint(..) | Action::Set(_) => {
                let halted = self.halt_briefly().await?;
                let answer = self.configure(action).await;
                if halted && !answer.as_ref().is_err_and(|error| error.is::<Died>()) {
                    self.gdb.call("-exec-continue").await?;
                }
                return answer;
            }
        }
        Ok(Answer::Done)
    }

    async fn configure(&mut self, action: Action) -> Result<Answer> {
        match action {
            _ if !self.state.is_alive() => Ok(Answer::Unavailable("ended".into())),
            Action::AddBreakpoint(id, breakpoint) => self.add_breakpoint(id, breakpoint).await,
            Action::ChangeBreakpoint(id, change) => self.change_breakpoint(id, change).await,
            Action::Set(Setting::Signal(rule)) => self.handle(&rule).await,
            Action::Set(Setting::Cuda { name, value }) => self.set_cuda(&name, &value).await,
            _ => unreachable!("`act` passes only these"),
        }
    }

    async fn handle(&mut self, rule: &SignalRule) -> Result<Answer> {
        let number = rule.signal.strip_prefix("SIG").and_then(|number| number.parse().ok());
        let rule = SignalRule { signal: number.map_or(rule.signal.clone(), signal_name), ..rule.clone() };
        anyhow::ensure!(
            !["SIGSTOP", "SIGTRAP"].contains(&rule.signal.as_str()),
            "the debugger itself uses {}",
            rule.signal
        );
        let stop = rule.stop.map_or("", |stop| if stop { "stop" } else { "nostop noprint" });
        let pass = rule.pass.map_or("", |pass| if pass { "pass" } else { "nopass" });
        self.gdb.console(&format!("handle {} {stop} {pass}", rule.signal)).await?;
        if rule.signal == "all" {
            self.gdb.console("handle SIGSTOP stop nopass").await?;
            self.gdb.console("handle SIGCONT SIG32 SIG33 nostop noprint pass").await?;
            return Ok(Answer::Text("set for all signals".into()));
        }
        let table = self.gdb.console(&format!("info signals {}", rule.signal)).await?;
        let row: Vec<_> =
            table.lines().find(|line| line.starts_with(&rule.signal)).unwrap_or_default().split_whitespace().collect();
        let word =
            |column: usize, yes: &'static str, no: &'static str| if row.get(column) == Some(&"Yes") { yes } else { no };
        Ok(Answer::Text(format!("{}: {}, {}", rule.signal, word(1, "stop", "nostop"), word(3, "pass", "nopass"))))
    }

    pub async fn answer(&mut self, query: Query) -> Result<Answer> {
        match query {
            _ if self.state.is_running() && !(query == Query::Threads && self.listens_while_running()) => {
                Ok(Answer::Unavailable("running".into()))
            }
            Query::Threads => self.threads().await,
            Query::SelectLane(lane) => self.select_thread(self.thread, Some(lane)).await,
            Query::SelectCudaThread(coordinates) => self.select_cuda_thread(&coordinates).await,
            Query::CudaTable { name, filter, first } => self.cuda_table(&name, &filter, first).await,
            Query::Evaluate { expression, format } => self.evaluate(&expression, format).await,
            Query::Page { expression, format, first } => self.page(&expression, format, first).await,
            Query::TypeOf { expression, expand } => self.type_of(&expression, expand).await.map(Answer::Text),
            Query::Summary { expression, view } => self.summary(&expression, view).await,
            Query::Variables(scope) => self.variables(scope).await,
            Query::Registers(names) => self.registers(&names).await.map(Answer::Variables),
            Query::Memory { address, length } => self.memory(&address, length).await,
            Query::Instructions { address, count } => {
                self.instructions(address.as_deref(), count).await.map(Answer::Instructions)
            }
            Query::Stack { depth, all_threads: false } => self.stack(self.thread, depth).await.map(Answer::Stack),
            Query::Stack { depth, all_threads: true } => self.all_stacks(depth).await,
            Query::FullStack { depth } => self.full_stack(depth).await,
            Query::Format { format, arguments } => {
                Ok(Answer::Text(self.printf(&format, &arguments).await?.trim_end_matches('\n').into()))
            }
            Query::Footprint | Query::StackEnds { .. } | Query::VeiledVariables(_) => {
                Ok(Answer::Unavailable("under gdb".into()))
            }
            Query::SourceFiles => self.source_files().await,
            Query::Libraries => Ok(self.list_libraries()),
            Query::SelectThread(thread, lane) => self.select_thread(thread, lane).await,
            Query::SelectFrame(choice) => self.select_frame(choice).await,
            Query::Resolve(location) => self.resolve(&location).await,
            Query::Inspect(inspection) => self.inspect(inspection).await,
            Query::Addresses { depth } => {
                let frames = self.frames(self.thread, depth.max(1)).await?;
                Ok(Answer::Addresses(frames.iter().map(|frame| frame.address("addr").unwrap_or(0)).collect()))
            }
            Query::At(scene, query) => {
                let selected = (self.thread, self.lane, self.level, self.progress.home_level);
                let answer = match self.visit(scene).await {
                    Ok(()) => Box::pin(self.answer(*query)).await,
                    Err(error) => Err(error),
                };
                (self.thread, self.lane, self.level, self.progress.home_level) = selected;
                answer
            }
        }
    }
}
