//! The preloaded library: whom it serves, what it tells of communicators, and that it does no harm.

use crate::support::{Home, assert_has, at};

fn verdict(home: &Home, arguments: &str) -> (String, String) {
    let mut dbg = home.dbg(&format!("--deadlock-timeout 1 {arguments}"));
    dbg.run("continue &");
    (dbg.event(|event| event["deadlock"] == true)["text"].as_str().unwrap().into(), dbg.output("0"))
}

#[test]
fn communicators_are_listed_with_members_parent_and_line() {
    let home = Home::new();
    for (mpi, engine) in [("openmpi", "native"), ("mpich", "gdb")] {
        home.ok(&format!("mpicc.{mpi} -g -o comms comms.c; mpif90.{mpi} -g -fopenmp -DF08 -o stuck stuck.F90"));
        let mut dbg = home.dbg(&format!("--engine {engine} mpirun.{mpi} -n 4 ./comms"));
        assert_has(&dbg.ask("comms")["text"].to_string(), "MPI has not started");
        dbg.run(&format!("until {}", at("comms.c", "MADE")));
        let listed = dbg.run("comms").split_whitespace().collect::<Vec<_>>().join(" ");
        let split = format!("from MPI_COMM_WORLD by MPI_Comm_split at {}", at("comms.c", "SPLIT"));
        assert_has(&listed, &format!("[0-3] MPI_COMM_WORLD [0,2] <even> {split} [1,3] odd {split} [0,2] comm-"));
        assert_has(&listed, &format!("from odd by MPI_Comm_dup at {}", at("comms.c", "COPY")));
        dbg.run(&format!("until {}", at("comms.c", "END")));
        assert_eq!(dbg.run("comms"), "[0-3] MPI_COMM_WORLD\n");
        assert_has(&dbg.ask("comms always")["error"].to_string(), "`on`, `off` or nothing");

        let mut dbg = home.dbg(&format!("mpirun.{mpi} -n 4 ./stuck wait-all"));
        dbg.run(&format!("until {}", at("stuck.F90", "ALL")));
        assert_has(
            &dbg.run("comms"),
            &format!("from MPI_COMM_WORLD by MPI_Comm_split at {}", at("stuck.F90", "SPLIT")),
        );
    }
}

#[test]
fn a_million_communicators_take_no_memory() {
    let home = Home::new();
    home.ok("mpicc.mpich -g -o comms comms.c");
    let resident = |count: u32| {
        let mut dbg = home.dbg(&format!("mpirun.mpich -n 2 ./comms {count}"));
        dbg.run(&format!("until {}", at("comms.c", "CHURNED")));
        assert_eq!(dbg.run("comms").lines().count(), 3);
        let own = "for p in /proc/[0-9]*; do [ $p/cwd -ef . ] && grep -qx -e dbg -e comms $p/comm && grep RssAnon $p/status || true; done";
        let sum = home
            .ok(own)
            .lines()
            .map(|line| line.split_whitespace().nth(1).unwrap().parse::<u64>().unwrap())
            .sum::<u64>();
        dbg.process.finish();
        home.assert_nothing_left();
        sum
    };
    let (few, many) = (resident(100), resident(500_000));
    assert!(few > 0 && many < few + 4096, "{few} kB, then {many} kB");
}

#[test]
fn python_s_ranks_are_observed() {
    let (text, _) = verdict(&Home::new(), "mpirun.openmpi -n 2 /usr/bin/python3 stuck.py");
    assert_has(&text, "Deadlock: ranks 0 and 1 wait for each other.\n  [0] MPI_Mprobe from 1, tag 3, on rows");
}

#[test]
#[ignore = "needs conda-forge"]
fn conda_s_mpis_are_observed() {
    let home = Home::new();
    for (tool, built_by, library) in [("openmpi5", "openmpi", "libmpi.so.40"), ("intelmpi", "mpich", "libmpi.so.12")] {
        let folder = crate::support::tool(tool);
        home.ok(&format!("mpicc.{built_by} -w -g -fopenmp -o stuck stuck.c; rm -rf lib; mkdir lib; ln -s {folder}/lib/{library} lib/libmpich.so.12"));
        let setup = format!(
            "export LD_LIBRARY_PATH=$PWD/lib:{folder}/lib PATH={folder}/bin:$PATH I_MPI_FABRICS=shm PRTE_MCA_rmaps_default_mapping_policy=:oversubscribe OMPI_MCA_btl=self,sm"
        );
        let (text, _) = verdict(&home, &format!("--setup '{setup}' mpirun -n 4 ./stuck one-too-many"));
        assert_has(&text, "Deadlock: ranks 0 and 1 wait for each other.");
    }
}

