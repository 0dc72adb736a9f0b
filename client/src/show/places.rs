//! States, frames and threads in words.

use dbg_protocol::action::Mishap;
use dbg_protocol::answer::{Stack, Thread};
use dbg_protocol::ranks::ThreadSet;
use dbg_protocol::state::{Frame, Place, Reason, SourceLine, State};

pub fn state(state: &State) -> String {
    let stop = match state {
        State::Stopped(stop) => stop,
        State::Running => return "running".into(),
        State::Exited(Some(status)) => return format!("exited with status {status}"),
        State::Exited(None) => return "exited".into(),
        State::Killed(signal) => return format!("killed by {signal}"),
        State::Detached => return "detached".into(),
        State::Lost(cause) => return format!("lost: {cause}"),
    };
    let (reason, detail) = reason(&stop.reason);
    let inside = stop.inside.as_ref().map(|call| format!(", inside {}", call_name(call))).unwrap_or_default();
    let head = format!("{}{reason} in {}{inside}", thread_prefix(&stop.place), frame(&stop.place.frame));
    [Some(head), code(&stop.place), detail].into_iter().flatten().collect::<Vec<_>>().join("\n")
}

/// A few words, and any more that there is to say.
pub fn reason(reason: &Reason) -> (String, Option<String>) {
    match reason {
        Reason::Start | Reason::Step => ("stopped".into(), None),
        Reason::KernelLaunch => ("kernel launch".into(), None),
        Reason::Paused => ("paused".into(), None),
        Reason::Returned(value) => ("stopped".into(), value.as_ref().map(|value| format!("returned {value}"))),
        Reason::Breakpoint(id) => (format!("breakpoint {id}"), None),
        Reason::Arithmetic(id, own) => (format!("{} (breakpoint {id})", mishap(*own)), None),
        Reason::Failed(_) => ("stopped by an error".into(), None),
        Reason::Watchpoint { id, old: Some(old), new } => {
            (format!("watchpoint {id}"), Some(format!("changed from {old} to {new}")))
        }
        Reason::Watchpoint { id, old: None, new } => (format!("watchpoint {id}"), Some(format!("value {new}"))),
        Reason::WatchpointOutOfScope(id) => {
            ("stopped".into(), Some(format!("watchpoint {id} is deleted: its frame has returned")))
        }
        Reason::Signal { name, meaning, .. } => (format!("{name} ({meaning})"), None),
        Reason::Fault(cause) | Reason::Recorded(cause) => (cause.clone(), None),
        Reason::Exiting { status, finalized } => (
            format!("exiting with status {status}{}", if *finalized { "" } else { " without MPI_Finalize" }),
            Some("held, since the launcher may end the other ranks once it is gone; `continue` lets it exit".into()),
        ),
    }
}

pub fn mishap(mishap: Mishap) -> &'static str {
    ["new NaN", "division by zero", "overflow"][mishap as usize]
}

/// The result of `frame`, with the whole path.
pub fn selected(place: &Place, address: u64) -> String {
    let described =
        describe(&Frame { address: Some(address).filter(|&address| address != 0), ..place.frame.clone() }, |source| {
            format!("{}:{}", source.path, source.line)
        });
    let head = format!("{}#{} {described}", thread_prefix(place), place.level.unwrap_or(0));
    [Some(head), code(place)].into_iter().flatten().collect::<Vec<_>>().join("\n")
}

pub fn thread_prefix(place: &Place) -> String {
    match (place.thread, &place.gpu) {
        (0, Some(coordinates)) => format!("GPU {coordinates}: "),
        (thread, Some(lane)) => format!("GPU thread {thread} {lane}: "),
        (0 | 1, None) => String::new(),
        (thread, None) => format!("thread {thread}: "),
    }
}

/// The source line, or else the instruction.
fn code(place: &Place) -> Option<String> {
    Some(match (&place.frame.source, place.frame.address, place.text.as_ref()?) {
        (Some(source), None, text) => format!("{:<5} {text}", source.line),
        (.., text) => format!("=> {text}"),
    })
}

pub fn frame(frame: &Frame) -> String {
    describe(frame, short)
}

pub fn short(source: &SourceLine) -> String {
    format!("{}:{}", crate::sources::short_name(source), source.line)
}

fn describe(frame: &Frame, source: impl Fn(&SourceLine) -> String) -> String {
    let function = call_name(frame.function.as_deref().unwrap_or("??"));
    let place = frame.source.as_ref().map(|own| format!(" at {}", source(own))).or(frame
        .library
        .as_ref()
        .filter(|library| !library.starts_with("libdbg-"))
        .map(|library| format!(" from {library}")));
    format!(
        "{function}{}{}",
        place.unwrap_or_default(),
        frame.address.map(|address| format!(" ({address:#x})")).unwrap_or_default()
    )
}

/// An MPI function has two names, and symbol tables favour the one that the user did not write.
pub fn call_name(function: &str) -> &str {
    if function.starts_with("PMPI_") || function.starts_with("pmpi_") { &function[1..] } else { function }
}

pub fn stack(stack: &Stack) -> String {
    let frames = stack.frames.iter().enumerate().map(|(level, own)| format!("#{level:<2} {}", frame(own)));
    frames.chain(stack.truncated.then(|| MORE_FRAMES.into())).collect::<Vec<_>>().join("\n")
}

pub const MORE_FRAMES: &str = "(more callers; `bt N` shows N frames)";

pub fn threads(ids: &ThreadSet) -> String {
    if ids.contains(0) {
        return "GPU thread".into();
    }
    format!("thread{} {ids}", if ids.len() == 1 { "" } else { "s" })
}

pub fn thread(ids: &ThreadSet, thread: &Thread, selected: bool) -> String {
    let state = thread.frame.as_ref().map_or("running".into(), |own| format!("stopped in {}", frame(own)));
    let who = match &thread.gpu {
        None => format!("{} \"{}\"", threads(ids), thread.name),
        Some(_) if ids.contains(0) => format!("GPU {}", thread.name),
        Some(lanes) if lanes.is_empty() => format!("GPU {}, no active lane,", threads(ids)),
        Some(lanes) => format!("GPU {}, lanes {lanes},", threads(ids)),
    };
    format!("{} {who} {state}", if selected { '*' } else { ' ' })
}

/// The first line of a state.
pub fn headline(own: &State) -> String {
    state(own).lines().next().unwrap_or_default().into()
}
