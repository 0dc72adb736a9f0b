//! What can be found wrong with a command before it is started.

use std::path::Path;
use std::process::Stdio;

use dbg_protocol::job::{Engine, Options};

use super::{elf, named_in};
use crate::environment::{Variables, host_name, search_path};
use crate::gpu::tool;
use crate::launcher::Line;

/// Each names its remedy.
#[derive(Default)]
pub struct Findings {
    pub failures: Vec<String>,
    pub warnings: Vec<String>,
    /// The ranks will run on other nodes, which may have what this one lacks.
    pub elsewhere: bool,
}

impl Findings {
    /// Of something that this node lacks.
    pub fn lack(&mut self, cause: String) {
        match self.elsewhere {
            true => self.warnings.push(format!("{cause}. Unless the compute nodes differ, the job will fail")),
            false => self.failures.push(cause),
        }
    }

    pub fn into_result(self) -> anyhow::Result<()> {
        anyhow::ensure!(self.failures.is_empty(), "the job cannot start:\n- {}", self.failures.join("\n- "));
        Ok(())
    }

    pub async fn check_programs(&mut self, line: &Line, variables: &Variables) {
        let search_path = search_path(variables);
        for program in line.commands().filter_map(|words| named_in(words, search_path)) {
            let (name, own) = (program.display(), std::env::consts::ARCH);
            self.check_shared("the program", &program);
            if std::fs::File::open(&program).is_err() {
                self.failures.push(format!("the program {name} is not readable; try `chmod +r {name}`"));
            } else if let Some(other) = elf::architecture(&program).filter(|architecture| architecture != own) {
                self.lack(format!(
                    "{name} is built for {other}, but {} is {own}; build it on the cluster",
                    host_name()
                ));
            } else if let missing @ [_, ..] = &missing_libraries(&program, variables).await[..] {
                self.lack(format!(
                    "{name} cannot find {} on {}; load its modules or set LD_LIBRARY_PATH with --setup",
                    missing.join(", "),
                    host_name()
                ));
            }
            let is_host = super::file_name(&program).starts_with("python");
            if !is_host && elf::Elf::read(&program).is_ok_and(|elf| elf.debug_bytes == 0) {
                self.warnings
                    .push(format!("{name} has no debug information, so dbg will show instructions; build it with -g"));
            }
        }
    }

    pub fn check_debugger(&mut self, options: &Options, variables: &Variables) {
        // A GPU engine has checks of its own, which need the node.
        let is_gpu = matches!(options.engine, Some(Engine::Cuda | Engine::Oneapi));
        let names = options.debugger.as_deref().map_or(tool::FOR_HOSTS.into(), |name| vec![name]);
        if !is_gpu && names.iter().all(|name| tool::find_cuda(name, variables).is_none()) {
            match options.debugger.is_some() || options.engine == Some(Engine::Gdb) {
                true => self.lack(tool::not_found(names[0])),
                false => self.warnings.push(format!(
                    "calls and some other expressions cannot be evaluated if the nodes lack gdb too: {}",
                    tool::not_found("gdb")
                )),
            }
        }
    }

    pub fn check_shared(&mut self, what: &str, path: &Path) {
        let real = path.canonicalize().unwrap_or(path.into());
        if self.elsewhere && ["/tmp", "/var/tmp", "/dev/shm", "/run"].iter().any(|own| real.starts_with(own)) {
            self.failures.push(format!(
                "{what} {} is not shared: each node has its own; use your home, or a project or scratch folder",
                real.display()
            ));
        }
    }
}

async fn missing_libraries(program: &Path, variables: &Variables) -> Vec<String> {
    let mut ldd = tokio::process::Command::new("ldd");
    let output = ldd.arg(program).envs(variables).env("LC_ALL", "C").stdin(Stdio::null()).output().await;
    let listing = output.map(|output| String::from_utf8_lossy(&output.stdout).into_owned()).unwrap_or_default();
    listing.lines().filter_map(|line| Some(line.strip_suffix(" => not found")?.trim().to_owned())).collect()
}
