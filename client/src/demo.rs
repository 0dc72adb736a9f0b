//! `dbg demo`: a tour through the real relay, session and agent, with a socket in place of SSH.

use std::os::fd::OwnedFd;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Stdio;

use anyhow::{Context, Result, bail};
use dbg_protocol::frame;
use dbg_protocol::relay::{Site, ToRelay};
use tokio::io::BufReader;
use tokio::process::Command;
use tokio::sync::oneshot;

use crate::connection::{Connection, Place};
use crate::console::{self, Lesson};
use crate::{cli, login, remote, terminal};

const SOURCE: &str = include_str!("../demo/hottest.c");
const FILES: [(&str, &[u8]); 3] = [
    ("hottest.c", SOURCE.as_bytes()),
    ("hottest", include_bytes!(concat!(env!("OUT_DIR"), "/hottest"))),
    ("demorun", include_bytes!("../demo/demorun")),
];

pub async fn run() -> Result<i32> {
    let folder = tempfile::Builder::new().prefix("dbg-demo-").tempdir()?;
    for (name, content) in FILES {
        std::fs::write(folder.path().join(name), content)?;
        std::fs::set_permissions(folder.path().join(name), PermissionsExt::from_mode(0o700))?;
    }
    println!("This tour debugs a small program on four ranks. One of them is going to crash.\n");
    println!("On a cluster you would type this in your job, and `dbg listen` on your desktop:");
    println!("  dbg --connect ./demorun -n 4 ./hottest\n");
    let mut job = dbg(folder.path())?
        .args("--connect ./demorun -n 4 ./hottest".split(' '))
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .spawn()?;

    let (ours, theirs) = std::os::unix::net::UnixStream::pair()?;
    let theirs = OwnedFd::from(theirs);
    let mut relay = dbg(folder.path())?.arg(login::RELAY_ROLE).stdin(theirs.try_clone()?).stdout(theirs).spawn()?;
    ours.set_nonblocking(true)?;
    let mut carrier = BufReader::new(tokio::net::UnixStream::from_std(ours)?);
    login::await_marker(&mut carrier).await?;
    let (requests, requested) = tokio::sync::mpsc::unbounded_channel::<oneshot::Sender<_>>();
    tokio::spawn(dbg_protocol::mux::open(Box::new(carrier), requested, |request, pipe| drop(request.send(pipe))));
    let (request, pipe) = oneshot::channel();
    let _ = requests.send(request);

    let connect = async {
        let mut link = frame::link(pipe.await?);
        let id = remote::wait_for_offers(&mut link, Site::default(), |_| true, |_| {}).await?.remove(0).id;
        remote::join(link, ToRelay::Join { id }).await
    };
    let session = tokio::select! {
        session = terminal::interruptible(connect) => session?,
        _ = job.wait() => bail!("the demo's job did not start: {}", String::from_utf8_lossy(&job.wait_with_output().await?.stderr).trim()),
    };
    let script = cli::Script { batch: !terminal::can_ask(), ..Default::default() };
    let (acceptance, sources) = Default::default();
    let connection = Connection { link: session, acceptance, place: Place::Local(None), sources, script };
    let status = console::run(connection, lessons()?).await;
    // After a hang-up the console has only disconnected.
    if let Some(pid) = job.id().and_then(|pid| rustix::process::Pid::from_raw(pid as i32)) {
        let _ = rustix::process::kill_process(pid, rustix::process::Signal::TERM);
    }
    job.wait().await?;
    drop(requests);
    relay.wait().await?;
    status
}

fn dbg(folder: &Path) -> Result<Command> {
    let mut command = Command::new(std::env::current_exe()?);
    command.current_dir(folder).env("DBG_SHARED_DIR", folder).env_remove("FORGE_DEBUGGER_WRAPPER");
    command.stderr(Stdio::piped()).process_group(0).kill_on_drop(true);
    Ok(command)
}

fn lessons() -> Result<Vec<Lesson>> {
    let line_of = |text| {
        SOURCE
            .lines()
            .position(|line| line.contains(text))
            .map(|index| index + 1)
            .context("the demo's source has changed")
    };
    let (call, split) = (line_of("report(hottest(")?, line_of("int chunk =")?);
    let lesson = |text: &str, command: &str| Lesson { text: text.into(), command: command.into() };
    Ok(vec![
        lesson(
            "All four ranks wait at main. Commands act on all of them. Stop where each has worked out its share:",
            &format!("break hottest.c:{call}"),
        ),
        lesson("Let them run there:", "continue"),
        lesson("Equal answers are shown once, so an odd rank stands out. How many sensors has each?", "print count"),
        lesson("Rank 3 has none. See what comes of that:", "continue"),
        lesson("It crashed, and the focus has moved to it. How did it get here?", "bt"),
        lesson("And what was it given?", "print best"),
        lesson(
            &format!(
                "There is the bug. Line {split} rounds each share up to 3, so three ranks take all 9 sensors,\n\
                 and hottest() returns a null pointer for the empty share of the last.\n\
                 Try `dbg mpirun -n 4 ./a.out` on a program of yours, or `dbg profile add` for a cluster. To end the tour:"
            ),
            "quit",
        ),
    ])
}
