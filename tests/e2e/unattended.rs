//! `dbg --offline` on this machine: what it reports, and that it costs no job its life.

use rustix::process::Signal;

use crate::support::process::Process;
use crate::support::{Home, assert_has, assert_has_all, at, eventually};

const RUN: &str = "mpirun.openmpi -n 3 ./night";

fn at_gate(home: &Home, options: &str, way: &str) -> Process {
    let mut job = home.start(&format!("rm -f gate; exec dbg --offline {options} {RUN} {way} gate"));
    (0..3).for_each(|rank| _ = job.expect(&format!("rank {rank} waits")));
    job
}

fn agent(job: &Process, home: &Home) -> String {
    let mine = format!(
        "for p in $(pgrep -f '^[^ ]*dbg __agent'); do [ $(readlink /proc/$p/cwd) = {} ] && echo $p; done; true",
        home.path().display()
    );
    Some(home.ok(&mine)).filter(|pid| !pid.is_empty()).unwrap_or_else(|| panic!("no agent: {}", job.seen))
}

#[test]
fn a_healthy_job_keeps_its_output_streams_and_status() {
    let home = Home::with_night();
    for launcher in ["", "mpirun.openmpi -n 3"] {
        let run = |dbg: &str| {
            home.ok(&format!("{dbg} {launcher} ./night survive >out 2>err || echo $?; sort out; grep dbg err || true"))
        };
        let bare = run("");
        assert_has_all(&bare, &["5\n", "rank 0 is done", "random 1"]);
        assert_eq!(run("dbg --offline"), bare);
    }
    assert_eq!(home.ok("echo in | dbg --offline cat; dbg --offline sh -c 'exit 3' 2>/dev/null || echo $?; ls | grep -c ^dbg- || true"), "in\n3\n0\n");
    home.assert_nothing_left();
}

#[test]
fn the_original_fault_is_reported_whoever_handles_it() {
    let home = Home::with_night();
    for (way, status) in [("crash", 139), ("exit-in-handler", 3), ("abort-in-handler", 9)] {
        let mut job = home.start(&format!("dbg --offline -o {way}.txt {RUN} {way}"));
        assert_eq!(job.wait(), status, "{}", job.seen);
        let headline = format!("SIGSEGV (Segmentation fault) in store at {}", at("night.c", "STORE"));
        assert_has_all(&job.seen, &["dbg: Crash of rank 1 on ", &headline, &format!("/{way}.txt")]);
        let frames =
            [format!("#0  store at {}", at("night.c", "STORE")), format!("#1  main at {}", at("night.c", "CALL"))];
        let others = format!("[0,2] paused in main at {}, inside MPI_Barrier", at("night.c", "WAIT"));
        let parts = [
            &frames[0],
            &frames[1],
            &others,
            "field[cell] = weight;",
            "[1] cell = 6",
            "[1] field = 0x0",
            "[1] weight = 1.5",
        ];
        assert_has_all(&home.ok(&format!("cat {way}.txt")), &parts);
    }
    for (way, headline) in [
        ("overflow", format!("in deeper at {}", at("night.c", "DEEPER"))),
        ("killed", format!("SIGKILL (Killed) in main at {}", at("night.c", "KILLED"))),
    ] {
        assert_has_all(&home.fails(&format!("dbg --offline {RUN} {way}")), &["dbg: Crash of rank 1 on ", &headline]);
    }
    assert_has_all(
        &home.ok("dbg open $(grep -l deeper.at dbg-*.html) --batch -ex bt"),
        &[" further frames)", "main at night.c"],
    );
    home.ok("gcc -g -o again -x c - <<<'int main(int count) { return count > 1 ? *(int *) 0 : 0; }'");
    let said = home.ok("dbg --offline mpirun.mpich -n 2 sh -c './again; ./again; ./again $(seq $PMI_RANK); true'");
    assert_has_all(&said, &["dbg: Crash of rank 1 on ", "SIGSEGV"]);
    home.assert_nothing_left();
}

#[test]
fn every_kind_of_fault_is_named_under_both_mpis() {
    let home = Home::new();
    for mpi in ["openmpi", "mpich"] {
        home.ok(&format!("mpicxx.{mpi} -g -fno-builtin -o faults faults.cpp"));
        for (way, words, marker) in [
            ("library in-thread", ": SIGSEGV (Segmentation fault)", "LIBRARY"),
            ("assert", "failed assertion", "ASSERT"),
            ("throw", "uncaught exception", "THROW"),
            ("mpi_abort", "MPI_Abort", "MPI_ABORT"),
            ("bad_rank", "fatal MPI error", "BAD_RANK"),
            ("leave", "exit with status 0 before MPI_Finalize", "LEAVE"),
        ] {
            let said = home.ok(&format!("dbg --offline mpirun.{mpi} -n 2 ./faults {way} || true"));
            assert_has_all(
                &said,
                &["dbg: Crash of rank 1 on ", &format!("{words} in fail at {}", at("faults.cpp", marker))],
            );
        }
    }
    home.assert_nothing_left();
}

