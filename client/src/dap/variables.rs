//! Scopes, variables, watches and the debug console.

use anyhow::{Context, Result, bail, ensure};
use dbg_protocol::action::{FrameChoice, Query, Scene};
use dbg_protocol::variable::{Inspection, MAX_PARTS, Parts, Path, may_act};
use dbg_protocol::{Groups, RankSet};
use serde::Deserialize;
use serde_json::{Value, json};

use super::Adapter;
use super::frames::Handle;
use crate::console::parse::checked;
use crate::console::table;
use crate::hub::refusal;
use crate::show::rows::{Row, Rows};

/// For an editor that asks for no page.
const PAGE: u32 = 200;

#[derive(Clone)]
pub enum Content {
    Frame,
    /// `shown` has each variable that the editor has been given, for when it names one.
    List {
        inspection: Inspection,
        shown: Vec<Shown>,
    },
    /// The values of a variable that differs.
    Groups {
        path: Option<Path>,
        values: Groups<String>,
    },
    /// Only its memory can be asked for.
    Memory(String),
}

#[derive(Clone)]
pub struct Shown {
    name: String,
    path: Option<Path>,
    ranks: RankSet,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct VariablesRequest {
    variables_reference: u64,
    filter: Option<String>,
    #[serde(default)]
    start: u64,
    #[serde(default)]
    count: u32,
}

/// Names a variable by its parent, or an expression in a frame.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Named {
    variables_reference: Option<u64>,
    frame_id: Option<u64>,
    #[serde(alias = "expression")]
    pub name: String,
    #[serde(default)]
    value: String,
    context: Option<String>,
}

impl Adapter {
    pub fn scopes(&self, frame: u64) -> Result<Value> {
        let mut handles = self.handles.borrow_mut();
        let frame = handles.get(frame)?;
        let scopes = [
            ("Locals", Inspection::Locals, Some("locals")),
            ("Globals", Inspection::Globals, None),
            ("Registers", Inspection::Registers, Some("registers")),
        ];
        let scope = |(name, inspection, hint): (&str, Inspection, Option<&str>)| {
            let expensive = inspection != Inspection::Locals;
            let reference =
                handles.add(Handle { content: Content::List { inspection, shown: Vec::new() }, ..frame.clone() });
            json!({"name": name, "presentationHint": hint, "variablesReference": reference, "expensive": expensive})
        };
        Ok(json!({"scopes": scopes.map(scope)}))
    }

    pub async fn variables(&self, request: VariablesRequest) -> Result<Value> {
        let handle = self.handles.borrow().get(request.variables_reference)?;
        let (start, count) = (request.start, if request.count == 0 { PAGE } else { request.count.min(MAX_PARTS) });
        let inspection = match &handle.content {
            Content::Frame | Content::Memory(_) => bail!("that has no variables"),
            // Only what is paged is asked with a filter, and it has no named parts.
            _ if request.filter.as_deref() == Some("named")
                && request.count == 0
                && self.editor_can("supportsVariablePaging")
                && is_paged(&handle.content) =>
            {
                return Ok(json!({"variables": []}));
            }
            Content::Groups { values, .. } => {
                let page = values.iter().skip(start as usize).take(if request.count == 0 {
                    usize::MAX
                } else {
                    count as usize
                });
                let group =
                    |(ranks, value)| json!({"name": format!("[{ranks}]"), "value": value, "variablesReference": 0});
                return Ok(json!({"variables": Value::from_iter(page.map(group))}));
            }
            Content::List { inspection: Inspection::Parts { path, first, .. }, .. } => {
                Inspection::Parts { path: path.clone(), first: first + start, count }
            }
            Content::List { inspection, .. } => inspection.clone(),
        };
        let Rows { rows, more, failures } =
            Rows::merge(&self.hub()?.look(&handle.ranks, Query::Inspect(inspection.clone()).at(handle.scene)).await?)?;
        if let Some(Handle { content: Content::List { shown, .. }, .. }) =
            self.handles.borrow_mut().get_mut(request.variables_reference)
        {
            shown.extend(rows.iter().map(|row| Shown {
                name: row.variable.name.clone(),
                path: row.variable.path.clone(),
                ranks: row.values.ranks(),
            }));
        }
        let mut variables: Vec<_> = rows.into_iter().map(|row| self.variable(row, &handle, "value")).collect();
        variables.extend(failures.iter().map(|(ranks, cause)| json!({"name": format!("[{ranks}]"), "value": format!("<{cause}>"), "variablesReference": 0})));
        if let (Inspection::Parts { path, first, count }, true) = (inspection, more && request.count == 0) {
            let inspection = Inspection::Parts { path, first: first + u64::from(count), count: 0 };
            let rest = self
                .handles
                .borrow_mut()
                .add(Handle { content: Content::List { inspection, shown: Vec::new() }, ..handle });
            variables.push(json!({"name": "…", "value": "more", "variablesReference": rest}));
        }
        Ok(json!({"variables": variables}))
    }

