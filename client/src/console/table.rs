//! The console's commands: names, help, and how each is read.

use anyhow::{Result, bail};
use dbg_protocol::action::{Access, BreakpointChange, FrameChoice, Motion, Query, Scope};
use dbg_protocol::session::Command;

use super::parse::{self, Order, ask, nothing};

pub struct Entry {
    pub name: &'static str,
    /// gdb's abbreviations. Any other unambiguous start of a name works too.
    pub aliases: &'static [&'static str],
    pub arguments: &'static str,
    pub help: &'static str,
    pub read: fn(&str) -> Result<Order>,
}

const fn entry(
    name: &'static str,
    aliases: &'static [&'static str],
    arguments: &'static str,
    help: &'static str,
    read: fn(&str) -> Result<Order>,
) -> Entry {
    Entry { name, aliases, arguments, help, read }
}

#[rustfmt::skip]
pub const COMMANDS: &[(&str, &[Entry])] = &[
    ("Ranks", &[
        entry("focus", &[], "[RANKS|all]", "Choose the ranks that commands act on, as in `focus 0-3,7`", parse::focus),
        entry("ranks", &[], "", "Show every rank's node and state", |rest| nothing(rest, Order::Send(Command::Ranks))),
        entry("why", &[], "", "Say whether the job is deadlocked, or whom its ranks wait for", |rest| nothing(rest, Order::Send(Command::Why { samples: 2, with_stacks: false }))),
        entry("comms", &["info comms"], "[on|off]", "List MPI's communicators, or switch the collection of their timeline", parse::comms),
    ]),
    ("Running", &[
        entry("continue", &["c", "cont", "fg"], "[&]", "Run on; with `&`, answer at once", |rest| parse::motion(rest, Motion::Continue)),
        entry("run", &["r"], "", "The same, for a job that is at its start", |rest| nothing(rest, Order::Run)),
        entry("next", &["n"], "[N]", "Step over a line", |rest| parse::motion(rest, Motion::Next)),
        entry("step", &["s"], "[N]", "Step into a line's calls", |rest| parse::motion(rest, Motion::Step)),
        entry("nexti", &["ni"], "[N]", "Step over an instruction", |rest| parse::motion(rest, Motion::NextInstruction)),
        entry("stepi", &["si"], "[N]", "Step one instruction", |rest| parse::motion(rest, Motion::StepInstruction)),
        entry("finish", &["fin"], "", "Run until the selected frame returns", |rest| parse::motion(rest, Motion::Finish)),
        entry("until", &["u", "advance"], "[LOCATION]", "Run to a place, or past a loop; no further than this frame's end", parse::until),
        entry("pause", &["interrupt"], "", "Stop the ranks that run; so does Ctrl-C", |rest| nothing(rest, Order::Send(Command::Pause))),
        entry("wait", &[], "", "Wait for the ranks that run", |rest| nothing(rest, Order::Send(Command::Wait))),
        entry("handle", &[], "SIGNAL [no]stop [no]pass", "Set whether a signal stops a rank, and whether the program gets it", parse::handle),
        entry("restart", &["start"], "", "Run the job again, with the same breakpoints and displays", |rest| nothing(rest, Order::Send(Command::Restart))),
        entry("kill", &["k", "stop"], "", "End the job, and stay for a `restart`", |rest| nothing(rest, Order::Send(Command::Kill))),
        entry("detach", &[], "", "Let the ranks run on without the debugger", |rest| nothing(rest, Order::Send(Command::Detach))),
        entry("web", &[], "", "Open a page with a live picture of the job", |rest| nothing(rest, Order::Web)),
        entry("disconnect", &[], "", "Leave the job as it is, to rejoin it with `dbg listen`", |rest| nothing(rest, Order::Disconnect)),
        entry("quit", &["q", "exit"], "", "End a launched job, or let an attached one go", |rest| nothing(rest, Order::Send(Command::Quit))),
    ]),
    ("Breakpoints", &[
        entry("break", &["b", "br"], "[LOCATION] [ranks SET] [thread SET] [hits N] [if CONDITION]", "Stop at FILE:LINE, LINE, FUNCTION or *ADDRESS", |rest| parse::breakpoint(rest, false)),
        entry("tbreak", &["tb"], "…", "The same, once on each rank", |rest| parse::breakpoint(rest, true)),
        entry("dprintf", &[], "LOCATION,\"FORMAT\",ARGUMENTS…", "Print at a place, and go on; `%V` prints any value", parse::log_point),
        entry("watch", &[], "[-l] EXPRESSION …", "Stop when a value changes; with `-l`, its memory, also after its frame has returned", |rest| parse::watchpoint(rest, Access::Write)),
        entry("rwatch", &[], "EXPRESSION …", "Stop when it is read", |rest| parse::watchpoint(rest, Access::Read)),
        entry("awatch", &[], "EXPRESSION …", "Stop when it is read or written", |rest| parse::watchpoint(rest, Access::Any)),
        entry("catch", &[], "nan|divide|overflow|throw …|launch", "Stop where a NaN is made, a real is divided by zero or overflows, a C++ exception is thrown, or a CUDA kernel starts", parse::catch),
        entry("info breakpoints", &["info b", "info watchpoints"], "", "List them, with their hits", |rest| nothing(rest, Order::Send(Command::ListBreakpoints))),
        entry("condition", &[], "ID [CONDITION]", "Change or remove a condition", parse::condition),
        entry("hits", &[], "ID N", "Stop from a rank's Nth hit on", |rest| parse::counted(rest, 1, BreakpointChange::Hits)),
        entry("ignore", &[], "ID N", "Pass over the next N hits", |rest| parse::counted(rest, 0, BreakpointChange::Ignore)),
        entry("enable", &[], "[ID…]", "Enable these, or all", |rest| parse::change(rest, BreakpointChange::Enable(true))),
        entry("disable", &["dis"], "[ID…]", "Disable these, or all", |rest| parse::change(rest, BreakpointChange::Enable(false))),
        entry("delete", &["d"], "[ID…]", "Delete these, or all", |rest| parse::change(rest, BreakpointChange::Delete)),
    ]),
    ("Stacks and threads", &[
        entry("backtrace", &["bt", "where", "info stack"], "[all|full] [N]", "Show the stacks as one tree; with `all`, those of every thread; with `full`, their variables", parse::backtrace),
        entry("frame", &["f", "info frame"], "[N]", "Show or select a frame", parse::frame),
        entry("up", &[], "[N]", "Select the caller", |rest| Ok(ask(Query::SelectFrame(FrameChoice::Relative(parse::count(rest)? as i32))))),
        entry("down", &[], "[N]", "Select the callee", |rest| Ok(ask(Query::SelectFrame(FrameChoice::Relative(-(parse::count(rest)? as i32)))))),
        entry("info threads", &["threads"], "", "List the threads, equal ones once", |rest| nothing(rest, ask(Query::Threads))),
        entry("thread", &["t"], "N[:LANE]", "Select a thread", parse::thread),
        entry("list", &["l"], "[LOCATION]", "Show source lines; again, the next ones", parse::list),
        entry("info sharedlibrary", &[], "", "List the loaded libraries", |rest| nothing(rest, ask(Query::Libraries))),
        entry("disassemble", &["disas"], "[ADDRESS]", "Show instructions", parse::disassemble),
    ]),
    ("Data", &[
        entry("print", &["p", "call", "output"], "[/FORMAT] EXPRESSION", "Show a value", |rest| parse::expression(rest).map(ask)),
        entry("printf", &[], "\"FORMAT\",ARGUMENTS…", "Show values in a format", parse::printf),
        entry("stats", &[], "ARRAY", "Sum up an array, a `std::vector`, a slice such as `a(2:n,:)`, or `*p@n`", parse::stats),
        entry("odd", &[], "", "List the frame's variables in which a few ranks differ from the rest", |rest| nothing(rest, Order::Odd)),
        entry("more", &[], "", "Show the next page of the last value or table", |rest| nothing(rest, Order::More)),
        entry("set", &[], "[var] TARGET = VALUE", "Change a variable or a `$register`", parse::assignment),
        entry("info locals", &[], "", "Show the frame's variables", |rest| nothing(rest, ask(Query::Variables(Scope::Locals)))),
        entry("info args", &[], "", "Show its arguments", |rest| nothing(rest, ask(Query::Variables(Scope::Arguments)))),
        entry("info globals", &["info variables"], "[PATTERN]", "Show the program's global and module variables", |rest| Ok(ask(Query::Variables(Scope::Globals(rest.into()))))),
        entry("info registers", &["info r"], "[NAME…]", "Show registers", parse::registers),
        entry("x", &[], "[/NFU] ADDRESS", "Show memory: N units, in format x, d, u, o, t, f, c, s or i, of size b, h, w or g", parse::examine),
        entry("whatis", &[], "EXPRESSION", "Show a type's name", |rest| parse::type_of(rest, false)),
        entry("ptype", &[], "EXPRESSION", "Show a type's members", |rest| parse::type_of(rest, true)),
        entry("display", &["info display"], "[[/FORMAT] EXPRESSION]", "Show a value at every stop", parse::display),
        entry("undisplay", &[], "[ID…]", "Stop showing these, or all", |rest| Ok(Order::Send(Command::RemoveWatches(parse::ids(rest)?)))),
    ]),
    ("GPUs", &[
        entry("cuda", &[], "[COORDINATES]", "Show or select a CUDA thread, as in `cuda block 1 thread (5,0,0)`; `set cuda NAME VALUE` changes cuda-gdb's settings", parse::cuda),
        entry("info cuda", &[], "TABLE [COORDINATES]", "List devices, sms, warps, lanes, kernels, blocks, threads or contexts", parse::cuda_table),
        entry("lane", &[], "N", "Select a lane of a thread of an Intel GPU", parse::lane),
    ]),
    ("Help", &[entry("help", &["h", "?"], "[COMMAND]", "List the commands, or describe one", |rest| help(rest).map(Order::Say))]),
];

