//! The corpus of tests/verdicts.txt, and what else a session says of waits.

use serde_json::Value;
use wildmatch::WildMatch;

use crate::support::cluster::Cluster;
use crate::support::script::Script;
use crate::support::{Home, assert_has, at, fixture};

const BINDINGS: [&str; 3] = ["HEADER", "MODULE", "F08"];

struct Case {
    source: String,
    name: String,
    expected: String,
}

fn cases() -> Vec<Case> {
    let text = std::fs::read_to_string(fixture("verdicts.txt")).unwrap();
    let case = |section: &str| {
        let (title, lines) = section.split_once('\n').unwrap();
        let (source, name) = title.split_once(' ').unwrap();
        let marked = |piece: &str| {
            let (marker, rest) =
                piece.split_at(piece.find(|letter: char| !letter.is_ascii_uppercase()).unwrap_or(piece.len()));
            at(source, marker) + rest
        };
        let mut pieces = lines.trim().split('@');
        Case {
            source: source.into(),
            name: name.into(),
            expected: pieces.next().unwrap().to_owned() + &pieces.map(marked).collect::<String>(),
        }
    };
    text.split("\n== ").skip(1).map(case).collect()
}

/// Without its alignment.
fn plain(verdict: &Value) -> String {
    verdict["text"]
        .as_str()
        .unwrap()
        .lines()
        .map(|line| Vec::from_iter(line.split_whitespace()).join(" "))
        .collect::<Vec<_>>()
        .join("\n")
}

fn told(dbg: &mut Script) -> Value {
    dbg.event(|event| event["event"] == "verdict")
}

impl Case {
    fn is_deadlock(&self) -> bool {
        self.expected.starts_with("Deadlock:")
    }

    /// Ranks may still be on their way when the first verdict comes, but no deadlock may be claimed of a healthy job.
    fn check(&self, mut dbg: Script) -> Result<(), String> {
        dbg.run("continue &");
        let mut verdicts = vec![told(&mut dbg)];
        let fits = |verdict: &Value| WildMatch::new(&self.expected).matches(&plain(verdict));
        while !verdicts.iter().any(fits) && verdicts.len() < 8 {
            verdicts.push(dbg.ask("why"));
        }
        verdicts.push(dbg.ask("why"));
        let is_alarm = |verdict: &Value| verdict["deadlock"] == true || plain(verdict).starts_with("Deadlock");
        let is_right = verdicts.iter().any(fits) && is_alarm(verdicts.last().unwrap()) == self.is_deadlock();
        if !is_right || !self.is_deadlock() && verdicts.iter().any(is_alarm) {
            return Err(format!(
                "expected\n{}\nbut heard\n{}",
                self.expected,
                verdicts.iter().map(plain).collect::<Vec<_>>().join("\n--\n")
            ));
        }
        // Unasked, too.
        while self.is_deadlock() && !is_alarm(&verdicts[0]) {
            verdicts[0] = told(&mut dbg);
        }
        dbg.process.finish();
        Ok(())
    }
}

fn build(mpi: &str) -> String {
    let fortran = BINDINGS.map(|name| {
        format!("mpif90.{mpi} -w -g -fopenmp -fallow-argument-mismatch -D{name} -o stuck-{name} stuck.F90")
    });
    format!("rm -f gate; mpicc.{mpi} -w -g -fopenmp -o stuck-c stuck.c; {}", fortran.join("; "))
}

fn check_corpus(mpi: &str) {
    let (cluster, cases) = (Cluster::with_profile("login"), cases());
    assert!(
        cases.iter().filter(|case| case.is_deadlock()).count() >= 25
            && cases.iter().filter(|case| !case.is_deadlock()).count() >= 15
    );
    cluster.ok("login", &build(mpi));
    let builds = |case: &Case| if case.source == "stuck.c" { &["c"][..] } else { &BINDINGS };
    let runs = std::sync::Mutex::new(cases.iter().flat_map(|case| builds(case).iter().map(move |build| (case, build))));
    let launcher =
        if mpi == "mpich" { "mpirun.mpich -launcher ssh -hosts n1:2,n2:2" } else { "mpirun.openmpi --host n1:2,n2:2" };
    let work = || {
        let failure = |(case, build): (&Case, &&str)| {
            let line = format!("exec dbg --json --deadlock-timeout 1 {launcher} -n 4 ./stuck-{build} {}", case.name);
            case.check(Script::start(cluster.on("n1", &line)))
                .err()
                .map(|cause| format!("{} in {build}: {cause}\n\n", case.name))
        };
        std::iter::from_fn(|| runs.lock().unwrap().next()).filter_map(failure).collect::<String>()
    };
    let failures: String =
        std::thread::scope(|scope| [(); 3].map(|()| scope.spawn(work)).map(|thread| thread.join().unwrap()).concat());
    assert!(failures.is_empty(), "{failures}");
}

