//! Reads the arguments of console commands.

mod breakpoints;

use anyhow::{Context, Result, anyhow, bail, ensure};
pub use breakpoints::*;
use dbg_protocol::RankSet;
use dbg_protocol::action::{FrameChoice, Location, MAX_EXPRESSION, Motion, Query, Setting, SignalRule};
use dbg_protocol::array::View;
use dbg_protocol::comms::CommsRequest;
use dbg_protocol::session::Command;

use super::table;
use crate::show::memory::Layout;
use crate::show::split_at_commas;

const STACK_DEPTH: u32 = 200;
const MAX_STACK_DEPTH: u32 = 100_000;
const MAX_UNITS: u32 = 4096;
const SPARKLINE: u16 = 32;
const MAX_LANE: u32 = 63;
const MAX_COUNT: u32 = i32::MAX as u32;

/// What a line asks for.
#[derive(Debug, PartialEq)]
pub enum Order {
    /// To the ranks in focus.
    Send(Command),
    SendTo(RankSet, Command),
    Examine(String, Layout),
    /// Sets the focus to these ranks, or to all.
    Focus(Option<RankSet>),
    ShowFocus,
    /// What gdb's users type first.
    Run,
    List(Option<Location>),
    More,
    Odd,
    Disconnect,
    Web,
    Say(String),
}

pub fn line(line: &str) -> Result<Order> {
    ensure!(line.len() <= MAX_EXPRESSION, "a command can be at most {MAX_EXPRESSION} bytes long");
    ensure!(
        !line.contains(|letter: char| letter.is_control() && letter != '\t'),
        "a command must be one line, without control characters"
    );
    let (entry, rest) = table::find(line)?;
    (entry.read)(rest).map_err(|error| anyhow!("{error}\nusage: {} {}", entry.name, entry.arguments))
}

/// An expression from a front end other than the console. It goes to a debugger as part of one command.
pub fn checked(expression: &str) -> Result<String> {
    let expression = needed(expression.trim())?.replace(['\r', '\n', '\t'], " ");
    let is_plain = expression.len() <= MAX_EXPRESSION && !expression.contains(char::is_control);
    ensure!(is_plain, "an expression can be at most {MAX_EXPRESSION} bytes of plain text");
    Ok(expression)
}

pub fn ask(query: Query) -> Order {
    Order::Send(Command::Ask(query))
}

pub fn nothing(rest: &str, order: Order) -> Result<Order> {
    ensure!(rest.is_empty(), "this command takes no arguments");
    Ok(order)
}

fn number(word: &str, least: u32, most: u32) -> Result<u32> {
    word.parse()
        .ok()
        .filter(|number| (least..=most).contains(number))
        .with_context(|| format!("`{word}` is not a number from {least} to {most}"))
}

pub fn count(rest: &str) -> Result<u32> {
    if rest.is_empty() { Ok(1) } else { number(rest, 1, MAX_COUNT) }
}

pub fn ids(rest: &str) -> Result<Vec<u32>> {
    let mut ids = Vec::new();
    for word in rest.split([' ', ',']).filter(|word| !matches!(*word, "" | "all" | "breakpoints")) {
        let (first, last) = word.split_once('-').unwrap_or((word, word));
        let first = number(first, 1, MAX_COUNT)?;
        ids.extend(first..=number(last, first, first.saturating_add(MAX_UNITS))?);
    }
    Ok(ids)
}

fn ranks(word: &str) -> Result<RankSet> {
    word.parse().map_err(|cause: String| anyhow!(cause))
}

pub fn comms(rest: &str) -> Result<Order> {
    Ok(Order::Send(Command::Comms(match rest {
        "" => CommsRequest::List,
        "on" | "off" => CommsRequest::Collect(rest == "on"),
        _ => bail!("`comms` takes `on`, `off` or nothing"),
    })))
}

pub fn focus(rest: &str) -> Result<Order> {
    Ok(match rest {
        "" => Order::ShowFocus,
        "all" => Order::Focus(None),
        _ => Order::Focus(Some(ranks(rest)?)),
    })
}

fn background(rest: &str) -> (&str, bool) {
    rest.strip_suffix('&').map_or((rest, false), |rest| (rest.trim_end(), true))
}

