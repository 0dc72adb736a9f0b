//! Values as trees. gdb keeps nothing between two questions, so a path holds on any rank and at any stop.

use anyhow::{Context, Result, bail};
use dbg_protocol::answer::Answer;
use dbg_protocol::variable::{Inspection, MAX_PARTS, Parts, Path, Variable, may_act};

use super::mi::{Value, quote};
use super::process::optional;
use super::rank::Debuggee;
use super::values::{Global, TOO_LARGE, referent};
use crate::engine::outline::{self, operand};
use crate::engine::shape::Shape;

/// The name of gdb's variable object.
const ROOT: &str = "dbg";

impl Debuggee {
    pub async fn inspect(&mut self, inspection: Inspection) -> Result<Answer> {
        let variables = match inspection {
            Inspection::Locals => self.locals().await?,
            Inspection::Globals => {
                let mut variables = Vec::new();
                for Global { name, expression, type_name } in self.globals("").await? {
                    variables.push(self.part(name, expression, type_name).await?);
                }
                variables
            }
            Inspection::Registers => outline::registers(self.registers(&[]).await?),
            Inspection::Expression(expression) => vec![self.describe(expression).await?],
            Inspection::Assign { path, value } => vec![self.assign(path, &value).await?],
            Inspection::Parts { path, first, count } => {
                // One more tells whether there are more.
                let count = count.min(MAX_PARTS) as usize;
                let mut variables = self.parts(&path, first..first.saturating_add(count as u64 + 1)).await?;
                let more = variables.len() > count;
                variables.truncate(count);
                return Ok(Answer::Tree { variables, more });
            }
        };
        Ok(Answer::Tree { variables, more: false })
    }

    async fn locals(&mut self) -> Result<Vec<Variable>> {
        let values = self.frame_variables(self.level, |_| true).await?;
        let types = self.gdb.call(&format!("-stack-list-variables {} --simple-values", self.scope())).await?;
        let mut variables = Vec::<Variable>::new();
        for ((name, value), typed) in values.into_iter().zip(types.list("variables")) {
            let type_name = self.with_bounds(typed.owned("type"), &name).await?;
            variables.push(outline::variable(name.clone(), name, type_name, &value));
        }
        Ok(outline::without_paths_to_hidden(variables))
    }

    pub async fn named(&mut self, names: Vec<(String, String)>) -> Result<Vec<Variable>> {
        self.read_cpp_library().await?;
        let mut variables = Vec::new();
        for (name, expression) in names {
            let type_name = optional(self.type_of(&expression, false).await)?.unwrap_or_default();
            variables.push(self.part(name, expression, type_name).await?);
        }
        Ok(variables)
    }

    async fn describe(&mut self, expression: String) -> Result<Variable> {
        let Answer::Value { text, .. } = self.evaluate(&expression, None).await? else { bail!("it has no value") };
        let type_name = optional(self.type_of(&expression, false).await)?.unwrap_or_default();
        // As among the locals, a pointer's type is not part of its value.
        let value = text.strip_prefix(&format!("({type_name}) ")).unwrap_or(&text);
        let mut variable = outline::variable(expression.clone(), expression, type_name.clone(), value);
        // Opening it would evaluate it again.
        if may_act(&variable.name) && !self.is_fortran().await? {
            (variable.path, variable.parts, variable.value) = (None, Parts::None, value.into());
        }
        Ok(variable)
    }

    /// The declared type of an array may leave them open.
    async fn with_bounds(&mut self, type_name: String, expression: &str) -> Result<String> {
        let is_open = type_name.contains("[variable length]") || type_name.contains(" (:");
        Ok(if is_open { optional(self.type_of(expression, false).await)?.unwrap_or(type_name) } else { type_name })
    }

    async fn is_fortran(&mut self) -> Result<bool> {
        Ok(self.selected_frame().await?.text("fullname").is_some_and(crate::engine::code::is_fortran))
    }

    async fn part(&mut self, name: String, expression: String, type_name: String) -> Result<Variable> {
        let (type_name, value) =
            (self.with_bounds(type_name, &expression).await?, self.value_or_error(&expression).await?);
        let value = if value.contains(TOO_LARGE) { outline::LARGE } else { referent(&value) };
        Ok(outline::variable(name, expression, type_name, value))
    }

    async fn assign(&mut self, path: Path, value: &str) -> Result<Variable> {
        if let Some(expression) = path.as_expression() {
            self.evaluate(&format!("{expression} = {value}"), None).await?;
            return self.describe(path.expression).await;
        }
        let object = self.follow(&path).await?;
        let assigned = self.gdb.call(&format!("-var-assign {} {}", quote(&object.owned("name")), quote(value))).await?;
        Ok(Variable { value: assigned.owned("value"), ..unreachable_part(&object, path) })
    }

