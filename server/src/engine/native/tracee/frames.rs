//! Unwinding, with a frame for each inlined call.

use dbg_protocol::state::{self, SourceLine};

use super::{Locator, Module, Tracee};
use crate::engine::code;
use crate::engine::native::cpu;
use crate::program::file_name;
use crate::symbols::{Language, Line, Rules, Saved, Scope};

#[derive(Clone)]
pub struct Frame {
    pub tid: i32,
    pub pc: u64,
    /// Whether the thread is here, and not in a call from here.
    pub is_innermost: bool,
    /// The instruction that is under way: in a caller, the call.
    pub address: u64,
    /// By DWARF's numbers.
    pub registers: [Option<u64>; cpu::BY_DWARF.len()],
    /// The stack pointer before the call that made the frame.
    pub cfa: Option<u64>,
    pub module: Option<Module>,
    /// From the function down to the innermost block, through inlined calls.
    pub scopes: Vec<&'static Scope>,
    /// The inlined call that it is in, or about to enter.
    pub inlined_call: Option<&'static Scope>,
    pub rules: Option<&'static Rules>,
}

impl Tracee {
    /// From the innermost, to the main program.
    pub fn frames(&self, tid: i32) -> impl Iterator<Item = Frame> {
        self.frames_from(self.top(tid))
    }

    pub fn frames_from(&self, mut first: Option<Frame>) -> impl Iterator<Item = Frame> {
        let mut last: Option<Option<Frame>> = None;
        // Not `successors`, which would unwind one more than is asked for.
        std::iter::from_fn(move || {
            let next = last.take().map_or_else(
                || first.take(),
                |last| {
                    last.filter(|frame| !frame.is_main())
                        .and_then(|frame| frame.outer().or_else(|| self.caller(&frame)))
                },
            );
            last.insert(next).clone()
        })
    }

    pub fn top(&self, tid: i32) -> Option<Frame> {
        Some(Frame { is_innermost: true, ..self.frame_of(tid, &self.registers(tid)?) })
    }

    pub(super) fn frame_of(&self, tid: i32, registers: &cpu::Registers) -> Frame {
        self.frame_at(tid, registers[cpu::PC], registers[cpu::PC], cpu::BY_DWARF.map(|word| Some(registers[word])))
    }

    /// Without registers, it only tells what is in scope there.
    pub fn frame_at(&self, tid: i32, pc: u64, address: u64, registers: [Option<u64>; cpu::BY_DWARF.len()]) -> Frame {
        let module = self.module_at(address);
        let own = address.wrapping_sub(module.map_or(0, |module| module.bias));
        let function =
            module.filter(|module| self.reads_lines_of(module)).and_then(|module| module.object.function_at(own));
        let scopes = function.into_iter().flat_map(|function| function.down_to(own)).collect();
        let rules = module.and_then(|module| module.object.unwinding_at(own));
        let mut frame = Frame {
            tid,
            pc,
            is_innermost: false,
            address,
            registers,
            cfa: None,
            module,
            scopes,
            inlined_call: None,
            rules,
        };
        frame.cfa = match rules.map(|rules| rules.cfa) {
            Some(Ok((register, offset))) => frame.register(register).map(|base| base.wrapping_add_signed(offset)),
            Some(Err(expression)) => Locator::new(self, &frame).number(expression, None),
            // After a call through a bad pointer, nothing has run yet.
            None if pc == address && self.memory.word(pc).is_none() => {
                frame.register(cpu::DWARF_SP).map(|sp| sp + if cpu::LINK.is_some() { 0 } else { 8 })
            }
            None => frame.register(cpu::DWARF_FP).map(|fp| fp.wrapping_add(16)),
        };
        frame
    }

    /// Of the function that the frame is, or is inlined in.
    pub fn caller(&self, frame: &Frame) -> Option<Frame> {
        let (cfa, mut registers) = (frame.cfa?, frame.registers);
        registers[usize::from(cpu::DWARF_SP)] = Some(cfa);
        let pc = match frame.rules {
            Some(rules) => {
                for (number, saved) in
                    rules.saved.iter().filter(|(number, _)| usize::from(*number) < frame.registers.len())
                {
                    let result = |expression| Locator::new(self, frame).number(expression, Some(cfa));
                    registers[usize::from(*number)] = match *saved {
                        Saved::Lost => None,
                        Saved::At(offset) => self.memory.word(cfa.wrapping_add_signed(offset)),
                        Saved::Is(offset) => Some(cfa.wrapping_add_signed(offset)),
                        Saved::In(other) => frame.register(other),
                        Saved::AtResult(expression) => result(expression).and_then(|address| self.memory.word(address)),
                        Saved::IsResult(expression) => result(expression),
                    };
                }
                *registers.get(usize::from(rules.return_address))?
            }
            None if frame.pc == frame.address && self.memory.word(frame.pc).is_none() => {
                cpu::LINK.map_or_else(|| self.memory.word(cfa - 8), |link| registers[link])
            }
            None => {
                registers[usize::from(cpu::DWARF_FP)] = self.memory.word(cfa.wrapping_sub(16));
                self.memory.word(cfa.wrapping_sub(8)).filter(|&pc| self.module_at(pc).is_some())
            }
        };
        let (pc, was_interrupted) = (cpu::code_address(pc.filter(|&pc| pc != 0)?), frame.is_signal());
        if let Some(call) = self
            .calls
            .iter()
            .rev()
            .find(|call| call.tid == frame.tid && call.return_address == pc && call.registers[cpu::SP] > cfa)
        {
            return Some(self.frame_of(call.tid, &call.registers));
        }
        let caller = self.frame_at(frame.tid, pc, pc - u64::from(!was_interrupted), registers);
        // A handler may have a stack of its own. Otherwise, a stack that does not grow has been overwritten.
        let grows = caller.cfa.is_none_or(|outer| outer > cfa || outer == cfa && frame.is_innermost);
        (grows || was_interrupted || caller.is_signal()).then_some(caller)
    }

