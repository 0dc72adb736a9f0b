//! Chooses each rank's debugger from the options, the program and the node, and prepares both for it.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard};

use anyhow::{Result, anyhow, bail};
use dbg_protocol::agent::{FromAgent, NodeSetup};
use dbg_protocol::job::{Engine, Need, Options, Provisions};
use dbg_protocol::{Rank, RankSet};
use tokio::sync::mpsc::UnboundedSender;
use tokio::sync::{OnceCell, watch};

use super::cuda;
use super::eu::{self, Lease};
use super::tool::{self, Tool};
use super::tpc::{self, Simulators};
use crate::Locked;
use crate::debuggers;
use crate::debuggers::Host;
use crate::engine::{Debugger, Family};
use crate::environment::{Variables, host_name};
use crate::program::device::DeviceCode;
use crate::program::{elf, file_id, file_name};

const LEVEL_ZERO_DEBUGGING: &str = "ZET_ENABLE_PROGRAM_DEBUGGING";

/// A GPU's debugger, and how to describe it.
type Found = (Arc<Debugger>, String);

#[derive(Clone)]
enum Obstacle {
    /// Under `--engine auto`, the host code is debugged all the same.
    Missing(String),
    /// The user has asked for plain gdb.
    Unwanted,
    Unfit(String),
}

impl From<anyhow::Error> for Obstacle {
    fn from(error: anyhow::Error) -> Self {
        Self::Unfit(format!("{error:#}"))
    }
}

pub struct Chooser {
    options: Options,
    attached: bool,
    /// The agent's own, after the profile's set-up lines.
    variables: Variables,
    session: UnboundedSender<FromAgent>,
    pub provisions: watch::Sender<Provisions>,
    programs: Mutex<HashMap<Option<(u64, u64)>, DeviceCode>>,
    gdb: std::sync::OnceLock<Option<PathBuf>>,
    cuda: OnceCell<Result<Found, Obstacle>>,
    gpus: OnceCell<Option<Vec<String>>>,
    oneapi: OnceCell<Result<Found, Obstacle>>,
    lease: tokio::sync::Mutex<Option<Lease>>,
    simulators: Mutex<Simulators>,
}

impl Chooser {
    pub fn new(setup: &NodeSetup, session: UnboundedSender<FromAgent>) -> Self {
        Self {
            options: setup.options.clone(),
            attached: setup.attach.is_some(),
            variables: std::env::vars_os().chain(setup.debugger_variables.clone()).collect(),
            provisions: watch::Sender::new(setup.provisions.clone()),
            programs: Mutex::default(),
            gdb: Default::default(),
            cuda: OnceCell::new(),
            gpus: OnceCell::new(),
            oneapi: OnceCell::new(),
            lease: Default::default(),
            simulators: Mutex::new(Simulators::new(session.clone())),
            session,
        }
    }

