//! What the cluster's other users can see and do.

use crate::support::assert_has;
use crate::support::cluster::Cluster;
use crate::support::process::fails;

#[test]
#[ignore = "needs the test cluster"]
fn another_user_gets_nothing_and_keeps_nobody_out() {
    let cluster = Cluster::with_profile("login");
    let mut job = cluster.start("n1", "ulimit -n 256; exec dbg --connect mpirun -H n1,n2 -n 2 ./ring-openmpi");
    job.expect("waiting for a desktop");
    let port = cluster.ok("n1", "sed 's/.*tcp_port\":\\([0-9]*\\).*/\\1/' ~/.dbg-cards-*/job-*");
    // Far more connections than the session has descriptors. Some say nothing, and some talk nonsense.
    let crowd = format!(
        "import os, socket, sys; all = [socket.create_connection(('n1', {port})) for _ in range(600)]; \
         [one.send(os.urandom(40)) for one in all[-20:]]; print('crowded', flush=True); sys.stdin.read()"
    );
    let mut bob = cluster.start("n1 --user bob", &format!("exec /usr/bin/python3 -c \"{crowd}\""));
    bob.expect("crowded");
    let mut desk = cluster.dbg("listen c --accept");
    assert_has(&desk.ready(), "[0-1] stopped in main");

    let agent = "import socket; name = [line.split()[-1][1:] for line in open('/proc/net/unix') if '@dbg-' in line][0]; \
                 one = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET); one.connect(chr(0) + name); print(one.recv(100))";
    assert_eq!(cluster.ok("n2 --user bob", &format!("/usr/bin/python3 -c \"{agent}\"")), "b''\n");
    assert_has(
        &fails(cluster.on("n1 --user bob", "ls /home/alice/.dbg-cards-2001 /home/alice/.dbg-runs-2001")),
        "Permission denied",
    );

    // The card's longest word is its key.
    let key = "$(tr -c 'A-Za-z0-9+/' '\\n' <~alice/.dbg-cards-2001/$(ls ~alice/.dbg-cards-2001 | grep job-) | awk '{ print length, $0 }' | sort -n | tail -2 | cut -d' ' -f2)";
    let search = format!(
        "k={key}; [ ${{#k}} -gt 100 ]; cat /proc/[0-9]*/{{cmdline,environ}} ~alice/.dbg-runs-2001/*.log 2>/dev/null | grep -acFf <(echo \"$k\") || true"
    );
    assert_eq!(cluster.ok("n1 --user root", &search), "0\n");
    // A process that leaves no core file has its entries owned by root.
    assert_eq!(
        cluster.ok("n1", "for p in $(pgrep -u alice -x dbg); do stat -c %U /proc/$p/environ; done | sort -u"),
        "root\n"
    );
    assert_eq!((desk.process.finish(), job.wait(), bob.finish()), (0, 0, 0));
}

#[test]
#[ignore = "needs the test cluster"]
fn what_another_user_has_planted_is_not_used() {
    let cluster = Cluster::with_profile("login");
    cluster.ok("login", "install -d -m 1777 planted");
    cluster.ok("login --user bob", "install -d -m 777 planted/.dbg-cards-2001");
    assert_has(
        &fails(cluster.on("n1", "DBG_SHARED_DIR=planted dbg --connect ./ring-mpich")),
        "belongs to another user",
    );

    // The folder of the interposer, here and in the temporary one.
    cluster.ok("login --user bob", "rmdir planted/.dbg-cards-2001; install -d -m 777 planted/.dbg-runs-2001");
    let said = cluster.ok("n1", "DBG_SHARED_DIR=planted TMPDIR=planted dbg --batch -ex continue ./ring-mpich");
    assert_has(&said, "MPI calls are not observed");
    assert_has(&said, "[0] exited with status 0");
    assert_eq!(cluster.ok("login --user bob", "ls planted/.dbg-runs-2001; rmdir planted/.dbg-runs-2001"), "");
}
