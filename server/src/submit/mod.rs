//! Starts a job for the desktop. The job is a `dbg --connect` like any other, and so needs neither
//! this process nor the link; this only checks, submits, and tells how it stands until it offers itself.

mod command;
pub(crate) mod scheduler;

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use dbg_protocol::frame::{self, Link, Pipe};
use dbg_protocol::launch::{FromSubmitter, LaunchType, Submission, ToSubmitter};
use futures_util::{SinkExt, StreamExt};
use scheduler::Scheduler;
use serde::{Deserialize, Serialize};
use shell_words::quote;
use tokio::process::{Child, Command};

use crate::environment::{Variables, host_name};
use crate::net::card::Folder;
use crate::records::{self, Records};
use crate::session::{self, Front, Launch, Work};
use crate::{role, sys};

/// The first and the longest wait between questions to a scheduler, which all users share.
const POLL: (Duration, Duration) = (Duration::from_millis(500), Duration::from_secs(10));
const LAST_WORDS: usize = 20;
/// A scheduler may fail to answer once or twice.
const MISSES: u32 = 3;
/// Set in a job that has the environment of the command that submitted it.
const INHERITED: &str = "DBG_INHERITED";

type Desktop = Link<ToSubmitter, FromSubmitter>;

/// What the job reads at its start. It is a private file, since set-up lines may hold secrets.
#[derive(Serialize, Deserialize)]
struct Order {
    submission: Submission,
    command: Vec<OsString>,
    folder: PathBuf,
}

enum Started {
    Here(Child),
    Queued(Scheduler, String),
}

pub async fn serve(pipe: Pipe) -> Result<()> {
    let mut desktop: Desktop = frame::link(pipe);
    let ToSubmitter::Submit(submission) = frame::receive(&mut desktop).await? else { return Ok(()) };
    let id = submission.id.clone();
    if let Err(error) = submit(&mut desktop, *submission).await {
        forget(&id);
        desktop.send(FromSubmitter::Failed(format!("{error:#}"))).await?;
    }
    Ok(desktop.close().await?)
}

async fn submit(desktop: &mut Desktop, mut submission: Submission) -> Result<()> {
    let command::Checked { mut findings, command, program, ranks, submitter, variables } =
        command::check(&submission).await;
    submission.program = program;
    for warning in std::mem::take(&mut findings.warnings) {
        desktop.send(FromSubmitter::Warning(warning)).await?;
    }
    let records = Records::open(None).inspect_err(|error| findings.failures.push(format!("{error:#}")));
    findings.into_result()?;
    let (records, id, scheduler) = (records?, submission.id.clone(), Scheduler::of(submission.kind));
    let threads = submission.options.threads.map_or(1, u32::from);
    let (order, file) = records.create(&id, "order", 0o600)?;
    serde_json::to_writer(file, &Order { submission, command, folder: std::env::current_dir()? })?;
    let (output, _) = records.create(&id, "out", 0o600)?;
    let output = output.to_string_lossy().into_owned();

    let (script, mut file) = records.create(&id, "sh", 0o700)?;
    let quoted = |path: &Path| quote(&path.to_string_lossy()).into_owned();
    let directives = scheduler.map(|scheduler| scheduler.directives(ranks, threads, &output)).unwrap_or_default();
    let (own, shared) = (quoted(&std::env::current_exe()?), quoted(Folder::locate(None)?.base()));
    let start = format!(
        "DBG_SHARED_DIR={shared} exec {own} {} {} >>{} 2>&1",
        role::JOB,
        quoted(&order),
        quoted(output.as_ref())
    );
    writeln!(file, "#!/bin/bash\n{}\n{}\n{start}", directives.join("\n"), undo_setup(&variables))?;
    drop(file);

    let started = match scheduler {
        Some(scheduler) => Started::Queued(scheduler, hand_in(scheduler, &submitter, &script, &variables).await?),
        None => {
            let mut command = Command::new("bash");
            command.arg(&script).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
            sys::process::as_independent(command.as_std_mut());
            Started::Here(command.spawn()?)
        }
    };
    let job = match &started {
        Started::Here(child) => format!("process {} on {}", child.id().unwrap_or_default(), host_name()),
        Started::Queued(scheduler, id) => format!("{} job {id}", scheduler.name()),
    };
    // From here on, a lost link leaves the job as it is.
    let _ = desktop.send(FromSubmitter::Started { job: job.clone(), output: output.clone() }).await;
    match watch(desktop, started, &variables).await? {
        Outcome::Left => Ok(()),
        Outcome::Cancelled => {
            forget(&id);
            Ok(desktop.send(FromSubmitter::Cancelled).await?)
        }
        Outcome::Ended => match &records::tail(output.as_ref(), LAST_WORDS)[..] {
            [] => bail!(
                "{job} ended before dbg started in it; it may have been cancelled, or its nodes cannot see {}",
                script.display()
            ),
            words => bail!("{job} ended before it reached the desktop. Its last words:\n  {}", words.join("\n  ")),
        },
    }
}

