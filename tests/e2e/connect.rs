//! Jobs that connect back to the desktop.

use crate::support::cluster::Cluster;
use crate::support::process::{Process, fails};
use crate::support::script::Script;
use crate::support::{assert_has, at};

const TWO_RANKS: &str = "exec dbg --connect mpirun -H n1,n2 -n 2 ./ring-openmpi";

fn stop_at_first(desk: &mut Script, ranks: &str) {
    let first = at("ring.c", "FIRST");
    assert_has(&desk.run(&format!("break {first}")), &format!("[{ranks}] Breakpoint 1"));
    assert_has(&desk.run("continue"), &format!("[{ranks}] breakpoint 1 in exchange at {first}"));
}

/// Runs ring.c to its end, and leaves nothing.
fn eight_ranks_on_two_nodes(host: &str, line: &str) {
    let cluster = Cluster::with_profile("login");
    let mut job = cluster.start(host, line);
    let mut desk = cluster.dbg("listen c --accept");
    assert_has(&desk.ready(), &format!("[0-7] stopped in main at {}", at("ring.c", "START")));
    let nodes = desk.run("ranks");
    assert!(nodes.contains("[0-3] n1 ") && nodes.contains("[4-7] n2 "), "{nodes}");
    stop_at_first(&mut desk, "0-7");
    assert_eq!(desk.run("print seed"), (0..8).map(|rank| format!("[{rank}] {}\n", rank * 10 + 7)).collect::<String>());
    assert_eq!(desk.run("print size"), "[0-7] 8\n");
    assert_eq!(desk.run("continue"), "[0-7] exited with status 0\n");
    assert_eq!(desk.output("5"), "rank 5 got 401200\n");
    assert_eq!((desk.process.finish(), job.wait()), (0, 0), "{}", job.seen);
    assert_has(&job.seen, "rank 5 got 401200");
    cluster.desk_ok("dbg logout c");
    cluster.assert_nothing_left("alice");
}

#[test]
#[ignore = "needs the test cluster"]
fn open_mpi_in_a_pbs_job() {
    eight_ranks_on_two_nodes(
        "pbs",
        "module load openmpi; exec dbg --connect mpirun --hostfile $PBS_NODEFILE -n 8 ./ring-openmpi",
    );
}

#[test]
#[ignore = "needs the test cluster"]
fn mpich_in_a_pbs_job() {
    eight_ranks_on_two_nodes("pbs", "module load mpich; exec dbg --connect mpiexec -n 8 ./ring-mpich");
}

#[test]
#[ignore = "needs the test cluster"]
fn srun_in_a_slurm_job() {
    eight_ranks_on_two_nodes(
        "login",
        "module load openmpi; exec salloc -N2 --ntasks-per-node 4 dbg --connect srun ./ring-openmpi",
    );
}

#[test]
#[ignore = "needs the test cluster"]
fn quit_leaves_nothing_under_any_launcher() {
    let cluster = Cluster::with_profile("login");
    for (host, line) in [
        ("n1", TWO_RANKS),
        ("n1", "exec dbg --setup 'module load mpich' --connect mpiexec -hosts n1,n2 -n 2 ./ring-mpich"),
        ("login", "exec dbg --connect srun --mpi=pmi2 -N2 -n2 ./ring-mpich"),
    ] {
        let (mut job, mut desk) = (cluster.start(host, line), cluster.dbg("listen c --accept"));
        stop_at_first(&mut desk, "0-1");
        desk.run("quit");
        assert_eq!((desk.process.finish(), job.wait()), (0, 0), "{}", job.seen);
    }
    assert_has(&cluster.desk_ok("dbg logout c"), "Logged out");
    cluster.assert_nothing_left("alice");
}

