//! Makes the job's command from a submission, and checks all of it at once.

use std::ffi::OsString;

use dbg_protocol::launch::{LaunchType, Submission};

use crate::environment::{self, Variables, from_home, host_name, search_path};
use crate::launcher::{self, Line, table};
use crate::net::card::Folder;
use crate::program::checks::Findings;
use crate::program::{self, find};

pub struct Checked {
    pub findings: Findings,
    pub command: Vec<OsString>,
    /// The word of the command to debug.
    pub program: Option<String>,
    pub ranks: Option<u32>,
    /// Empty without a scheduler.
    pub submitter: Vec<String>,
    /// After the set-up lines.
    pub variables: Variables,
}

/// Also enters the working folder.
pub async fn check(submission: &Submission) -> Checked {
    let mut findings = Findings { elsewhere: submission.kind.submitter().is_some(), ..Findings::default() };
    let folder = from_home(&submission.folder);
    if let Err(error) = std::env::set_current_dir(&folder).and_then(|()| std::fs::read_dir(".")) {
        findings.failures.push(format!(
            "the working folder {} cannot be read on {}: {error}; name another with --cwd",
            folder.display(),
            host_name()
        ));
    }
    let variables = environment::after_setup(&submission.setup).await.unwrap_or_else(|error| {
        findings.failures.push(format!("{error:#}; correct it, in --setup or the profile"));
        std::env::vars_os().collect()
    });
    let absent = |what: &str, words: &[String], option: &str| {
        let word = words.first().filter(|word| find(word.as_ref(), search_path(&variables)).is_none())?;
        Some(format!(
            "the {what} {word} was not found on {}; load its module with --setup, or name another with {option}",
            host_name()
        ))
    };
    let submitter = with_default(submission.kind.submitter(), &submission.submitter);
    findings.failures.extend(absent("scheduler's command", &submitter, "--submit"));

    let read = |words: &[OsString], program: Option<&str>| Line::read(words, program, search_path(&variables));
    let mut command: Vec<OsString> = submission
        .command
        .iter()
        .map(|word| word.strip_prefix("~/").map_or(word.into(), |_| from_home(word).into()))
        .collect();
    let mut program = submission.program.clone();
    let has_launcher = read(&command, program.as_deref()).map_or(true, |line| line.launcher.name != table::PLAIN.name);
    let launcher = with_default(submission.kind.launcher().filter(|_| !has_launcher), &submission.launcher);
    if has_launcher && !launcher.is_empty() {
        findings.failures.push("the command has a launcher already; drop that, or --launcher".into());
    } else if !launcher.is_empty() {
        // This is what tells a launcher that dbg does not know from a program.
        program = program.or_else(|| {
            let is_unknown = launcher::identify(launcher[0].as_ref(), search_path(&variables)).is_none();
            is_unknown.then_some(command.first()?.to_string_lossy().into())
        });
        let threads = submission.options.threads.filter(|_| program::file_name(&launcher[0]) == "srun");
        // Since Slurm 22.05, a step does not inherit this from its job.
        let cpus = threads.map(|threads| format!("--cpus-per-task={}", u32::from(threads)));
        command
            .splice(0..0, launcher[..1].iter().cloned().chain(cpus).chain(launcher[1..].to_vec()).map(OsString::from));
    }

    let mut ranks = submission.ranks;
    match read(&command, program.as_deref()) {
        Err(error) => findings.failures.push(format!("{error:#}")),
        Ok(mut line) => {
            findings.elsewhere |=
                line.launcher.name == table::SRUN.name || line.hosts.iter().any(|host| *host != host_name());
            if line.launcher.name != table::PLAIN.name
                && let Some(cause) = absent("launcher", &[command[0].to_string_lossy().into()], "--launcher")
            {
                line.missing.remove(0);
                if submitter.is_empty() { findings.failures.push(cause) } else { findings.lack(cause) }
            }
            findings.failures.append(&mut line.missing);
            findings.check_programs(&line, &variables).await;
            // A launcher's own default is a rank for each core, which on a login node is no kindness.
            ranks = ranks
                .or(line.count)
                .or((submission.kind == LaunchType::Mpirun && line.hosts.is_empty() && !has_launcher).then_some(1));
            match ranks.map(|ranks| line.with_count(&command, ranks)).transpose() {
                Ok(counted) => command = counted.unwrap_or(command),
                Err(error) => findings.failures.push(format!("{error:#}")),
            }
        }
    }
    findings.check_debugger(&submission.options, &variables);
    findings.check_shared("the working folder", &folder);
    if let Ok(cards) = Folder::locate(None) {
        findings.check_shared("the profile's shared folder", cards.base());
    }
    if rustix::process::geteuid().is_root() {
        findings.warnings.push(
            "the job will run as root, which MPI launchers refuse and no program needs; log in as yourself".into(),
        );
    }
    Checked { findings, command, program, ranks, submitter, variables }
}

/// The user's words, behind the usual command if they are only options.
fn with_default(usual: Option<&str>, words: &[String]) -> Vec<String> {
    let usual = usual.filter(|_| words.first().is_none_or(|first| first.starts_with('-')));
    usual.map(String::from).into_iter().chain(words.iter().cloned()).collect()
}
