//! Unattended jobs under real Slurm, and joining them.

use crate::support::cluster::Cluster;
use crate::support::{assert_has, assert_has_all, at, fixture};

const RUN: &str = "srun --mpi=pmix --kill-on-bad-exit ./night";

fn cluster() -> Cluster {
    let cluster = Cluster::with_profile("login");
    cluster.ok("login", "mpicc.openmpi -g -o night night.c; rm -f gate slurm-*.out");
    cluster
}

/// Returns its id.
fn submit(cluster: &Cluster, options: &str, line: &str) -> String {
    cluster.ok("login", &format!("sbatch --parsable -N2 -n4 {options} --wrap 'exec {line}'")).trim().into()
}

fn wait_for(cluster: &Cluster, id: &str, text: &str) {
    cluster.start("login", &format!("exec tail -n+1 -F -s 0.1 slurm-{id}.out")).expect(text);
}

/// Its status and output.
fn end(cluster: &Cluster, id: &str) -> String {
    cluster.until_silent("login", &format!("squeue -h -j {id}"));
    cluster.ok("login", &format!("scontrol show job {id} | grep -o ' ExitCode=[0-9:]*'; cat slurm-{id}.out"))
}

#[test]
#[ignore = "needs the test cluster"]
fn a_healthy_run_a_crash_and_a_deadlock() {
    let cluster = cluster();
    let example = std::fs::read_to_string(fixture("../configs/batch/slurm.sh")).unwrap();
    std::fs::write(cluster.work().join("example.sh"), example.replace("./a.out", "--mpi=pmix ./night healthy"))
        .unwrap();
    let said = end(&cluster, cluster.ok("login", "sbatch --parsable example.sh").trim());
    assert_has_all(&said, &[" ExitCode=0:0", "rank 3 is done"]);
    assert!(!said.contains("dbg:"), "{said}");

    for (way, parts) in [
        ("crash", ["dbg: Crash of rank 1 on n", &at("night.c", "STORE")]),
        ("abort-in-handler", ["dbg: Crash of rank 1 on n", &at("night.c", "STORE")]),
        ("deadlock", ["dbg: Deadlock: ranks 0 and 1 wait for each other.", &at("night.c", "RECEIVE")]),
    ] {
        let id = submit(&cluster, "", &format!("dbg --offline --deadlock-timeout 2 --on-deadlock kill {RUN} {way}"));
        let said = end(&cluster, &id);
        assert_has_all(&said, &parts);
        assert!(!said.contains(" ExitCode=0:0"), "{said}");
        assert_has(&cluster.ok("login", &format!("dbg open dbg-{id}.html --batch -ex ranks")), " n2  paused in main");
    }
    cluster.desk_ok("dbg logout c");
    cluster.assert_nothing_left("alice");
}

#[test]
#[ignore = "needs the test cluster"]
fn a_late_join_and_the_time_limit() {
    let cluster = cluster();
    let id = submit(&cluster, "--time 1", &format!("dbg --offline -o limit.txt --overwrite {RUN} healthy gate"));
    wait_for(&cluster, &id, "rank 1 waits");
    cluster.start("desk", "exec dbg listen c --accept").expect("runs, unattended,").expect("join it with --job");
    let mut desk = cluster.dbg(&format!("listen c --job {id}"));
    assert_eq!(desk.ready(), "[0-3] running\n");
    desk.notice("The scheduler ends the job in ");
    assert_has(&desk.run("pause"), &at("night.c", "GATE"));
    desk.run("continue &");
    assert_eq!(desk.process.finish(), 0);

    wait_for(&cluster, &id, "The report is in");
    let parts = ["s before the time limit", &at("night.c", "GATE"), "rank 1", "Memory by rank"];
    assert_has_all(&cluster.ok("login", "cat limit.txt; touch gate"), &parts);
    assert_has_all(&end(&cluster, &id), &[" ExitCode=0:0", "rank 1 is done"]);
}

#[test]
#[ignore = "needs the test cluster"]
fn a_job_that_nobody_answers_runs_and_is_held_after_its_crash() {
    let cluster = cluster();
    let id = submit(&cluster, "", &format!("dbg --connect --wait 1s --hold 10m {RUN} crash"));
    wait_for(&cluster, &id, "The job is held for 10m");
    let mut desk = cluster.dbg("listen c --accept");
    assert_has(&desk.ready(), &format!("[1] SIGSEGV (Segmentation fault) in store at {}", at("night.c", "STORE")));
    desk.run("focus 1");
    assert_eq!(desk.run("print weight * 2"), "[1] 3\n");
    desk.run("quit");
    let said = end(&cluster, &id);
    assert!(said.contains("No desktop has answered") && !said.contains(" ExitCode=0:0"), "{said}");

    // A desktop that was waiting is called by the crash, and the hold ends by itself.
    let id = submit(&cluster, "", &format!("dbg --offline --hold 5 {RUN} crash gate"));
    let mut desk = cluster.dbg("listen c --accept");
    desk.process.expect("join it with --job");
    cluster.ok("login", "touch gate");
    assert_has(&desk.ready(), "[1] SIGSEGV");
    assert_eq!(desk.process.finish(), 0);
    assert!(!end(&cluster, &id).contains(" ExitCode=0:0"));

    // One that answers in time gets an ordinary session.
    let id = submit(&cluster, "", &format!("dbg --connect --wait 1h {RUN} healthy"));
    assert_has(&cluster.desk_ok("dbg listen c --accept --batch -ex next -ex continue"), "rank 3 is done");
    assert_has(&end(&cluster, &id), " ExitCode=0:0");
}