#[test]
#[ignore = "needs the test cluster"]
fn a_person_s_first_session_with_a_one_time_code() {
    let cluster = Cluster::take();
    cluster.desk_ok("dbg profile add c --host login-otp");
    let mut test = cluster.terminal("desk", "exec dbg profile test c");
    cluster.answer_with_code(&mut test);
    test.answer("Remember", "no");
    for hop in ["login ", "install ", "relay ", "shared folder", "debugger "] {
        assert_has(&test.expect(hop), "passed");
    }
    assert!(test.finish().0);

    // The desktop comes first here, and is asked for no second code.
    let mut desk = cluster.terminal("desk", "exec dbg listen c");
    desk.expect("Waiting for a job. In one, run: ~/.local/bin/dbg --connect");
    let mut job = cluster.start("pbs", "exec dbg --connect mpirun --hostfile $PBS_NODEFILE -n 8 ./ring-openmpi");
    desk.expect("alice@n1 offers \"mpirun --hostfile");
    desk.expect("./ring-openmpi\" (PBS job ");
    desk.answer(", 2 nodes). Connect?", "yes");
    desk.expect("of 8 ranks ready");
    desk.answer("dbg [0-7]> ", &format!("break {}", at("ring.c", "FIRST")));
    desk.expect("Breakpoint 1");
    desk.answer("dbg [0-7]> ", "continue");
    desk.expect("token = mix(seed, 1);");
    desk.answer("dbg [0-7]> ", "print seed");
    desk.expect("[7] 77");
    desk.expect("dbg [0-7]> ");
    desk.press("\x04");
    desk.answer("[d]isconnect", "q");
    assert!(desk.finish().0);
    assert_eq!(job.wait(), 0);
    assert_eq!(cluster.desk_ok("secret-tool search --all service dbg"), "");
}

