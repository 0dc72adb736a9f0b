//! Which variable outside functions a name means. Wherever a rule of the language might pick another, it declines.

use gimli::constants::*;

use super::{Declined, Sight, Sure, Value};
use crate::engine::native::tracee::Module;
use crate::engine::{code, outline};
use crate::symbols::{Entry, Global, Language, Scope};

type Named = (Entry, String);

fn only<'a>(mut all: impl Iterator<Item = &'a Named>) -> Sure<&'a Named> {
    all.next().filter(|_| all.next().is_none()).ok_or(Declined)
}

impl Sight<'_> {
    /// Those of the user's code whose names contain this, in gdb's order. One more than are shown, if there are more.
    pub fn globals(&self, part: &str) -> Vec<&'static Global> {
        let modules = self.tracee.modules().into_iter().filter(|module| !module.object.is_runtime);
        let mut all = Vec::from_iter(modules.flat_map(|module| module.object.variables()));
        all.retain(|(file, name, _)| {
            name.contains(part) && !code::is_system_source(file) && !outline::is_compilers(name)
        });
        all.sort_by_cached_key(|(file, name, entry)| (*file, !entry.is_external(), name));
        all.dedup_by(|one, other| (one.0, &one.1) == (other.0, &other.1));
        all.truncate(outline::MAX_GLOBALS + 1);
        all
    }

    pub fn listed_global(&self, entry: &Entry) -> Sure<Value> {
        if entry.is_external() && self.has_rival(entry) { Err(Declined) } else { self.variable(entry) }
    }

    /// The loader takes the first of a name, and moves a library's variable into a program that uses it.
    fn has_rival(&self, entry: &Entry) -> bool {
        let linked = entry.linkage_name().unwrap_or_default();
        let is_home = |module: &Module| std::ptr::eq(module.object, entry.unit.object);
        let earlier = self.tracee.modules().into_iter().take_while(|module| !(entry.is_external() && is_home(module)));
        earlier.filter(|module| !is_home(module)).any(|module| module.address_of(linked).is_some())
    }

    pub(super) fn global(&self, name: &str) -> Sure<Entry> {
        let (function, base) = (self.frame.function(), name.rsplit("::").next().unwrap_or(name));
        let external =
            |name: &str| only(self.definitions(base)?.filter(|(entry, full)| full == name && entry.is_external()));
        let (entry, _) = match function {
            _ if let Some(name) = name.strip_prefix("::").filter(|_| !self.is_fortran()) => {
                // The frame's own file may have a static one, which comes first.
                let is_static = |(entry, full): &Named| full == name && !entry.is_external();
                if function.is_some_and(|function| function.entry.unit.meanings(base).iter().any(is_static)) {
                    return Err(Declined);
                }
                external(name)?
            }
            Some(function) if self.is_fortran() => self.of_module(function, name, base)?,
            Some(function) => self.of_unit(function, name, base)?,
            None => external(name)?,
        };
        let is_private =
            !entry.is_external() && function.is_some_and(|function| std::ptr::eq(function.entry.unit, entry.unit));
        if is_private || !self.has_rival(entry) { Ok(entry.clone()) } else { Err(Declined) }
    }

    /// In the frame's own file or, if it has none, in the program.
    fn definitions(&self, base: &str) -> Sure<impl Iterator<Item = &'static Named>> {
        let own = self
            .frame
            .module
            .filter(|module| !module.object.is_runtime)
            .map(|module| module.object.variables_named(base));
        let program = || Some(self.tracee.modules().first()?.object.variables_named(base));
        Ok(own.filter(|all| !all.is_empty()).or_else(program).ok_or(Declined)?.iter())
    }

    fn of_unit(&self, function: &'static Scope, name: &str, base: &str) -> Sure<&'static Named> {
        let (unit, here) = (function.entry.unit, function.name().unwrap_or_default());
        if function.nearby().iter().any(|(own, ..)| *own == base)
            || unit.may_have_macro(base)
            || self.own_member(name)?
        {
            return Err(Declined);
        }
        let is_visible = |full: &str| {
            let [full, here] = [full, here].map(|name| name.replace("(anonymous namespace)::", ""));
            full.strip_suffix(name)
                .is_some_and(|outer| outer.is_empty() || outer.ends_with("::") && here.starts_with(outer))
        };
        // The library has a `size` and a `count` of its own, which a function outside any scope does not mean. In C, tags are apart.
        let is_tag =
            |entry: &Entry| [DW_TAG_structure_type, DW_TAG_union_type, DW_TAG_enumeration_type].contains(&entry.tag());
        let is_rival = |(entry, full): &&Named| match self.language {
            Language::C => !is_tag(entry),
            _ if name != base => full.ends_with(name),
            _ => here.contains("::") || !["std::", "__gnu_cxx::"].iter().any(|start| full.starts_with(start)),
        };
        let meanings: Vec<_> = unit.meanings(base).iter().filter(is_rival).collect();
        let Some((first, full)) = meanings.first() else {
            // A class around the function may be described only in another unit.
            return only(self.definitions(base)?).and_then(|only| {
                Some(only)
                    .filter(|(entry, full)| full == name && entry.is_external() && !here.contains("::"))
                    .ok_or(Declined)
            });
        };
        if !is_visible(full)
            || !meanings
                .iter()
                .all(|(entry, own)| own == full && [DW_TAG_variable, DW_TAG_member].contains(&entry.tag()))
        {
            return Err(Declined);
        }
        // clang leaves out what is only declared here, as a nearer variable may be.
        if here.contains("::") && self.definitions(base)?.any(|(_, other)| other != full && is_visible(other)) {
            return Err(Declined);
        }
        only(meanings.iter().copied().filter(|(entry, _)| entry.is_definition())).or_else(|_| {
            only(
                self.definitions(base)?
                    .filter(|(entry, own)| own == full && entry.is_external() && first.is_external()),
            )
        })
    }

    fn of_module(&self, function: &'static Scope, name: &str, base: &str) -> Sure<&'static Named> {
        let (here, nearby) = (function.name().unwrap_or_default(), function.nearby());
        let is_used = |module: &str| {
            let uses = nearby.iter().filter(|(_, entry, _)| entry.tag() == DW_TAG_imported_module);
            here.strip_prefix(module).is_some_and(|rest| rest.starts_with("::"))
                || uses.into_iter().any(|(own, ..)| *own == module)
        };
        let imported = match &nearby.iter().filter(|(own, ..)| *own == name).collect::<Vec<_>>()[..] {
            [] => None,
            // From `use m, only: name`.
            [(_, entry, false)]
                if entry.tag() == DW_TAG_imported_declaration && entry.name().is_none_or(|own| own == name) =>
            {
                Some(entry.follow(DW_AT_import).and_then(|variable| variable.qualified_name()).ok_or(Declined)?)
            }
            _ => return Err(Declined),
        };
        let is_meant = |(_, full): &&Named| {
            full == name
                || Some(full) == imported.as_ref()
                || name == base && full.rsplit_once("::").is_some_and(|(module, _)| is_used(module))
        };
        // A used module may pass on another's variable, or keep its own private. So the name has to be the only one.
        let found = only(self.definitions(base)?.filter(|own| name == base && imported.is_none() || is_meant(own)))?;
        Some(found)
            .filter(|found| is_meant(found) && imported.as_ref().is_none_or(|full| *full == found.1))
            .ok_or(Declined)
    }
}
