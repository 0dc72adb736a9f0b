//! From a place as the user names it to its addresses.

use anyhow::{Context, Result, ensure};
use dbg_protocol::action::Location;
use dbg_protocol::state::{Frame, SourceLine};

use super::rank::Debuggee;
use super::tracee::Module;
use crate::engine::code;
use crate::symbols::{self, Object, Scope, SymbolKind};

#[derive(Clone)]
pub struct Spot {
    pub address: u64,
    /// How many inlined calls start here that a stop has not entered yet.
    pub hidden: usize,
    pub shown: Frame,
}

/// A location that no longer depends on the selected frame.
#[derive(Clone)]
pub enum Anchor {
    Line(String, u32),
    Function(Option<String>, String),
    /// In this file, if any: another may come to have the address.
    Address(Option<&'static Object>, u64),
}

impl Debuggee<'_> {
    pub fn anchor(&mut self, location: &Location) -> Result<Anchor> {
        Ok(match location {
            Location::Line { file: Some(file), line } => Anchor::Line(file.clone(), *line),
            Location::Line { file: None, line } => {
                let frame = self
                    .frame()
                    .ok()
                    .filter(|frame| frame.source().is_some())
                    .or_else(|| self.frames_to_user_code(self.selection.tid).pop());
                Anchor::Line(
                    frame
                        .and_then(|frame| frame.source())
                        .context("this frame has no source file; name one, as in FILE:LINE")?
                        .0
                        .into(),
                    *line,
                )
            }
            Location::Function { file, name } => Anchor::Function(file.clone(), name.clone()),
            Location::Address(expression) => self.address_of(expression).map(|address| self.anchor_at(address))?,
            Location::Here => self.anchor_at(self.frame()?.pc),
        })
    }

    fn anchor_at(&self, address: u64) -> Anchor {
        self.tracee.module_at(address).map_or(Anchor::Address(None, address), |module| {
            Anchor::Address(Some(module.object), address - module.bias)
        })
    }

    /// None, if no file that is loaded has it.
    pub fn spots(&self, anchor: &Anchor) -> Result<Vec<Spot>> {
        let mut spots = match anchor {
            Anchor::Line(file, line) => self.spots_of_line(file, *line)?,
            Anchor::Function(file, name) => {
                let is_in_file = |spot: &Spot| {
                    file.as_ref().is_none_or(|file| {
                        spot.shown.source.as_ref().is_some_and(|source| symbols::is_file(&source.path, file))
                    })
                };
                self.tracee
                    .modules()
                    .iter()
                    .filter(|module| !code::is_interposer(module.name))
                    .flat_map(|module| self.spots_of_function(module, name))
                    .filter(is_in_file)
                    .collect()
            }
            Anchor::Address(None, address) => vec![self.spot(*address, None)],
            Anchor::Address(Some(object), offset) => self
                .tracee
                .modules()
                .iter()
                .filter(|module| std::ptr::eq(module.object, *object))
                .map(|module| self.spot(module.bias + offset, None))
                .collect(),
        };
        spots.sort_by_key(|spot| spot.address);
        spots.dedup_by_key(|spot| spot.address);
        Ok(spots)
    }

    fn spots_of_line(&self, file: &str, line: u32) -> Result<Vec<Spot>> {
        let modules = self.tracee.modules();
        let found: Vec<_> = modules
            .iter()
            .filter(|module| !module.object.is_runtime)
            .filter_map(|module| Some((module.bias, module.object.statements_from(file, line)?)))
            .collect();
        let first =
            found.iter().filter_map(|(_, statements)| statements.first()).map(|statement| statement.written).min();
        ensure!(found.is_empty() || first.is_some(), "No line {line} in file \"{file}\".");
        let statements =
            found.iter().flat_map(|(bias, statements)| statements.iter().map(move |statement| (bias, statement)));
        let spot = |(bias, statement): (&u64, &symbols::Statement)| {
            let spot = self.spot(statement.address + bias, None);
            let source = Some(SourceLine { path: statement.path.into(), line: statement.line, folders: 0 });
            Spot { shown: Frame { source, ..spot.shown }, ..spot }
        };
        Ok(statements.filter(|(_, statement)| Some(statement.written) == first).map(spot).collect())
    }

    pub fn spots_of_function(&self, module: &Module, name: &str) -> Vec<Spot> {
        let symbols = module.object.symbols_named(name);
        let is_searched = module.object.has_debug_information() && !(module.object.is_runtime && symbols.is_empty());
        let functions = if is_searched { module.object.functions_named(name) } else { &[] };
        let without_lines = symbols.iter().filter_map(|symbol| match symbol.kind {
            SymbolKind::Code => {
                module.object.function_at(symbol.address).is_none().then(|| symbol.address + module.bias)
            }
            SymbolKind::Chooser => self.tracee.chosen(module, symbol),
            SymbolKind::Data => None,
        });
        let with_lines = functions.iter().map(|function| self.spot(function.body() + module.bias, Some(function)));
        let named = |mut spot: Spot| {
            spot.shown.function.get_or_insert(name.into());
            spot
        };
        with_lines.chain(without_lines.map(|address| named(self.spot(address, None)))).collect()
    }

    fn spot(&self, address: u64, function: Option<&'static Scope>) -> Spot {
        let frames = std::iter::successors(Some(self.scope_at(address)), |frame| frame.outer());
        let is_wanted =
            |frame: &super::tracee::Frame| frame.function().map(std::ptr::from_ref) == function.map(std::ptr::from_ref);
        let (hidden, frame) =
            frames.enumerate().find(|(_, frame)| is_wanted(frame)).unwrap_or_else(|| (0, self.scope_at(address)));
        let shown = self.tracee.describe(&frame);
        let function = frame.function().and_then(Scope::signature).map(String::from).or(shown.function);
        Spot { address, hidden, shown: Frame { function, library: None, ..shown } }
    }

    pub fn scope_at(&self, address: u64) -> super::tracee::Frame {
        self.tracee.frame_at(0, address, address, [None; _])
    }
}