/// Commands of gdb whose job is done otherwise here.
const INSTEAD: &[(&str, &str)] = &[
    ("clear", "`delete` takes a breakpoint's number"),
    ("commands", "`display` shows values at each stop, and `dprintf` prints without stopping"),
    ("info line", "`frame` shows the line and its address"),
    ("info source", "`frame` shows the file's whole path"),
    ("info signals", "`handle SIGNAL` shows what one does"),
    ("jump", "`set $pc = ADDRESS` moves a rank"),
];

pub fn entries() -> impl Iterator<Item = &'static Entry> {
    COMMANDS.iter().flat_map(|(_, entries)| entries.iter())
}

/// The command that a line starts with, and the rest of the line.
pub fn find(line: &str) -> Result<(&'static Entry, &str)> {
    let (mut name, mut rest) = first_word(line);
    if name == "i" || name == "info" {
        let topic;
        (topic, rest) = first_word(rest);
        name = format!("info {topic}");
    }
    let exact = entries().find(|entry| entry.name == name || entry.aliases.contains(&name.as_str()));
    let begun: Vec<_> = entries().filter(|entry| entry.name.starts_with(&name) && !name.is_empty()).collect();
    match (exact, &begun[..]) {
        (Some(entry), _) | (None, &[entry]) => Ok((entry, rest)),

        (None, []) => {
            let instead = INSTEAD.iter().find(|(own, _)| *own == name).map_or("`help` lists them", |(_, hint)| hint);
            bail!("there is no command `{}`; {instead}", if name.is_empty() { line } else { &name })
        }
        (None, _) => {
            bail!("`{}` could be: {}", name.trim(), begun.iter().map(|entry| entry.name).collect::<Vec<_>>().join(", "))
        }
    }
}