pub fn motion(rest: &str, motion: Motion) -> Result<Order> {
    let (rest, background) = background(rest);
    ensure!(
        rest.is_empty() || !(background || matches!(motion, Motion::Continue | Motion::Finish)),
        "this takes no count"
    );
    Ok(Order::Send(Command::Resume { motion, count: count(rest)?, background }))
}

pub fn until(rest: &str) -> Result<Order> {
    let (rest, background) = background(rest);
    let motion = Motion::Until(Some(location(rest)?).filter(|location| *location != Location::Here));
    Ok(Order::Send(Command::Resume { motion, count: 1, background }))
}

pub fn handle(rest: &str) -> Result<Order> {
    let mut words = rest.split_whitespace();
    let name = words.next().context("name a signal")?.to_uppercase();
    ensure!(
        name.chars().all(|letter| letter.is_ascii_alphanumeric() || letter == '_'),
        "{name} is not a signal's name"
    );
    let signal = match name.as_str() {
        "ALL" => "all".into(),
        _ if name.starts_with("SIG") || name.contains('_') => name,
        _ => format!("SIG{name}"),
    };
    let mut rule = SignalRule { signal, stop: None, pass: None };
    for word in words {
        match word {
            "stop" => rule.stop = Some(true),
            "nostop" | "noprint" => rule.stop = Some(false),
            "pass" | "noignore" => rule.pass = Some(true),
            "nopass" | "ignore" => rule.pass = Some(false),
            "print" => {}
            _ => bail!("`{word}` is none of stop, nostop, pass and nopass"),
        }
    }
    Ok(Order::Send(Command::Set(Setting::Signal(rule))))
}

pub fn printf(rest: &str) -> Result<Order> {
    let (format, arguments) = format_and_arguments(&split_at_commas(rest))?;
    Ok(ask(Query::Format { format, arguments }))
}

fn format_and_arguments(parts: &[&str]) -> Result<(String, Vec<String>)> {
    let format = parts.first().and_then(|format| format.strip_prefix('"')?.strip_suffix('"'));
    let format = format.context("a format in double quotes is needed")?;
    Ok((format.into(), parts[1..].iter().map(|argument| needed(argument)).collect::<Result<_>>()?))
}

pub fn backtrace(rest: &str) -> Result<Order> {
    let kind = ["all", "full"].into_iter().find(|kind| rest.starts_with(kind)).unwrap_or_default();
    let rest = rest[kind.len()..].trim();
    let depth = if rest.is_empty() { STACK_DEPTH } else { number(rest, 1, MAX_STACK_DEPTH)? };
    Ok(ask(if kind == "full" {
        Query::FullStack { depth }
    } else {
        Query::Stack { depth, all_threads: kind == "all" }
    }))
}

pub fn frame(rest: &str) -> Result<Order> {
    Ok(ask(Query::SelectFrame(if rest.is_empty() {
        FrameChoice::Relative(0)
    } else {
        FrameChoice::Level(number(rest, 0, MAX_COUNT)?)
    })))
}

pub fn thread(rest: &str) -> Result<Order> {
    match rest.split_whitespace().collect::<Vec<_>>()[..] {
        [] => frame(""),
        ["apply", "all", "bt" | "backtrace" | "where"] => backtrace("all"),
        _ => {
            let (thread, lane) = rest.split_once(':').map_or((rest, None), |(thread, lane)| (thread, Some(lane)));
            let lane = lane.map(|lane| number(lane, 0, MAX_LANE)).transpose()?;
            Ok(ask(Query::SelectThread(number(thread, 1, MAX_COUNT)?, lane)))
        }
    }
}

pub fn lane(rest: &str) -> Result<Order> {
    Ok(ask(Query::SelectLane(number(rest, 0, MAX_LANE)?)))
}

/// Words such as `block (1,0,0) thread 5`, which cuda-gdb reads.
fn coordinates(rest: &str) -> Result<String> {
    let plain = rest.chars().all(|letter| letter.is_ascii_alphanumeric() || " (),".contains(letter));
    ensure!(plain && rest.len() <= 120, "coordinates are written like `block (1,0,0) thread 5`");
    Ok(rest.into())
}

pub fn cuda(rest: &str) -> Result<Order> {
    // Without a number, it is a question.
    let is_switch = rest.contains(|letter: char| letter.is_ascii_digit());
    Ok(ask(Query::SelectCudaThread(coordinates(if is_switch { rest } else { "" })?)))
}

