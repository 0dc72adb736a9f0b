//! Command lines, launchers and wrappers on this machine.

use crate::support::{Home, assert_has, at, tool};

/// `line` starts three ranks of ring.c.
fn ring_runs_under(home: &Home, line: &str) {
    let mut dbg = home.dbg(line);
    dbg.run(&format!("break {}", at("ring.c", "FIRST")));
    assert_has(&dbg.run("continue"), "[0-2] breakpoint 1 in exchange");
    assert_eq!(dbg.run("print seed"), "[0] 7\n[1] 17\n[2] 27\n");
    assert_eq!(dbg.run("continue"), "[0-2] exited with status 0\n");
    assert_has(&dbg.output("2"), "rank 2 got");
    assert_eq!(dbg.process.finish(), 0);
    home.assert_nothing_left();
}

#[test]
#[ignore = "needs tests/install-tools"]
fn conda_open_mpi_5() {
    let (home, mpi) = (Home::new(), tool("openmpi5"));
    home.ok(&format!("OMPI_CC=gcc {mpi}/bin/mpicc -g -o ring ring.c"));
    let mpirun = format!("{mpi}/bin/mpirun --map-by :oversubscribe --mca btl self,sm --prtemca plm ssh");
    ring_runs_under(&home, &format!("{mpirun} -n 3 ./ring"));
    ring_runs_under(&home, &format!("{mpirun} -n 1 ./ring : -n 2 ./ring"));
}

#[test]
#[ignore = "needs tests/install-tools"]
fn conda_intel_mpi() {
    let (home, mpi) = (Home::new(), tool("intelmpi"));
    // It comes without headers, and has the binary interface of MPICH.
    home.ok(&format!("mpicc.mpich -g -c ring.c; gcc -o ring ring.o {mpi}/lib/libmpi.so.12 -Wl,-rpath,{mpi}/lib"));
    let setup = format!("--setup 'export I_MPI_ROOT={mpi} I_MPI_FABRICS=shm PATH={mpi}/bin:$PATH'");
    ring_runs_under(&home, &format!("{setup} mpirun -genv A 1 -perhost 3 -n 3 ./ring"));
    ring_runs_under(&home, &format!("{setup} mpiexec -n 1 ./ring : -n 2 ./ring"));
}

#[test]
#[ignore = "needs tests/install-tools"]
fn conda_torchrun_with_an_extension_that_loads_late() {
    let (home, torch) = (Home::new(), tool("torch"));
    home.ok(&format!("g++ -g -shared -fPIC $({torch}/bin/python3-config --includes) -o extension.so extension.cpp"));
    let mut dbg =
        home.dbg(&format!("{torch}/bin/torchrun --standalone --local-addr 127.0.0.1 --nproc_per_node 2 train.py"));
    assert_has(&dbg.run(&format!("break {}", at("extension.cpp", "SCALE"))), "pending");
    assert_has(&dbg.run("continue"), "[0-1] breakpoint 1 in scale");
    assert_eq!(dbg.run("print values[0]"), "[0] 20\n[1] 21\n");
    assert_eq!(dbg.run("continue"), "[0-1] exited with status 0\n");
    assert_eq!((dbg.output("1").as_str(), dbg.process.finish()), ("scaled 42\n", 0));
    home.assert_nothing_left();
}

#[test]
fn donau_and_flux_on_stand_ins() {
    let home = Home::new();
    home.ok("mpicc.openmpi -g -o ring ring.c; gcc -g -o steps steps.c; ln -s batch-system dsub");
    ring_runs_under(&home, "./dsub -I -n ring -nn 1 -R 'cpu=3' --mpi openmpi mpirun.openmpi -n 3 ./ring");
    let mut dbg = home.dbg("./flux run -N 1 -n3 --label-io ./steps");
    assert_has(&dbg.ready(), "[0-2] stopped in main");
    assert_has(&dbg.run(r#"print (char *) getenv("FLUX_TASK_RANK")"#).lines().nth(2).unwrap()[..4], "[2] ");
    assert_eq!(dbg.run("continue"), "[0-2] exited with status 0\n");
}

#[test]
fn the_debugger_and_its_arguments_can_be_chosen() {
    let home = Home::new();
    home.ok(
        "gcc -g -o steps steps.c; printf '#!/bin/sh\ntouch was-used\nexec gdb \"$@\"\n' >own-gdb; chmod +x own-gdb",
    );
    let options = "--debugger ./own-gdb --debugger-arg -iex --debugger-arg 'set output-radix 16'";
    assert_has(&home.ok(&format!("dbg --batch {options} -ex 'print 255' ./steps; ls was-used")), "[0] 0xff");
}

#[test]
fn ddt_s_words_reach_pals_unchanged() {
    let home = Home::new();
    home.ok("gcc -g probe.c; mkdir bin; mv pals-mpiexec bin/mpiexec");
    let mpiargs = "-l --np 12 -ppn 12 --cpu-bind verbose,list:0-7,104-111:8-15,112-119 -envall";
    let until = format!("until {}", at("probe.c", "REPORT"));
    let shown = home.ok(&format!("PATH=~/bin:$PATH dbg --batch -ex '{until}' -ex 'print number' -ex c --mpi=generic --mpiargs='{mpiargs}' ./a.out"));
    assert_has(&shown, "[9]  9\n[10] 10\n[11] 11\n");
    assert!(!shown.contains("PALS_TRANSFER") && !home.path().join("mpiexec-transferred").exists());
    let passed = home.ok("cat mpiexec-arguments");
    assert!(passed.starts_with(&(mpiargs.replace(' ', "\n") + "\n")) && passed.ends_with("\n./a.out\n"), "{passed}");
}

#[test]
fn what_is_missing_is_named() {
    let home = Home::new();
    home.ok("gcc -g probe.c; mkdir empty");
    home.ok("gcc -shared -o libgone.so -x c /dev/null; gcc -g -o needy probe.c -L. -Wl,--no-as-needed -lgone");
    for (line, cause) in [
        ("dbg ./absent", "the program ./absent was not found"),
        ("dbg mpirun.openmpi -n 2 absent", "the program absent was not found"),
        ("dbg mpirun.mpich -n 2 -wdir empty ./a.out", "the program ./a.out was not found"),
        ("dbg ./probe.c", "chmod +x"),
        (
            "printf '#!/bin/sh\nmpirun.mpich -n 2 ./a.out\n' >job; chmod +x job; dbg ./job",
            "put dbg in front of that launcher",
        ),
        ("dbg ./needy", "libgone.so: cannot open shared object file"),
        ("dbg ./needy", "exited with status 127 before it reached its main program"),
        ("dbg mpirun.openmpi -n 2 ./needy", "exited with status 127 before it reached its main program"),
        ("PATH=~/empty $(which dbg) --engine gdb ./a.out", "the debugger gdb was not found"),
        ("dbg --engine gdb --debugger false ./a.out", "false does not start"),
        ("dbg mpirun.openmpi --no-such-option ./a.out", "no-such-option"),
        ("dbg --setup 'cd /absent' ./a.out", "a set-up line failed"),
        ("dbg --threads 1025 ./a.out", "from 1 to 1024"),
    ] {
        assert_has(&home.fails(line), cause);
        home.assert_nothing_left();
    }
}
