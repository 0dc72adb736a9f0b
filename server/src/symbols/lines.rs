//! Line tables, read by gdb's rules so that both engines stop at the same places.

use std::ops::Range;
use std::path::{Component, Path, PathBuf};

use gimli::Dwarf;

use super::{Reader, Unit};

#[derive(Default)]
pub struct Lines {
    files: Vec<String>,
    /// By address.
    rows: Vec<Row>,
}

#[derive(Clone, Copy)]
pub struct Row {
    pub address: u64,
    file: u32,
    /// 0 where code ends.
    pub line: u32,
    pub is_statement: bool,
    pub ends_prologue: bool,
}

#[derive(Clone)]
pub struct Line {
    pub path: &'static str,
    pub line: u32,
    pub range: Range<u64>,
    pub is_statement: bool,
}

impl Unit {
    fn lines(&self) -> &Lines {
        self.lines.get_or_init(|| read(self.object.units().dwarf, self.skeleton.as_ref().unwrap_or(&self.raw)))
    }

    pub fn file(&'static self, number: u64) -> Option<&'static str> {
        self.lines().files.get(number as usize).map(String::as_str)
    }

    pub fn line_at(&'static self, address: u64) -> Option<Line> {
        let rows = &self.lines().rows;
        let (before, after) = rows.split_at(rows.partition_point(|row| row.address <= address));
        let last = before.last().filter(|row| row.line > 0)?;
        let alike = before.iter().rev().take_while(|row| row.address == last.address && row.line > 0);
        let row = alike.into_iter().find(|row| row.is_statement).unwrap_or(last);
        let range = row.address..after.first()?.address;
        Some(Line { path: self.file(row.file.into())?, line: row.line, range, is_statement: row.is_statement })
    }

    pub fn rows_in(&self, range: &Range<u64>) -> &[Row] {
        let rows = &self.lines().rows;
        &rows
            [rows.partition_point(|row| row.address < range.start)..rows.partition_point(|row| row.address < range.end)]
    }

    /// The statements of the files that fit, each with its file.
    pub fn statements_in(
        &'static self,
        fits: impl Fn(&str) -> bool,
    ) -> impl Iterator<Item = (&'static str, &'static Row)> {
        let Lines { files, rows } = self.lines();
        let fitting: Vec<_> = files.iter().map(|path| fits(path)).collect();
        let rows = rows
            .iter()
            .filter(move |row| row.is_statement && row.line > 0 && fitting.get(row.file as usize) == Some(&true));
        rows.map(|row| (files[row.file as usize].as_str(), row))
    }
}

/// By their numbers.
pub fn files(dwarf: &Dwarf<Reader>, unit: &gimli::Unit<Reader>) -> Vec<String> {
    let Some(header) = unit.line_program.as_ref().map(|program| program.header()) else { return Vec::new() };
    let text =
        |value| dwarf.attr_string(unit, value).map(|text| text.to_string_lossy().into_owned()).unwrap_or_default();
    let path = |number| {
        let file = header.file(number)?;
        let mut path = PathBuf::from(&*unit.comp_dir.map(|folder| folder.to_string_lossy()).unwrap_or_default());
        path.extend(file.directory(header).filter(|_| file.directory_index() > 0).map(text));
        path.push(text(file.path_name()));
        Some(tidy(&path))
    };
    (0..=header.file_names().len() as u64).map(|number| path(number).unwrap_or_default()).collect()
}

/// `..` is resolved where the file can be seen, since it may follow a link.
fn tidy(path: &Path) -> String {
    let real = path.components().any(|part| part == Component::ParentDir).then(|| path.canonicalize().ok()).flatten();
    real.unwrap_or_else(|| path.components().collect()).to_string_lossy().into()
}

fn read(dwarf: &Dwarf<Reader>, unit: &gimli::Unit<Reader>) -> Lines {
    let Some(mut program) = unit.line_program.clone().map(|program| program.rows()) else { return Lines::default() };
    let files = files(dwarf, unit);
    let first_of_name: Vec<_> =
        files.iter().map(|path| files.iter().position(|other| other == path).unwrap_or(0) as u32).collect();
    let (mut sequences, mut rows) = (Vec::new(), Vec::<Row>::new());
    // Whether the line has had a discriminator, and where the last statement was.
    let (mut line, mut is_divided, mut statement) = (0, false, None);
    while let Ok(Some((_, raw))) = program.next_row() {
        let row = Row {
            address: raw.address(),
            file: first_of_name.get(raw.file_index() as usize).copied().unwrap_or(u32::MAX),
            line: raw.line().filter(|_| !raw.end_sequence()).map_or(0, |line| line.get() as u32),
            is_statement: raw.is_stmt(),
            ends_prologue: raw.prologue_end(),
        };
        is_divided = raw.discriminator() != 0 || (is_divided && row.line == line);
        line = row.line;
        let changes_file = rows.last().is_some_and(|last| last.file != row.file);
        let is_shadowed = changes_file && !row.is_statement && statement == Some(row.address);
        statement = row.is_statement.then_some(row.address).or(statement);
        if !raw.end_sequence() && (row.line == 0 || is_shadowed) {
            continue;
        }
        while (changes_file || raw.end_sequence()) && rows.pop_if(|last| last.address == row.address).is_some() {}
        if changes_file || !is_divided || rows.last().is_none_or(|last| last.line != row.line) {
            rows.push(row);
        }
        if raw.end_sequence() {
            sequences.push(std::mem::take(&mut rows));
        }
    }
    // Linkers put code that they have dropped at the very start or end of memory.
    sequences.retain(|rows| rows.len() > 1 && (2..u64::MAX - 1).contains(&rows[0].address));
    sequences.sort_by_key(|rows| rows[0].address);
    Lines { files, rows: sequences.concat() }
}
