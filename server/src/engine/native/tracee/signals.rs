//! Which signals stop a rank, and which reach it.

use anyhow::{Context, Result, ensure};
use dbg_protocol::action::SignalRule;
use libc::{
    SIGALRM, SIGCHLD, SIGCONT, SIGINT, SIGIO, SIGPROF, SIGSTOP, SIGTERM, SIGTRAP, SIGTSTP, SIGURG, SIGVTALRM, SIGWINCH,
};

use crate::sys::process::signal_name;
use crate::sys::ptrace::SignalInfo;

/// A bit for each.
pub struct Signals {
    stopping: u64,
    passing: u64,
}

/// Schedulers and the C library use these.
const SYSTEMS: [i32; 4] = [SIGSTOP, SIGCONT, 32, 33];

fn bits(signals: &[i32]) -> u64 {
    signals.iter().fold(0, |bits, signal| bits | 1 << (signal - 1))
}

impl Default for Signals {
    fn default() -> Self {
        let routine = [SIGALRM, SIGURG, SIGIO, SIGVTALRM, SIGPROF, SIGCHLD, SIGWINCH, SIGTERM, SIGTSTP];
        Self { stopping: !bits(&routine) & !bits(&SYSTEMS), passing: !bits(&[SIGTRAP]) }
    }
}

impl Signals {
    /// Every signal reaches the program. The interposer announces `MPI_Abort` by SIGURG.
    pub fn unattended() -> Self {
        let fatal = Vec::from_iter((1..32).filter(|&signal| crate::engine::code::is_fatal(&signal_name(signal))));
        Self { stopping: bits(&fatal) | bits(&[SIGURG]), passing: !0 }
    }

    pub fn stops(&self, signal: i32) -> bool {
        self.stopping & bits(&[signal]) != 0
    }

    /// The signal, or 0 if it is kept from the program.
    pub fn passed(&self, signal: i32) -> i32 {
        if signal > 0 && self.passing & bits(&[signal]) != 0 { signal } else { 0 }
    }

    /// Returns what holds now.
    pub fn handle(&mut self, rule: &SignalRule) -> Result<String> {
        let named = (1..=64).find(|&number| [signal_name(number), format!("SIG{number}")].contains(&rule.signal));
        let chosen = match named {
            _ if rule.signal == "all" => !bits(&SYSTEMS) & !bits(&[SIGTRAP, SIGINT]),
            named => {
                bits(&[named.with_context(|| format!("there is no signal {}; `kill -l` lists them", rule.signal))?])
            }
        };
        let name = named.map(signal_name).unwrap_or_default();
        ensure!(chosen & bits(&[SIGSTOP, SIGTRAP]) == 0, "the debugger itself uses {name}");
        for (set, wanted) in [(&mut self.stopping, rule.stop), (&mut self.passing, rule.pass)] {
            *set = wanted.map_or(*set, |wanted| if wanted { *set | chosen } else { *set & !chosen });
        }
        let no = |set: u64| if set & chosen == 0 { "no" } else { "" };
        Ok(named.map_or("set for all signals".into(), |_| {
            format!("{name}: {}stop, {}pass", no(self.stopping), no(self.passing))
        }))
    }
}

/// Whether the thread's own instruction has caused it.
pub fn is_fault(signal: i32, info: SignalInfo) -> bool {
    info.code > 0 && [libc::SIGSEGV, libc::SIGBUS, libc::SIGFPE, libc::SIGILL, libc::SIGSYS, SIGTRAP].contains(&signal)
}
