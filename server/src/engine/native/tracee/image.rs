//! What the kernel tells of a process, in /proc or in a core file.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use procfs::process::{MMapPath, MemoryMap, Process};

use super::{Memory, Tracee};
use crate::program::core::{Core, CoreThread};

impl Tracee {
    pub fn of_core(core: Arc<Core>) -> Self {
        let mut tids = Vec::from_iter(core.threads.iter().map(|thread| thread.tid));
        tids.sort_by_key(|&tid| (tid != core.pid, tid));
        let mut tracee = Self::new(core.pid, Memory::of_core(core));
        tids.into_iter().for_each(|tid| tracee.add_thread(tid, false));
        tracee
    }

    pub(super) fn dumped_thread(&self, tid: i32) -> Option<&CoreThread> {
        self.memory.core()?.threads.iter().find(|thread| thread.tid == tid)
    }

    /// That of the main thread is empty once it has ended. A core file's process id is another's by now.
    pub(super) fn proc_folder(&self) -> Option<PathBuf> {
        self.memory
            .core()
            .is_none()
            .then(|| format!("/proc/{}", self.threads.first().map_or(self.pid, |thread| thread.tid)).into())
    }

    pub fn process(&self) -> Option<Process> {
        Process::new_with_root(self.proc_folder()?).ok()
    }

    /// As it opens from here, with the process's root folder if that is not ours.
    pub fn executable(&self) -> Result<(PathBuf, Option<PathBuf>)> {
        match self.memory.core() {
            Some(core) => Ok((core.program.clone(), None)),
            None => crate::program::locate(&self.proc_folder().unwrap_or_default()),
        }
    }

    pub fn auxiliary_vector(&self) -> Vec<u8> {
        match self.proc_folder() {
            Some(folder) => std::fs::read(folder.join("auxv")).unwrap_or_default(),
            None => self.memory.core().map(|core| core.auxiliary_vector.clone()).unwrap_or_default(),
        }
    }

    pub fn thread_name(&self, tid: i32) -> String {
        let name = self.proc_folder().and_then(|folder| std::fs::read(folder.join(format!("task/{tid}/comm"))).ok());
        let of_core =
            || self.memory.core().map(|core| crate::program::file_name(&core.program).into()).unwrap_or_default();
        name.map_or_else(of_core, |name| String::from_utf8_lossy(name.trim_ascii_end()).into())
    }

    pub fn mapping_at(&self, address: u64) -> Option<MemoryMap> {
        self.process()?.maps().ok()?.into_iter().find(|map| (map.address.0..map.address.1).contains(&address))
    }

    pub(super) fn end_of_mapping(&self, address: u64) -> Option<u64> {
        self.memory
            .core()
            .map_or_else(|| Some(self.mapping_at(address)?.address.1), |core| core.end_of_segment(address))
    }

    /// For a core file, only one that is still the same.
    pub(super) fn file_at(&self, address: u64) -> Option<PathBuf> {
        match self.memory.core() {
            Some(core) => {
                Some(core.mappings.iter().find(|own| own.is_trusted && own.addresses.contains(&address))?.path.clone())
            }
            None => {
                if let MMapPath::Path(path) = self.mapping_at(address)?.pathname {
                    Some(path)
                } else {
                    None
                }
            }
        }
    }
}