#[test]
fn ranks_carry_no_trap_and_outlive_the_agent_and_the_session() {
    let home = Home::with_night();
    for victim in ["agent", "session"] {
        let mut job = at_gate(&home, "", "healthy");
        // Code that was written to is the process's own copy.
        let written = "awk '/^[0-9a-f]+-/ { code = $2 ~ /x/ && $6 ~ /^\\// } code && /^Anonymous:/ { sum += $2 } END { print sum }'";
        let ranks = format!("$(pgrep -P $(pgrep -P {}))", job.pid());
        assert_eq!(
            home.ok(&format!(
                "for p in {ranks}; do grep -c 'TracerPid:.[1-9]' /proc/$p/status; {written} /proc/$p/smaps; done"
            )),
            "1\n0\n".repeat(3)
        );
        let pid = if victim == "agent" { agent(&job, &home) } else { job.pid().to_string() };
        home.ok(&format!("kill -KILL {}; touch gate", pid.trim()));
        (0..3).for_each(|rank| _ = job.expect(&format!("rank {rank} is done")));
        assert_eq!(job.wait(), if victim == "agent" { 0 } else { -1 }, "{}", job.seen);
    }
}

#[test]
fn a_job_runs_where_dbg_cannot() {
    let home = Home::with_night();
    home.ok("printf '#!/bin/sh\\nexec mpirun.openmpi -n 2 ./night healthy' >nested; chmod +x nested; gcc -g -fsanitize=address -x c -o clean - <<<'int main() {}'");
    for (line, cause) in [
        (format!("DBG_SHARED_DIR=/proc/none dbg --offline {RUN} healthy"), "It is started without dbg"),
        (format!("dbg --offline --debugger /none {RUN} healthy"), "The job is not watched"),
        ("dbg --offline ./nested".into(), "put dbg in front of that launcher"),
        (format!("dbg --offline --ex 'break night.c:9999' {RUN} healthy"), "is left out: No line 9999"),
        (format!("dbg --offline --ex 'break mian' {RUN} healthy"), "the program has no such place"),
    ] {
        assert_has_all(&home.ok(&line), &[cause, "rank 0 is done", "rank 1 is done"]);
    }
    assert_has(&home.ok("dbg --offline ./clean"), "leak check");
    assert_has(&home.fails(&format!("dbg --offline -o /proc/none/r.html {RUN} crash")), "dbg:       [1] weight = 1.5");
    assert_has(&home.fails("dbg --offline -o r.pdf ./night"), "must end in .html, .json or .txt");
    assert_has(&home.fails("dbg --offline --ex 'set var n = 5' ./night"), "changes nothing in the program");
    assert_has(&home.fails("dbg --offline --ex next ./night"), "takes break, dprintf");
    home.assert_nothing_left();
}

#[test]
fn a_request_to_end_reaches_the_program() {
    let home = Home::with_night();
    home.ok("mpicc.mpich -g -o night night.c");
    let mut job = home.start("exec dbg --offline mpirun.mpich -n 2 ./night save gate");
    job.expect("rank 0 waits").expect("rank 1 waits").signal(Signal::TERM);
    job.expect("saved").finish();
    assert!(!job.seen.contains("dbg:"), "{}", job.seen);
    home.assert_nothing_left();
}

#[test]
fn a_signal_gets_a_snapshot_and_the_job_goes_on() {
    let home = Home::with_night();
    let mut job = at_gate(&home, "-o r.txt", "healthy");
    job.signal(Signal::USR1);
    job.expect("The report is in");
    let gate = format!("main at {}", at("night.c", "GATE"));
    assert_has_all(&home.ok("cat r.txt"), &["Snapshot, on request", &gate, "Memory by rank:", " MiB"]);
    home.ok("touch gate");
    assert_eq!(job.wait(), 0, "{}", job.seen);
    assert_has(&home.ok("cat r.txt"), "ended with status 0");
}

#[test]
fn a_deadlock_ends_the_job_only_on_request() {
    let home = Home::with_night();
    let line = format!("exec dbg --offline --deadlock-timeout 1 -o r.txt --overwrite {RUN} deadlock");
    let mut job = home.start(&line);
    job.expect("dbg: Deadlock: ranks 0 and 1 wait for each other.").expect("The job is left as it is");
    assert_has_all(&home.ok("cat r.txt"), &["MPI_Recv from 1, tag 7", &at("night.c", "RECEIVE")]);
    let running = format!("ps -o stat= --ppid $(pgrep -P {}) | grep -c '^[RS]' || true", job.pid());
    eventually(|| Some(home.ok(&running)).filter(|count| count != "3\n"));
    job.signal(Signal::TERM);
    assert_ne!(job.wait(), 0);
    assert_has(&home.fails(&line.replace("--offline", "--offline --on-deadlock kill")), "The job is ended");
    home.assert_nothing_left();
}

#[test]
fn breakpoints_log_points_and_nans_are_recorded_and_passed() {
    let home = Home::with_night();
    let (step, store) = (at("night.c", "STEP"), at("night.c", "STORE"));
    let orders = format!(
        "--ex 'break {store} ranks 2 if cell == 2' --ex 'dprintf {store},\"cell %d\",cell' --ex 'catch nan' --ex 'print rank * 10' --ex continue"
    );
    let said = home.ok(&format!("dbg --offline -o r.txt {orders} {RUN} nan"));
    assert_has_all(&said, &["rank 1 is done", "new NaN", "The report is in"]);
    let (stop, nan) = (
        format!("Stop of rank 2: breakpoint 1 in store at {store}"),
        format!("new NaN (breakpoint 3) in main at {}", at("night.c", "NAN")),
    );
    let log = "[0-2] cell 0\n  [0-2] cell 1\n  [0-2] cell 2\n";
    assert_has_all(
        &home.ok("cat r.txt"),
        &[&stop, &nan, &format!("#1  main at {step}"), "[2] weight = 0.5", "[2] rank * 10 = 20", log],
    );
    home.assert_nothing_left();
}
