//! The TPC engine, with a stand-in for the simulator that has a real DAP server behind its port.

use crate::support::assert_has;
use crate::support::cluster::Cluster;
use crate::support::process::{Process, fails};

fn cluster() -> Cluster {
    let cluster = Cluster::with_profile("login");
    cluster.ok("login", "rm -f gate; gcc -g -o simulator simulator.c");
    cluster
}

fn editor(cluster: &Cluster, user: &str, port: u16) -> Process {
    cluster.start(
        &format!("desk --user {user}"),
        &format!("exec /usr/bin/python3 -c \"$(cat <<'END'\n{EDITOR}\nEND\n)\" {port}"),
    )
}

const EDITOR: &str = include_str!("../stand-ins/editor.py");

#[test]
#[ignore = "needs the test cluster"]
fn each_rank_s_simulator_gets_a_port_on_the_desktop() {
    let cluster = cluster();
    let line = "exec dbg --connect --engine tpc --gpu-ranks 0,2 mpirun -H n1:2,n2:1 -n 2 ./simulator gate : -n 1 ./simulator gate open";
    let (mut job, mut desk) = (cluster.start("n1", line), cluster.dbg("listen c --accept"));
    assert_eq!(desk.ready(), "[0-2] running\n");
    assert_eq!(cluster.desk_ok("ss -Hltn"), "");
    cluster.ok("login", "touch gate");
    desk.notice("[2] the simulator listens on all interfaces of n2");
    desk.event(|event| event["event"] == "simulator" && event["ranks"] == "2" && event["port"] == 4711);

    // A client that rejoins learns of them too.
    desk.run("disconnect");
    desk.process.finish();
    let mut desk = cluster.dbg("listen c");
    for (rank, port) in [("0", 4710), ("2", 4711)] {
        desk.event(|event| event["event"] == "simulator" && event["ranks"] == rank && event["port"] == port);
    }
    assert_has(&cluster.desk_ok("ss -Hltn"), "127.0.0.1:4710 ");
    editor(&cluster, "bob", 4710).expect("closed");
    desk.notice("port 4710 was refused: it is not known to be yours");
    let mut editors = [editor(&cluster, "alice", 4710), editor(&cluster, "alice", 4711)];
    editors[0].expect("stopped on 'n1' whole");
    editors[1].expect("stopped on 'n2' whole");
    editor(&cluster, "alice", 4710).expect("closed");
    desk.notice("an editor is connected already");
    assert_eq!(editors.map(|mut editor| editor.finish()), [0, 0]);
    assert_eq!(desk.run("wait"), "[0-2] exited with status 0\n");
    assert_has(&desk.output("0"), "Dap server Waiting on port 2");
    desk.run("quit");
    assert_eq!(job.wait(), 0);
    assert_has(&job.seen, "no debugger");
    cluster.desk_ok("dbg logout c");
    cluster.assert_nothing_left("alice");
}

#[test]
#[ignore = "needs the test cluster"]
fn a_simulator_that_was_started_by_hand_is_joined_by_host_and_port() {
    let cluster = cluster();
    for (port, open, address) in [("1", "", "n2"), ("4800", "open", "n2:4800")] {
        let mut desk = cluster.start("desk", &format!("exec dbg attach --profile c --simulator {address}"));
        desk.expect("is at 127.0.0.1:4710; attach Habana's TPC extension with its default settings");
        editor(&cluster, "alice", 4710).expect("closed");
        desk.expect("No simulator answers at n2:");

        let mut simulator = cluster.start("n2", &format!("TPC_VSCODE_DEBUG={port} exec ./simulator . {open}"));
        crate::support::eventually(|| {
            cluster.ok("n2", "ss -Hltn 'sport = 4710 or sport = 4800'").is_empty().then(|| "no port".into())
        });
        assert_eq!(editor(&cluster, "alice", 4710).expect("stopped on 'n2' whole").finish(), 0);
        assert_eq!(simulator.finish(), 0);
        desk.signal(rustix::process::Signal::TERM);
        desk.finish();
        assert_eq!(desk.seen.contains("listens on all interfaces of n2"), open == "open", "{}", desk.seen);
    }
    assert_has(&fails(cluster.on("desk", "dbg attach --simulator n2:0")), "a port is a number");
}