pub fn cuda_table(rest: &str) -> Result<Order> {
    const NAMES: [&str; 8] = ["devices", "sms", "warps", "lanes", "kernels", "blocks", "threads", "contexts"];
    let (name, filter) = rest.split_once(' ').unwrap_or((rest, ""));
    ensure!(NAMES.contains(&name), "name one of: {}", NAMES.join(", "));
    Ok(ask(Query::CudaTable { name: name.into(), filter: coordinates(filter.trim())?, first: 0 }))
}

fn cuda_setting(rest: &str) -> Result<Order> {
    let plain = rest.chars().all(|letter| letter.is_ascii_alphanumeric() || " _".contains(letter));
    let (name, value) = rest
        .split_once(' ')
        .filter(|_| plain)
        .context("give a name and a value, as in `set cuda api_failures stop`")?;
    Ok(Order::Send(Command::Set(Setting::Cuda { name: name.into(), value: value.trim().into() })))
}

pub fn list(rest: &str) -> Result<Order> {
    Ok(Order::List(Some(location(rest)?).filter(|location| *location != Location::Here)))
}

pub fn disassemble(rest: &str) -> Result<Order> {
    Ok(ask(Query::Instructions { address: Some(rest.to_owned()).filter(|address| !address.is_empty()), count: 24 }))
}

fn needed(expression: &str) -> Result<String> {
    ensure!(!expression.is_empty(), "an expression is needed");
    Ok(expression.into())
}

/// The letters after a slash, and what follows them.
fn slash(rest: &str) -> (&str, &str) {
    rest.strip_prefix('/')
        .map_or(("", rest), |rest| rest.split_once(' ').map_or((rest, ""), |(letters, rest)| (letters, rest.trim())))
}

pub fn expression(rest: &str) -> Result<Query> {
    let (letters, rest) = slash(rest);
    ensure!(
        letters.len() <= 1 && "xduotfcsazr".contains(letters),
        "a format is one of x, d, u, o, t, f, c, s, a, z and r"
    );
    Ok(Query::Evaluate { expression: needed(rest)?, format: letters.chars().next() })
}

pub fn stats(rest: &str) -> Result<Order> {
    Ok(ask(Query::Summary { expression: needed(rest)?, view: View::Line(SPARKLINE) }))
}

pub fn display(rest: &str) -> Result<Order> {
    Ok(Order::Send(Command::AddWatch(if rest.is_empty() { None } else { Some(expression(rest)?) })))
}

pub fn assignment(rest: &str) -> Result<Order> {
    if let Some(setting) = rest.strip_prefix("cuda ").filter(|_| !rest.contains('=')) {
        return cuda_setting(setting.trim());
    }
    let rest = rest.strip_prefix("variable ").or(rest.strip_prefix("var ")).unwrap_or(rest);
    ensure!(rest.contains('='), "`set` changes the program's data; gdb's own settings go in --debugger-arg");
    expression(rest.trim()).map(ask)
}

pub fn type_of(rest: &str, expand: bool) -> Result<Order> {
    Ok(ask(Query::TypeOf { expression: needed(rest)?, expand }))
}

pub fn registers(rest: &str) -> Result<Order> {
    Ok(ask(Query::Registers(rest.split_whitespace().map(|name| name.trim_start_matches('$').to_owned()).collect())))
}

pub fn examine(rest: &str) -> Result<Order> {
    let (letters, address) = slash(rest);
    let (digits, letters) =
        letters.split_at(letters.find(|letter: char| !letter.is_ascii_digit()).unwrap_or(letters.len()));
    let (address, count) = (needed(address)?, if digits.is_empty() { 1 } else { number(digits, 1, MAX_UNITS)? });
    if letters == "i" {
        return Ok(ask(Query::Instructions { address: Some(address), count }));
    }
    Ok(Order::Examine(address, Layout::new(count, letters)?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn commas_in_quotes_and_subscripts_do_not_split() {
        assert_eq!(
            split_at_commas(r#"f.f90:3, "a, \" %d", a(1,2), ','"#),
            ["f.f90:3", r#""a, \" %d""#, "a(1,2)", "','"]
        );
    }

    #[test]
    fn a_second_line_cannot_ride_along() {
        assert!(line("print 1\nshell ls").is_err());
        assert!(line(&format!("print {}", "1".repeat(MAX_EXPRESSION))).is_err());
    }
}
