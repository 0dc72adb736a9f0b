//! Many ranks: real ones, and simulated ones behind the real protocol and tree.

use crate::support::script::Script;
use crate::support::{Home, assert_has, at, executable};

fn simulated(home: &Home, ranks: u32) -> Script {
    home.ok(&format!("ln -sf {} mpirun; rm -f log", executable().with_file_name("examples/simulated-job").display()));
    Script::start(home.shell(&format!("DBG_LOG=log exec dbg --json ./mpirun -n {ranks} /bin/true")))
}

#[test]
fn a_tree_merges_the_news_of_many_nodes() {
    let home = Home::new();
    let mut dbg = simulated(&home, 130 * 64);
    dbg.run("continue");
    assert_eq!(dbg.events.iter().filter(|event| event["event"] == "output").count(), 130);
    let received = || home.ok("grep -c 'received .*FromAgent' log").trim().parse::<u32>().unwrap();
    let before = received();
    assert_has(&dbg.run("next"), "[0-8319] stopped in solve");
    assert_eq!(dbg.run("print steps"), "[0-8319] 1\n");
    // Without a tree, each node would send three.
    assert!(received() - before < 2 * 130, "{}", home.ok("grep tree log"));
}

#[test]
fn a_lost_parent_costs_only_its_own_ranks() {
    let home = Home::new();
    let mut dbg = simulated(&home, 130 * 64);
    dbg.run("continue");
    dbg.run("next");
    let answers = dbg.run("print lose(0)");
    let survivors = answers.lines().find(|line| line.ends_with("] 1")).unwrap().split(' ').next().unwrap();
    assert_eq!(
        survivors.trim_matches(['[', ']']).parse::<dbg_protocol::RankSet>().unwrap().len(),
        129 * 64,
        "{answers}"
    );
    dbg.run("next");
    assert_has(&dbg.run("print steps"), &format!("{survivors} 2\n"));
    assert_has(&home.ok("cat log"), "tree is dissolved");
}

#[test]
fn many_real_processes_fit_the_usual_limit_of_descriptors() {
    let home = Home::new();
    home.ok("gcc -g -o steps steps.c");
    let mut dbg = Script::start(home.shell("ulimit -Sn 1024; exec dbg --json mpirun.mpich -n 200 ./steps"));
    assert_has(&dbg.run(&format!("until {}", at("steps.c", "AFTER"))), "[0-199] stopped");
    assert_eq!(dbg.run("print (long) total"), "[0-199] 30\n");
    assert_eq!(dbg.run("continue"), "[0-199] exited with status 0\n");
}
