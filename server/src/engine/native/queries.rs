//! Stacks, threads, registers, memory and instructions.

use std::collections::{BTreeSet, VecDeque};

use anyhow::{Context, Result, bail, ensure};
use dbg_protocol::action::{FrameChoice, Query, Scene, Scope};
use dbg_protocol::answer::{Answer, Instruction, Stack, Thread};
use dbg_protocol::state::Place;
use dbg_protocol::veil::Veil;

use super::cpu::{self, Home};
use super::rank::Debuggee;
use super::stops::Selection;
use super::tracee::Frame;
use crate::engine::{code, selection, words};

impl Debuggee<'_> {
    pub fn answer(&mut self, query: &Query) -> Result<Answer> {
        let tid = self.selection.tid;
        Ok(match query {
            Query::At(scene, query) => {
                let selected = self.selection;
                let answer = self.go_to(*scene).and_then(|()| self.answer(query));
                // Unless a function that it called has stopped the rank elsewhere.
                if self.selection.hidden == selected.hidden {
                    self.selection = selected;
                }
                answer?
            }
            Query::Stack { depth, all_threads: false } => Answer::Stack(self.stack(tid, *depth)),
            Query::Stack { depth, all_threads: true } => Answer::Stacks(selection::merged(
                self.tracee.threads.iter().map(|thread| (thread.number, self.stack(thread.tid, *depth))).collect(),
            )),
            Query::FullStack { depth } => {
                let frames: Vec<_> = self.frames(tid).take(*depth as usize).collect();
                Answer::FullStack(
                    self.stack(tid, *depth),
                    frames.iter().map(|frame| self.frame_variables(frame, None)).collect::<Result<_>>()?,
                )
            }
            Query::Addresses { depth } => {
                Answer::Addresses(self.frames(tid).take(*depth.max(&1) as usize).map(|frame| frame.pc).collect())
            }
            Query::Threads => self.threads(),
            Query::StackEnds { depth } => Answer::Stack(self.stack_ends(tid, *depth)),
            Query::Footprint => {
                let status = self.tracee.process().and_then(|process| process.status().ok());
                let size = status.and_then(|status| status.vmrss).context("it has no memory")?.div_ceil(1024);
                let unit = 10u64.pow(size.max(1).ilog10().saturating_sub(1));
                Answer::Mebibytes((size + unit / 2) / unit * unit)
            }
            Query::VeiledVariables(scope) => {
                let veil = Veil::new(self.tracee.process().context("ended")?.environ()?);
                let all = self.frame_variables(&self.frame()?, Some(*scope == Scope::Arguments))?;
                Answer::Variables(all.into_iter().map(|(name, value)| (name, veil.value(&value))).collect())
            }
            Query::SelectThread(number, None) => {
                self.go_to(Scene { thread: Some(*number), frame: 0 })?;
                self.select(FrameChoice::FromHome(0))?
            }
            Query::SelectThread(..) | Query::SelectLane(_) => bail!(words::NO_LANES),
            Query::SelectCudaThread(_) | Query::CudaTable { .. } => words::without_cuda(),
            Query::SelectFrame(choice) => self.select(*choice)?,
            Query::Resolve(location) => {
                let anchor = self.anchor(location)?;
                let frame = self
                    .spots(&anchor)?
                    .into_iter()
                    .next()
                    .context("the program has no such place, nor has any library that is loaded")?
                    .shown;
                ensure!(frame.source.is_some(), words::NO_LINES);
                Answer::Place { place: Place { frame, ..Place::default() }.into(), address: 0 }
            }
            Query::Memory { address, length } => {
                let address = self.address_of(address)?;
                let bytes = self.tracee.memory.read(address, *length as usize);
                ensure!(!bytes.is_empty(), words::unreadable(address));
                Answer::Memory { address, bytes }
            }
            Query::Instructions { address, count } => {
                let here = self.frame()?.pc;
                let start = address.as_ref().map_or(Ok(here), |address| self.address_of(address))?;
                let mut instructions = self.instructions(start, *count);
                ensure!(!instructions.is_empty(), words::unreadable(start));
                instructions.iter_mut().for_each(|instruction| instruction.current = instruction.address == here);
                Answer::Instructions(instructions)
            }
            Query::Registers(names) => self
                .registers(&self.frame()?, names)
                .map_or_else(|| self.about_values(query), |rows| Ok(Answer::Variables(rows)))?,
            Query::Libraries => {
                let libraries = self.tracee.modules().into_iter().skip(1).filter(|module| !module.is_vdso());
                words::list_libraries(libraries.map(|module| (module.name, module.object.has_debug_information())))
            }
            Query::SourceFiles => {
                let paths = self
                    .tracee
                    .modules()
                    .into_iter()
                    .filter(|module| !module.object.is_runtime)
                    .flat_map(|module| module.object.source_files());
                Answer::Text(
                    Vec::from_iter(paths.filter(|path| !code::is_system_source(path)).collect::<BTreeSet<_>>())
                        .join("\n"),
                )
            }
            query => self.about_values(query)?,
        })
    }

    fn stack(&self, tid: i32, depth: u32) -> Stack {
        let mut frames = self.frames(tid);
        Stack {
            frames: frames.by_ref().take(depth as usize).map(|frame| self.tracee.describe(&frame)).collect(),
            truncated: frames.next().is_some(),
            home: if tid == self.selection.tid { self.selection.home as u32 } else { 0 },
        }
    }

    fn stack_ends(&self, tid: i32, depth: u32) -> Stack {
        const OUTERMOST: usize = 20;
        const MAX_DEPTH: usize = 5_000_000;
        let (mut stack, mut rest) = (self.stack(tid, depth), self.frames(tid).skip(depth as usize));
        let (mut last, mut between) = (VecDeque::new(), 0);
        for frame in rest.by_ref().take(MAX_DEPTH) {
            last.push_back(frame);
            between += usize::from(last.len() > OUTERMOST && last.pop_front().is_some());
        }
        let gap =
            dbg_protocol::state::Frame { function: Some(format!("({between} further frames)")), ..Default::default() };
        stack.frames.extend(
            (between > 0).then_some(gap).into_iter().chain(last.iter().map(|frame| self.tracee.describe(frame))),
        );
        Stack { truncated: rest.next().is_some(), ..stack }
    }

    fn threads(&self) -> Answer {
        let one = |thread: &super::tracee::Thread| {
            let frame = self.frames_to_user_code(thread.tid).pop().map(|frame| self.tracee.describe(&frame));
            (thread.number, Thread { name: self.tracee.thread_name(thread.tid), frame, gpu: None })
        };
        let selected = self.tracee.thread(self.selection.tid).map_or(1, |thread| thread.number);
        Answer::Threads { selected, threads: selection::merged(self.tracee.threads.iter().map(one).collect()) }
    }

    fn go_to(&mut self, scene: Scene) -> Result<()> {
        if let Some(number) = scene.thread {
            let tid = self
                .tracee
                .threads
                .iter()
                .find(|thread| thread.number == number)
                .with_context(|| words::no_thread(number))?
                .tid;
            if tid != self.selection.tid {
                self.selection =
                    Selection { tid, home: self.frames_to_user_code(tid).len().saturating_sub(1), ..self.selection };
            }
        }
        self.selection.level = self.selection.home.saturating_add_signed(scene.frame as isize);
        Ok(())
    }

    fn select(&mut self, choice: FrameChoice) -> Result<Answer> {
        let (now, home) = (self.selection.level as u32, self.selection.home as u32);
        let wanted = selection::level_of(choice, now, home)?;
        let (level, frame) = self
            .frames(self.selection.tid)
            .take(wanted as usize + 1)
            .enumerate()
            .last()
            .context("there is no stack")?;
        selection::check_level(choice, now, wanted, level as u32)?;
        self.selection.level = level;
        Ok(Answer::Place {
            place: Place { level: Some(level as u32), ..self.place(&frame, false) }.into(),
            address: frame.pc,
        })
    }

    pub fn instructions(&self, start: u64, count: u32) -> Vec<Instruction> {
        let (code, mut address) = (self.tracee.memory.read(start, count as usize * cpu::LONGEST_INSTRUCTION), start);
        let next = || {
            let bytes = code.get((address - start) as usize..).filter(|bytes| !bytes.is_empty())?;
            let text = cpu::disassemble(bytes, address, |target| self.tracee.label(target)).unwrap_or("(bad)".into());
            let symbol = self.tracee.symbolic(address).map(|(name, offset)| format!("{name}+{offset}"));
            let instruction = Instruction { address, symbol, text, current: false };
            address += cpu::decode(bytes, address).map_or(cpu::TRAP.len() as u64, |own| own.length);
            Some(instruction)
        };
        std::iter::from_fn(next).take(count as usize).collect()
    }

    /// `None` if any is not a general one.
    pub fn registers(&self, frame: &Frame, names: &[String]) -> Option<Vec<(String, String)>> {
        let (all, innermost) = (cpu::described(), self.tracee.registers(frame.tid)?);
        let row = |register: &cpu::Described| {
            let Home::General(word) = register.home else { return None };
            let unwound = cpu::BY_DWARF.iter().position(|&own| own == word).map(|number| frame.registers[number]);
            let Some(value) = (if word == cpu::PC { Some(frame.pc) } else { unwound.unwrap_or(Some(innermost[word])) })
            else {
                return Some((register.name.clone(), "<not saved>".into()));
            };
            let natural = match register.type_name {
                "code_ptr" => format!("{value:#x}{}", self.tracee.label(value)),
                "data_ptr" => format!("{value:#x}"),
                _ => cpu::flags(&register.name, value).unwrap_or((value as i64).to_string()),
            };
            Some((register.name.clone(), format!("{value:#x} {natural}")))
        };
        match names {
            [] => Some(all.iter().filter(|register| !register.name.starts_with("orig_")).filter_map(row).collect()),
            _ => {
                names.iter().map(|name| row(all.iter().find(|own| own.name == name.trim_start_matches('$'))?)).collect()
            }
        }
    }
}