#[test]
#[ignore = "needs the test cluster"]
fn the_corpus_under_open_mpi_on_two_nodes() {
    check_corpus("openmpi");
}

#[test]
#[ignore = "needs the test cluster"]
fn the_corpus_under_mpich_on_two_nodes() {
    check_corpus("mpich");
}

fn case(name: &str) -> Case {
    cases().into_iter().find(|case| case.name == name).unwrap()
}

#[test]
fn the_gdb_engine_gets_the_same_verdicts() {
    let home = Home::new();
    home.ok("mpicc.mpich -w -g -fopenmp -o stuck stuck.c");
    for name in ["receives", "kind", "mutex-and-mpi", "threads-could-send", "slow", "busy-operation", "busy-callback"] {
        case(name)
            .check(home.dbg(&format!("--engine gdb --deadlock-timeout 1 mpirun.mpich -n 4 ./stuck {name}")))
            .unwrap();
    }
    // A look stops no rank, whatever signals the user wants to see.
    let mut dbg = home.dbg("--engine gdb --deadlock-timeout 1 mpirun.mpich -n 4 ./stuck receives");
    dbg.run("handle SIGURG stop");
    dbg.run("continue &");
    assert_eq!(told(&mut dbg)["deadlock"], true);
    assert_has(&dbg.run("ranks"), "running");
}

#[test]
fn a_slow_profiling_tool_is_no_deadlock() {
    let home = Home::new();
    let tool = "#include <mpi.h>\n#include <unistd.h>\nint MPI_Recv(void *a, int b, MPI_Datatype c, int d, int e, \
        MPI_Comm f, MPI_Status *g) { while (access(\"gate\", F_OK)) {} return PMPI_Recv(a, b, c, d, e, f, g); }";
    std::fs::write(home.path().join("tool.c"), tool).unwrap();
    home.ok(
        "mpicc.mpich -shared -fPIC -o libtool.so tool.c; mpicc.mpich -w -g -fopenmp -o stuck stuck.c $PWD/libtool.so",
    );
    let mut dbg = home.dbg("--deadlock-timeout 1 mpirun.mpich -n 4 ./stuck receives");
    dbg.run("continue &");
    assert_eq!(told(&mut dbg)["deadlock"], false);
    assert_eq!(dbg.ask("why")["deadlock"], false);
    home.ok("touch gate");
    assert!((0..20).any(|_| dbg.ask("why")["deadlock"] == true));
}

#[test]
fn llvm_s_openmp_and_optimised_code_get_them_too() {
    let home = Home::new();
    home.ok("OMPI_CC=clang mpicc.openmpi -w -g -O2 -fno-optimize-sibling-calls -fopenmp -o stuck stuck.c");
    for name in ["openmp-locks", "barrier-in-critical", "openmp-and-mpi", "slow-critical", "mutexes"] {
        case(name).check(home.dbg(&format!("--deadlock-timeout 1 mpirun.openmpi -n 4 ./stuck {name}"))).unwrap();
    }
}

#[test]
fn a_rank_that_the_user_has_stopped_is_no_deadlock_but_pausing_hides_none() {
    let home = Home::new();
    home.ok("mpicc.openmpi -w -g -fopenmp -o stuck stuck.c");
    for engine in ["native", "gdb"] {
        let mut dbg =
            home.dbg(&format!("--engine {engine} --settle 0.1 --deadlock-timeout 1 mpirun.openmpi -n 4 ./stuck kept"));
        dbg.run("focus 2");
        // The interposer has a function of this name too.
        dbg.run("break MPI_Barrier");
        dbg.run("focus all");
        dbg.run("continue");
        let verdict = told(&mut dbg);
        assert_has(&plain(&verdict), "Ranks 0-1,3 wait for rank 2, which is stopped in the debugger, in MPI_Barrier");
        assert_eq!((dbg.run("continue"), &verdict["deadlock"]), ("[0-3] exited with status 0\n".into(), &false.into()));

        let mut dbg = home.dbg(&format!("--engine {engine} --deadlock-timeout 2 mpirun.openmpi -n 4 ./stuck large"));
        dbg.run("continue &");
        assert_eq!(plain(&told(&mut dbg)), case("large").expected);
        assert_has(&dbg.run("ranks"), " running");
        assert_has(&dbg.run("pause"), "inside MPI_Send");
        assert_eq!(plain(&dbg.ask("why")), case("large").expected);
    }
}

