//! The user's breakpoints, log points and watchpoints, and dbg's own hooks, as gdb has them.

use std::collections::{BTreeMap, HashMap};

use anyhow::{Result, anyhow, bail, ensure};
use dbg_protocol::action::{Access, Breakpoint, BreakpointChange, BreakpointId, Location, Trigger};
use dbg_protocol::answer::{Answer, Binding};
use dbg_protocol::ranks::ThreadSet;
use dbg_protocol::state::{Frame, Place};

use super::fortran::escape_intrinsics;
use super::libraries::Libraries;
use super::mi::{Value, quote};
use super::process::{LOG_END, LOG_START, optional};
use super::rank::Debuggee;
use super::stacks::source_line;
use crate::engine::code::{self, HOOKS, Hook};
use crate::engine::{Family, words};

/// A variable of gdb, which is void until the program may have set an MPI error handler.
pub const HAS_HANDLER: &str = "$dbg_handler";

#[derive(Default)]
pub struct Breakpoints {
    /// By gdb's number. A deleted one stays, since its last stop may come after its deletion.
    users: BTreeMap<u32, Entry>,
    hooks: HashMap<&'static str, (Hook, Option<u32>)>,
    pub checks_leaks: bool,
    finalize_due: bool,
    /// The hit whose stop or text should come next.
    pub last_hit: Option<Hit>,
}

#[derive(Default)]
pub struct Hit {
    pub number: u32,
    pub addresses: Vec<u64>,
    pub log_point: Option<BreakpointId>,
}

struct Entry {
    binding: Binding,
    /// As the user has named it; it tells the language while the breakpoint is pending.
    file: Option<String>,
    threads: Option<ThreadSet>,
    logs: bool,
    deleted: bool,
}

impl Breakpoints {
    pub fn id_of(&self, number: u32) -> Option<BreakpointId> {
        self.users.get(&number).map(|entry| entry.binding.id)
    }

    pub fn hook(&self, number: u32) -> Option<Hook> {
        self.hooks.values().find(|(_, own)| *own == Some(number)).map(|(hook, _)| *hook)
    }

    /// Only a rank that has been watched from its start can be said to have skipped `MPI_Finalize`.
    pub fn expect_finalize(&mut self, from_start: bool) {
        self.finalize_due = from_start && self.hooks.values().any(|(hook, _)| *hook == Hook::Finalize);
    }

    pub fn finalized(&self) -> bool {
        !self.finalize_due
    }

    pub fn list(&self) -> Answer {
        Answer::Bindings(
            self.users.values().filter(|entry| !entry.deleted).map(|entry| entry.binding.clone()).collect(),
        )
    }

    pub fn modified(&mut self, fields: &Value, libraries: &Libraries) {
        let (number, hits) =
            (fields["bkpt"].number("number").unwrap_or(0), fields["bkpt"].number("times").unwrap_or(0));
        self.finalize_due &= !(hits > 0 && self.hook(number) == Some(Hook::Finalize));
        let entry = self.users.get_mut(&number);
        self.last_hit = (hits > entry.as_ref().map_or(0, |entry| entry.binding.hits)).then(|| Hit {
            number,
            addresses: raw_locations(fields).filter_map(|location| location.address("addr")).collect(),
            log_point: entry.as_ref().filter(|entry| entry.logs).map(|entry| entry.binding.id),
        });
        if let Some(entry) = entry {
            (entry.binding.hits, entry.binding.locations) = (hits, locations(fields, libraries));
        }
    }

    pub fn deleted(&mut self, fields: &Value) {
        if let Some(entry) = fields.number("id").and_then(|number| self.users.get_mut(&number)) {
            entry.deleted = true;
        }
    }
}

impl Debuggee {
    pub async fn add_breakpoint(&mut self, id: BreakpointId, mut breakpoint: Breakpoint) -> Result<Answer> {
        if let Trigger::Log { location: Location::Line { file: Some(file), .. }, arguments, .. } =
            &mut breakpoint.trigger
            && code::is_fortran(file)
            && self.define_intrinsics().await?
        {
            arguments.iter_mut().for_each(|argument| *argument = escape_intrinsics(argument));
        }
        let inserted = match self.place_trigger(&breakpoint).await {
            Ok(inserted) => inserted,
            Err(error) => return self.drop_strays().await.and(Err(error)),
        };
        for stub in stubs(&inserted, &self.libraries) {
            self.gdb.call(&format!("-break-disable {}", stub.owned("number"))).await?;
        }
        self.record(id, breakpoint, inserted).await
    }

