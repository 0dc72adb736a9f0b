//! `dbg sync`, in both directions.

use crate::support::assert_has;
use crate::support::cluster::Cluster;

const DESCRIBE: &str = "cd ~/tree; find . -mindepth 1 -printf '%p %y %m %l' '(' -type f -printf ' %T@\\n' -o -printf '\\n' ')' | sort; find . -type f -exec cat {} + | sort | cksum";

/// Runs `check` with the source's host, the target's, and a way to copy ~/tree from one to the other.
fn both_ways(check: impl Fn(&Cluster, &str, &str, &dyn Fn(&str) -> String)) {
    let cluster = Cluster::with_profile("login");
    for (direction, from, to) in [("push", "desk", "login"), ("pull", "login", "desk")] {
        for host in [from, to] {
            cluster.ok(host, "chmod -R u+rwx ~/tree ~/outside 2>/dev/null || true; rm -rf ~/tree ~/outside");
        }
        cluster.ok(from, "mkdir ~/tree");
        check(&cluster, from, to, &|options| {
            cluster.desk_ok(&format!("dbg sync c {direction} tree tree {options} || echo status $?"))
        });
    }
}

#[test]
#[ignore = "needs the test cluster"]
fn modes_times_and_odd_names_are_kept_and_only_changes_travel() {
    both_ways(|cluster, from, to, sync| {
        cluster.ok(from, "cd ~/tree; mkdir -p 'a b/é' empty; echo 1 >'a b/é/$(x).c'; echo 2 >$'not-\\xff\\ntext'; : >nothing; ln -s nothing link; mkfifo pipe");
        cluster.ok(from, "cd ~/tree; seq 900000 >large; echo 3 >run; chmod 750 run; chmod 500 'a b/é'; touch -d '2001-02-03 04:05:06.789' run");
        assert_has(&sync("--dry-run"), "copy    a b/é/$(x).c\n");
        cluster.ok(to, "test ! -e ~/tree");
        assert_has(&sync(""), "Copied 6 files (5.90 MiB, sent as ");
        cluster.ok(from, "rm ~/tree/pipe");
        assert_eq!(cluster.ok(to, DESCRIBE), cluster.ok(from, DESCRIBE));
        assert_eq!(sync(""), "Copied 0 files (0 B, sent as 0 B); 6 unchanged.\n");

        cluster.ok(from, "cd ~/tree; sed -i '1000i inserted' large; chmod 644 run");
        let again = sync("");
        let sent = again.split("sent as ").nth(1).unwrap();
        assert!(
            again.starts_with("Copied 1 file ") && sent.contains("KiB") && sent.split('.').next().unwrap().len() < 3,
            "{again}"
        );
        assert_eq!(cluster.ok(to, DESCRIBE), cluster.ok(from, DESCRIBE));
    });
}

#[test]
#[ignore = "needs the test cluster"]
fn nothing_is_deleted_or_overwritten_unasked_and_ignore_files_count() {
    both_ways(|cluster, from, to, sync| {
        cluster.ok(from, "cd ~/tree; printf '\\xef\\xbb\\xbf*.o\\r\\nbuild/\\r\\n' >.gitignore; mkdir -p build .git/info sub kind; echo a.c >.git/info/exclude; echo secret >sub/.dbgignore");
        cluster.ok(from, "cd ~/tree; for name in a.o build/x .git/config sub/secret sub/a.c kind/a.c newer hidden; do echo source >$name; done; touch -d 2020-01-01 newer hidden");
        cluster.ok(to, "mkdir -p ~/tree/gone; cd ~/tree; echo hidden >.ignore; for name in newer hidden kind gone/spare result.o; do echo target >$name; done");
        let first = sync("");
        ["kept    kind\n", "kept    newer\n", "kept    hidden\n", "Copied 3 files"]
            .iter()
            .for_each(|part| assert_has(&first, part));
        let content = || cluster.ok(to, "cd ~/tree; grep -rx -e source -e target . | sort | tr '\\n' ' '");
        assert_eq!(
            content(),
            "./gone/spare:target ./hidden:target ./kind:target ./newer:target ./result.o:target ./sub/a.c:source "
        );
        assert_has(&sync("--delete --dry-run"), "delete  gone/spare\n");
        assert_has(&sync("--delete"), "deleted gone\n");
        assert_eq!(content(), "./hidden:target ./kind:target ./newer:target ./result.o:target ./sub/a.c:source ");
        sync("--overwrite-newer --delete");
        assert_eq!(content(), "./hidden:source ./kind/a.c:source ./newer:source ./result.o:target ./sub/a.c:source ");
    });
}

#[test]
#[ignore = "needs the test cluster"]
fn links_are_never_followed_and_failures_are_named() {
    both_ways(|cluster, from, to, sync| {
        cluster.ok(from, "mkdir ~/outside; echo private >~/outside/key; cd ~/tree; ln -s ../outside out; mkdir via; echo 1 >via/new; echo 2 >locked; chmod 0 locked");
        cluster.ok(to, "mkdir ~/outside ~/tree; ln -s ~/outside ~/tree/via");
        let said = sync("");
        [
            "link    out leads out of the source, to ../outside",
            "kept    via",
            "FAILED  locked: Permission denied",
            "status 1",
        ]
        .iter()
        .for_each(|part| assert_has(&said, part));
        assert_eq!(cluster.ok(to, "ls -A ~/outside; readlink ~/tree/out"), "../outside\n");
        cluster.ok(from, "rm -rf ~/tree");
        assert_has(&sync("--delete"), "cannot read the folder");
        cluster.ok(to, "test -L ~/tree/out");
    });
}

#[test]
#[ignore = "needs the test cluster"]
fn an_interrupted_copy_leaves_no_half_file_and_goes_on() {
    let cluster = Cluster::with_profile("login");
    cluster.ok("login", "rm -rf ~/tree; mkdir ~/tree; echo old >~/tree/large; touch -d 2020-01-01 ~/tree/large");
    cluster.desk_ok("rm -rf tree; mkdir tree; head -c 40M /dev/urandom >tree/large");
    cluster.control(&["delay", "300"]);
    let mut copy = cluster.terminal("desk", "exec dbg sync c push tree tree");
    cluster.until_silent("login", "find ~/tree -name '.dbg-partial-*' -size +11M | grep -q . || echo small");
    copy.expect("of 40.00 MiB");
    copy.press("\x03");
    assert!(!copy.finish().0);
    cluster.control(&["delay", "0"]);
    assert_eq!(cluster.ok("login", "cat ~/tree/large"), "old\n");
    let resumed = cluster.desk_ok("dbg sync c push tree tree");
    let sent: f64 = resumed.split("sent as ").nth(1).unwrap().split(' ').next().unwrap().parse().unwrap();
    assert!(sent < 30.0, "{resumed}");
    assert_eq!(cluster.ok("login", "cd ~/tree; ls -A; cksum large"), cluster.desk_ok("cd tree; ls -A; cksum large"));
}