    /// `key` is the name of the value's field, which differs between the protocol's messages.
    fn variable(&self, row: Row, parent: &Handle, key: &str) -> Value {
        let (summary, ranks, variable) = (row.summary(&parent.ranks), row.values.ranks(), &row.variable);
        let (content, indexed) = match (&variable.path, variable.parts) {
            _ if row.opens_to_groups() => {
                let count = Some(row.values.len() as u64).filter(|&count| count > PAGE.into());
                (Some(Content::Groups { path: variable.path.clone(), values: row.values.clone() }), count)
            }
            (None, _) | (_, Parts::None) => (None, None),
            _ if !self.life.config.borrow().opens_values() => (None, None),
            (Some(path), parts) => {
                let length = if let Parts::Indexed(length) = parts { Some(length.min(i32::MAX as u64)) } else { None };
                // The count marks it as paged.
                let inspection = Inspection::Parts { path: path.clone(), first: 0, count: length.is_some().into() };
                (Some(Content::List { inspection, shown: Vec::new() }), length)
            }
        };
        let expression = variable.path.as_ref().and_then(Path::as_expression);
        let is_pointer = variable.value.starts_with("0x");
        let address = expression.filter(|own| !own.starts_with('$') && (is_pointer || variable.parts != Parts::None));
        let address = address.map(|own| Content::Memory(if is_pointer { own.into() } else { format!("&({own})") }));
        let add =
            |content| self.handles.borrow_mut().add(Handle { ranks: ranks.clone(), scene: parent.scene, content });
        let is_variable = key == "value";
        json!({
            "name": is_variable.then_some(&variable.name),
            key: summary,
            "type": Some(&variable.type_name).filter(|name| !name.is_empty()),
            "evaluateName": expression.filter(|_| is_variable),
            "variablesReference": content.map_or(0, add),
            "indexedVariables": indexed,
            "memoryReference": address.map(|content| format!("value {}", add(content))),
        })
    }

    /// Without a frame, the stopped ranks in focus.
    fn frame_or_focus(&self, frame: Option<u64>) -> Result<Handle> {
        let picture = self.hub()?.picture();
        let focus = || Handle { ranks: picture.focus.clone(), scene: Scene::default(), content: Content::Frame };
        frame.map_or_else(|| Ok(focus()), |frame| self.handles.borrow().get(frame))
    }

    /// The ranks and the frame of what the editor names, and its path.
    pub fn find(&self, named: &Named) -> Result<(Handle, Path)> {
        let Some(parent) = named.variables_reference else {
            return Ok((self.frame_or_focus(named.frame_id)?, Path::of(checked(&named.name)?)));
        };
        let parent = self.handles.borrow().get(parent)?;
        let found = match &parent.content {
            Content::List { shown, .. } => {
                shown.iter().find(|own| own.name == named.name).map(|own| (own.ranks.clone(), own.path.clone()))
            }
            Content::Groups { path, .. } => {
                named.name.trim_matches(['[', ']']).parse().ok().map(|ranks| (ranks, path.clone()))
            }
            Content::Frame | Content::Memory(_) => None,
        };
        let (ranks, path) = found.with_context(|| format!("there is no {} here", named.name))?;
        Ok((Handle { ranks, ..parent }, path.context("a variable of an inner block hides it")?))
    }