    /// gdb keeps a breakpoint that it could not insert, and then fails at every resume.
    async fn drop_strays(&mut self) -> Result<()> {
        let listed = self.gdb.call("-break-list").await?;
        for number in listed["BreakpointTable"].list("body").iter().filter_map(|row| row.number("number")) {
            if self.breakpoints.id_of(number).is_none() && self.breakpoints.hook(number).is_none() {
                self.gdb.call(&format!("-break-delete {number}")).await?;
            }
        }
        Ok(())
    }

    async fn place_trigger(&mut self, breakpoint: &Breakpoint) -> Result<Value> {
        Ok(match &breakpoint.trigger {
            Trigger::Code(location) => self.insert("-break-insert", location, breakpoint.temporary, "").await?,
            Trigger::Log { location, format, arguments } => {
                let (format, arguments) = self.spell_format(format, arguments).await?;
                // gdb would find fault with the format only at each hit.
                self.gdb.console(&format!("printf \"{format}\"{}", ", 0".repeat(arguments.len()))).await?;
                let words: Vec<_> = arguments.iter().map(|argument| quote(argument)).collect();
                let rest = format!("\"{LOG_START}{format}{LOG_END}\" {}", words.join(" "));
                self.insert("-dprintf-insert", location, breakpoint.temporary, &rest).await?
            }
            Trigger::Data { .. } if self.state.is_running() => {
                bail!("a watchpoint needs a stopped rank; `pause` first")
            }
            Trigger::Data { expression, access, pinned } => self.watch(expression, *access, *pinned).await?,
            Trigger::Arithmetic(_) => bail!(crate::engine::words::NO_FLOAT_TRAPS),
            Trigger::Throw => {
                let location = Location::Function { file: None, name: code::THROW.into() };
                self.insert("-break-insert", &location, breakpoint.temporary, "").await?
            }
        })
    }

    async fn record(&mut self, id: BreakpointId, breakpoint: Breakpoint, inserted: Value) -> Result<Answer> {
        let number = inserted["bkpt"].number("number").unwrap_or(0);
        let binding = Binding { id, locations: locations(&inserted, &self.libraries), hits: 0 };
        let file = match &breakpoint.trigger {
            Trigger::Code(Location::Line { file, .. }) | Trigger::Log { location: Location::Line { file, .. }, .. } => {
                file.clone()
            }
            _ => None,
        };
        let logs = matches!(breakpoint.trigger, Trigger::Log { .. });
        self.breakpoints.users.insert(
            number,
            Entry { binding: binding.clone(), file, threads: breakpoint.threads.clone(), logs, deleted: false },
        );
        if let Err(error) = self.qualify(number, &breakpoint).await {
            self.change(number, BreakpointChange::Delete).await?;
            return Err(error);
        }
        Ok(Answer::Bindings(vec![binding]))
    }

    async fn qualify(&mut self, number: u32, breakpoint: &Breakpoint) -> Result<()> {
        if let Trigger::Log { arguments, .. } = &breakpoint.trigger {
            // As a condition, an argument is checked in the scope of the log point.
            for argument in arguments.iter().map(Some).chain([None]) {
                self.gdb.console(&format!("condition {number} {}", argument.map_or("", String::as_str))).await?;
            }
        }
        if breakpoint.condition.is_some() || breakpoint.threads.is_some() {
            self.change(number, BreakpointChange::Condition(breakpoint.condition.clone())).await?;
        }
        if breakpoint.hits > 1 {
            self.change(number, BreakpointChange::Hits(breakpoint.hits)).await?;
        }
        if !breakpoint.enabled {
            self.change(number, BreakpointChange::Enable(false)).await?;
        }
        Ok(())
    }

    async fn insert(&mut self, command: &str, location: &Location, temporary: bool, rest: &str) -> Result<Value> {
        self.prepare_location(location).await?;
        let (scope, temporary, place) = (self.scope(), if temporary { "-t" } else { "" }, mi_location(location));
        let insert = |pending: &str| format!("{command} {scope} {temporary} {pending} {place} {rest}");
        match self.gdb.call(&insert("")).await {
            Err(error)
                if ["No source file named", "not defined", "No symbol table"]
                    .iter()
                    .any(|words| error.to_string().contains(words)) =>
            {
                self.read_all_libraries().await?;
                self.gdb.call(&insert("-f")).await
            }
            Ok(inserted)
                if locations(&inserted, &self.libraries)
                    .iter()
                    .any(|frame| frame.source.as_ref().is_some_and(|source| code::is_header(&source.path))) =>
            {
                self.read_all_libraries().await?;
                Ok(inserted)
            }
            result => result,
        }
    }

