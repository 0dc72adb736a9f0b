//! The oneAPI engine and the EU debug switch, on the test cluster's stand-in files and a stand-in for gdb-oneapi.

use crate::support::cluster::Cluster;
use crate::support::process::{Process, fails};
use crate::support::script::Script;
use crate::support::{assert_has, at};

const CARDS: &str = "/sys/class/drm/card[0-9]/prelim_enable_eu_debug";
const TWO_NODES: &str = "exec dbg --connect mpirun -H n1,n2 -n 2 ./tiled";

/// With every card off.
fn cluster() -> Cluster {
    let cluster = Cluster::with_profile("login --setup PATH=/srv/scratch/work/oneapi:\\$PATH");
    for node in ["n1 --user root", "n2 --user root"] {
        cluster.ok(
            node,
            &format!("rm -rf /sys/class/drm/card2* /dev/shm/dbg-eu*; chmod 666 {CARDS}; echo 0 | tee {CARDS}"),
        );
    }
    cluster.ok(
        "login",
        "mkdir -p oneapi; ln -sf ../gpu-gdb.py oneapi/gdb-oneapi; ln -sf ../reaping-mpiexec oneapi/mpiexec",
    );
    cluster.ok("login", "echo 'void zeContextCreate(void) {}' | gcc -shared -o libze_loader.so -x c -");
    cluster.ok("login", "gcc -g -DTILE -o tiled mimic.c -L. -lze_loader -Wl,-rpath,$PWD");
    cluster
}

/// The cards of n1, and then those of n2.
fn cards(cluster: &Cluster) -> String {
    ["n1", "n2"].map(|node| cluster.ok(node, &format!("cat {CARDS}")).replace('\n', "")).join(" ")
}

fn accept(cluster: &Cluster, host: &str, line: &str) -> (Process, Script) {
    let (job, mut desk) = (cluster.start(host, line), cluster.dbg("listen c --accept"));
    desk.ready();
    (job, desk)
}

#[test]
#[ignore = "needs the test cluster"]
fn gpu_threads_have_lanes_and_a_tile_s_end_is_not_the_rank_s() {
    let cluster = cluster();
    cluster
        .ok("login", "printf '#!/bin/sh\nZE_AFFINITY_MASK=0.$OMPI_COMM_WORLD_RANK exec \"$@\"\n' >tile; chmod +x tile");
    // A card that is on already is neither written nor restored.
    cluster.ok("n2 --user root", "cd /sys/class/drm/card1; echo 1 >prelim_enable_eu_debug; chmod 444 *");
    let line = "INTELGT_AUTO_ATTACH_DISABLE=1 exec dbg --connect --wrapper ./tile mpirun -H n1,n2 -n 2 ./tiled";
    let (mut job, mut desk) = accept(&cluster, "n1", line);
    desk.notice("[0-1] engine oneapi, with gdb-oneapi");
    desk.notice("n1: EU debug was switched on for card0, card1.");
    desk.notice("n2: EU debug was switched on for card0.");
    assert_eq!(cards(&cluster), "11 11");

    desk.run(&format!("break {}", at("mimic.c", "KERNEL")));
    desk.run(&format!("break {}", at("mimic.c", "DONE")));
    assert_has(&desk.run("continue"), "[0-1] GPU thread 2 lane 2: breakpoint 1 in kernel");
    assert_eq!(desk.run("print $tile"), "[0] \"0.0\"\n[1] \"0.1\"\n");
    let threads = desk.run("info threads");
    assert_has(&threads, "* GPU thread 2, lanes 2-7, stopped in kernel");
    assert!(!threads.contains("900"), "{threads}");
    assert_has(&desk.run("lane 5"), "GPU thread 2 lane 5: #0 kernel");
    assert_eq!(desk.run("print first + $_simd_lane"), "[0-1] 25\n");
    assert_has(&desk.ask("lane 0")["error"].to_string(), "lane 0 is not active; these are: 2-7");
    desk.run("thread 1");
    assert_eq!(desk.run("print on_host"), "[0-1] 7\n");
    desk.run("thread 2:3");
    assert_has(&desk.run("step"), "GPU thread 2 lane 3: stopped in twice");
    assert_has(&desk.run("continue"), "[0-1] breakpoint 2 in main");
    assert_eq!(desk.run("continue"), "[0-1] exited with status 0\n");
    desk.notice("n1: EU debug is off again for card0, card1.");
    assert_eq!((desk.process.finish(), job.wait(), cards(&cluster).as_str()), (1, 0, "00 01"));
    cluster.desk_ok("dbg logout c");
    cluster.assert_nothing_left("alice");
}

#[test]
#[ignore = "needs the test cluster"]
fn a_page_fault_stops_and_a_debugger_that_quits_says_why() {
    let cluster = cluster();
    let line = "exec dbg --connect mpirun -H n1,n2 -n 1 ./tiled fault : -n 1 env TILE_IS_TAKEN=1 ./tiled";
    let (mut job, mut desk) = accept(&cluster, "n1", line);
    let stops = desk.run("continue");
    assert_has(
        &stops,
        &format!("[0] GPU thread 2 lane 2: SIGSEGV (Segmentation fault) in kernel at {}", at("mimic.c", "FAULT")),
    );
    assert_has(&stops, "ERROR: gdbserver-ze failed to start");
    assert_eq!(desk.run("print second"), "[0] 40\n");
    assert_eq!((desk.process.finish(), job.wait(), cards(&cluster).as_str()), (0, 0, "00 00"));
}

