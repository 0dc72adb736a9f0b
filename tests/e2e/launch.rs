//! Command lines, launchers and wrappers on this machine.

use crate::support::{Home, assert_has, at};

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
    for (line, cause) in [
        ("dbg ./absent", "the program ./absent was not found"),
        ("dbg mpirun.openmpi -n 2 absent", "the program absent was not found"),
        ("dbg mpirun.mpich -n 2 -wdir empty ./a.out", "the program ./a.out was not found"),
        ("dbg ./probe.c", "chmod +x"),
        ("PATH=~/empty $(which dbg) ./a.out", "the debugger gdb was not found"),
        ("dbg --debugger false ./a.out", "false does not start"),
        ("dbg mpirun.openmpi --no-such-option ./a.out", "no-such-option"),
        ("dbg --setup 'cd /absent' ./a.out", "a set-up line failed"),
        ("dbg --threads 1025 ./a.out", "from 1 to 1024"),
    ] {
        assert_has(&home.fails(line), cause);
        home.assert_nothing_left();
    }
}
