//! The variables in which a few ranks differ from the rest.

use std::collections::BTreeMap;

use dbg_protocol::answer::Answer;
use dbg_protocol::{Groups, Rank, RankSet};

use super::outliers::{FEW, judge, median, number};
use super::rows::brief;
use super::{Group, Shown};

/// Among fewer ranks, none is the odd one.
pub const LEAST: u32 = 3;
const MAX_VALUE: usize = 120;

/// Ranks are compared with those in the same function. `size` is that of the job.
pub fn list(functions: &Groups<Option<String>>, answers: &[Groups<Answer>], size: u32) -> Shown {
    let (mut shown, mut compared) = (Shown::default(), RankSet::default());
    for (ranks, _) in functions.iter().filter(|(ranks, _)| ranks.len() >= LEAST) {
        compared |= ranks;
        for (name, values) in by_name(answers, ranks) {
            let odd = odd_ranks(&values, size);
            let others = values.only(&(&values.ranks() - &odd));
            let group = |(ranks, value): (&RankSet, &String)| {
                let text = format!("{name} = {}; {}", cut(value), usual(&others));
                Group { ranks: ranks.clone(), text, failed: false, data: None }
            };
            shown.groups.extend(values.only(&odd).iter().map(group));
        }
    }
    let left_out = &functions.ranks() - &compared;
    if compared.is_empty() {
        return Shown::failure(format!(
            "that needs {LEAST} ranks that are stopped in one function; `pause` stops the others, and `up` selects a caller"
        ));
    } else if shown.groups.is_empty() {
        shown.add_note(format!("No variable is odd among {}.", compared.named()));
    }
    if !left_out.is_empty() {
        shown.add_note(format!("Not compared, for being in other functions: {}.", left_out.named()));
    }
    shown
}

fn by_name(answers: &[Groups<Answer>], ranks: &RankSet) -> BTreeMap<String, Groups<String>> {
    let mut rows = BTreeMap::<_, Groups<_>>::new();
    for (ranks, answer) in answers.iter().flat_map(|answers| answers.only(ranks)) {
        let Answer::Variables(variables) = answer else { continue };
        // The first of a name hides the others.
        let mut own = BTreeMap::new();
        variables.iter().rev().for_each(|(name, value)| leaves(name.clone(), value, 0, &mut own));
        own.into_iter().for_each(|(name, value)| rows.entry(name).or_default().add(&ranks, value));
    }
    rows
}

/// Takes a structure such as `{a = 1, b = {c = 2}}` or `( a = 1 )` apart.
fn leaves(name: String, value: &str, depth: u8, all: &mut BTreeMap<String, String>) {
    let within = |open, close, sign| Some((value.strip_prefix(open)?.strip_suffix(close)?, sign));
    let members = within('{', '}', '.').or(within('(', ')', '%')).filter(|_| depth < 8).and_then(|(inside, sign)| {
        let parts = super::split_at_commas(inside).into_iter().map(|part| part.split_once(" = "));
        let members = parts.collect::<Option<Vec<_>>>()?;
        members.iter().all(|(member, _)| !member.starts_with(['{', '(', '"'])).then_some((members, sign))
    });
    match members {
        Some((members, sign)) => members
            .into_iter()
            .for_each(|(member, value)| leaves(format!("{name}{sign}{member}"), value, depth + 1, all)),
        None if value.starts_with('<') => {}
        None => drop(all.insert(name, without_addresses(value))),
    }
}

/// A null pointer stays, and so does the text that a pointer leads to.
fn without_addresses(value: &str) -> String {
    let mut pieces = value.split("0x");
    let head = pieces.next().unwrap_or_default().to_owned();
    pieces.fold(head, |text, piece| {
        let rest = piece.trim_start_matches(|letter: char| letter.is_ascii_hexdigit());
        let is_kept = piece.len() - rest.len() < 4 || text.ends_with("nan(") || text.matches('"').count() % 2 == 1;
        format!("{text}0x{}", if is_kept { piece.into() } else { format!("…{rest}") })
    })
}

fn odd_ranks(values: &Groups<String>, size: u32) -> RankSet {
    let count = values.ranks().len();
    let are_few = |ranks: &RankSet| count >= LEAST && f64::from(ranks.len()) <= (FEW * f64::from(count)).max(1.0);
    let Some((most, _)) = values.iter().max_by_key(|(ranks, _)| ranks.len()) else { return RankSet::default() };
    let others = &values.ranks() - most;
    let mut points = Vec::new();
    for (ranks, value) in values.iter().filter(|_| !others.is_empty()) {
        points.extend(number(value).into_iter().flat_map(|value| ranks.iter().map(move |rank| (rank, value))));
    }
    points.sort_by_key(|(rank, _)| *rank);
    let odd = match off_the_line(&points, size).filter(are_few) {
        Some(strays) => strays,
        None if points.len() == count as usize && is_quotient(&points) => RankSet::default(),
        None if are_few(&others) => others,
        None => {
            let is_far =
                judge(points.iter().filter(|(_, value)| value.is_finite()).map(|&(_, value)| (value, 1)).collect());
            // A few values say little about their spread.
            let is_odd = |value: f64| !value.is_finite() || count > 5 && is_far(value);
            points.iter().filter(|(_, value)| is_odd(*value)).map(|(rank, _)| *rank).collect()
        }
    };
    if are_few(&odd) { odd } else { RankSet::default() }
}