#[test]
fn another_tool_and_a_sanitizer_still_do_their_work() {
    let home = Home::new();
    home.ok("mpicc.openmpi -shared -fPIC -o libcounter.so counter.c");
    for (options, before) in [
        ("", "env LD_PRELOAD=./libcounter.so"),
        ("./libcounter.so", ""),
        ("counter.c", ""),
        ("counter.c -fsanitize=address", ""),
    ] {
        home.ok(&format!("mpicc.openmpi -w -g -fopenmp -o stuck stuck.c {options}"));
        let (text, output) = verdict(&home, &format!("mpirun.openmpi -n 4 {before} ./stuck one-too-many"));
        assert_has(&text, "[0]   MPI_Recv from 1, tag 1, on MPI_COMM_WORLD");
        assert!(output.ends_with("send 100\n"), "{options}: {output}");
    }
    home.ok("mpicc.openmpi -w -g -fopenmp -o stuck stuck.c ./libcounter.so");
    let mut dbg = home.dbg("--deadlock-timeout 1 mpirun.openmpi -n 4 ./stuck nothing");
    dbg.run("continue &");
    assert_has(
        &dbg.event(|event| event["event"] == "verdict")["text"].to_string(),
        "Ranks 1-3 wait for rank 0, which is",
    );
    assert_eq!(dbg.ask("why")["deadlock"], false);
}

#[test]
fn a_serial_stand_in_for_mpi_keeps_its_own_callers() {
    let home = Home::new();
    home.ok("echo 'int MPI_Barrier(int comm) { return 42; }' | gcc -shared -fPIC -xc -o libserial.so -");
    home.ok("echo 'int MPI_Barrier(int); int solve(void) { return MPI_Barrier(0) + 1; }' | gcc -shared -fPIC -xc -o libsolver.so - -xnone ./libserial.so");
    let script = "import ctypes; solve = ctypes.CDLL('./libsolver.so').solve; first = solve(); from mpi4py import MPI; \
                  MPI.COMM_WORLD.Barrier(); print(first, MPI.COMM_WORLD.allreduce(1), solve())";
    assert_has(
        &home.ok(&format!("dbg --batch -ex continue mpirun.openmpi -n 2 /usr/bin/python3 -c \"{script}\"")),
        "[1] | 43 2 43\n",
    );
}

#[test]
fn it_leaves_no_variable_and_can_be_switched_off() {
    let home = Home::new();
    let maps =
        |options: &str| home.ok(&format!("dbg --batch {options} -ex continue mpirun.mpich -n 1 cat /proc/self/maps"));
    assert!(maps("").contains("/libdbg-") && !maps("--no-interposer").contains("/libdbg-"));
    home.ok("gcc -g -o probe probe.c; gcc -g -static -o static probe.c");
    for program in ["./probe", "./static"] {
        let shown = home.ok(&format!(
            "dbg --batch -ex continue mpirun.mpich -n 1 env LD_PRELOAD=libm.so.6 {program} </dev/null || true"
        ));
        assert_eq!(
            Vec::from_iter(shown.lines().filter(|line| line.contains("LD_PRELOAD"))),
            ["[0] | variable LD_PRELOAD=libm.so.6"]
        );
    }
    for seconds in ["0", "1.5", "soon"] {
        assert_has(
            &home.fails(&format!("dbg --deadlock-timeout {seconds} ./probe")),
            "a whole number of seconds, from 1",
        );
    }
}

/// `--nocapture` shows the counts.
#[test]
fn a_point_to_point_call_gains_under_100_instructions() {
    let home = Home::new();
    // By its own name, it would take itself out of the environment of valgrind's launcher.
    home.ok("dbg --batch mpirun.mpich -n 1 /bin/true; cp .dbg-runs-*/libdbg-* copy.so");
    for mpi in ["openmpi", "mpich"] {
        home.ok(&format!("mpicc.{mpi} -o calls calls.c"));
        let [with, without] = ["./copy.so", ""].map(|library| {
            let count = "valgrind -q --tool=callgrind --toggle-collect=counted --callgrind-out-file=counts";
            home.ok(&format!("mpirun.{mpi} -n 1 env LD_PRELOAD={library} {count} ./calls; callgrind_annotate --inclusive=yes --threshold=100 counts"))
        });
        let cost = |table: &str, name: &str| -> f64 {
            let row = table.lines().find(|row| row.contains(&format!("???:{name} ["))).unwrap();
            row.split_whitespace().next().unwrap().replace(',', "").parse::<f64>().unwrap() / 1000.0
        };
        let added = ["Send", "Recv", "Isend", "Irecv", "Wait", "Test", "Sendrecv"]
            .map(|name| (name, (cost(&with, name) - cost(&without, name)).round()));
        println!("{mpi}: {added:?}");
        assert!(added.iter().all(|(_, count)| (10.0..100.0).contains(count)), "{mpi}: {added:?}");
    }
}

/// LAMMPS, as Debian builds it.
#[test]
fn a_real_application_gives_equal_results_and_no_alarm() {
    let home = Home::new();
    let command = "mpirun.openmpi -n 4 lmp -in melt.lmp -screen none -log";
    home.ok(&format!("{command} bare.log"));
    let mut dbg = home.dbg(&format!("--deadlock-timeout 1 {command} debugged.log"));
    dbg.run("continue &");
    let mut asked = 0;
    while dbg.run("ranks").contains("running") {
        assert_eq!(dbg.ask("why")["deadlock"], false);
        asked += 1;
    }
    assert_eq!(dbg.run("wait"), "[0-3] exited with status 0\n");
    assert!(asked > 3 && dbg.events.iter().all(|event| event["deadlock"] != true), "{asked} {:?}", dbg.events);
    let [bare, debugged] = ["bare", "debugged"].map(|name| home.ok(&format!("grep '^ *[0-9]*00 ' {name}.log")));
    assert!(bare.lines().count() >= 10 && bare == debugged, "{bare}\n{debugged}");
}