    /// Without its library, gdb would take a function's stub in the executable for the function.
    pub async fn prepare_location(&mut self, location: &Location) -> Result<()> {
        if let Location::Function { name, file: None } = location {
            self.read_libraries_defining(name).await?;
        }
        Ok(())
    }

    async fn watch(&mut self, expression: &str, access: Access, pinned: bool) -> Result<Value> {
        // Newer gdbs accept a value that is too large to read, and then watch nothing.
        if self.value_or_error(&format!("sizeof({expression})")).await?.parse().is_ok_and(|bytes: u64| bytes > 32) {
            return Err(words::no_room_to_watch(expression));
        }
        let command = match access {
            Access::Write => "watch",
            Access::Read => "rwatch",
            Access::Any => "awatch",
        };
        // Whether it fits shows only when it is inserted, which a GPU's debugger leaves for the next resume.
        let late = !matches!(self.debugger.family, Family::Cpu);
        self.gdb.console("set breakpoint always-inserted on").await?;
        let inserted =
            self.ask_about(&format!("{command}{}", if pinned { " -location" } else { "" }), expression).await;
        if late {
            self.gdb.console("set breakpoint always-inserted off").await?;
        }
        let listed = self.gdb.call("-break-list").await?;
        let known = |number: u32| self.breakpoints.users.get(&number).is_some_and(|entry| !entry.deleted);
        let is_new =
            |row: &&Value| row.owned("type").contains("watchpoint") && !row.number("number").is_some_and(known);
        let new = listed["BreakpointTable"].list("body").iter().find(is_new);
        // gdb keeps a watchpoint that does not fit, or checks it after each instruction, which no job would survive.
        match new.filter(|row| inserted.is_err() || row.text("type") == Some("watchpoint")) {
            Some(_) => Err(words::no_room_to_watch(expression)),
            None => inserted.map(|_| Value::Tuple(vec![("bkpt".into(), new.cloned().unwrap_or_default())])),
        }
    }

    pub async fn change_breakpoint(&mut self, id: BreakpointId, change: BreakpointChange) -> Result<Answer> {
        let found = self.breakpoints.users.iter().find(|(_, entry)| entry.binding.id == id && !entry.deleted);
        if let Some((&number, _)) = found {
            self.change(number, change).await?;
        }
        Ok(Answer::Done)
    }

    async fn change(&mut self, number: u32, change: BreakpointChange) -> Result<()> {
        let entry = self.breakpoints.users.get_mut(&number).ok_or_else(|| anyhow!("no such breakpoint"))?;
        let command = match change {
            BreakpointChange::Enable(true) => format!("enable {number}"),
            BreakpointChange::Enable(false) => format!("disable {number}"),
            BreakpointChange::Hits(hits) => format!("ignore {number} {}", hits.saturating_sub(entry.binding.hits + 1)),
            BreakpointChange::Ignore(count) => format!("ignore {number} {count}"),
            BreakpointChange::Condition(condition) => {
                let condition = entry.condition(condition);
                return self.ask_about(&format!("condition {number}"), &condition).await.map(drop);
            }
            BreakpointChange::Delete => {
                entry.deleted = true;
                format!("delete {number}")
            }
        };
        self.ask_console(&command).await.map(drop)
    }

    /// The first source line of a location, found by setting a breakpoint for a moment.
    pub async fn resolve(&mut self, location: &Location) -> Result<Answer> {
        self.prepare_location(location).await?;
        let inserted = self.gdb.call(&format!("-break-insert {} -d {}", self.scope(), mi_location(location))).await?;
        self.gdb.call(&format!("-break-delete {}", inserted["bkpt"].owned("number"))).await?;
        let frame = locations(&inserted, &self.libraries).into_iter().next().unwrap_or_default();
        ensure!(frame.source.is_some(), words::NO_LINES);
        Ok(Answer::Place { place: Place { frame, ..Place::default() }.into(), address: 0 })
    }

