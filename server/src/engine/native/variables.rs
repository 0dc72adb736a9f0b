//! Questions about values: natively where that is sure, and otherwise by gdb.

use std::sync::atomic::Ordering;

use anyhow::{Result, anyhow, ensure};
use dbg_protocol::action::{Query, Scope};
use dbg_protocol::answer::Answer;
use dbg_protocol::variable::{Inspection, MAX_PARTS, Path};

use super::lists::{Listed, variable};
use super::rank::Debuggee;
use super::tracee::Frame;
use super::values::{self, Declined, Doubt, Expression, Sight, Sure, Value};
use crate::engine::arrays::{Scan, Section};
use crate::engine::outline::{self, operand};
use crate::engine::shape::Shape;
use crate::symbols::{Kind, Type};

impl Debuggee<'_> {
    pub fn sight<'a>(&'a self, frame: &'a Frame) -> Sight<'a> {
        let mut sight = Sight::new(&self.tracee, frame);
        sight.is_last_resort = !self.has_gdb();
        sight
    }

    /// Runs `by_gdb` if `natively` declines.
    fn either<T>(
        &mut self,
        frame: &Frame,
        natively: impl FnOnce(&Sight) -> Sure<T>,
        by_gdb: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        match natively(&self.sight(frame)) {
            Err(Doubt::Declined) => by_gdb(self),
            result => Ok(result?),
        }
    }

    pub fn holds(&mut self, frame: &Frame, condition: &str) -> Result<bool> {
        let natively = |sight: &Sight| sight.holds(&values::parse(condition, frame.language())?);
        self.either(frame, natively, |own| own.holds_by_gdb(frame, condition))
    }

    pub fn format(&mut self, frame: &Frame, format: &str, arguments: &[String]) -> Result<String> {
        self.either(frame, |sight| sight.printf(format, arguments), |own| own.format_by_gdb(frame, format, arguments))
    }

    pub fn address_of(&mut self, expression: &str) -> Result<u64> {
        let frame = self.frame()?;
        self.either(&frame, |sight| sight.address(expression), |own| own.address_by_gdb(&frame, expression))
    }

    pub fn returned(&mut self, tid: i32, own: &'static Type) -> Option<String> {
        let frame = self.tracee.top(tid)?;
        let value = Sight::new(&self.tracee, &frame).returned(own).ok()?;
        let by_gdb =
            |this: &mut Self| match (&value, value.own_type().and_then(|own| own.entry.as_ref()?.qualified_name())) {
                (Value::Stored(_, address), Some(name)) => {
                    this.text_by_gdb(&frame, &format!("*('{name}' *) {address:#x}"))
                }
                _ => Err(anyhow!("it has no name")),
            };
        self.either(&frame, |sight| sight.text(&value), by_gdb).ok()
    }

    pub fn about_values(&mut self, query: &Query) -> Result<Answer> {
        let frame = self.frame()?;
        let tree = |variables| Answer::Tree { variables, more: false };
        match query {
            Query::Variables(scope @ (Scope::Locals | Scope::Arguments)) => {
                return self.frame_variables(&frame, Some(*scope == Scope::Arguments)).map(Answer::Variables);
            }
            Query::Format { format, arguments } => {
                return Ok(Answer::Text(self.format(&frame, format, arguments)?.trim_end_matches('\n').into()));
            }
            Query::Summary { expression, view } => {
                let section = Section::parse(expression);
                return match self.either(&frame, |sight| sight.layout(&section).map(Some), |_| Ok(None))? {
                    Some((layout, integers)) => self.scan(Scan::new(section.select(layout, integers)?, *view)?),
                    None => self.ask_gdb(&frame, query),
                };
            }
            Query::Inspect(Inspection::Registers) => {
                return Ok(tree(outline::registers(self.registers(&frame, &[]).unwrap_or_default())));
            }
            _ if self.post.assistants.has_users_settings() => return self.ask_gdb(&frame, query),
            Query::Inspect(Inspection::Locals) => {
                let Some(locals) = self.tree_of(&frame, Listed::locals(&self.sight(&frame), None))? else {
                    return self.ask_gdb(&frame, query);
                };
                return Ok(tree(outline::without_paths_to_hidden(locals)));
            }
            Query::Inspect(Inspection::Globals) => {
                if let Some(globals) = self.tree_of(&frame, Listed::globals(&self.sight(&frame), ""))? {
                    return Ok(tree(globals));
                }
            }
            // gdb takes a regular expression, and has an index.
            Query::Variables(Scope::Globals(part)) if part.is_empty() || !self.has_gdb() => {
                if let Some(rows) = self.rows_of(&frame, Listed::globals(&self.sight(&frame), part))? {
                    return Ok(outline::globals(rows));
                }
            }
            _ => {}
        }
        let assigned = match query {
            Query::Evaluate { expression, format: None } => self.assign(&frame, expression),
            Query::Inspect(Inspection::Assign { path: Path { expression, steps }, value }) if steps.is_empty() => {
                self.assign(&frame, &format!("{expression} = {value}"))
            }
            _ => None,
        };
        let natively = |sight: &Sight| {
            let value = |expression: &str| {
                assigned.as_ref().map_or_else(|| sight.value(expression), |(target, ..)| Ok(target.clone()))
            };
            let described = |expression: &String| {
                Ok(tree(vec![variable(sight, expression, expression.clone(), &value(expression)?)?]))
            };
            match query {
                Query::Evaluate { expression, format: None } => sight.answer(&value(expression)?),
                Query::Page { expression, format: None, first } => sight.page(&sight.value(expression)?, *first),
                Query::TypeOf { expression, expand } => sight.describe(expression, *expand).map(Answer::Text),
                Query::Evaluate { expression, format: Some('x') } => {
                    Ok(Answer::Value { text: sight.hexadecimal(&value(expression)?)?, more: None })
                }
                Query::Inspect(Inspection::Expression(expression)) => described(expression),
                Query::Inspect(Inspection::Assign { path, .. }) if assigned.is_some() => described(&path.expression),
                Query::Inspect(Inspection::Parts { path, first, count }) => {
                    parts(sight, path.as_expression().ok_or(Declined)?, *first, (*count).min(MAX_PARTS))
                }
                _ => Err(Declined),
            }
        };
        self.either(&frame, natively, |own| {
            // gdb assigns it anew.
            assigned.iter().try_for_each(|(_, address, before)| own.tracee.memory.write(*address, before))?;
            own.ask_gdb(&frame, query)
        })
    }

    fn scan(&self, mut scan: Scan) -> Result<Answer> {
        let abandons = || self.post.summons.abandons.load(Ordering::Relaxed);
        let before = abandons();
        while let Some(window) = scan.wants() {
            ensure!(abandons() == before, "interrupted");
            scan.feed(window.start, &self.tracee.memory.read(window.start, (window.end - window.start) as usize))?;
        }
        Ok(scan.finish())
    }

    /// Returns the target, its address and what was there, if this is a plain assignment and is done.
    fn assign(&mut self, frame: &Frame, text: &str) -> Option<(Value, u64, Vec<u8>)> {
        let Expression::Binary("=", target, source) = values::parse(text, frame.language()).ok()? else { return None };
        let (target, address, bytes) = Sight::new(&self.tracee, frame).assignment(&target, &source).ok()?;
        let before = self.tracee.memory.read(address, bytes.len());
        self.tracee.memory.write(address, &bytes).ok().map(|()| (target, address, before))
    }
}