#[test]
#[ignore = "needs the test cluster"]
fn an_offer_s_details_can_be_changed_before_anything_runs() {
    let cluster = Cluster::with_profile("login");
    let mut job = cluster.start("n1", "exec dbg --connect --threads 2 mpirun -H n1:4,n2:4 -n 2 ./ring-openmpi");
    let mut desk = cluster.terminal("desk", "exec dbg listen c");
    desk.expect("Ranks: 2   Threads: 2   Engine: auto   GPU: ");
    desk.answer("Connect? [Y/n/edit]", "e");
    desk.answer("Command: ", "-absent");
    desk.expect("the job stays as it was: the program ./ring-openmpi-absent was not found");
    desk.answer("Ranks: ", "\x150");
    desk.expect("must be from 1 to");
    desk.answer("Ranks: ", "\x155");
    desk.answer("threads a rank: ", "\x153");
    desk.answer("Engine", "g\t");
    desk.answer("GPU", "all");
    desk.expect("Ranks: 5   Threads: 3   Engine: gdb   GPU: all");
    desk.answer("-n 5 ./ring-openmpi\". Connect?", "y");
    desk.answer("dbg [0-4]> ", r#"print (char *) getenv("OMP_NUM_THREADS")"#);
    desk.expect("\"3\"");
    desk.answer("dbg [0-4]> ", "quit");
    assert_eq!((desk.finish().0, job.wait()), (true, 0));

    let mut job = cluster.start("n1", "exec dbg --connect --threads 2 mpirun -n 1 ./ring-openmpi");
    let mut desk = cluster.terminal("desk", "exec dbg listen c");
    for (prompt, typed) in [
        ("edit]", "e"),
        ("Command: ", ""),
        ("Ranks: ", ""),
        ("a rank: ", "\x15"),
        ("Engine", ""),
        ("GPU", ""),
        ("edit]", "y"),
    ] {
        desk.answer(prompt, typed);
    }
    desk.answer("dbg [0]> ", r#"print (char *) getenv("OMP_NUM_THREADS")"#);
    desk.expect("0x0\r");
    desk.answer("dbg [0]> ", "quit");
    assert_eq!((desk.finish().0, job.wait()), (true, 0));

    let mut job = cluster.start("n1", TWO_RANKS);
    assert_has(&cluster.desk_ok("dbg listen c --accept --batch --ranks 1"), "[0] stopped in main");
    assert_eq!(job.wait(), 0);
}

#[test]
#[ignore = "needs the test cluster"]
fn a_declined_offer_runs_nothing() {
    let cluster = Cluster::with_profile("login");
    let mut job = cluster.start("n1", "exec dbg --connect touch declined-but-ran");
    job.expect("waiting for a desktop");
    assert_has(&cluster.desk_fails("dbg listen c"), "pass --accept");
    let mut desk = cluster.terminal("desk", "exec dbg listen c");
    desk.answer("Connect?", "no");
    assert_eq!(job.wait(), 1);
    assert_has(&job.seen, "declined");
    assert!(!cluster.work().join("declined-but-ran").exists());
    desk.expect("Waiting for a job");
    desk.press("\x03");
    desk.finish();
    cluster.desk_ok("dbg logout c");
    cluster.assert_nothing_left("alice");
}

#[test]
#[ignore = "needs the test cluster"]
fn the_user_chooses_among_several_offers() {
    let cluster = Cluster::with_profile("login");
    let mut jobs: Vec<Process> =
        ["n1", "n2"].map(|node| cluster.start(node, "exec dbg --connect ./ring-openmpi")).into();
    for job in &mut jobs {
        job.expect("waiting for a desktop");
    }
    let listed = cluster.desk_fails("dbg listen c --accept");
    let id = |node: &str| listed.lines().find(|line| line.contains(node)).unwrap().split_whitespace().nth(1).unwrap();
    assert_has(
        &cluster.desk_ok(&format!("dbg listen c --accept --job {} --batch --ex ranks --ex disconnect", id("@n2"))),
        "[0] n2 ",
    );

    let mut desk = cluster.terminal("desk", "exec dbg listen c");
    desk.expect("which job?");
    let second = if id("@n1") < id("@n2") { "n2" } else { "n1" };
    desk.expect(&format!("alice@{second}"));
    desk.press("j\r");
    // The job that runs already is rejoined without a question.
    if second == "n1" {
        desk.answer("Connect?", "");
    }
    desk.answer("dbg [0]> ", "ranks");
    desk.expect(&format!("[0] {second} "));
}

#[test]
#[ignore = "needs the test cluster"]
fn a_rejoin_finds_the_stop_the_breakpoints_and_missed_output() {
    let cluster = Cluster::with_profile("login");
    let mut job = cluster.start("n1", &format!("rm -f gate; {TWO_RANKS} gate"));
    let mut desk = cluster.dbg("listen c --accept");
    desk.run(&format!("break {}", at("ring.c", "FIRST")));
    desk.run("break MPI_Finalize");
    desk.run("continue &");
    desk.run("disconnect");
    assert_eq!(desk.process.finish(), 0);
    job.expect("rank 0 waits").expect("rank 1 waits");
    cluster.desk_ok("dbg logout c");
    cluster.ok("login", "touch gate");

    // A script that only joined leaves the job as it is, and so does a client that is killed.
    let mut desk = cluster.dbg("listen c");
    assert_has(&desk.run("wait"), &format!("[0-1] breakpoint 1 in exchange at {}", at("ring.c", "FIRST")));
    assert_eq!(desk.output("1"), "rank 1 waits\n");
    assert_eq!(desk.process.finish(), 0);
    let mut desk = cluster.dbg("listen c");
    desk.run("next");
    drop(desk);

    let mut desk = cluster.dbg("listen c");
    assert_has(&desk.ready(), &at("ring.c", "SECOND"));
    assert_eq!(desk.output("1"), "");
    assert_has(&desk.run("continue"), "[0-1] breakpoint 2 in MPI_Finalize");
    desk.run("quit");
    assert_eq!(job.wait(), 0);
}

#[test]
#[ignore = "needs the test cluster"]
fn next_costs_one_message_each_way() {
    let cluster = Cluster::with_profile("login");
    let _job = cluster.start("n1", TWO_RANKS);
    let mut desk = Script::start(cluster.on("desk", "rm -f log; DBG_LOG=log exec dbg --json listen c --accept"));
    stop_at_first(&mut desk, "0-1");
    desk.run("display token");
    cluster.control(&["delay", "50"]);
    let counts = || ["sent", "received"].map(|verb| cluster.desk_ok("cat log").matches(&format!(" {verb} ")).count());
    let before = counts();
    let reply = desk.ask("next");
    assert_has(&reply["groups"].to_string(), "token = mix(token, 2);");
    assert_eq!(reply["displays"][0]["groups"][1]["text"], "528");
    assert_eq!(counts(), before.map(|count| count + 1));
}

#[test]
#[ignore = "needs the test cluster"]
fn the_job_keeps_its_input_and_exit_status() {
    let cluster = Cluster::with_profile("login-noforward");
    let mut job = cluster.start("n2", "gcc -g -o probe probe.c; echo fed | dbg --connect ./probe");
    assert_has(&cluster.desk_ok("dbg listen c --accept --batch --ex continue"), "[0] | input fed");
    assert_eq!(job.wait(), 3);
    assert_has(&job.seen, "input fed");
}

#[test]
#[ignore = "needs the test cluster"]
fn a_user_whose_shell_is_a_talkative_tcsh() {
    let cluster = Cluster::with_profile("login-tcsh");
    let mut job = cluster
        .start("n1 --user carol", "exec tcsh -c '~/.local/bin/dbg --connect mpirun -H n1,n2 -n 2 ./ring-openmpi'");
    let mut desk = cluster.dbg("listen c --accept");
    stop_at_first(&mut desk, "0-1");
    assert_eq!(desk.run("print seed"), "[0] 7\n[1] 17\n");
    assert_eq!((desk.process.finish(), job.wait()), (0, 0));
    cluster.desk_ok("dbg logout c");
    cluster.assert_nothing_left("carol");
}

#[test]
#[ignore = "needs the test cluster"]
fn a_shared_folder_other_than_home() {
    let cluster = Cluster::with_profile("login --shared-dir /srv/scratch");
    let mut job = cluster.start("n1", &format!("export DBG_SHARED_DIR=/srv/scratch; {TWO_RANKS}"));
    assert_has(&cluster.desk_ok("dbg listen c --accept --batch --ex ranks"), "[1] n2 ");
    assert_eq!(job.wait(), 0);
    // One that is relative holds whatever the working folder is.
    cluster.ok("login", "mkdir -p ~/meeting");
    cluster.desk_ok("dbg profile edit c --shared-dir meeting");
    cluster.desk_ok("dbg launch c --cwd /srv/scratch/work --batch --ex ranks -n 2 -- ./ring-openmpi");
    let unshared = fails(cluster.on("n1", "DBG_SHARED_DIR=/tmp dbg --batch mpirun -H n1,n2 -n 2 ./ring-openmpi"));
    assert_has(&unshared, "n2 cannot see /tmp/.dbg-cards-2001; set DBG_SHARED_DIR");
}

#[test]
#[ignore = "needs the test cluster"]
fn a_missing_program_or_debugger_is_named() {
    let cluster = Cluster::with_profile("login");
    assert_has(
        &fails(cluster.on("n1", "dbg --connect mpirun -n 2 ./absent")),
        "the program ./absent was not found on n1",
    );

    cluster.desk_ok("dbg profile edit c --debugger gdb-from-module");
    assert_has(&cluster.desk_fails("dbg profile test c"), "FAILED  debugger");
    let mut job = cluster.start("n1", TWO_RANKS);
    assert_has(&cluster.desk_fails("dbg listen c --accept"), "the debugger gdb-from-module was not found on n");
    assert_eq!(job.wait(), 1);
    assert_has(&job.seen, "--debugger");

    // The remedy that the message names.
    cluster.ok("login", "mkdir -p module; ln -sf /usr/bin/gdb module/gdb-from-module");
    cluster.desk_ok("dbg profile edit c --setup 'module load mpich' --setup 'PATH=$PATH:/srv/scratch/work/module'; dbg profile test c");
    let mut job = cluster.start("n1", TWO_RANKS);
    assert_has(&cluster.desk_ok("dbg listen c --accept --batch"), "[0-1] stopped in main");
    job.wait();
    cluster.desk_ok("dbg logout c");
    cluster.assert_nothing_left("alice");
}