    pub fn simulators(&self) -> MutexGuard<'_, Simulators> {
        self.simulators.locked()
    }

    /// Before a rank starts: readies the node, and returns the variables that the rank needs.
    /// `scripted` if something that may give it a GPU stands before its program.
    pub async fn prepare(
        &self,
        rank: Rank,
        pid: i32,
        program: Option<&Path>,
        scripted: bool,
    ) -> Result<Vec<(String, String)>> {
        let engine = self.engine_for(program);
        // The switch is the whole node's, so it precedes ranks without the GPU's debugger too.
        let found = match engine {
            Engine::Oneapi => self.usable(self.oneapi().await)?.is_ok(),
            Engine::Cuda if self.is_gpu_rank(rank) => self.usable(self.cuda().await)?.is_ok(),
            _ => true,
        };
        let mut variables = match engine {
            _ if !self.is_gpu_rank(rank) || !found => Vec::new(),
            Engine::Oneapi => vec![(LEVEL_ZERO_DEBUGGING.into(), "1".into())],
            Engine::Tpc => vec![(tpc::VARIABLE.into(), self.simulators().reserve(rank)?.to_string())],
            _ => Vec::new(),
        };
        let asks = engine == Engine::Cuda && found && self.is_gpu_rank(rank) && !scripted;
        if self.options.gpu.is_some() || asks {
            variables.extend(self.bind_gpu(&environment_of(pid)).await?);
        }
        Ok(variables)
    }

    /// Once a process is the rank's program: its debugger.
    pub async fn debugger(&self, rank: Rank, pid: i32) -> Result<Arc<Debugger>> {
        let program = PathBuf::from(format!("/proc/{pid}/exe"));
        let say = |text: String| drop(self.session.send(FromAgent::Remark(RankSet::one(rank), text)));
        let engine = if self.is_gpu_rank(rank) { self.engine_for(Some(&program)) } else { Engine::Gdb };
        let too_late = |variable: &str| {
            let remedy = match self.attached {
                true => format!("start the job with {variable} set"),
                false => format!("name it with --program, or pass --engine {}", engine.name()),
            };
            Obstacle::Missing(format!("the program was started without {variable}; {remedy}"))
        };
        let found = match engine {
            Engine::Cuda => self.cuda().await,
            Engine::Oneapi
                if environment_of(pid).get(OsStr::new(LEVEL_ZERO_DEBUGGING)).is_some_and(|value| value == "1") =>
            {
                self.oneapi().await
            }
            // The switch is named first, since it has to be on before the job starts too.
            Engine::Oneapi if self.attached || self.oneapi.initialized() => {
                self.oneapi().await.and(Err(too_late(&format!("{LEVEL_ZERO_DEBUGGING}=1"))))
            }
            Engine::Oneapi => Err(too_late(&format!("{LEVEL_ZERO_DEBUGGING}=1"))),
            Engine::Tpc if self.attached => {
                Err(Obstacle::Missing("`dbg attach --simulator HOST:PORT` joins a simulator that runs already".into()))
            }
            Engine::Tpc if !self.simulators().has(rank) => Err(too_late(tpc::VARIABLE)),
            Engine::Tpc => Ok((self.cpu_debugger(&program)?, "the simulator's own debugger for kernels".into())),
            _ => {
                if self.is_automatic() || self.options.gpu_ranks.is_some() {
                    say(format!("engine {}", self.cpu_engine(&program).name()));
                }
                return self.cpu_debugger(&program);
            }
        };
        match self.usable(found)? {
            Ok((mut debugger, mut description)) => {
                // The server does not notice a fork, and so leaves its traps in the child, which dies at the first.
                match &debugger.family {
                    Family::Cuda { host: None, .. } if self.code_of(&program).forks => {
                        debugger = Arc::new(Debugger { program: debugger.program.clone(), family: Family::CudaDirect });
                        description += " and without its server, since the program can fork";
                    }
                    Family::Cuda { .. } if self.code_of(&program).forks => {
                        let cause = format!(
                            "the program can fork, and cuda-gdbserver would kill its children; install cuda-gdb on {}",
                            host_name()
                        );
                        return self.host_only(
                            rank,
                            &program,
                            self.usable(Err(Obstacle::Missing(cause)))?.err().unwrap_or_default(),
                        );
                    }
                    _ => {}
                }
                say(format!("engine {}, with {description}", engine.name()));
                if engine == Engine::Cuda && self.code_of(&program).lacks_debug_information {
                    say("the kernels have no debug information, so they show instructions and no variables; build with `nvcc -g -G`".into());
                }
                Ok(debugger)
            }
            Err(cause) => self.host_only(rank, &program, cause),
        }
    }

    pub fn for_core(&self, is_cuda: bool) -> Result<Arc<Debugger>> {
        if !is_cuda {
            return self.cpu_debugger("".as_ref());
        }
        let name = self.options.debugger.as_deref().filter(|name| name.contains("cuda")).unwrap_or("cuda-gdb");
        let Some(program) = tool::find_cuda(name, &self.variables) else {
            bail!("a CUDA core file needs {name}, which is not on {}; give its path with --debugger", host_name())
        };
        Ok(Arc::new(Debugger { program, family: Family::CudaDirect }))
    }

    fn host_only(&self, rank: Rank, program: &Path, cause: String) -> Result<Arc<Debugger>> {
        let text = format!(
            "engine {}, for the host code only. Breakpoints, steps and variables in kernels are unavailable: {cause}",
            self.cpu_engine(program).name()
        );
        let _ = self.session.send(FromAgent::Remark(RankSet::one(rank), text));
        self.cpu_debugger(program)
    }

    /// Undoes what `prepare` did to the node. `own` are the job's processes.
    pub async fn restore(&self, own: &[i32]) {
        if let Some(lease) = self.lease.lock().await.take() {
            if let Some(text) = lease.restore(own).await.unwrap_or_else(|error| Some(format!("{error:#}"))) {
                let _ = self.session.send(FromAgent::Remark(RankSet::default(), text));
            }
            let _ = self.session.send(FromAgent::Switched(false));
        }
    }

    /// The inner error is why only the host code can be debugged.
    fn usable(&self, found: Result<Found, Obstacle>) -> Result<Result<Found, String>> {
        match found {
            Ok(found) => Ok(Ok(found)),
            Err(Obstacle::Unwanted) => Ok(Err("--debugger names plain gdb, here or in the profile".into())),
            Err(Obstacle::Missing(cause)) if self.is_automatic() => Ok(Err(cause)),
            Err(Obstacle::Missing(cause)) => bail!("{cause}. With --engine native, the host code can be debugged"),
            Err(Obstacle::Unfit(cause)) => bail!("{cause}"),
        }
    }

    fn is_automatic(&self) -> bool {
        self.options.engine.unwrap_or_default() == Engine::Auto
    }

    fn is_gpu_rank(&self, rank: Rank) -> bool {
        self.options.gpu_ranks.as_ref().is_none_or(|ranks| ranks.0.contains(rank))
    }

    fn engine_for(&self, program: Option<&Path>) -> Engine {
        let asked = self.options.engine.filter(|_| !self.is_automatic());
        asked.or_else(|| self.code_of(program?).engine).or_else(|| self.engine_of_debugger()).unwrap_or(Engine::Gdb)
    }

    /// The GPU engine that `--debugger` is meant for, if any.
    fn engine_of_debugger(&self) -> Option<Engine> {
        match file_name(self.options.debugger.as_ref()?) {
            name if name.contains("cuda") => Some(Engine::Cuda),
            name if name.contains("oneapi") => Some(Engine::Oneapi),
            "gdb" => None,
            _ => self.options.engine.filter(|engine| matches!(engine, Engine::Cuda | Engine::Oneapi)),
        }
    }

    fn debugger_name<'a>(&'a self, engine: Engine, default: &'a str) -> Result<&'a str, Obstacle> {
        match self.options.debugger.as_deref() {
            Some(name) if self.engine_of_debugger() == Some(engine) => Ok(name),
            // With --gpu-ranks, it is meant for the other ranks.
            Some(name) if file_name(name) == "gdb" && self.options.gpu_ranks.is_none() => Err(Obstacle::Unwanted),
            _ => Ok(default),
        }
    }

    fn code_of(&self, program: &Path) -> DeviceCode {
        let mut programs = self.programs.locked();
        *programs.entry(file_id(program)).or_insert_with(|| DeviceCode::read(program).unwrap_or_default())
    }

    /// The native engine has never run on aarch64, and takes no programs for other processors or for 32 bits.
    fn cpu_engine(&self, program: &Path) -> Engine {
        match self.options.engine {
            Some(asked @ (Engine::Native | Engine::Gdb)) => asked,
            _ if cfg!(target_arch = "x86_64")
                && elf::architecture(program).is_some_and(|own| own == std::env::consts::ARCH) =>
            {
                Engine::Native
            }
            _ => Engine::Gdb,
        }
    }

    /// On a node without gdb, a GPU's debugger serves for host code too.
    fn cpu_debugger(&self, program: &Path) -> Result<Arc<Debugger>> {
        let for_gpu =
            self.engine_of_debugger().is_some() && !matches!(self.options.engine, Some(Engine::Native | Engine::Gdb));
        let named = self.options.debugger.as_deref();
        let find = |name| tool::find_cuda(name, &self.variables);
        let gdb = match named.filter(|_| !for_gpu) {
            Some(name) => Some(find(name).ok_or_else(|| anyhow!(tool::not_found(name)))?),
            None => {
                self.gdb.get_or_init(|| ["gdb"].into_iter().chain(named).chain(tool::FOR_HOSTS).find_map(find)).clone()
            }
        };
        let family = match (self.cpu_engine(program), gdb.is_none().then(|| tool::not_found("gdb"))) {
            (Engine::Native, lack) => Family::Native { lack },
            (_, Some(lack)) => bail!(lack),
            (_, None) => Family::Cpu,
        };
        Ok(Arc::new(Debugger { program: gdb.unwrap_or_default(), family }))
    }

    async fn need(&self, need: Need) -> Provisions {
        if !self.provisions.borrow().covers(&need) {
            let _ = self.session.send(FromAgent::Needs(need.clone()));
        }
        let mut changes = self.provisions.subscribe();
        changes.wait_for(|provisions| provisions.covers(&need)).await.expect("this has the sender").clone()
    }

    async fn cuda(&self) -> Result<Found, Obstacle> {
        self.cuda.get_or_init(|| self.find_cuda()).await.clone()
    }

    async fn find_cuda(&self) -> Result<Found, Obstacle> {
        let missing = |name: &str, hosts: String, option: &str| missing(name, hosts, "cuda", option);
        let name = self.debugger_name(Engine::Cuda, "cuda-gdb")?;
        let here = tool::find_cuda(name, &self.variables);
        let Some(server) = cuda::find_server(&self.options, here.as_deref(), &self.variables) else {
            let server = self.options.gdbserver.as_deref().unwrap_or("cuda-gdbserver");
            return Err(match here {
                _ if here.is_some() || self.options.gdbserver.is_some() => missing(server, host_name(), "--gdbserver"),
                _ => missing(&format!("{name} with {server}"), host_name(), "--debugger"),
            });
        };
        let server = cuda::check_server(server, &self.options, &self.variables).await?;
        let (debugger, host) = match here {
            Some(path) => (Tool::examine(path, &self.variables).await?, None),
            None => {
                let provided = self.need(Need::DebuggerHost).await.debugger_host.unwrap_or(Err(String::new()));
                let invitation = provided.map_err(|cause| {
                    Obstacle::Missing(format!(
                        "{} lacks {name}, and the login node cannot run it: {cause}",
                        host_name()
                    ))
                })?;
                let host: Host = serde_json::from_str(&invitation).map_err(anyhow::Error::from)?;
                let hosts = if host.name() == host_name() {
                    host_name()
                } else {
                    format!("{} or {}", host_name(), host.name())
                };
                (debuggers::find(&host, name).await?.ok_or_else(|| missing(name, hosts, "--debugger"))?, Some(host))
            }
        };
        cuda::check_pair(&debugger, &server)?;
        let place = host.as_ref().map(|host| format!(" on {}", host.name())).unwrap_or_default();
        let description = format!("cuda-gdb {}{place}", debugger.version());
        Ok((
            Arc::new(Debugger { program: debugger.path, family: Family::Cuda { server: server.path, host } }),
            description,
        ))
    }

    async fn bind_gpu(&self, rank: &Variables) -> Result<Vec<(String, String)>> {
        let gpus = self.gpus.get_or_init(|| cuda::list_gpus(&self.variables)).await.as_deref();
        let names: Vec<_> = cuda::visible(gpus.unwrap_or_default(), rank).into_iter().map(|(_, name)| name).collect();
        let chosen = match self.options.gpu {
            None if names.len() > 1 && !self.options.all_gpus => {
                let provided = self.need(Need::Gpu { host: host_name(), gpus: names }).await.gpu;
                provided.unwrap_or(Ok(None)).map_err(|cause| anyhow!(cause))?
            }
            given => given,
        };
        chosen.map_or(Ok(Vec::new()), |gpu| cuda::bind(gpu, gpus, rank))
    }

    async fn oneapi(&self) -> Result<Found, Obstacle> {
        self.oneapi.get_or_init(|| self.find_oneapi()).await.clone()
    }

    async fn find_oneapi(&self) -> Result<Found, Obstacle> {
        let name = self.debugger_name(Engine::Oneapi, "gdb-oneapi")?;
        if self.is_automatic() && !eu::has_switches() {
            return Err(Obstacle::Missing("the node has no Intel GPU that can be debugged".into()));
        }
        let program =
            tool::find(name, &self.variables).ok_or_else(|| missing(name, host_name(), "oneapi", "--debugger"))?;
        let mut lease = self.lease.lock().await;
        let _ = self.session.send(FromAgent::Switched(true));
        let done = lease.insert(Lease::take().await?).switch_on(self.attached).await?;
        let _ = self.session.send(FromAgent::Remark(RankSet::default(), done));
        Ok((Arc::new(Debugger { program, family: Family::Oneapi }), file_name(name).into()))
    }
}

/// A path is the user's own word, and so is not passed over.
fn missing(name: &str, hosts: String, module: &str, option: &str) -> Obstacle {
    match name.contains('/') {
        true => Obstacle::Unfit(format!("{name} was not found on {hosts}; correct {option}")),
        false => Obstacle::Missing(format!(
            "{name} was not found on {hosts}; load it with a set-up line such as `module load {module}`, or give its path with {option}"
        )),
    }
}

fn environment_of(pid: i32) -> Variables {
    let variables = procfs::process::Process::new(pid).and_then(|process| process.environ());
    variables.unwrap_or_default().into_iter().collect()
}
