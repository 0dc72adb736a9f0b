//! dbg's own traps: at the functions that mean a rank is about to end, and in the loader.

use std::sync::LazyLock;

use dbg_protocol::state::Reason;

use super::cpu;
use super::rank::Debuggee;
use super::stops::{Halt, Run};
use super::tracee::Owner;
use crate::engine::code::{self, HOOKS, Hook};
use crate::symbols::{Memo, Symbol};

#[derive(Default)]
pub struct Hooks {
    set: Vec<(u64, Hook)>,
    /// Kinds that have done their work.
    dropped: Vec<std::mem::Discriminant<Hook>>,
    is_started: bool,
    /// Only a rank that has been watched from its start can be said to have skipped `MPI_Finalize`.
    is_launched: bool,
    owes_finalize: bool,
    pub checks_leaks: bool,
}

impl Hooks {
    pub fn start(&mut self, is_launched: bool) {
        (self.is_started, self.is_launched) = (true, is_launched);
        // It may have set an error handler.
        self.dropped.extend((!self.is_launched).then_some(std::mem::discriminant(&Hook::MpiError)));
    }
}

impl Debuggee<'_> {
    /// Before threads run, for what a look at their stacks has found.
    pub fn keep_up_with_libraries(&mut self) {
        if self.tracee.has_changes() {
            self.follow_libraries();
        }
    }

    /// Gives new libraries their traps.
    pub fn follow_libraries(&mut self) {
        static DEFINED: LazyLock<Memo<usize, Vec<Symbol>>> = LazyLock::new(Memo::default);
        let modules = self.tracee.modules();
        if !self.tracee.take_changes() || !self.hooks.is_started {
            return;
        } else if self.vigil.is_some() {
            return self.bind_all();
        }
        let mut set = Vec::new();
        for module in modules.iter().filter(|module| !code::is_interposer(module.name)) {
            let defined = DEFINED.get(std::ptr::from_ref(module.object).addr(), || {
                module.object.defining(HOOKS.iter().map(|(name, _)| *name))
            });
            let hook = |symbol: &Symbol| {
                HOOKS
                    .iter()
                    .find(|(name, _)| *name == symbol.name)
                    .map(|(_, hook)| (symbol.address + module.bias, *hook))
            };
            set.extend(defined.iter().filter_map(hook));
        }
        let has = |set: &[(u64, Hook)], wanted| set.iter().any(|(_, hook)| *hook == wanted);
        self.hooks.checks_leaks = has(&set, Hook::LeakCheck);
        self.hooks.owes_finalize |= std::mem::take(&mut self.hooks.is_launched) && has(&set, Hook::Finalize);
        let sees_errors = has(&set, Hook::MpiError);
        set.retain(|(_, hook)| *hook != Hook::LeakCheck && (*hook != Hook::SetHandler || sees_errors));
        let exits = modules.iter().filter(|_| self.hooks.checks_leaks).filter_map(|module| module.address_of("exit"));
        set.extend(exits.map(|address| (address, Hook::Exit)));
        self.hooks.set = set;
        self.drop_hooks(&[]);
        self.bind_all();
    }

    /// One abort leads to the next, and the user has seen the first.
    pub fn drop_abort_hooks(&mut self) {
        self.drop_hooks(&[Hook::Abort(""), Hook::MpiError]);
    }

    fn drop_hooks(&mut self, kinds: &[Hook]) {
        let Hooks { set, dropped, .. } = &mut self.hooks;
        dropped.extend(kinds.iter().map(std::mem::discriminant));
        let live = set.iter().filter(|(_, hook)| !dropped.contains(&std::mem::discriminant(hook)));
        let _ = self.tracee.set_traps(Owner::Hook, &Vec::from_iter(live.map(|(address, _)| *address)));
    }

    /// The loader's trap costs a launch hundreds of stops, so it is there only while some trap depends on it.
    pub fn decide_on_loader(&mut self, is_anything_open: bool) {
        let awaits_mpi = self.vigil.is_none() && !self.hooks.set.iter().any(|(_, hook)| *hook == Hook::Finalize);
        let modules = self.tracee.modules();
        let may_lose_trap =
            modules.iter().any(|module| !module.is_permanent && self.tracee.memory.has_lasting_trap_in(module.span()));
        let hook = (is_anything_open || awaits_mpi || may_lose_trap).then(|| self.tracee.loader_hook()).flatten();
        let _ = self.tracee.set_traps(Owner::Loader, hook.as_slice());
    }

    pub fn on_hook(&mut self, tid: i32, address: u64) -> Run<()> {
        let Some(&(_, hook)) = self.hooks.set.iter().find(|(own, _)| *own == address) else { return Ok(()) };
        let reason = match hook {
            Hook::Abort(cause) | Hook::Report(cause) => Reason::Fault(cause.into()),
            Hook::MpiError => Reason::Fault(code::MPI_ERROR.into()),
            Hook::Finalize | Hook::SetHandler => {
                self.hooks.owes_finalize &= hook != Hook::Finalize;
                self.drop_hooks(if hook == Hook::SetHandler { &[Hook::SetHandler, Hook::MpiError] } else { &[] });
                return Ok(());
            }
            Hook::Exit | Hook::LeakCheck => {
                self.drop_hooks(&[Hook::Exit]);
                let status =
                    self.tracee.registers(tid).map_or(0, |registers| registers[cpu::FIRST_ARGUMENT] & 0xff) as i32;
                Reason::Exiting { status, finalized: !self.hooks.owes_finalize }
            }
        };
        Err(Halt::InUserCode(tid, reason))
    }

    /// The process has become another program, in which the user's places are sought again.
    pub fn on_exec(&mut self) {
        self.hooks = Hooks { is_started: self.hooks.is_started, ..Hooks::default() };
        self.breakpoints.drop_watchpoints();
        self.follow_libraries();
    }
}
