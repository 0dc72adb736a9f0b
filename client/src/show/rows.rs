//! The variables of many ranks, merged one by one.

use std::collections::HashMap;
use std::hash::Hash;

use anyhow::{Result, bail};
use dbg_protocol::answer::Answer;
use dbg_protocol::variable::{Parts, Variable};
use dbg_protocol::{Groups, RankSet};
use indexmap::IndexMap;

/// So many groups of a value that differs are shown in its line.
const SUMMED: usize = 4;
/// Of the ranks in such a line.
const MAX_LABEL: usize = 24;

pub struct Row {
    /// As the first rank has it, but with the most parts that any has.
    pub variable: Variable,
    pub values: Groups<String>,
}

#[derive(Default)]
pub struct Rows {
    pub rows: Vec<Row>,
    /// Whether some rank has further parts.
    pub more: bool,
    /// Why some ranks have given none.
    pub failures: Groups<String>,
}

/// Each with its name and the number of its namesakes before it, since an inner block's variable may hide another.
pub(super) fn told_apart<'a, T, Name: Copy + Eq + Hash>(
    variables: &'a [T],
    name: impl Fn(&'a T) -> Name,
) -> impl Iterator<Item = ((Name, usize), &'a T)> {
    let mut seen = HashMap::new();
    variables
        .iter()
        .map(move |own| ((name(own), *seen.entry(name(own)).and_modify(|count| *count += 1).or_default()), own))
}

impl Rows {
    /// Fails if no rank has answered.
    pub fn merge(answers: &Groups<Answer>) -> Result<Self> {
        let (mut merged, mut rows, mut any) = (Self::default(), IndexMap::new(), false);
        for (ranks, answer) in answers.iter() {
            let Answer::Tree { variables, more } = answer else {
                merged.failures.add(ranks, super::text(answer, None));
                continue;
            };
            (merged.more, any) = (merged.more || *more, true);
            for (key, variable) in told_apart(variables, |variable| (&variable.name, &variable.path)) {
                let row =
                    rows.entry(key).or_insert_with(|| Row { variable: variable.clone(), values: Groups::default() });
                row.variable.parts = row.variable.parts.max(variable.parts);
                row.values.add(ranks, variable.value.clone());
            }
        }
        match merged.failures.iter().next() {
            Some((_, cause)) if !any => bail!("{cause}"),
            _ => {}
        }
        Ok(Self { rows: rows.into_values().collect(), ..merged })
    }

    /// Of an expression, with each rank's error as its value.
    pub fn single(mut self) -> Option<Row> {
        let mut row = self.rows.pop()?;
        self.rows.into_iter().for_each(|other| row.values.extend(other.values));
        row.values.extend(self.failures.map(|cause| format!("<{cause}>")));
        Some(row)
    }
}

impl Row {
    /// Whether opening it shows its groups, as opposed to its parts.
    pub fn opens_to_groups(&self) -> bool {
        self.values.len() > 1 && self.variable.parts == Parts::None
    }

    /// One line for the ranks that were asked.
    pub fn summary(&self, asked: &RankSet) -> String {
        let mut groups = self.values.iter().peekable();
        if let Some((_, value)) = groups.next_if(|(ranks, _)| *ranks == asked) {
            return value.clone();
        }
        let shown = groups
            .take(SUMMED)
            .map(|(ranks, value)| format!("[{}] {value}", brief(ranks)))
            .collect::<Vec<_>>()
            .join("  ");
        if self.values.len() > SUMMED { format!("{} values: {shown} …", self.values.len()) } else { shown }
    }
}

/// Scattered ranks can take pages to list.
pub fn brief(ranks: &RankSet) -> String {
    let whole = ranks.to_string();
    match whole.get(..MAX_LABEL).and_then(|start| start.rsplit_once(',')) {
        Some((start, _)) if whole.len() > MAX_LABEL => format!("{start},… ({})", ranks.len()),
        _ => whole,
    }
}