fn first_word(line: &str) -> (String, &str) {
    let end = line.find(|letter: char| !letter.is_alphanumeric() && !"?_".contains(letter)).unwrap_or(line.len());
    (line[..end].to_owned(), line[end..].trim())
}

fn help(topic: &str) -> Result<String> {
    if !topic.is_empty() {
        let (entry, _) = find(topic)?;
        let aliases =
            if entry.aliases.is_empty() { String::new() } else { format!("\nAlso: {}", entry.aliases.join(", ")) };
        return Ok(format!("{} {}\n{}.{aliases}", entry.name, entry.arguments, entry.help));
    }
    let section = |(title, entries): &(&str, &[Entry])| {
        entries.iter().fold(title.to_string(), |text, entry| format!("{text}\n  {:17} {}", entry.name, entry.help))
    };
    Ok(COMMANDS.iter().map(section).collect::<Vec<_>>().join("\n"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn abbreviations_are_gdb_s() {
        for (line, name, rest) in [
            ("p/x n", "print", "/x n"),
            ("i lo", "info locals", ""),
            ("c&", "continue", "&"),
            ("d 1", "delete", "1"),
            ("disp n", "display", "n"),
        ] {
            let (entry, found) = find(line).unwrap();
            assert_eq!((entry.name, found), (name, rest));
        }
        assert!(find("wa").err().unwrap().to_string().contains("wait, watch"));
    }

    /// `UPDATE_DOCS=1` rewrites the page.
    #[test]
    fn the_command_reference_is_current() {
        let mut page = String::from(
            "# Console commands\n\nGenerated from the console's own table. [The console](console.md) explains how they act.\n",
        );
        for (title, entries) in COMMANDS {
            page += &format!("\n## {title}\n\n| Command | Also | Effect |\n|---|---|---|\n");
            for entry in *entries {
                let usage = format!("{} {}", entry.name, entry.arguments).trim().replace('|', "\\|");
                let aliases: Vec<_> = entry.aliases.iter().map(|alias| format!("`{alias}`")).collect();
                page += &format!("| `{usage}` | {} | {} |\n", aliases.join(", "), entry.help);
            }
        }
        let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/commands.md");
        if std::env::var_os("UPDATE_DOCS").is_some() {
            std::fs::write(path, &page).unwrap();
        }
        assert_eq!(std::fs::read_to_string(path).unwrap(), page, "run the tests with UPDATE_DOCS=1");
    }
}