    /// `found` are the names from `HOOKS` that newly loaded files define.
    pub async fn set_hooks(&mut self, found: &[String]) -> Result<()> {
        for &(name, hook) in HOOKS.iter().filter(|(name, _)| found.iter().any(|found| found == name)) {
            if self.breakpoints.hooks.contains_key(name) {
                continue;
            }
            self.breakpoints.checks_leaks |= hook == Hook::LeakCheck;
            let place = match hook {
                Hook::LeakCheck => "--function exit".to_owned(),
                Hook::Finalize => format!("-i {} --function {name}", i32::MAX),
                Hook::MpiError => format!("-c $_isvoid({HAS_HANDLER}) --function {name}"),
                Hook::SetHandler if !found.iter().any(|found| found.starts_with("MPIR_")) => continue,
                Hook::SetHandler => format!("-c ({HAS_HANDLER}=0) --function {name}"),
                _ => format!("--function {name}"),
            };
            let inserted = optional(self.gdb.call(&format!("-break-insert {place}")).await)?;
            self.breakpoints
                .hooks
                .insert(name, (hook, inserted.and_then(|inserted| inserted["bkpt"].number("number"))));
        }
        Ok(())
    }

    /// One abort leads to the next, and the user has seen the first.
    pub async fn drop_abort_hooks(&mut self) -> Result<()> {
        let aborts =
            self.breakpoints.hooks.values_mut().filter(|(hook, _)| matches!(hook, Hook::Abort(_) | Hook::MpiError));
        for number in aborts.filter_map(|(_, number)| number.take()).collect::<Vec<_>>() {
            self.gdb.call(&format!("-break-delete {number}")).await?;
        }
        Ok(())
    }
}

impl Entry {
    /// Threads are part of the condition, since gdb's own filter takes only one that exists already.
    fn condition(&self, users: Option<String>) -> String {
        let Some(threads) = &self.threads else { return users.unwrap_or_default() };
        let mut files =
            self.binding.locations.iter().filter_map(|frame| Some(&frame.source.as_ref()?.path)).chain(&self.file);
        let (and, or) = if files.any(|file| code::is_fortran(file)) { (" .and. ", " .or. ") } else { (" && ", " || ") };
        let runs: Vec<_> =
            threads.runs().map(|(first, last)| format!("($_thread >= {first}{and}$_thread <= {last})")).collect();
        format!("({}){}", runs.join(or), users.map(|users| format!("{and}({users})")).unwrap_or_default())
    }
}

fn raw_locations(record: &Value) -> impl Iterator<Item = &Value> {
    let all = record.list("locations").iter().chain(record["bkpt"].list("locations")).chain([&record["bkpt"]]);
    all.filter(|location| location.address("addr").is_some())
}

/// The locations that only lead to another of them, in a library: the linker's stubs, and the interposer's functions.
fn stubs<'a>(record: &'a Value, libraries: &Libraries) -> Vec<&'a Value> {
    let (stubs, real): (Vec<_>, Vec<_>) = raw_locations(record).partition(|location| {
        location.owned("at").contains("@plt")
            || libraries.of(location).is_some_and(|library| code::is_interposer(&library.name))
    });
    if real.is_empty() { Vec::new() } else { stubs }
}

/// The places of a breakpoint, from a record that holds it.
fn locations(record: &Value, libraries: &Libraries) -> Vec<Frame> {
    let stubs = stubs(record, libraries);
    let raw = raw_locations(record).filter(|location| !stubs.contains(location));
    let frame = |raw: &Value| {
        let (address, source) = (raw.address("addr")?, source_line(raw));
        let function =
            raw.text("func").or_else(|| raw.text("at")?.strip_prefix('<')?.strip_suffix('>')).map(String::from);
        Some(Frame {
            address: (source.is_none() && function.is_none()).then_some(address),
            function,
            source,
            library: None,
        })
    };
    raw.filter_map(frame).collect()
}

/// A location as options, so that nothing in a file's name is taken for syntax.
fn options(location: &Location) -> Vec<(&'static str, String)> {
    let source = |file: &Option<String>| file.clone().map(|file| ("source", file));
    match location {
        Location::Line { file, line } => source(file).into_iter().chain([("line", line.to_string())]).collect(),
        Location::Function { file, name } => source(file).into_iter().chain([("function", name.clone())]).collect(),
        Location::Address(_) | Location::Here => Vec::new(),
    }
}

fn mi_location(location: &Location) -> String {
    match location {
        Location::Address(_) | Location::Here => quote(&console_location(location)),
        _ => options(location)
            .iter()
            .map(|(name, value)| format!("--{name} {}", quote(value)))
            .collect::<Vec<_>>()
            .join(" "),
    }
}

pub fn console_location(location: &Location) -> String {
    match location {
        Location::Address(expression) => format!("*{expression}"),
        Location::Here => "*$pc".into(),
        _ => options(location)
            .iter()
            .map(|(name, value)| if *name == "line" { format!("-line {value}") } else { format!("-{name} '{value}'") })
            .collect::<Vec<_>>()
            .join(" "),
    }
}