fn parts(sight: &Sight, expression: &str, first: u64, count: u32) -> Sure<Answer> {
    let (value, is_fortran) = (sight.value(expression)?, sight.is_fortran());
    let whole = if is_fortran { expression.into() } else { operand(expression) };
    let own = value.own_type().ok_or(Declined)?;
    let target = own.target().filter(|_| matches!(own.kind, Kind::Pointer));
    // One more tells whether there are more.
    let mut names: Vec<_> = match (&value, &target.unwrap_or(own).kind) {
        (Value::Array(_), _) => {
            let shape = Shape::of_type(&sight.type_name(&value)?).ok_or(Declined)?.outermost();
            (first..shape.length()).take(count as usize + 1).map(|position| (shape.subscript(position), "")).collect()
        }
        (_, Kind::Record { members, is_plain: true, .. }) => {
            let sign = if is_fortran {
                "%"
            } else if target.is_some() {
                "->"
            } else {
                "."
            };
            members
                .iter()
                .skip(first as usize)
                .take(count as usize + 1)
                .map(|member| (member.name.unwrap_or_default().into(), sign))
                .collect()
        }
        _ => return Err(Declined),
    };
    let more = names.len() > count as usize;
    names.truncate(count as usize);
    let part = |(name, sign): (String, &str)| {
        let expression = format!("{whole}{sign}{name}");
        variable(sight, &name, expression.clone(), &sight.value(&expression)?)
    };
    Ok(Answer::Tree { variables: names.into_iter().map(part).collect::<Sure<_>>()?, more })
}