/// The scheduler's command gets what the set-up lines have set, and may pass that on. But the lines
/// run again in the job, and a module that is loaded twice, or after a switch, may fail.
fn undo_setup(after: &Variables) -> String {
    let before: Variables = std::env::vars_os().collect();
    let changed = after.keys().chain(before.keys()).filter(|name| before.get(*name) != after.get(*name));
    let names: BTreeSet<_> = changed.filter_map(|name| name.to_str()).collect();
    let undo = |name: &str| match (name.strip_prefix("BASH_FUNC_"), before.get(OsStr::new(name))) {
        (Some(function), None) => format!("unset -f {}\n", quote(function.trim_end_matches(['%', '(', ')']))),
        (Some(_), Some(_)) => String::new(),
        (None, Some(value)) => format!("export {}={}\n", quote(name), quote(&value.to_string_lossy())),
        (None, None) => format!("unset {}\n", quote(name)),
    };
    format!(
        "if [ -n \"${INHERITED}\" ]; then\n{}unset {INHERITED}\nfi",
        names.into_iter().map(undo).collect::<String>()
    )
}

async fn hand_in(scheduler: Scheduler, submitter: &[String], script: &Path, variables: &Variables) -> Result<String> {
    let mut command = Command::new(
        crate::program::find(submitter[0].as_ref(), crate::environment::search_path(variables)).unwrap_or_default(),
    );
    command.args(&submitter[1..]).args(scheduler.before_script()).arg(script).stdin(Stdio::null());
    command.env_clear().envs(variables).env(INHERITED, "1");
    let output = command.output().await.with_context(|| format!("cannot run {}", submitter[0]))?;
    let printed = String::from_utf8_lossy(&output.stdout);
    let said = format!("{}\n{}", printed.trim(), String::from_utf8_lossy(&output.stderr).trim());
    ensure!(
        output.status.success(),
        "{} refused the job; change its options with --submit. It said: {}",
        submitter[0],
        said.trim()
    );
    Scheduler::job_id(&printed).with_context(|| format!("{} gave no job's id. It said: {}", submitter[0], said.trim()))
}

enum Outcome {
    Left,
    Cancelled,
    Ended,
}

async fn watch(desktop: &mut Desktop, started: Started, variables: &Variables) -> Result<Outcome> {
    let (scheduler, id) = match started {
        Started::Queued(scheduler, id) => (scheduler, id),
        Started::Here(mut child) => {
            tokio::select! {
                _ = child.wait() => return Ok(Outcome::Ended),
                message = desktop.next() => if !matches!(message, Some(Ok(ToSubmitter::Cancel))) {
                    return Ok(Outcome::Left);
                },
            }
            child.id().into_iter().for_each(|pid| sys::process::send(pid as i32, rustix::process::Signal::TERM));
            return Ok(child.wait().await.map(|_| Outcome::Cancelled)?);
        }
    };
    let (mut wait, mut told, mut misses) = (POLL.0, None, 0);
    while misses < MISSES {
        let state = scheduler.state(&id, variables).await;
        misses = if state.is_some() { 0 } else { misses + 1 };
        if let Some(state) = state.filter(|state| told.replace(state.clone()).as_ref() != Some(state)) {
            let _ = desktop.send(FromSubmitter::State(state)).await;
        }
        wait = if misses > 0 { POLL.0 * misses } else { POLL.1.min(wait * 3 / 2) };
        match tokio::time::timeout(wait, desktop.next()).await {
            Ok(Some(Ok(ToSubmitter::Cancel))) => {
                let cancelled =
                    Command::new(scheduler.canceller()).arg(&id).envs(variables).stdin(Stdio::null()).output().await;
                ensure!(
                    cancelled.is_ok_and(|output| output.status.success()),
                    "`{} {id}` failed; the job may still be queued",
                    scheduler.canceller()
                );
                return Ok(Outcome::Cancelled);
            }
            Ok(_) => return Ok(Outcome::Left),
            Err(_) => {}
        }
    }
    Ok(Outcome::Ended)
}

/// Removes what only the job's start needs, and its output if there is none.
fn forget(id: &str) {
    let Ok(records) = Records::open(None) else { return };
    for path in ["order", "sh", "out"].into_iter().filter_map(|kind| records.path(id, kind).ok()) {
        let is_output = path.extension().is_some_and(|kind| kind == "out");
        if !is_output || path.metadata().is_ok_and(|metadata| metadata.len() == 0) {
            let _ = std::fs::remove_file(path);
        }
    }
}

/// The job itself.
pub async fn run_job(order: &Path) -> Result<i32> {
    let read = std::fs::read(order).with_context(|| format!("{} cannot read {}", host_name(), order.display()))?;
    let Order { submission, mut command, folder } = serde_json::from_slice(&read)?;
    for used in [order.into(), order.with_extension("sh")] {
        let _ = std::fs::remove_file(used);
    }
    std::env::set_current_dir(&folder).with_context(|| {
        format!("the working folder {} is not shared with {}; name another with --cwd", folder.display(), host_name())
    })?;
    if submission.kind == LaunchType::Donau && crate::program::file_name(&command[0]) == "mpirun" {
        let options = shell_words::split(&std::env::var("CCS_MPI_OPTIONS").unwrap_or_default())?;
        command.splice(1..1, options.into_iter().map(OsString::from));
    }
    let Submission { id, program, setup, options, kind, .. } = submission;
    let launch = Launch { command, program, setup, stdin: None, checked: kind.submitter().is_some() };
    session::serve(Work::Launch(launch), options, Front::Connect { id: Some(id) }).await
}