#[test]
#[ignore = "needs the test cluster"]
fn a_refusing_node_stops_the_launch_and_the_others_are_restored() {
    let cluster = cluster();
    cluster.ok("n2 --user root", "chmod 644 /sys/class/drm/card1/*");
    let mut job = cluster.start("n1", TWO_NODES);
    let refusal = "n2: card1 refuses: cannot write /sys/class/drm/card1/prelim_enable_eu_debug: Permission denied";
    assert_has(&cluster.desk_fails("dbg listen c --accept"), refusal);
    assert_eq!((job.wait(), cards(&cluster).as_str()), (1, "00 00"));
}

#[test]
#[ignore = "needs the test cluster"]
fn the_switch_is_restored_under_a_scheduler_that_kills_leftovers() {
    let cluster = cluster();
    cluster.ok("login", "gcc -g -o steps steps.c");
    let line = "exec dbg --connect --engine oneapi --gpu-ranks 1 oneapi/mpiexec -n 2 ./steps";
    for ending in ["continue", "quit", "Ctrl-C", "kill the launcher"] {
        let (mut job, mut desk) = accept(&cluster, "n1", line);
        assert_eq!(cards(&cluster), "11 00");
        let zet = desk.run(r#"print (char *) getenv("ZET_ENABLE_PROGRAM_DEBUGGING") != 0"#);
        assert_eq!(zet, "[0] 0\n[1] 1\n");
        match ending {
            "Ctrl-C" => job.signal(rustix::process::Signal::INT),
            "kill the launcher" => {
                cluster.ok("n1", "kill $(ps -o pid= -C mpiexec)");
                desk.notice("n1: EU debug is off again");
            }
            command => drop(desk.run(command)),
        }
        desk.process.finish();
        job.wait();
        // Only a launcher that is ended behind dbg's back gets there before the agent.
        let at_end = if ending == "kill the launcher" { "1\n" } else { "0\n" };
        assert_eq!((cluster.ok("n1", "cat at-end").as_str(), cards(&cluster).as_str()), (at_end, "00 00"), "{ending}");
    }
}

#[test]
#[ignore = "needs the test cluster"]
fn the_last_of_two_jobs_restores_and_other_work_is_never_reset() {
    let cluster = cluster();
    let (mut first, mut first_desk) = accept(&cluster, "n1", TWO_NODES);
    let mut second = cluster.start("n1", "exec dbg --connect ./tiled");
    // Until it is offered, a listener would join the first.
    second.expect("waiting for a desktop");
    let mut second_desk = cluster.dbg("listen c --accept");
    second_desk.ready();
    second_desk.notice("n1: EU debug is on already");
    assert_has(&fails(cluster.on("n1", "dbg eu-debug off")), "a dbg job is using EU debug");
    first_desk.run("quit");
    first_desk.notice("n1: EU debug is left on for another dbg job");
    assert_eq!((first.finish(), cards(&cluster).as_str()), (0, "11 00"));
    second_desk.run("quit");
    assert_eq!((second.finish(), cards(&cluster).as_str()), (0, "00 00"));

    let mut other = cluster.start("n2 --user bob", "echo runs; exec cat");
    other.expect("runs");
    let mut job = cluster.start("n1", TWO_NODES);
    let refusal = cluster.desk_fails("dbg listen c --accept");
    assert_has(&refusal, "(cat) is another user's. If that is safe, run `dbg eu-debug on` first");
    assert_eq!((job.wait(), other.finish(), cards(&cluster).as_str()), (1, 0, "00 00"));
}

#[test]
#[ignore = "needs the test cluster"]
fn an_attach_needs_the_switch_set_by_hand() {
    let cluster = cluster();
    let mut job =
        cluster.start("n1", "rm -f gate; ZET_ENABLE_PROGRAM_DEBUGGING=1 exec mpirun -n 1 ./ring-openmpi gate");
    job.expect("rank 0 waits");
    let attach = "dbg attach --batch --debugger oneapi/gdb-oneapi --name ring-openmpi";
    assert_has(&fails(cluster.on("n1", attach)), "resets the GPU under the running job. Run `dbg eu-debug on`");
    assert_eq!(cards(&cluster), "00 00");

    // Xe's switch, and a connector, which has none.
    cluster.ok(
        "n2 --user root",
        "cd /sys/class/drm; mkdir -p card2/device card2-DP-1; echo 0 >card2/device/enable_eudebug; chmod 666 card2/*/*",
    );
    let on = "n1: card0 on, card1 on\nn2: card0 on, card1 on, card2 on\n";
    assert_eq!(cluster.ok("pbs", "dbg eu-debug on"), on);
    assert_has(&cluster.ok("n1", attach), "engine oneapi");
    cluster.ok("n1", "touch gate");
    assert_eq!(job.wait(), 0);
    assert_eq!(cluster.ok("login", "salloc -Q -N2 dbg eu-debug status"), on);
    cluster.ok("n1 --user root", "chmod 644 /sys/class/drm/card0/*");
    let partly = fails(cluster.on("login", "salloc -Q -N2 dbg eu-debug off"));
    assert_has(&partly, "n1: card0 refuses");
    assert_has(&partly, "n2: card0 off, card1 off, card2 off");
    assert_has(&fails(cluster.on("login", "dbg eu-debug status")), "login: no card has an EU debug switch");
    cluster.until_silent("login", "squeue --me -h");
}
