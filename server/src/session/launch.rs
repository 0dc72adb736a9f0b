//! The processes that a run starts: the user's launcher, or the agents of an attach.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, anyhow, bail};
use dbg_protocol::agent::NodeSetup;
use dbg_protocol::job::{Attach, Options};

use super::{Launch, Work};
use crate::environment::{self, Variables, search_path};
use crate::launcher::{self, Line, table};
use crate::net::door::{Invitation, Reach};
use crate::program::checks::Findings;
use crate::scheduler::nodes::Nodes;
use crate::ticket::Ticket;
use crate::{program, role, sys};

pub struct Plan {
    pub target: Target,
    ticket: Ticket,
    /// Whether the job's own streams are this process's, as under `--connect`.
    pub shares_streams: bool,
}

pub enum Target {
    Launch { launch: Launch, line: Line, variables: Variables },
    Attach(Attach, Nodes),
}

impl Plan {
    /// Finds what is wrong with the command before anyone is asked to accept it.
    pub async fn prepare(work: Work, connect: bool, terminal: bool) -> Result<Self> {
        let mut ticket = Ticket::default();
        let target = match work {
            Work::Attach(mut target) => {
                let nodes = Nodes::of(&target).await?;
                // The task of an array, such as 12_3, has an id of its own, and its ranks know only that.
                if let (Attach::Job(id), Nodes::Slurm { job, .. }) = (&mut target, &nodes) {
                    id.replace_range(..id.find('.').unwrap_or(id.len()), job);
                }
                Target::Attach(target, nodes)
            }
            Work::Launch(launch) => {
                let variables = environment::after_setup(&launch.setup).await?;
                let line = Line::parse(&launch.command, launch.program.as_deref(), search_path(&variables))?;
                if launch.checked {
                    let mut findings = Findings::default();
                    findings.check_programs(&line, &variables).await;
                    findings.into_result()?;
                }
                ticket.launcher = line.launcher.name.into();
                ticket.inherited = launcher::rank_variables(variables.keys());
                ticket.program = launch.program.clone();
                ticket.terminal = line.launcher.name == table::PLAIN.name && terminal;
                Target::Launch { launch, line, variables }
            }
        };
        Ok(Self { target, ticket, shares_streams: connect })
    }

    pub async fn revised(&self, command: Option<Vec<String>>, ranks: Option<u32>) -> Result<Self> {
        let Target::Launch { launch, variables, .. } = &self.target else { bail!("an attach has no command") };
        let mut launch = launch.clone();
        launch.command = command.map_or(launch.command, |words| words.into_iter().map(OsString::from).collect());
        if let Some(ranks) = ranks {
            let line = Line::parse(&launch.command, launch.program.as_deref(), search_path(variables))?;
            launch.command = line.with_count(&launch.command, ranks)?;
        }
        let mut plan = Self::prepare(Work::Launch(launch), self.shares_streams, false).await?;
        (plan.ticket.card, plan.ticket.fingerprint) = (self.ticket.card.clone(), self.ticket.fingerprint.clone());
        Ok(plan)
    }

    /// The number of ranks, if the command states it.
    pub fn count(&self) -> Option<u32> {
        if let Target::Launch { line, .. } = &self.target { line.count } else { None }
    }

    pub fn address(&mut self, card: &Path, invitation: &Invitation) {
        self.ticket.card = card.to_string_lossy().into_owned();
        self.ticket.fingerprint = invitation.fingerprint.clone();
    }

    pub fn is_launch(&self) -> bool {
        matches!(self.target, Target::Launch { .. })
    }

    /// Whether the process that is started is itself the only rank.
    pub fn is_plain(&self) -> bool {
        matches!(&self.target, Target::Launch { line, .. } if line.launcher.name == table::PLAIN.name)
    }

    pub fn reach(&self, connect: bool) -> Reach {
        let here = self.is_plain() || matches!(self.target, Target::Attach(_, Nodes::Here));
        if here && !connect { Reach::ThisHost } else { Reach::Cluster }
    }

    pub fn description(&self) -> String {
        match &self.target {
            Target::Launch { launch, .. } => {
                shell_words::join(launch.command.iter().map(|word| word.to_string_lossy()))
            }
            Target::Attach(Attach::Pid(pid), _) => format!("attach --pid {pid}"),
            Target::Attach(Attach::Name(name), _) => format!("attach --name {name}"),
            Target::Attach(Attach::Job(id), _) => format!("attach --job {id}"),
            Target::Attach(Attach::Cores { .. }, _) => "open".into(),
        }
    }

    pub fn commands(&self, NodeSetup { options, mode, .. }: &NodeSetup, run: u32) -> Result<Vec<Command>> {
        let own = std::env::current_exe()?.into_os_string();
        let ticket = Ticket {
            run,
            unattended: mode.is_unattended(),
            aslr: options.aslr,
            threads: options.threads.map(u32::from),
            ..self.ticket.clone()
        };
        let mut commands = match &self.target {
            Target::Launch { launch, line, variables } => {
                vec![self.launcher(launch, line, variables, options, own, ticket)?]
            }
            Target::Attach(_, nodes) => nodes.commands(&[own, role::AGENT.into(), ticket.encode()]),
        };
        if !(self.shares_streams && self.is_launch()) {
            commands.iter_mut().for_each(sys::process::as_dependant);
        }
        Ok(commands)
    }

    fn launcher(
        &self,
        launch: &Launch,
        line: &Line,
        variables: &Variables,
        options: &Options,
        own: OsString,
        mut ticket: Ticket,
    ) -> Result<Command> {
        let mut variables = variables.clone();
        // PALS would copy the wrapper to the nodes, in place of the program.
        if [table::PALS.name, table::MPIEXEC.name].contains(&line.launcher.name)
            && !variables.contains_key(OsStr::new("PALS_TRANSFER"))
        {
            variables.insert("PALS_TRANSFER".into(), "false".into());
            ticket.private.push("PALS_TRANSFER".into());
        }
        let mut wrapper = vec![own, role::RANK.into(), ticket.encode()];
        let users =
            options.wrapper.as_deref().or_else(|| variables.get(OsStr::new("FORGE_DEBUGGER_WRAPPER"))?.to_str());
        if let Some(users) = users.filter(|users| !users.is_empty()) {
            let words = if Path::new(users).exists() { vec![users.to_owned()] } else { shell_words::split(users)? };
            wrapper.extend(words.into_iter().map(OsString::from));
        }

        let words = line.with_wrapper(&wrapper);
        let path =
            program::find(&words[0], search_path(&variables)).ok_or_else(|| anyhow!(program::not_found(&words[0])))?;
        let mut command = Command::new(path);
        // Called by its full path, Open MPI's launcher would change the ranks' search paths.
        command.arg0(&words[0]).args(&words[1..]).env_clear().envs(variables);
        sys::process::with_own_sigpipe(&mut command);
        if let Some(path) = &launch.stdin {
            command.stdin(File::open(path).with_context(|| format!("cannot open {} for --stdin", path.display()))?);
        } else if !self.shares_streams {
            command.stdin(Stdio::null());
        }
        if !self.shares_streams {
            command.stdout(Stdio::piped());
        }
        if !(self.shares_streams && (self.is_plain() || ticket.unattended)) {
            command.stderr(Stdio::piped());
        }
        Ok(command)
    }
}