    pub fn describe(&self, frame: &Frame) -> state::Frame {
        let symbol =
            || self.symbol_at(frame.address).map(|(module, symbol)| module.object.readable(symbol.name, true).into());
        let function = match frame.function().and_then(Scope::name) {
            _ if frame.is_signal() => Some("<signal handler called>".into()),
            Some(name) => Some(name.into()),
            None => symbol().or_else(|| self.stub_target(frame.address).map(|name| format!("{name}@plt"))),
        };
        let source = frame.module.filter(|module| self.reads_lines_of(module)).and_then(|_| frame.source());
        let source = source.map(|(path, line)| SourceLine { path: path.into(), line, folders: 0 });
        let library = frame
            .module
            .filter(|module| source.is_none() && !module.name.is_empty() && !frame.is_signal())
            .map(|module| file_name(module.name).to_owned());
        let address = (function.is_none() && source.is_none() && library.is_none()).then_some(frame.pc);
        state::Frame { function, source, library, address }
    }

    fn reads_lines_of(&self, module: &Module) -> bool {
        !(self.is_brief && module.object.is_runtime)
    }

    /// Such as `main+4`.
    pub fn symbolic(&self, address: u64) -> Option<(String, u64)> {
        let stub = || self.stub_target(address).map(|name| (format!("{name}@plt"), 0));
        self.symbol_at(address)
            .map(|(module, symbol)| {
                (module.object.readable(symbol.name, true).into(), address - module.bias - symbol.address)
            })
            .or_else(stub)
    }

    /// ` <main+4>`, or nothing.
    pub fn label(&self, address: u64) -> String {
        match self.symbolic(address) {
            Some((name, 0)) => format!(" <{name}>"),
            Some((name, offset)) => format!(" <{name}+{offset}>"),
            None => String::new(),
        }
    }
}

impl Frame {
    pub fn register(&self, number: u16) -> Option<u64> {
        *self.registers.get(usize::from(number))?
    }

    pub fn stack_pointer(&self) -> Option<u64> {
        self.register(cpu::DWARF_SP)
    }

    pub fn bias(&self) -> u64 {
        self.module.map_or(0, |module| module.bias)
    }

    pub fn function(&self) -> Option<&'static Scope> {
        self.scopes.iter().rev().find(|scope| !scope.is_block()).copied()
    }

    /// The function, and the inlined calls down to this frame.
    pub fn functions(&self) -> impl Iterator<Item = *const Scope> {
        self.scopes.iter().filter(|scope| !scope.is_block()).map(|&scope| std::ptr::from_ref(scope))
    }

    pub fn language(&self) -> Language {
        self.function().map_or(Language::C, |function| function.entry.unit.language)
    }

    /// The frame that this one is inlined in.
    pub fn outer(&self) -> Option<Self> {
        let call = self.scopes.iter().rposition(|scope| scope.is_inlined())?;
        Some(Self { scopes: self.scopes[..call].into(), inlined_call: Some(self.scopes[call]), ..self.clone() })
    }

    /// At the first instruction of an inlined call, the user is still at the call.
    pub fn before_inlined_calls(mut self) -> Self {
        let before = self.pc.wrapping_sub(self.bias()).wrapping_sub(1);
        while self.function().is_some_and(|call| call.is_inlined() && !call.contains(before))
            && let Some(outer) = self.outer()
        {
            self = outer;
        }
        self
    }

    /// The row of the line table, with its range as it is loaded.
    pub fn line(&self) -> Option<Line> {
        let (bias, own) = (self.bias(), self.address - self.bias());
        let line = self.module?.object.unit_at(own)?.line_at(own)?;
        Some(Line { range: line.range.start + bias..line.range.end + bias, ..line })
    }

    pub fn source(&self) -> Option<(&'static str, u32)> {
        self.inlined_call.map_or_else(|| self.line().map(|line| (line.path, line.line)), Scope::call_site)
    }

    pub fn is_interposer(&self) -> bool {
        self.module.is_some_and(|module| code::is_interposer(module.name))
    }

    pub fn is_users(&self) -> bool {
        self.module.is_some_and(|module| !module.object.is_runtime)
            && self.source().is_some_and(|(path, _)| !code::is_system_source(path))
    }

    /// Whether it is where a thread starts, which has no caller.
    pub fn is_outermost(&self) -> bool {
        self.rules.is_some_and(|rules| {
            rules.saved.iter().any(|(number, saved)| *number == rules.return_address && matches!(saved, Saved::Lost))
        })
    }

    fn is_signal(&self) -> bool {
        self.rules.is_some_and(|rules| rules.is_signal)
    }

    pub fn is_main(&self) -> bool {
        let by_symbol = || {
            self.module.is_some_and(|module| {
                module.name.is_empty()
                    && module.object.symbol_at(self.address - module.bias).is_some_and(|symbol| symbol.name == "main")
            })
        };
        self.function().map_or_else(by_symbol, Scope::is_main_program)
    }
}
