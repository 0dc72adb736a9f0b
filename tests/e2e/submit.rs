//! `dbg launch` and `dbg logs`. Slurm is real; PBS and Donau are stand-ins.

use crate::support::cluster::{Cluster, WORK};
use crate::support::process::Process;
use crate::support::{assert_has, at};

fn cluster() -> Cluster {
    let cluster =
        Cluster::with_profile(&format!("login --setup 'module load openmpi' --setup 'PATH=$PATH:{WORK}/schedulers'"));
    cluster.ok("login", "rm -rf ~/batch; mkdir ~/batch");
    cluster
}

fn leaves_nothing(cluster: &Cluster) {
    cluster.until_silent(
        "login",
        "squeue --me -h; grep -svx F ~/batch/*/state || true; find ~/.dbg-runs-* -name '*.order' -o -name '*.sh'",
    );
    cluster.desk_ok("dbg logout c");
    cluster.assert_nothing_left("alice");
}

#[test]
#[ignore = "needs the test cluster"]
fn each_type_launches_and_quit_frees_the_allocation() {
    let cluster = cluster();
    for (options, command, nodes) in [
        ("", "./ring-openmpi", "[0] login "),
        ("--ranks 4 --launcher '-H n1:2,n2:2'", "./ring-openmpi", "[2-3] n2 "),
        ("--type slurm -n 4 --threads 2 --submit '-N2 --ntasks-per-node 2'", "./ring-openmpi", "[2-3] n2 "),
        (
            "--type slurm --submit 'sbatch -N2' --setup 'module switch openmpi mpich'",
            "mpiexec -n 2 ./ring-mpich",
            "[1] n2 ",
        ),
        ("", "srun -N2 -n2 ./ring-openmpi", "[1] n2 "),
        ("--type pbs -n 4 --submit '-A ocean' --launcher \"mpirun -H n1:2,n2:2\"", "./ring-openmpi", "[2-3] n2 "),
        ("--type donau -n 4 --submit '-q short'", "./ring-openmpi", "[2-3] n2 "),
    ] {
        let mut desk = cluster.dbg(&format!("launch c --cwd {WORK} {options} -- {command}"));
        desk.run(&format!("until {}", at("ring.c", "CALL")));
        assert_has(&desk.run("ranks"), nodes);
        assert_eq!(desk.run("print rank < size").lines().count(), 1);
        assert_eq!(desk.process.finish(), 0, "{}", desk.process.seen);
    }
    let pbs = cluster.ok("login", "cat ~/batch/100/{options,script}");
    assert!(pbs.starts_with("-A ocean\n") && pbs.contains("#PBS -l select=1:ncpus=4:mpiprocs=4"), "{pbs}");
    assert_has(&cluster.ok("login", "cat ~/batch/101/options"), "-q short -s /");
    leaves_nothing(&cluster);
}