#[test]
#[ignore = "needs the test cluster"]
fn data_on_a_slow_link_is_no_deadlock() {
    let cluster = Cluster::with_profile("login");
    cluster.ok("login", "mpicc.openmpi -w -g -fopenmp -o stuck-c stuck.c");
    for name in ["transfer", "in-flight"] {
        cluster.ok("login", "rm -f gate");
        let line = format!(
            "exec dbg --json --deadlock-timeout 1 mpirun.openmpi --host n1:2,n2:2 --mca btl self,tcp -n 4 ./stuck-c {name}"
        );
        let mut dbg = Script::start(cluster.on("n1", &line));
        dbg.run("continue &");
        for rank in ["0", "3"] {
            dbg.event(|event| event["event"] == "output" && event["ranks"] == rank);
        }
        let filter = |order: &str| cluster.ok("n2 --user root", &format!("nft {order}"));
        filter(
            "'add table inet slow; add chain inet slow in { type filter hook input priority 0; }; add chain inet slow out { type filter hook output priority 0; }'",
        );
        let ports = cluster.ok(
            "n2",
            "ss -Htnp state established | awk '/stuck-c/ && $3 !~ /^127/ { sub(/.*:/, \"\", $3); print $3 }'",
        );
        ports.split_whitespace().for_each(|port| {
            drop(filter(&format!(
                "'add rule inet slow in tcp dport {port} drop; add rule inet slow out tcp sport {port} drop'"
            )))
        });
        cluster.ok("login", "touch gate");
        let mut verdicts = vec![plain(&dbg.ask("why"))];
        while !verdicts.last().unwrap().contains("under way") && verdicts.len() < 10 {
            verdicts.push(plain(&dbg.ask("why")));
        }
        verdicts.push(plain(&dbg.ask("why")));
        filter("delete table inet slow");
        assert_has(
            verdicts.last().unwrap(),
            "No deadlock is proven: ranks 0-3 wait, but a message or a collective call may be under way.",
        );
        assert_eq!(dbg.run("wait"), "[0-3] exited with status 0\n");
        assert!(dbg.events.iter().all(|event| event["deadlock"] != true), "{:?}", dbg.events);
    }
}

#[test]
fn a_wide_ring_is_one_row() {
    let home = Home::new();
    home.ok(r"sed 's/(rank + 3) % 4/(rank + 15) % 16/' stuck.c >wide.c; mpicc.openmpi -w -g -fopenmp -o wide wide.c");
    let mut dbg = home.dbg("--deadlock-timeout 1 mpirun.openmpi -n 16 ./wide ring");
    dbg.run("continue &");
    let verdict = plain(&dbg.event(|event| event["deadlock"] == true));
    assert_has(
        &verdict,
        "Deadlock: ranks 0-15 wait for each other.\n[0-15] MPI_Recv from rank-1, tag 0, on MPI_COMM_WORLD wide.c:",
    );
}

#[test]
fn threads_deadlock_without_mpi() {
    let home = Home::new();
    home.ok("g++ -g -O2 -o embrace embrace.cpp");
    let mut dbg = home.dbg("--deadlock-timeout 1 ./embrace");
    dbg.run("continue &");
    let verdict = plain(&told(&mut dbg));
    assert_has(&verdict, "Deadlock: in rank 0, threads 2 and 3 wait for each other.");
    assert_has(
        &verdict,
        &format!("thread 2: pthread_mutex_lock `forks+40`, held by thread 3 {}", at("embrace.cpp", "SECOND")),
    );
    assert_has(&dbg.ask("comms")["error"].to_string(), "not observed");
}
