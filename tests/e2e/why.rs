//! `dbg why`, of jobs that were started without dbg.

use crate::support::cluster::Cluster;
use crate::support::process::Process;
use crate::support::{Home, assert_has, at, eventually};

fn started(mut job: Process, ranks: u32) -> Process {
    (0..ranks).for_each(|rank| _ = job.expect(&format!("rank {rank} waits")));
    job
}

/// Ranks may still be on their way to their waits.
#[track_caller]
fn said(ask: impl Fn() -> String, parts: &[&str]) -> String {
    let mut text = String::new();
    eventually(|| {
        text = ask();
        parts.iter().find(|part| !text.contains(*part)).map(|part| format!("no `{part}` in:\n{text}"))
    });
    text
}

#[test]
fn the_odd_rank_is_named_and_the_job_is_untouched() {
    let home = Home::new();
    let (host, fifo) = (home.ok("uname -n").trim().to_owned(), home.path().join("fifo").display().to_string());
    let place = |marker| at("straggler.c", marker);
    home.ok("mkfifo fifo");
    for (mpi, way, odd, row, release) in [
        (
            "openmpi",
            "read",
            format!("is in read() of {fifo} at {}.", place("READ")),
            "blocked: in read()",
            "printf x >fifo",
        ),
        (
            "mpich",
            "write",
            format!("is in write() of {fifo} at {}.", place("WRITE")),
            "blocked: in write()",
            "head -c 1M fifo >/dev/null",
        ),
        (
            "mpich",
            "spin",
            format!("is running in spin at {}.", place("SPIN")),
            "spinning: running in spin",
            "touch gate",
        ),
        ("openmpi", "socket", "is in read() of socket:".into(), "blocked: in read()", "touch gate"),
        ("openmpi", "advance", "advances.".into(), "advancing: last seen in usleep()", "touch gate"),
        ("openmpi", "kernel", "is stuck in the kernel, in ".into(), "blocked: stuck in the kernel", "touch gate"),
    ] {
        home.ok(&format!("rm -f gate; mpicc.{mpi} -g -o straggler straggler.c"));
        let mut job = started(Process::start(home.shell(&format!("exec mpirun.{mpi} -n 4 ./straggler {way}"))), 4);
        let headline = format!("3 ranks wait in MPI_Allreduce at {}; rank 2 on {host} {odd}", place("SUM"));
        let parts =
            [&headline, &format!("\n  [2]     {row}"), "Likely, not proven: the others wait for rank 2.", "[0-1,3]\n"];
        let text = said(|| home.ok(&format!("dbg why --pid {}", job.pid())), &parts);
        assert!(text.starts_with(&headline), "{text}");
        home.ok(release);
        assert_eq!(job.wait(), 0, "{}", job.seen);
        home.assert_nothing_left();
    }
}

#[test]
fn only_what_is_proven_is_called_a_deadlock() {
    let home = Home::new();
    home.ok("mpicc.mpich -g -o lagging straggler.c; g++ -g -o embrace embrace.cpp");
    let job = started(Process::start(home.shell("exec mpirun.mpich -n 3 ./lagging receive")), 3);
    let text =
        said(|| home.ok("dbg why --name lagging --json"), &["waits in MPI_Recv", "Likely a deadlock, but not proven"]);
    assert_eq!(serde_json::from_str::<serde_json::Value>(&text).unwrap()["deadlock"], false);
    drop(job);

    let mut job = Process::start(home.shell("exec ./embrace"));
    let ask = format!("dbg why --pid {}", job.expect("seated").pid());
    said(
        || home.ok(&ask),
        &["Deadlock: in rank 0, threads 2 and 3 wait for each other.", &at("embrace.cpp", "SECOND")],
    );
    assert_has(&home.fails("dbg why --name absent-program"), "is named absent-program");
    assert_has(&home.fails("dbg why"), "--pid");
}

#[test]
#[ignore = "needs the test cluster"]
fn a_slurm_job_from_the_desktop_and_with_a_node_that_does_not_answer() {
    let cluster = Cluster::with_profile("login");
    cluster.ok("login", "rm -f gate; mpicc.openmpi -g -o straggler straggler.c");
    let mut job =
        started(cluster.start("login", "exec srun --mpi=pmix -N2 -n 4 --ntasks-per-node 2 ./straggler advance"), 4);
    let id = cluster.ok("login", "squeue --me -h -o %A").trim().to_owned();
    let waits = format!("wait in MPI_Allreduce at {}", at("straggler.c", "SUM"));
    said(
        || cluster.desk_ok(&format!("dbg why --profile c --job {id}")),
        &[&format!("3 ranks {waits}; rank 2 on n2 advances.")],
    );

    let signal = |name: &str| cluster.ok("n2 --user root", &format!("kill -{name} $(pgrep -x slurmd)"));
    signal("STOP");
    let without = cluster.on("login", &format!("dbg why --job {id}")).output().unwrap();
    signal("CONT");
    assert_has(&String::from_utf8_lossy(&without.stdout), &format!("Ranks 0 and 1 on n1 {waits}; n2 does not answer."));
    cluster.ok("login", "touch gate");
    assert_eq!(job.wait(), 0, "{}", job.seen);
    cluster.desk_ok("dbg logout c");
    cluster.assert_nothing_left("alice");
}
