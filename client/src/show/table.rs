//! Tables of a GPU's kernels, threads and the like.

use dbg_protocol::answer::{Answer, Table};
use dbg_protocol::{Groups, RankSet};
use indexmap::IndexMap;

use super::{grouped, labelled};

pub fn text(table: &Table) -> String {
    if table.total == 0 {
        return "none".into();
    }
    let mut lines = aligned([header(table)].into_iter().chain(table.rows.clone()).collect());
    lines.extend(extent(table));
    lines.join("\n")
}

pub struct Merged<'a> {
    pub first: &'a Table,
    pub rows: Vec<(RankSet, &'a Vec<String>)>,
    /// What else there is to say of some ranks.
    pub others: Groups<(String, bool)>,
}

/// One table for all ranks, with each different row once. `None` unless some rank has rows.
pub fn merge(answers: &Groups<Answer>) -> Option<Merged<'_>> {
    let first = answers.iter().find_map(|(_, answer)| match answer {
        Answer::Table(table) if table.total > 0 => Some(table),
        _ => None,
    })?;
    let (mut rows, mut others) = (IndexMap::<_, RankSet>::new(), Groups::default());
    for (ranks, answer) in answers.iter() {
        match answer {
            Answer::Table(table) if table.total > 0 && table.columns == first.columns => {
                table.rows.iter().for_each(|row| *rows.entry(row).or_default() |= ranks);
                others.extend(extent(table).map(|extent| (ranks.clone(), (extent, false))));
            }
            _ => others.add(ranks, (super::text(answer, None), false)),
        }
    }
    Some(Merged { first, rows: rows.into_iter().map(|(row, ranks)| (ranks, row)).collect(), others })
}

pub fn merged(answers: &Groups<Answer>) -> Option<String> {
    let Merged { first, rows, others } = merge(answers)?;
    let labelled_row = |label: String, cells: Vec<String>| [label].into_iter().chain(cells).collect();
    let body = rows.into_iter().map(|(ranks, row)| labelled_row(format!("[{ranks}]"), row.clone()));
    let mut lines = aligned([labelled_row(String::new(), header(first))].into_iter().chain(body).collect());
    lines.extend((!others.is_empty()).then(|| labelled(&grouped(&others))));
    Some(lines.join("\n"))
}

/// The column that marks the focus needs no name.
fn header(table: &Table) -> Vec<String> {
    table.columns.iter().map(|name| if name == "current" { String::new() } else { name.clone() }).collect()
}

fn extent(table: &Table) -> Option<String> {
    let shown = table.rows.len() as u64;
    (shown < table.total).then(|| match shown {
        0 => format!("(only {} rows)", table.total),
        _ => format!("(rows {} to {} of {})", table.first + 1, table.first + shown, table.total),
    })
}

fn aligned(rows: Vec<Vec<String>>) -> Vec<String> {
    let width = |column: usize| rows.iter().filter_map(|row| Some(row.get(column)?.chars().count())).max().unwrap_or(0);
    let widths: Vec<_> = (0..rows[0].len()).map(width).collect();
    let line = |row: &Vec<String>| {
        let cells: Vec<_> = row.iter().zip(&widths).map(|(cell, width)| format!("{cell:width$}")).collect();
        cells.join("  ").trim_end().to_owned()
    };
    rows.iter().map(line).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_row_that_ranks_share_stands_once() {
        let table = |ranks: &str, lines: &[&str]| {
            let rows = lines.iter().map(|line| vec!["0".into(), line.to_string()]).collect();
            let columns = vec!["kernel".into(), "line".into()];
            (ranks.parse().unwrap(), Answer::Table(Table { columns, rows, first: 0, total: lines.len() as u64 }))
        };
        let answers = [table("0-2", &["16"]), table("3", &["16", "21"]), table("4", &[])].into_iter().collect();
        assert_eq!(merged(&answers).unwrap(), "       kernel  line\n[0-3]  0       16\n[3]    0       21\n[4] none");
    }
}
