//! Loads the symbols of a library only when they are needed.
//!
//! An MPI rank has some seventy libraries, and reading them all in every rank is most
//! of what one gdb a rank costs. A library is read if it has debug information, if a
//! stack passes through it, or if it defines a name that the user asks for. Once a
//! breakpoint may belong to a library still to come, gdb is left to read all of them.

use std::collections::BTreeSet;
use std::ops::Range;
use std::path::{Path, PathBuf};

use anyhow::Result;
use dbg_protocol::answer::Answer;

use super::mi::Value;
use super::process::optional;
use super::rank::Debuggee;
use crate::engine::code::{self, HOOKS};
use crate::engine::{Family, words};
use crate::program::{file_name, modified};

pub struct Libraries {
    all: Vec<Library>,
    /// Until it has been searched for hooks.
    executable: Option<PathBuf>,
    built: Option<u64>,
    root: Option<PathBuf>,
    eager: bool,
}

pub struct Library {
    /// As gdb and the rank name it.
    pub name: String,
    /// As it opens from here.
    path: PathBuf,
    built: Option<u64>,
    code: Vec<Range<u64>>,
    pub read: bool,
    examined: bool,
}

impl Libraries {
    pub fn new(executable: PathBuf, root: Option<PathBuf>, eager: bool) -> Self {
        Self { all: Vec::new(), built: modified(&executable), executable: Some(executable), root, eager }
    }

    pub fn loaded(&mut self, fields: &Value) {
        let name = fields.owned("target-name");
        let path = self.root.as_deref().map_or_else(
            || fields.owned("host-name").trim_start_matches("target:").into(),
            |root| root.join(name.trim_start_matches('/')),
        );
        let code = fields
            .list("ranges")
            .iter()
            .filter_map(|range| Some(range.address("from")?..range.address("to")?))
            .collect();
        // Its functions have the names of hooks, also in a program without MPI.
        let examined = code::is_interposer(&name);
        self.all.push(Library { name, built: modified(&path), path, code, read: self.eager, examined });
    }

    pub fn unloaded(&mut self, fields: &Value) {
        self.all.retain(|library| Some(library.name.as_str()) != fields.text("target-name"));
    }

    /// When the file of a frame was built.
    pub fn built(&self, frame: &Value) -> Option<u64> {
        self.of(frame).map_or(self.built, |library| library.built)
    }

    /// The library of a frame as MI gives it.
    pub fn of(&self, frame: &Value) -> Option<&Library> {
        let (address, from) = (frame.address("addr").unwrap_or(0), frame.text("from").unwrap_or_default());
        let has = |library: &&Library| {
            library.code.iter().any(|range| range.contains(&address)) || from.ends_with(&library.name)
        };
        self.all.iter().find(has)
    }
}

impl Debuggee {
    /// Deals with the libraries that have appeared since the last stop.
    pub async fn refresh_libraries(&mut self) -> Result<()> {
        self.catch_up();
        if self.libraries.executable.is_none() && self.libraries.all.iter().all(|library| library.examined) {
            return Ok(());
        }
        let (node, names) = (self.node.clone(), HOOKS.iter().map(|(name, _)| name.to_string()).collect::<Vec<_>>());
        let new = self.libraries.all.iter().filter(|library| !library.examined);
        let files = self.libraries.executable.take().into_iter().chain(new.map(|library| library.path.clone()));
        let hooks: Vec<_> = files.flat_map(|path| node.defined(&path, &names)).collect();
        // gdb has declined the pretty-printers beside a library that it read unasked.
        let unasked =
            self.libraries.all.iter().filter(|library| !library.examined && library.read && is_cpp_library(library));
        let scripts =
            unasked.filter_map(|library| Some(format!("{}-gdb.py", library.path.canonicalize().ok()?.display())));
        for script in scripts.filter(|script| Path::new(script).exists()).collect::<Vec<_>>() {
            optional(self.gdb.console(&format!("source {script}")).await)?;
        }
        self.read_libraries(|library| {
            let is_users = !code::is_runtime_library(&library.name) && node.debug_bytes(&library.path) > 0;
            // Stepping over a `throw` needs the unwinder's symbols.
            let unwinds = file_name(&library.name).starts_with("libgcc_s");
            !library.examined && (is_users || unwinds || !node.defined(&library.path, &names).is_empty())
        })
        .await?;
        self.libraries.all.iter_mut().for_each(|library| library.examined = true);
        if matches!(self.debugger.family, Family::Native { .. }) { Ok(()) } else { self.set_hooks(&hooks).await }
    }

    /// Tells whether any of the wanted libraries was still unread.
    pub async fn read_libraries(&mut self, wanted: impl Fn(&Library) -> bool) -> Result<bool> {
        let mut patterns = Vec::new();
        let mut folders = Vec::new();
        for library in self.libraries.all.iter_mut().filter(|library| !library.read && wanted(library)) {
            library.read = true;
            let literal = |letter: char| if r".[]*^$\".contains(letter) { '.' } else { letter };
            patterns.push(format!("/{}$", file_name(&library.name).chars().map(literal).collect::<String>()));
            if is_cpp_library(library) {
                folders.extend(library.path.canonicalize().ok().as_deref().and_then(Path::parent).map(Path::to_owned));
            }
        }
        // A compiler keeps its pretty-printers beside its C++ library, and the rank runs that library's code anyway.
        for folder in folders {
            optional(self.gdb.console(&format!("add-auto-load-safe-path {}", folder.display())).await)?;
        }
        if !patterns.is_empty() {
            optional(self.gdb.console(&format!("sharedlibrary {}", patterns.join("\\|"))).await)?;
        }
        Ok(!patterns.is_empty())
    }

    pub fn list_libraries(&self) -> Answer {
        words::list_libraries(
            self.libraries.all.iter().map(|library| (&*library.name, self.node.debug_bytes(&library.path) > 0)),
        )
    }

    pub async fn source_files(&mut self) -> Result<Answer> {
        let listed = self.gdb.call("-file-list-exec-source-files").await?;
        let paths = listed.list("files").iter().filter_map(|file| file.text("fullname").or(file.text("file")));
        let paths: BTreeSet<_> = paths.filter(|path| !code::is_system_source(path)).collect();
        Ok(Answer::Text(Vec::from_iter(paths).join("\n")))
    }

    pub async fn read_cpp_library(&mut self) -> Result<bool> {
        self.read_libraries(is_cpp_library).await
    }

    pub async fn read_libraries_defining(&mut self, name: &str) -> Result<bool> {
        let (node, names) = (self.node.clone(), [name.to_owned()]);
        self.read_libraries(|library| !node.defined(&library.path, &names).is_empty()).await
    }

    /// From now on, gdb reads each library as it is loaded.
    pub async fn read_all_libraries(&mut self) -> Result<()> {
        if !std::mem::replace(&mut self.libraries.eager, true) {
            self.read_libraries(|_| true).await?;
            self.gdb.call("-gdb-set auto-solib-add on").await?;
        }
        Ok(())
    }
}

fn is_cpp_library(library: &Library) -> bool {
    ["libstdc++.", "libc++."].iter().any(|stem| file_name(&library.name).starts_with(stem))
}
