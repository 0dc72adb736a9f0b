//! Frames and instructions.

use anyhow::{Context, Result, bail};
use dbg_protocol::action::{FrameChoice, Scene};
use dbg_protocol::answer::{Answer, Instruction, Stack};
use dbg_protocol::state::{Frame, Place, SourceLine};

use super::mi::{Value, quote};
use super::process::optional;
use super::rank::Debuggee;
use crate::engine::{code, selection};
use crate::program::file_name;

/// The longest instruction of any processor, a GPU's.
const MAX_INSTRUCTION_BYTES: u32 = 16;

impl Debuggee {
    /// Unwinding through a library needs its symbols, and may then lead to a further library.
    pub async fn frames(&mut self, thread: u32, depth: u32) -> Result<Vec<Value>> {
        loop {
            let command = format!("-stack-list-frames {} 0 {}", self.scope_of(thread, 0), depth - 1);
            let Value::List(frames) = self.gdb.call(&command).await?.take("stack") else { bail!("there is no stack") };
            let libraries = frames.iter().filter_map(|frame| self.libraries.of(frame));
            let unread: Vec<_> =
                libraries.filter(|library| !library.read).map(|library| library.name.clone()).collect();
            if unread.is_empty() {
                return Ok(frames);
            }
            self.read_libraries(|library| unread.contains(&library.name)).await?;
        }
    }

    /// A thread's innermost frames, and the level of the first that is the user's; 0 if none is.
    pub async fn frames_to_user_code(&mut self, thread: u32) -> Result<(Vec<Value>, usize)> {
        let frames = self.frames(thread, code::LIBRARY_DEPTH as u32).await?;
        let is_users = |frame: &Value| {
            frame.text("fullname").is_some_and(|path| !code::is_system_source(path))
                && self.libraries.of(frame).is_none_or(|library| !code::is_runtime_library(&library.name))
        };
        let level = frames.iter().position(is_users).unwrap_or(0);
        Ok((frames, level))
    }

    /// Also reads a breakpoint's location, which has the same fields.
    pub fn frame(&self, frame: &Value) -> Frame {
        let function = frame.text("func").filter(|&name| name != "??").map(String::from);
        let source = source_line(frame);
        let library = source.is_none().then(|| Some(file_name(&self.libraries.of(frame)?.name).to_owned())).flatten();
        let address = frame.address("addr").filter(|_| function.is_none() && source.is_none() && library.is_none());
        Frame { function, source, library, address }
    }

    pub async fn place(&mut self, raw: &Value, by_instruction: bool) -> Result<Place> {
        let mut place = Place {
            thread: self.thread,
            gpu: self.gpu_place(),
            level: None,
            frame: self.frame(raw),
            text: None,
            built: self.libraries.built(raw),
            copy: None,
        };
        if let Some(address) = raw.address("addr").filter(|_| by_instruction || place.frame.source.is_none()) {
            place.frame.address = Some(address);
            let instructions = optional(self.disassemble(address, 1).await)?.unwrap_or_default();
            place.text = instructions.into_iter().next().map(|instruction| instruction.text);
        }
        Ok(place)
    }

    pub async fn stack(&mut self, thread: u32, depth: u32) -> Result<Stack> {
        let frames = self.frames(thread, depth.saturating_add(1)).await?;
        Ok(Stack {
            truncated: frames.len() > depth as usize,
            home: if thread == self.thread { self.progress.home_level } else { 0 },
            frames: frames.iter().take(depth as usize).map(|frame| self.frame(frame)).collect(),
        })
    }

    pub async fn visit(&mut self, scene: Scene) -> Result<()> {
        if let Some(thread) = scene.thread.filter(|&thread| thread != self.thread) {
            self.progress.home_level = self.frames_to_user_code(thread).await?.1 as u32;
            (self.thread, self.lane) = (thread, None);
        }
        self.level = self.progress.home_level.saturating_add_signed(scene.frame);
        self.refocus(self.level).await
    }

    pub async fn select_frame(&mut self, choice: FrameChoice) -> Result<Answer> {
        let level = selection::level_of(choice, self.level, self.progress.home_level)?;
        let frames = self.frames(self.thread, level.min(i32::MAX as u32) + 1).await?;
        selection::check_level(choice, self.level, level, frames.len().saturating_sub(1) as u32)?;
        self.select(frames.last().unwrap_or(&Value::Null)).await
    }

    pub async fn select(&mut self, frame: &Value) -> Result<Answer> {
        self.level = frame.number("level").unwrap_or(0);
        let place = Place { level: Some(self.level), ..self.place(frame, false).await? };
        Ok(Answer::Place { place: place.into(), address: frame.address("addr").unwrap_or(0) })
    }

    pub async fn selected_frame(&mut self) -> Result<Value> {
        Ok(self.gdb.call(&format!("-stack-info-frame {}", self.scope())).await?.take("frame"))
    }

    pub async fn instructions(&mut self, address: Option<&str>, count: u32) -> Result<Vec<Instruction>> {
        let here = self.selected_frame().await?.address("addr").unwrap_or(0);
        let start = match address {
            None => here,
            Some(expression) => self.address_of(expression).await?,
        };
        let mut instructions = self.disassemble(start, count).await?;
        instructions.iter_mut().for_each(|instruction| instruction.current = instruction.address == here);
        Ok(instructions)
    }

    /// What a pointer points to, or where an array or function is.
    async fn address_of(&mut self, expression: &str) -> Result<u64> {
        let read = self.ask(&format!("-data-read-memory-bytes {} -- {} 1", self.scope(), quote(expression))).await?;
        read.list("memory").first().and_then(|block| block.address("begin")).context("that address cannot be read")
    }

    async fn disassemble(&mut self, start: u64, count: u32) -> Result<Vec<Instruction>> {
        let end = start.saturating_add(u64::from(count - 1) * u64::from(MAX_INSTRUCTION_BYTES) + 1);
        let listed = self.gdb.call(&format!("-data-disassemble -s {start:#x} -e {end:#x} -- 0")).await?;
        let instruction = |raw: &Value| Instruction {
            address: raw.address("address").unwrap_or(0),
            symbol: raw.text("func-name").map(|function| format!("{function}+{}", raw.owned("offset"))),
            text: raw.owned("inst").trim_end().replace('\t', " "),
            current: false,
        };
        Ok(listed.list("asm_insns").iter().take(count as usize).map(instruction).collect())
    }
}

pub fn source_line(frame: &Value) -> Option<SourceLine> {
    Some(SourceLine {
        path: frame.text("fullname").or(frame.text("file"))?.to_owned(),
        line: frame.number("line")?,
        folders: 0,
    })
}
