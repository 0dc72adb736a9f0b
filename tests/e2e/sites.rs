//! Clusters as they are: firewalls, interfaces that lead nowhere, and folders that fail.

use crate::support::assert_has;
use crate::support::cluster::Cluster;
use crate::support::oddity::Oddity;
use crate::support::process::fails;

const TWO_RANKS: &str = "dbg --connect mpirun -H n1,n2 -n 2 ./ring-openmpi";

#[track_caller]
fn works(cluster: &Cluster, before: &str) {
    let mut job = cluster.start("n1", &format!("{before} {TWO_RANKS}"));
    let said = cluster.desk_ok("dbg listen c --accept --batch --ex ranks --ex continue");
    assert!(
        said.contains("[1] n2 ") && said.contains("[0-1] exited with status 0") && !said.contains("not observed"),
        "{said}"
    );
    assert_eq!(job.wait(), 0, "{}", job.seen);
}

#[test]
#[ignore = "needs the test cluster"]
fn firewalls_and_interfaces_that_lead_nowhere() {
    let cluster = Cluster::with_profile("login");
    for (host, rule) in [("n1", "meta l4proto udp"), ("n1", "ip saddr 10.77.1.1"), ("login", "ip saddr 10.77.1.0/24")] {
        let _firewall = Oddity::firewall(&cluster, host, rule);
        works(&cluster, "");
    }
    let _stray = ["login", "n1"].map(|host| {
        let make = "ip link add aa type veth peer ab; ip address add 10.1.0.$((RANDOM % 200 + 1))/24 dev aa; ip link set aa up; ip link set ab up";
        Oddity::new(&cluster, host, make, "ip link delete aa")
    });
    works(&cluster, "OMPI_MCA_oob_tcp_if_include=10.77.1.0/24 OMPI_MCA_btl_tcp_if_include=10.77.1.0/24");
}

#[test]
#[ignore = "needs the test cluster"]
fn odd_temporary_folders_and_a_stale_card() {
    let cluster = Cluster::with_profile("login");
    let long = format!("/srv/scratch/work/{}", ["folder"; 30].join("/"));
    let _noexec = ["n1", "n2"]
        .map(|host| Oddity::new(&cluster, host, "mount -t tmpfs -o noexec,mode=1777 odd /tmp", "umount -l /tmp"));
    cluster.ok("login", &format!("mkdir -p {long}"));
    let mut killed = cluster.start("n2", "exec dbg --connect ./ring-openmpi");
    killed.expect("waiting for a desktop");
    cluster.ok("n2", "kill -KILL $(pgrep -u alice -x dbg)");
    works(&cluster, &format!("OMPI_MCA_orte_tmpdir_base=/tmp TMPDIR={long}"));
    cluster.ok("n2", "dbg --batch /bin/true");
    cluster.desk_ok("dbg logout c");
    cluster.assert_nothing_left("alice");
}

#[test]
#[ignore = "needs the test cluster"]
fn a_home_that_is_missing_read_only_or_full_names_the_setting() {
    let cluster = Cluster::with_profile("login --shared-dir /srv/scratch");
    cluster.ok("login", "cp -L ~/.local/bin/dbg dbg; cp -a ~/.ssh ssh");
    let own = "PATH=$PWD:$PATH DBG_SHARED_DIR=";
    for (options, fill) in [("ro", ":"), ("size=4k,mode=777", "head -c 4k /dev/zero >/home/alice/full")] {
        let _home = Oddity::new(
            &cluster,
            "n1",
            &format!("mount -t tmpfs -o {options} odd /home/alice; {fill}"),
            "umount -l /home/alice",
        );
        assert_has(&fails(cluster.on("n1", &format!("{own} dbg --connect ./ring-mpich"))), "set DBG_SHARED_DIR");
        let mut job = cluster.start("n1", &format!("{own}/srv/scratch dbg --connect mpirun.mpich -n 2 ./ring-mpich"));
        assert_has(&cluster.desk_ok("dbg listen c --accept --batch --ex continue"), "[0-1] exited with status 0");
        assert_eq!(job.wait(), 0);
    }
    cluster.ok("login", "rm -r dbg ssh");
}

#[test]
#[ignore = "needs the test cluster"]
fn two_desktops_behind_two_login_nodes_and_two_jobs_on_a_node() {
    let cluster = Cluster::with_profile("login");
    cluster.desk_ok("cp .ssh/config kept; printf 'Host second\\n HostName n2\\n ProxyJump login\\n StrictHostKeyChecking no\\n UserKnownHostsFile /dev/null\\n' >>.ssh/config; dbg profile add other --host second; dbg profile test other; mv kept .ssh/config");
    let pairs = [("c", 2), ("other", 3)].map(|(profile, ranks)| {
        let mut job = cluster.start("n1", &format!("exec dbg --connect mpirun.mpich -n {ranks} ./ring-mpich"));
        job.expect("waiting for a desktop");
        let mut desk = cluster.dbg(&format!("listen {profile} --accept"));
        assert_has(&desk.ready(), &format!("[0-{}] stopped in main", ranks - 1));
        (job, desk)
    });
    for (mut job, mut desk) in pairs {
        assert_has(&desk.run("continue"), "exited with status 0");
        assert_eq!((desk.process.finish(), job.wait()), (0, 0));
    }
}

#[test]
#[ignore = "needs the test cluster"]
fn clocks_that_differ_by_years() {
    let cluster = Cluster::with_profile("login");
    for offset in ["+3y", "-3y"] {
        works(&cluster, &format!("faketime --exclude-monotonic -f {offset}"));
    }
}

#[test]
#[ignore = "needs the test cluster"]
fn a_shared_folder_without_locks() {
    let cluster = Cluster::with_profile("login");
    let refuse = "#include <errno.h>\nint flock() { errno = ENOLCK; return -1; }\nint lockf() { return flock(); }";
    cluster.ok("login", &format!("echo '{refuse}' | gcc -shared -fPIC -xc -o no-locks.so -"));
    works(&cluster, "LD_PRELOAD=$PWD/no-locks.so");
}