    async fn parts(&mut self, path: &Path, positions: Positions) -> Result<Vec<Variable>> {
        self.read_cpp_library().await?;
        let (expression, fortran) = (path.as_expression(), self.is_fortran().await?);
        if let Some(array) = expression.map(|expression| if fortran { expression.into() } else { operand(expression) })
            && let Some(shape) = self.shape_of(&array).await?
        {
            // gdb's own way would make an object of every element.
            let (mut elements, mut type_name) = (Vec::new(), None);
            for name in (positions.start..positions.end.min(shape.length())).map(|position| shape.subscript(position)) {
                let element = format!("{array}{name}");
                if type_name.is_none() {
                    type_name = Some(self.type_of(&element, false).await?);
                }
                elements.push(self.part(name, element, type_name.clone().unwrap_or_default()).await?);
            }
            return Ok(elements);
        }

        let (object, mut parts) = (self.follow(path).await?, Vec::new());
        for (position, (name, child)) in (positions.start..).zip(self.children(&object, positions).await?) {
            let is_member =
                name.chars().all(|letter| letter.is_alphanumeric() || letter == '_') && child.owned("type") != name;
            let reached = expression.filter(|_| object.text("dynamic").is_none()).and_then(|parent| match () {
                () if is_member && fortran => Some(format!("{parent}%{name}")),
                () if is_member && object.owned("type").ends_with('*') => Some(format!("{}->{name}", operand(parent))),
                () if is_member => Some(format!("{}.{name}", operand(parent))),
                () => name.starts_with('*').then(|| format!("*{}", operand(parent))),
            });
            parts.push(match reached {
                Some(expression) => self.part(name, expression, child.owned("type")).await?,
                None => {
                    let path = Path { steps: [&path.steps[..], &[position]].concat(), ..path.clone() };
                    Variable { name, ..unreachable_part(&child, path) }
                }
            });
        }
        Ok(parts)
    }

    /// Of what has subscripts.
    async fn shape_of(&mut self, expression: &str) -> Result<Option<Shape>> {
        let type_name = self.type_of(expression, true).await?;
        if !type_name.starts_with("class std::vector<") || type_name.starts_with("class std::vector<bool") {
            return Ok(Shape::of_type(&type_name).map(Shape::outermost));
        }
        // The printer of a vector would walk to a page from its start.
        let length = outline::length(&self.value_or_error(expression).await?);
        Ok(length.map(|length| Shape { dimensions: vec![(0, length)], fortran: false }))
    }

    /// gdb's object for a path. It lasts until the next.
    async fn follow(&mut self, path: &Path) -> Result<Value> {
        optional(self.gdb.call(&format!("-var-delete {ROOT}")).await)?;
        let mut object =
            self.ask(&format!("-var-create {} {ROOT} * {}", self.scope(), quote(&path.expression))).await?;
        for &step in &path.steps {
            object =
                self.children(&object, step..step.saturating_add(1)).await?.pop().context("it has no such part now")?.1;
        }
        Ok(object)
    }

    /// With their names.
    async fn children(&mut self, object: &Value, positions: Positions) -> Result<Vec<(String, Value)>> {
        let named = |child: Value| (child.owned("exp"), child);
        if object.text("displayhint") == Some("map") {
            let flat = self.list_children(object, positions.start * 2..positions.end * 2).await?;
            return Ok(flat
                .as_chunks()
                .0
                .iter()
                .map(|[key, value]| (format!("[{}]", key.owned("value")), value.clone()))
                .collect());
        } else if object.text("dynamic").is_some() || object.owned("value").starts_with('[') {
            return Ok(self.list_children(object, positions).await?.into_iter().map(named).collect());
        }
        let mut members = Vec::new();
        for child in self.list_children(object, ALL).await? {
            // `public` and its kin are no parts of a value.
            members.extend(if child.text("type").is_none() {
                self.list_children(&child, ALL).await?
            } else {
                vec![child]
            });
        }
        Ok(members.into_iter().take(positions.end as usize).skip(positions.start as usize).map(named).collect())
    }

    async fn list_children(&mut self, object: &Value, positions: Positions) -> Result<Vec<Value>> {
        let (from, to) = (positions.start.min(ALL.end), positions.end.min(ALL.end));
        let command = format!("-var-list-children --all-values {} {from} {to}", quote(&object.owned("name")));
        Ok(self.gdb.call(&command).await?.list("children").to_vec())
    }
}

type Positions = std::ops::Range<u64>;
const ALL: Positions = 0..i32::MAX as u64 - 1;

/// One that no expression reaches, so that only gdb's object tells of it.
fn unreachable_part(object: &Value, path: Path) -> Variable {
    let (value, count) = (object.owned("value"), object.number("numchild").unwrap_or(0));
    let parts = match () {
        () if value.starts_with('[') && count > 0 => Parts::Indexed(count.into()),
        () if value == "{...}" || (count > 0 && outline::is_pointer(&value)) => Parts::Named,
        () => Parts::None,
    };
    Variable { name: object.owned("exp"), value, type_name: object.owned("type"), path: Some(path), parts }
}
