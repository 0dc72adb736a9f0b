//! Takes in what the session says, and passes it on.

use dbg_protocol::action::{FrameChoice, Query};
use dbg_protocol::answer::Answer;
use dbg_protocol::session::{Command, FromSession, Reply, Report, RequestId};
use dbg_protocol::state::State;
use dbg_protocol::variable::Inspection;
use dbg_protocol::waits::Verdict;
use dbg_protocol::{Groups, RankSet};

use super::{Change, KEPT_OUTPUT, Pending, Shared, ToConsole};

impl Shared {
    pub fn on_message(&mut self, mut message: FromSession) {
        match &mut message {
            FromSession::Reply(..) => {
                let FromSession::Reply(id, reply) = message else { return };
                return self.on_reply(id, reply);
            }
            FromSession::Changed(report) => {
                self.review_report(report);
                self.absorb(report, 0);
            }
            // Its places are reviewed once the checkouts are matched.
            FromSession::Ready { report, attached, .. } => {
                self.picture.attached = *attached;
                self.picture.begin(report.states.ranks());
                self.absorb(report, 0);
            }
            FromSession::Verdict(verdict) => self.keep_verdict(verdict),
            FromSession::TimelineChanged => self.notify(Change::Findings),
            FromSession::Output(_, output) => self.output.send_modify(|recent| {
                recent.count += 1;
                recent.pieces.push_back(output.clone());
                recent.pieces.drain(..recent.pieces.len().saturating_sub(KEPT_OUTPUT));
            }),
            _ => {}
        }
        self.tell_console(ToConsole::Session(message));
    }

    fn on_reply(&mut self, id: RequestId, mut reply: Reply) {
        let Some(Pending { command, before, frames_before, reply: route }) = self.pending.remove(&id) else { return };
        if command == Command::Restart {
            self.sources.forget();
        }
        self.review_reply(&mut reply);
        match (&command, &mut reply) {
            (_, Reply::Report(report)) => {
                if command == Command::Restart {
                    self.picture.begin(report.states.ranks());
                    self.forget_breakpoints();
                }
                if self.absorb(report, id) && route.is_some() {
                    self.tell_console(ToConsole::Session(FromSession::Changed(report.clone())));
                }
            }
            (Command::Resume { .. }, _) => {
                // It was refused, and so all is as it was.
                let status = self.picture.status;
                self.absorb(&mut Report { states: before, ..Report::default() }, id);
                self.picture.frames.replace(frames_before.only(&self.picture.stopped()));
                self.picture.status = status;
            }
            (Command::Restart, _) => {
                // An attached job is as it was. Of any other, the old run is gone.
                let states =
                    if self.picture.attached { before } else { before.map(|_| State::Killed("SIGKILL".into())) };
                self.absorb(&mut Report { states, ..Report::default() }, id);
            }
            (Command::Ask(query), Reply::Answers(answers)) => self.on_answers(query, answers, route.is_none()),
            (_, Reply::Verdict(verdict)) => self.keep_verdict(verdict),
            (Command::AddBreakpoint(_) | Command::ChangeBreakpoints(..), _) => self.forget_breakpoints(),
            _ => {}
        }
        match route {
            Some(route) => drop(route.send(reply)),
            None => self.tell_console(ToConsole::Session(FromSession::Reply(id, reply))),
        }
    }

    /// Tells whether it was news. `id` is of the request that it answers, or 0.
    fn absorb(&mut self, report: &mut Report, id: RequestId) -> bool {
        // It crossed a later request that has set these running again.
        let mut fresh = report.states.ranks();
        self.pending.iter().filter(|(other, _)| **other > id).for_each(|(_, later)| fresh -= &later.before.ranks());
        let changed = self.picture.update(report.states.only(&fresh));
        self.picture.status = report.status;
        if !report.faults.is_empty() {
            self.picture.focus = report.faults.clone();
        }
        self.answers.forget(&changed);
        for (query, answers) in report.foreseen.take().and_then(|packed| packed.open().ok()).unwrap_or_default() {
            let answers = self.reviewed_answers(answers.only(&fresh));
            self.answers.keep(query, answers);
        }
        if !changed.is_empty() && self.picture.breakpoints.as_ref().is_some_and(|table| table.may_change()) {
            self.forget_breakpoints();
        }
        let is_news = !changed.is_empty() || report.status.is_some();
        if is_news {
            self.notify(Change::Stopped { ranks: changed, faults: report.faults.clone() });
        }
        is_news
    }

    fn on_answers(&mut self, query: &Query, answers: &Groups<Answer>, by_console: bool) {
        let of_thread = matches!(query, Query::SelectThread(..) | Query::SelectLane(_) | Query::SelectCudaThread(_));
        if of_thread || matches!(query, Query::SelectFrame(choice) if *choice != FrameChoice::Relative(0)) {
            let ranks: RankSet = self.picture.select(answers, of_thread);
            self.answers.forget(&ranks);
            if !ranks.is_empty() {
                self.notify(Change::Selection);
            }
        } else if matches!(query.bare(), Query::Inspect(Inspection::Assign { .. })) || (by_console && query.may_act()) {
            // Not for a watched call, which would then be evaluated again without end.
            self.forget_values(&answers.ranks());
        }
    }

    pub fn forget_values(&mut self, ranks: &RankSet) {
        self.answers.forget(ranks);
        self.notify(Change::Values);
    }

    fn keep_verdict(&mut self, verdict: &mut Verdict) {
        self.review_verdict(verdict);
        self.picture.verdict = Some(verdict.clone().into());
        self.notify(Change::Findings);
    }

    fn forget_breakpoints(&mut self) {
        self.picture.breakpoints = None;
        self.notify(Change::Breakpoints);
    }
}
