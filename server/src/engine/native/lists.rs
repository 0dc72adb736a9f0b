//! Lists of variables. gdb gets only those that are declined, since it is far slower, and serves one rank at a time.

use anyhow::Result;
use dbg_protocol::variable::Variable;
use gimli::DW_TAG_formal_parameter;

use super::rank::Debuggee;
use super::tracee::Frame;
use super::values::{Doubt, Sight, Sure, Value};
use crate::engine::gdb::Errand;
use crate::engine::{outline, words};

pub struct Listed {
    name: String,
    expression: String,
    /// No name reaches a variable that another hides.
    is_hidden: bool,
    value: Sure<Value>,
}

impl Listed {
    /// The arguments, the other variables, or both.
    pub fn locals(sight: &Sight, arguments: Option<bool>) -> Vec<Self> {
        let wanted = sight.listed_locals().filter(|(_, entry)| {
            arguments.is_none_or(|arguments| arguments == (entry.tag() == DW_TAG_formal_parameter))
        });
        Vec::from_iter(wanted.map(|&(name, ref entry)| Self {
            name: name.into(),
            expression: name.into(),
            is_hidden: sight.local(name).is_some_and(|first| !std::ptr::eq(first, entry)),
            value: sight.variable(entry),
        }))
    }

    /// Those whose names contain this.
    pub fn globals(sight: &Sight, part: &str) -> Vec<Self> {
        Vec::from_iter(sight.globals(part).into_iter().map(|(file, name, entry)| Self {
            name: name.clone(),
            // Only gdb knows a file's name in an expression.
            expression: match !entry.is_external() && sight.is_last_resort && !sight.is_of_frame(name) {
                true => name.clone(),
                false => outline::global(name, file, !entry.is_external()),
            },
            is_hidden: false,
            value: sight.listed_global(entry),
        }))
    }

    fn row(&self, sight: &Sight) -> Sure<(String, String)> {
        let text = text_in_list(sight, self.value.clone())?;
        Ok((self.name.clone(), if text == outline::LARGE { outline::too_large(&self.name) } else { text }))
    }

    fn variable(&self, sight: &Sight) -> Sure<Variable> {
        let (name, expression) = (self.name.clone(), self.expression.clone());
        match &self.value {
            Ok(value) => variable(sight, &name, expression, value),
            failure => Ok(outline::variable(name, expression, String::new(), &text_in_list(sight, failure.clone())?)),
        }
    }
}

impl Debuggee<'_> {
    /// The arguments, the other variables, or both.
    pub fn frame_variables(&mut self, frame: &Frame, arguments: Option<bool>) -> Result<Vec<(String, String)>> {
        let rows = match self.post.assistants.has_users_settings() {
            true => None,
            false => self.rows_of(frame, Listed::locals(&self.sight(frame), arguments))?,
        };
        rows.map_or_else(|| self.rows_by_gdb(frame, Errand::Variables(arguments)), Ok)
    }

    pub fn rows_of(&mut self, frame: &Frame, all: Vec<Listed>) -> Result<Option<Vec<(String, String)>>> {
        self.list(frame, all, Listed::row, |own, declined| own.rows_by_gdb(frame, Errand::Rows(declined)))
    }

    pub fn tree_of(&mut self, frame: &Frame, all: Vec<Listed>) -> Result<Option<Vec<Variable>>> {
        self.list(frame, all, Listed::variable, |own, declined| own.named_by_gdb(frame, declined))
    }

    /// `None` if gdb has to make the whole list.
    fn list<T>(
        &mut self,
        frame: &Frame,
        all: Vec<Listed>,
        natively: impl Fn(&Listed, &Sight) -> Sure<T>,
        by_gdb: impl FnOnce(&mut Self, Vec<(String, String)>) -> Result<Vec<T>>,
    ) -> Result<Option<Vec<T>>> {
        let sight = self.sight(frame);
        let found = Vec::from_iter(all.iter().map(|listed| natively(listed, &sight).ok()));
        let declined =
            Vec::from_iter(all.into_iter().zip(&found).filter_map(|(own, found)| found.is_none().then_some(own)));
        if declined.iter().any(|listed| listed.is_hidden) {
            return Ok(None);
        }
        let names = Vec::from_iter(declined.into_iter().map(|listed| (listed.name, listed.expression)));
        let mut rest = if names.is_empty() { Vec::new() } else { by_gdb(self, names)? }.into_iter();
        Ok(Some(found.into_iter().filter_map(|own| own.or_else(|| rest.next())).collect()))
    }
}

/// In a list, one variable's trouble is only its own.
fn text_in_list(sight: &Sight, value: Sure<Value>) -> Sure<String> {
    match value.and_then(|value| sight.text(&value)) {
        Err(Doubt::Failed(cause)) => Ok(words::variable_error(cause)),
        Err(Doubt::Declined) if sight.is_last_resort => Ok("<needs gdb>".into()),
        result => result,
    }
}

pub fn variable(sight: &Sight, name: &str, expression: String, value: &Value) -> Sure<Variable> {
    let type_name =
        sight.type_name(value).or_else(|doubt| if sight.is_last_resort { Ok(String::new()) } else { Err(doubt) })?;
    let text = text_in_list(&sight.for_previews(), Ok(value.clone()))?;
    Ok(outline::variable(name.into(), expression, type_name, &text))
}