    pub async fn set_variable(&self, named: Named) -> Result<Value> {
        let (handle, path) = self.find(&named)?;
        let assign = Inspection::Assign { path, value: checked(&named.value)? };
        let answers = self.hub()?.ask(handle.ranks.clone(), Query::Inspect(assign).at(handle.scene)).await?;
        refusal(&answers)?;
        let mut assigned = self.variable(Rows::merge(&answers)?.single().context("it has no value")?, &handle, "value");
        assigned.as_object_mut().map(|fields| (fields.remove("name"), fields.remove("evaluateName")));
        Ok(assigned)
    }

    pub async fn evaluate(&self, named: Named) -> Result<Value> {
        let line = named.name.trim();
        if named.context.as_deref() == Some("repl") && table::find(line).is_ok() {
            self.enter_frame(named.frame_id).await?;
            return Ok(json!({"result": self.command(line).await?, "variablesReference": 0}));
        }
        let (handle, path) = self.find(&named)?;
        ensure!(named.context.as_deref() != Some("hover") || !may_act(line), "that might change the program");
        let (hub, query) = (self.hub()?, Query::Inspect(Inspection::Expression(path.expression)).at(handle.scene));
        let answers = match named.context.as_deref() {
            Some("watch") => hub.look(&handle.ranks, query).await?,
            Some("repl") if query.may_act() => {
                hub.ask(handle.ranks.clone(), query).await.inspect(|_| hub.forget_values(&handle.ranks))?
            }
            _ => hub.ask(handle.ranks.clone(), query).await?,
        };
        let row = Rows::merge(&answers).map_err(|error| match table::find(line) {
            Err(no_command) if named.context.as_deref() == Some("repl") => {
                anyhow::anyhow!("{error}\nAs a command: {no_command}")
            }
            _ => error,
        })?;
        Ok(self.variable(row.single().context("it has no value")?, &handle, "result"))
    }

    /// Makes commands act in the frame that the editor shows, unless they have chosen another since.
    async fn enter_frame(&self, frame: Option<u64>) -> Result<()> {
        let Some(frame) = frame.filter(|_| self.console_frame.replace(frame) != frame) else { return Ok(()) };
        let Ok(Handle { ranks, scene, .. }) = self.handles.borrow().get(frame) else { return Ok(()) };
        self.select(&ranks, scene).await
    }

    pub async fn select(&self, ranks: &RankSet, scene: Scene) -> Result<()> {
        let hub = self.hub()?;
        if let Some(thread @ 1..) = scene.thread {
            hub.ask(ranks.clone(), Query::SelectThread(thread, None)).await?;
        }
        if scene.frame != 0 || !(&hub.picture().frames.ranks() & ranks).is_empty() {
            hub.ask(ranks.clone(), Query::SelectFrame(FrameChoice::FromHome(scene.frame))).await?;
        }
        Ok(())
    }
}

fn is_paged(content: &Content) -> bool {
    match content {
        Content::Groups { values, .. } => values.len() > PAGE as usize,
        content => matches!(content, Content::List { inspection: Inspection::Parts { count: 1, .. }, .. }),
    }
}

pub fn completions(typed: &str) -> Value {
    let fitting = table::entries().filter(|entry| entry.name.starts_with(typed));
    let word = |name: &'static str| &name[typed.rfind(' ').map_or(0, |space| space + 1)..];
    json!({"targets": Value::from_iter(fitting.map(|entry| json!({"label": word(entry.name), "detail": entry.help, "type": "keyword"})))})
}