/// The ranks that break the rule, if most values are a multiple of the rank plus a constant.
/// Neighbours may wrap around, or be absent at the ends.
fn off_the_line(points: &[(Rank, f64)], size: u32) -> Option<RankSet> {
    let slopes = points.array_windows().map(|[(a, x), (b, y)]| ((y - x) / f64::from(b - a), 1));
    let slope = Some(median(slopes.filter(|(slope, _)| slope.is_finite()).collect())).filter(|&slope| slope != 0.0)?;
    let fit = |slope: f64| {
        let base = median(points.iter().map(|&(rank, value)| (value - slope * f64::from(rank), 1)).collect());
        let follows = |&&(rank, value): &&(Rank, f64)| {
            let (expected, ring) = (base + slope * f64::from(rank), f64::from(size));
            let is_beyond = slope.abs() == 1.0 && !(0.0..ring).contains(&expected);
            (value - expected).abs() <= 1e-6 * slope.abs().max(expected.abs())
                || is_beyond && (value == expected.rem_euclid(ring) || [-1.0, -2.0].contains(&value))
        };
        let strays: RankSet = points.iter().filter(|point| !follows(point)).map(|(rank, _)| *rank).collect();
        // Any two points are on a line.
        (points.len() as u32 - strays.len() > 2).then_some(strays)
    };
    [slope, 1.0].into_iter().filter_map(fit).min_by_key(RankSet::len)
}

/// Whether it is the rank divided by some number, as a row in a grid of ranks is.
fn is_quotient(points: &[(Rank, f64)]) -> bool {
    let is_divisor = |&(divisor, _): &(Rank, f64)| {
        divisor > 0 && points.iter().all(|&(rank, value)| value == f64::from(rank / divisor))
    };
    points.iter().find(|(_, value)| *value == 1.0).is_some_and(is_divisor)
}

fn usual(others: &Groups<String>) -> String {
    let numbers = Vec::from_iter(others.iter().filter_map(|(_, text)| Some((number(text)?, text))));
    let order = |one: &&(f64, &String), other: &&(f64, &String)| one.0.total_cmp(&other.0);
    let values = match numbers.iter().min_by(order).zip(numbers.iter().max_by(order)) {
        Some(((_, low), (_, high))) if others.len() > 1 => format!("{low} to {high}"),
        _ => others.iter().next().map(|(_, value)| cut(value)).unwrap_or_default(),
    };
    format!("[{}] have {values}", brief(&others.ranks()))
}

fn cut(value: &str) -> String {
    console::truncate_str(value, MAX_VALUE, "…").into()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn odd(values: &str) -> String {
        let values: Groups<_> =
            (0..).zip(values.split(' ')).map(|(rank, own)| (RankSet::one(rank), without_addresses(own))).collect();
        odd_ranks(&values, values.ranks().len()).to_string()
    }

    #[test]
    fn what_follows_the_rank_is_not_odd() {
        for values in [
            "0 1 2",
            "1 2 0",
            "2 0 1",
            "1 2 3 4 5 6 7 0",
            "-2 0 1 2 3 4 5 6",
            "1 2 3 -1",
            "0 100 200 300",
            "0 1 0 1 0 1",
            "0 0 0 0 1",
            "0 1 4 9 16 25 36 49",
            "0 0.10000000000000001 0.20000000000000001 0.30000000000000004",
            "0x7ffc10 0x7ffc10 0x7ffc10 0x55aa20",
            "1.01 0.98 1.03 0.99 1.02 1.00",
        ] {
            assert_eq!(odd(values), "", "{values}");
        }
    }

    #[test]
    fn a_few_that_differ_are() {
        for (values, ranks) in [
            ("5 5 6", "2"),
            ("7 5 5 5", "0"),
            ("0 100 200 7 400 500", "3"),
            ("0.3 0.1 nan(0x8000000000000) 0.7", "2"),
            ("0x7ffc10 0x0 0x7ffc18 0x55aa20", "1"),
            ("1.01 0.98 1e9 0.99 1.02 1.00", "2"),
            ("a a b a a a a c", "2,7"),
        ] {
            assert_eq!(odd(values), ranks, "{values}");
        }
    }
}