#[test]
#[ignore = "needs the test cluster"]
fn the_dialogue_completes_remote_paths_and_saves_the_run() {
    let cluster = cluster();
    let mut desk = cluster.terminal("desk", "exec dbg launch c");
    desk.expect("Working folder");
    desk.press("/srv/scr\t");
    desk.expect("atch/");
    desk.press("work\r");
    desk.expect("Program: ");
    desk.press("./ring-op\t");
    desk.answer("enmpi", "");
    desk.answer("Arguments: ", "'an open");
    desk.expect("A quote is not closed");
    desk.answer("Arguments: ", " gate'");
    desk.answer("Source folder", "");
    desk.answer("Set-up line", "export WORD='$x é'");
    desk.expect("\n");
    desk.answer("Set-up line", "");
    desk.answer("Launch type (plain, mpirun, slurm, pbs, donau)", "sl\t");
    desk.answer("submits the job, with your options: sbatch ", "-N2");
    desk.answer("starts the ranks, with your options: srun ", "");
    desk.answer("Ranks", "2");
    desk.answer("OpenMP threads", "2000");
    desk.expect("from 1 to 1024");
    desk.answer("OpenMP threads", "\x15");
    desk.answer("Engine", "");
    desk.answer("Save this run as", "two");
    desk.expect("The equal command: ");
    let equal = desk.expect("\r\n");
    desk.expect("Started Slurm job ");
    desk.answer("dbg [0-1]> ", r#"printf "%s, %s", argv[1], (char *) getenv("WORD")"#);
    desk.expect("[0-1] an open gate, $x é");
    desk.answer("dbg [0-1]> ", "quit");
    assert!(desk.finish().0);

    assert_eq!(cluster.desk_ok("dbg launch c --run two --print").trim(), equal);
    assert_has(&cluster.desk_ok(&equal.replace("launch c", "launch c --batch -ex ranks")), "[1] n2 ");
    assert_has(&cluster.desk_ok("dbg launch c --run two --ranks 3 --batch"), "[0-2] stopped in main");
    assert_has(&cluster.desk_fails("dbg launch c --run three"), "It has: two");
    assert_has(&cluster.desk_fails("dbg launch c"), "name the program");
    leaves_nothing(&cluster);
}

#[test]
#[ignore = "needs the test cluster"]
fn a_queued_job_shows_its_reason_and_can_be_cancelled_or_left() {
    let cluster = cluster();
    cluster.ok("login", "touch ~/batch/hold");
    let launch = |options: &str| {
        cluster.terminal("desk", &format!("exec dbg launch c --cwd {WORK} {options} -- ./ring-openmpi"))
    };
    for (options, state) in [
        ("--type slurm --submit=--hold", "is pending (JobHeldUser)."),
        ("--type pbs", "PBS job 100.pbs is queued (Not Running: Insufficient amount of resource: ncpus)."),
        ("--type donau", "Donau job 101 is pending."),
    ] {
        let mut desk = launch(options);
        desk.expect(state);
        desk.press("\x03");
        desk.answer("? [Y/n]", "y");
        assert_has(&desk.finish().1, "Cancelled ");
    }
    cluster.ok("login", "rm ~/batch/hold");
    leaves_nothing(&cluster);

    // The laptop is closed while the job is queued, and again while it runs.
    let mut desk = launch("--type slurm -n 2 --submit=--hold");
    desk.expect("is pending");
    desk.press("\x03");
    desk.answer("? [Y/n]", "n");
    assert_has(&desk.finish().1, "`dbg listen c` finds it");
    cluster.desk_ok("dbg logout c");
    cluster.ok("login", "scontrol release $(squeue --me -h -o %A)");
    let mut desk = cluster.dbg("listen c");
    desk.run(&format!("until {}", at("ring.c", "CALL")));
    cluster.desk_ok("dbg logout c");
    drop(desk);
    assert_has(&cluster.desk_ok("dbg listen c --batch -ex 'print size' -ex quit"), "[0-1] 2");
    leaves_nothing(&cluster);

    // srun waits in the queue itself, on the login node.
    let mut desk =
        cluster.terminal("desk", &format!("exec dbg launch c --cwd {WORK} -- srun --hold -n 2 ./ring-openmpi"));
    desk.expect("is pending (JobHeldUser).");
    desk.press("\x03");
    desk.finish();
    leaves_nothing(&cluster);
}

#[test]
#[ignore = "needs the test cluster"]
fn all_failed_checks_are_reported_at_once() {
    let cluster = cluster();
    cluster.ok("login", "gcc -shared -o libgone.so -x c /dev/null; gcc -o needy steps.c -L. -Wl,--no-as-needed -lgone");
    cluster.ok(
        "login",
        "cp /bin/true foreign; printf '\\267' | dd of=foreign bs=1 seek=18 conv=notrunc; cp ring-openmpi /tmp/own",
    );
    let here = format!("--cwd {WORK}");
    for (words, causes) in [
        (
            "--cwd /absent --setup false --launcher absent-mpirun --debugger absent-gdb -- ./absent".to_owned(),
            &[
                "folder /absent cannot be read",
                "--cwd",
                "a set-up line failed",
                "launcher absent-mpirun was not found",
                "./absent was not found",
                "debugger absent-gdb was not",
            ][..],
        ),
        (format!("{here} -- ./ring.c"), &["chmod +x"]),
        (format!("{here} -- ./foreign"), &["is built for aarch64, but login is x86_64"]),
        (
            format!("{here} -- ./needy"),
            &["cannot find libgone.so on login", "has no debug information, so dbg will show instructions"],
        ),
        (
            format!("{here} --type slurm -- ./needy"),
            &["Unless the compute nodes differ", "Its last words:", "cannot find libgone.so on n1"],
        ),
        (
            "--cwd /tmp --type slurm -- ./own".into(),
            &["the program /tmp/own is not shared", "the working folder /tmp is not shared"],
        ),
        (
            format!("{here} --type slurm --submit absent-sbatch -- ./ring-openmpi"),
            &["absent-sbatch was not found on login"],
        ),
        (
            format!("{here} --type slurm --submit '-p absent' -- ./ring-openmpi"),
            &["sbatch refused the job", "invalid partition"],
        ),
        (format!("{here} --type pbs --submit '-q absent' -- ./ring-openmpi"), &["qsub: Unknown queue"]),
        (format!("{here} --ranks 0 -- ./ring-openmpi"), &["the number of ranks must be from 1"]),
        (format!("{here} --type plain --ranks 2 -- ./ring-openmpi"), &["2 ranks need a launcher"]),
    ] {
        let said = cluster.desk_fails(&format!("dbg launch c --batch {words}"));
        causes.iter().for_each(|cause| assert_has(&said, cause));
    }
    cluster.desk_ok("dbg logout c");
    let as_root = "export HOME=$(mktemp -d); ~alice/.local/bin/dbg launch here --batch -- /bin/true 2>&1; rm -r $HOME";
    assert_has(&cluster.ok("login --user root", as_root), "Warning: the job will run as root");
    leaves_nothing(&cluster);
}

#[test]
#[ignore = "needs the test cluster"]
fn a_start_that_stalls_or_fails_names_what_is_missing() {
    let cluster = cluster();
    cluster.ok("login", "mkdir -p stalling; printf '#!/bin/sh\necho \"n2 is slow to answer\" >&2\nshift 4\nOMPI_COMM_WORLD_RANK=0 ssh n1 \"cd $PWD; OMPI_COMM_WORLD_RANK=0 $*\" &\nuntil [ -e give-up ]; do sleep 0.1; done\necho \"n2 is down\" >&2\nexit 3\n' >stalling/mpirun; chmod +x stalling/mpirun; rm -f give-up");
    let line = format!(
        "exec dbg launch c --batch --cwd {WORK} --setup 'export TOKEN=hunter2' -- stalling/mpirun -H n1,n2 -n 3 ./ring-openmpi hunter3"
    );
    let mut desk: Process = cluster.start("desk", &line);
    desk.expect("The start has stalled: ranks 1-2 did not arrive, and nothing came from n2.");
    desk.expect("n2 is slow to answer");
    cluster.ok("login", "touch give-up");
    assert_eq!(desk.finish(), 1);
    assert_has(&desk.seen, "[launcher] | n2 is down");
    assert_has(
        &desk.seen,
        "ended with status 3 when only rank 0 had started; ranks 1-2 did not arrive, and nothing came from n2",
    );

    let log = cluster.desk_ok("dbg logs; dbg logs; cat dbg.log");
    for part in [
        "dbg::launch: started process",
        "relay: runs on login",
        "session: session",
        "agent: rank 0 is process",
        "n2 is down",
    ] {
        assert_has(&log, part);
    }
    assert!(!log.contains("hunter"), "{log}");
    assert_has(&cluster.desk_fails("echo mine >notes; dbg logs -o notes"), "exists already");
    leaves_nothing(&cluster);
}
