//! Places, and the commands that set and change breakpoints.

use anyhow::{Result, bail, ensure};
use dbg_protocol::action::{Access, Breakpoint, BreakpointChange, Location, Mishap, Trigger};
use dbg_protocol::session::Command;

use super::{MAX_COUNT, Order, cuda_setting, format_and_arguments, ids, needed, number, ranks, split_at_commas};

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

#[cfg(test)]
mod tests {
    use dbg_protocol::RankSet;

    use super::super::line;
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
}
