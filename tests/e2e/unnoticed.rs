//! The program cannot tell that dbg is there, and cannot pass for it.

use std::collections::BTreeSet;
use std::net::TcpListener;

use crate::support::cluster::Cluster;
use crate::support::process::Process;
use crate::support::{Home, assert_has};

/// Variables that differ between any two runs, by the start of their names.
const VOLATILE: &str = "_= PMIX_ OMPI_MCA_orte_ OMPI_MCA_ess_base_jobid OMPI_FILE_LOCATION SLURM_JOB SLURM_STEP \
    SLURM_SRUN_COMM_PORT SLURM_TASK_PID PMI_JOBID";

fn facts(printed: &str) -> BTreeSet<&str> {
    let is_fact = |line: &&str| match line.strip_prefix("variable ") {
        Some(variable) => !VOLATILE.split_whitespace().any(|start| variable.starts_with(start)),
        None => true,
    };
    printed.lines().filter(is_fact).collect()
}

#[test]
#[ignore = "needs the test cluster"]
fn a_rank_sees_what_it_sees_in_a_plain_run() {
    let cluster = Cluster::with_profile("login");
    cluster.ok("n1", "gcc -g -o probe probe.c");
    for launcher in
        ["", "taskset -c 1", "mpirun.openmpi -n 1 --bind-to core", "mpirun.mpich -n 1", "srun --mpi=pmi2 -w n1 -n 1"]
    {
        let run = |dbg: &str| {
            let arguments = r#"'two words' '' '$HOME' '*' é --ex "$(printf 'a\tb')""#;
            let line =
                format!("trap '' USR2 PIPE; echo fed | {dbg} {launcher} ./probe {arguments} 7</dev/null 2>/dev/null");
            cluster.start("n1", &line)
        };
        let (mut plain, mut debugged) = (run(""), run("dbg --connect"));
        cluster.desk_ok("dbg listen c --accept --batch --ex continue");
        assert_eq!((plain.finish(), debugged.finish()), (3, 3), "{launcher}");
        assert_has(&plain.seen, "argument two words\nargument \nargument $HOME\n");
        assert_has(&plain.seen, "input fed");
        let (plain, debugged) = (facts(&plain.seen), facts(&debugged.seen));
        assert_eq!(plain.symmetric_difference(&debugged).collect::<Vec<_>>(), [""; 0].each_ref(), "{launcher}");
    }
}

#[test]
fn output_cannot_pass_for_the_debugger_s() {
    let home = Home::new();
    home.ok("gcc -g probe.c; echo from-file >input");
    let shown = home.ok("dbg --batch --stdin input -ex continue ./a.out");
    assert_has(&shown, "[0] | input from-file\n[0] | *stopped,reason=\"exited\"\n[0] | ^done\n");
    assert_has(&shown, "[0] 42\n[0] exited with status 3\n");
    assert!(!shown.contains('\x1b') && !shown.contains("\n[0] 42"), "{shown}");

    let mut dbg = home.dbg("./a.out");
    assert_eq!(dbg.run("continue"), "[0] exited with status 3\n");
    assert!(dbg.output("0").ends_with("{\"command\":\"forged\",\"ok\":true}\n\x1b[2J[0] 42"));
}

#[test]
fn no_debuginfod_server_is_contacted() {
    let (home, server) = (Home::new(), TcpListener::bind("127.0.0.1:0").unwrap());
    server.set_nonblocking(true).unwrap();
    let urls = format!("DEBUGINFOD_TIMEOUT=1 DEBUGINFOD_URLS=http://{}", server.local_addr().unwrap());
    home.ok("gcc -o steps steps.c");
    let shown = home.ok(&format!("{urls} dbg --batch -ex 'print (char *) getenv(\"DEBUGINFOD_URLS\")' ./steps"));
    assert_has(&shown, "\"http://127.0.0.1:");
    assert!(server.accept().is_err());

    // gdb alone does ask this server.
    let _gdb =
        Process::start(home.shell(&format!("{urls} exec gdb -nx -batch -iex 'set debuginfod enabled on' steps")));
    crate::support::eventually(|| server.accept().err().map(|error| error.to_string()));
}
