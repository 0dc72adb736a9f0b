//! What every engine says alike.

use anyhow::{Error, anyhow};
use dbg_protocol::answer::Answer;

pub const CALL_STOPPED: &str = "the call has stopped at a breakpoint; `continue` completes it, but gives no value";
pub const NO_LANES: &str = "only threads of Intel GPUs have lanes; for CUDA, use `cuda lane N`";
pub const NO_FLOAT_TRAPS: &str =
    "that needs the native engine on x86-64; otherwise, build with -ffpe-trap=invalid or call feenableexcept";
pub const NO_LINES: &str = "there is no line information for that; `disassemble` shows instructions";

pub fn no_thread(number: u32) -> String {
    format!("there is no thread {number}; `info threads` lists them")
}

pub fn no_room_to_watch(expression: &str) -> Error {
    anyhow!(
        "the processor cannot watch {expression}: it has room for four values in memory, of 8 bytes each; watch less, or delete another"
    )
}

pub fn without_cuda() -> Answer {
    Answer::Unavailable("no CUDA debugger; that needs --engine cuda, and the rank in --gpu-ranks".into())
}

/// Each comes with whether it has debug information.
pub fn list_libraries<'a>(libraries: impl Iterator<Item = (&'a str, bool)>) -> Answer {
    let line =
        |(name, has_it): (&str, bool)| format!("{name}{}", if has_it { " (with debug information)" } else { "" });
    let mut lines: Vec<_> = libraries.map(line).collect();
    lines.sort();
    Answer::Text(if lines.is_empty() { "none".into() } else { lines.join("\n") })
}

pub fn unreadable(address: u64) -> String {
    format!("Cannot access memory at address {address:#x}")
}

/// In a list, for the value that cannot be had.
pub fn variable_error(cause: impl std::fmt::Display) -> String {
    format!("{VARIABLE_ERROR}{cause}>")
}

pub const VARIABLE_ERROR: &str = "<error reading variable: ";
