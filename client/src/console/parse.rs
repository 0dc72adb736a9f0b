//! Reads the arguments of console commands.

use anyhow::{Context, Result, anyhow, bail, ensure};
use dbg_protocol::RankSet;
use dbg_protocol::action::{
    Access, Breakpoint, BreakpointChange, FrameChoice, Location, MAX_EXPRESSION, Mishap, Motion, Query, Setting,
    SignalRule, Trigger,
};
use dbg_protocol::array::View;
use dbg_protocol::comms::CommsRequest;
use dbg_protocol::session::Command;

use super::table;
use crate::show::memory::Layout;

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

pub fn location(text: &str) -> Result<Location> {
    let unquoted = |text: &str| text.trim().trim_matches(['"', '\'']).to_owned();
    if let Some(address) = text.strip_prefix('*') {
        return Ok(Location::Address(address.trim().into()));
    }
    // A lone colon ends a file's name; a double one belongs to a function's.
    let lone = text
        .rmatch_indices(':')
        .map(|(at, _)| at)
        .find(|&at| !text[..at].ends_with(':') && !text[at + 1..].starts_with(':'));
    let (file, place) =
        lone.map_or((None, unquoted(text)), |at| (Some(unquoted(&text[..at])), unquoted(&text[at + 1..])));
    Ok(match place.chars().next() {
        None if file.is_none() => Location::Here,
        None | Some('0'..='9' | '+' | '-') => {
            ensure!(!place.starts_with(['+', '-']), "give the line's own number");
            Location::Line { file, line: number(&place, 1, MAX_COUNT)? }
        }
        Some(_) => Location::Function { file, name: place },
    })
}

/// Takes the clauses off the end, and makes the trigger of what is left.
fn with_clauses(rest: &str, temporary: bool, trigger: impl FnOnce(&str) -> Result<Trigger>) -> Result<Order> {
    let padded = format!(" {rest} ");
    let start = [" if ", " if("].iter().filter_map(|word| padded.find(word)).min();
    let condition = start.map(|at| padded[at + 3..].trim().to_owned());
    ensure!(condition.as_deref() != Some(""), "a condition must follow `if`");
    let (mut head, mut only, mut threads, mut hits) =
        (padded[..start.unwrap_or(padded.len())].trim_end(), None, None, 1);
    while let Some(((before, keyword), value)) =
        head.rsplit_once(' ').and_then(|(before, value)| Some((before.trim_end().rsplit_once(' ')?, value)))
    {
        match keyword {
            "rank" | "ranks" => only = Some(ranks(value)?),
            "thread" | "threads" => threads = Some(ranks(value)?),
            "hits" => hits = number(value, 1, MAX_COUNT)?,
            _ => break,
        }
        head = before.trim_end();
    }
    let command = Command::AddBreakpoint(Breakpoint {
        trigger: trigger(head.trim())?,
        condition,
        hits,
        threads,
        temporary,
        enabled: true,
    });
    Ok(match only {
        Some(ranks) => Order::SendTo(ranks, command),
        None => Order::Send(command),
    })
}

pub fn breakpoint(rest: &str, temporary: bool) -> Result<Order> {
    with_clauses(rest, temporary, |head| location(head).map(Trigger::Code))
}

pub fn watchpoint(rest: &str, access: Access) -> Result<Order> {
    let pinned = rest.strip_prefix("-l ").or(rest.strip_prefix("-location "));
    with_clauses(pinned.unwrap_or(rest), false, |head| {
        Ok(Trigger::Data { expression: needed(head)?, access, pinned: pinned.is_some() })
    })
}

pub fn catch(rest: &str) -> Result<Order> {
    if rest == "launch" {
        return cuda_setting("break_on_launch application");
    }
    with_clauses(rest, false, |head| {
        let mishap = |word: &str| match word.to_lowercase().as_str() {
            "nan" => Ok(Mishap::Nan),
            "divide" => Ok(Mishap::DivisionByZero),
            "overflow" => Ok(Mishap::Overflow),
            _ => bail!("`{word}` cannot be caught; `handle` is for signals"),
        };
        match head {
            "" => bail!("say what to catch"),
            "throw" => Ok(Trigger::Throw),
            _ => head.split_whitespace().map(mishap).collect::<Result<_>>().map(Trigger::Arithmetic),
        }
    })
}

pub fn log_point(rest: &str) -> Result<Order> {
    let parts = split_at_commas(rest);
    let (format, arguments) = format_and_arguments(&parts[1..])?;
    with_clauses(parts[0], false, |head| Ok(Trigger::Log { location: location(head)?, format, arguments }))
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

/// Leaves alone the commas in quotes and brackets.
pub fn split_at_commas(text: &str) -> Vec<&str> {
    let (mut depth, mut quote, mut escaped) = (0, None, false);
    let is_separator = |letter: char| {
        match (quote, letter) {
            _ if std::mem::take(&mut escaped) => {}
            (Some(_), '\\') => escaped = true,
            (Some(open), _) if open == letter => quote = None,
            (None, '"' | '\'') => quote = Some(letter),
            (None, '(' | '[' | '{') => depth += 1,
            (None, ')' | ']' | '}') => depth -= 1,
            _ => {}
        }
        letter == ',' && quote.is_none() && depth == 0
    };
    text.split(is_separator).map(str::trim).collect()
}

pub fn change(rest: &str, change: BreakpointChange) -> Result<Order> {
    Ok(Order::Send(Command::ChangeBreakpoints(ids(rest)?, change)))
}

fn change_one(rest: &str, change: impl FnOnce(&str) -> Result<BreakpointChange>) -> Result<Order> {
    let (id, rest) = rest.split_once(' ').unwrap_or((rest, ""));
    Ok(Order::Send(Command::ChangeBreakpoints(vec![number(id, 1, MAX_COUNT)?], change(rest.trim())?)))
}

pub fn condition(rest: &str) -> Result<Order> {
    change_one(rest, |condition| {
        Ok(BreakpointChange::Condition(Some(condition.to_owned()).filter(|condition| !condition.is_empty())))
    })
}

pub fn counted(rest: &str, least: u32, change: fn(u32) -> BreakpointChange) -> Result<Order> {
    change_one(rest, |count| number(count, least, MAX_COUNT).map(change))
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
    fn locations() {
        let file = |name: &str| Some(name.to_owned());
        assert_eq!(location("\"my dir/é.c\":24").unwrap(), Location::Line { file: file("my dir/é.c"), line: 24 });
        assert_eq!(location("a.cpp:ns::f").unwrap(), Location::Function { file: file("a.cpp"), name: "ns::f".into() });
        assert_eq!(
            location("ns::f(int, char)").unwrap(),
            Location::Function { file: None, name: "ns::f(int, char)".into() }
        );
        assert!(location("a.c:0").is_err() && location("a.c:").is_err() && location("+3").is_err());
    }

    #[test]
    fn clauses_come_in_any_order() {
        let expected = Breakpoint {
            trigger: Trigger::Code(Location::Line { file: None, line: 7 }),
            condition: Some("hits > 2".into()),
            hits: 2_147_483_647,
            threads: Some(RankSet::one(2)),
            temporary: false,
            enabled: true,
        };
        let order = line("b 7 hits 2147483647  ranks 0-1 thread 2 if hits > 2").unwrap();
        assert_eq!(order, Order::SendTo(RankSet::all(2), Command::AddBreakpoint(expected)));
        assert!(line("b 7 hits 2147483648").is_err() && line("b 7 hits 0").is_err() && line("b 7 if").is_err());
    }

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
