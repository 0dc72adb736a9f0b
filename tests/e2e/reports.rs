//! The files of reports, and `dbg open` on them.

use crate::support::{Home, assert_has, assert_has_all, at, fixture};

fn crash(home: &Home, options: &str, ranks: u32) -> String {
    home.fails(&format!(
        "dbg --offline {options} mpirun.openmpi -n {ranks} env TOKEN=only-the-ranks-know ./night crash"
    ))
}

#[test]
fn a_report_is_private_replaces_nothing_and_holds_no_variable_of_the_environment() {
    let home = Home::with_night();
    home.ok("echo earlier >r.html");
    assert_has(&crash(&home, "-o r.html", 2), "/r-2.html");
    crash(&home, "-o r.json", 2);
    crash(&home, "-o r.txt", 2);
    assert_eq!(
        home.ok("cat r.html; stat -c %a r-2.html r.json r.txt; ls -A | grep -c ^.dbg-report || true"),
        "earlier\n600\n600\n600\n0\n"
    );
    assert_eq!(home.ok(r"cat r-2.html r.json r.txt | grep -c -e ranks-know -e $'\e' | cat"), "0\n");
    assert_has_all(&home.ok("cat r.txt"), &["env TOKEN=… ./night", "copy = \"key=<$TOKEN>", "\"<$TOKEN>\""]);
    crash(&home, "-o r.html --overwrite", 2);
    assert_has(&home.ok("cat r.html"), "dbg-report");
}

#[test]
fn its_size_follows_the_stacks_and_not_the_ranks() {
    let home = Home::with_night();
    let size = |ranks| {
        crash(&home, &format!("-o {ranks}.json"), ranks);
        home.ok(&format!("stat -c %s {ranks}.json")).trim().parse::<f64>().unwrap()
    };
    let (few, many) = (size(6), size(24));
    assert!(many < 1.3 * few, "{few} bytes for 6 ranks, and {many} for 24");
}

#[test]
fn a_report_is_browsed_like_a_job() {
    let home = Home::with_night();
    crash(&home, "-o r.html --ex 'tbreak store ranks 0'", 7);
    home.ok("rm night night.c");
    let mut dbg = home.dbg("open r.html");
    assert_has(&dbg.ready(), &format!("[1] SIGSEGV (Segmentation fault) in store at {}", at("night.c", "STORE")));
    assert_eq!(dbg.run("print weight"), "[1] 1.5\n");
    assert_has(&dbg.run("info args"), "field = 0x0 | cell = 6");
    assert_has(dbg.ask("list")["text"].as_str().unwrap(), "field[cell] = weight;");
    assert_has(&dbg.run("up"), "#1 main at ");
    assert_has(&dbg.run("info threads"), "thread 1 \"night\" stopped in store");
    dbg.run("focus all");
    assert_has(&dbg.run("bt"), &format!("[0,2-6] #0  MPI_Barrier | #1  main at {}", at("night.c", "WAIT")));
    assert_has_all(&dbg.run("print count"), &["[0-4] 2", "[5-6] not recorded"]);
    assert_has(&dbg.ask("next").to_string(), "a report cannot run");
    assert_has(&dbg.run("restart"), "[0] breakpoint 1 in store");
    assert_eq!(dbg.run("print cell"), "[0] 0\n");
    assert_has(&dbg.run("continue"), "[1] SIGSEGV");
}

/// Each format that was ever released has a file there, which stays as it is.
#[test]
fn stored_reports_open_whole() {
    let home = Home::new();
    let path = fixture("stored/report-1.json");
    let said = home
        .ok(&format!("dbg open {} --batch -ex why -ex restart -ex 'print weight' -ex continue -ex bt", path.display()));
    assert_has_all(
        &said,
        &[
            "Deadlock: ranks 0 and 1 wait for each other.",
            "MPI_Recv from 1, tag 7",
            "] 0.25",
            "cell 2",
            "Memory by rank",
        ],
    );
    for (change, cause) in
        [("sed 's/\"version\": 1/\"version\": 99/'", "install a newer one"), ("head -c 2000", "damaged")]
    {
        assert_has(&home.fails(&format!("{change} {} >r.json; dbg open r.json", path.display())), cause);
    }
}
