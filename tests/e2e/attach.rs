//! Attaching to jobs that run already.

use crate::support::cluster::Cluster;
use crate::support::process::{Process, fails};
use crate::support::script::Script;
use crate::support::{Home, assert_has, at};

fn wait_at_gate(job: &mut Process, ranks: u32) {
    for rank in 0..ranks {
        job.expect(&format!("rank {rank} waits"));
    }
}

/// Leaves a breakpoint behind, which must not harm the job.
fn inspect(mut dbg: Script, ranks: u32) -> Script {
    assert_has(&dbg.ready(), &format!("[0-{}] paused in main at {}", ranks - 1, at("ring.c", "GATE")));
    assert_eq!(dbg.run("print rank"), (0..ranks).map(|rank| format!("[{rank}] {rank}\n")).collect::<String>());
    dbg.run(&format!("break {}", at("ring.c", "FIRST")));
    dbg
}

#[test]
fn a_job_ends_well_however_often_dbg_attaches_and_however_it_leaves() {
    let home = Home::new();
    for mpi in ["openmpi", "mpich"] {
        home.ok(&format!("rm -f gate; mpicc.{mpi} -g -o attached-ring ring.c"));
        let mut job = Process::start(home.shell(&format!("exec mpirun.{mpi} -n 3 ./attached-ring gate")));
        wait_at_gate(&mut job, 3);
        let by_pid = format!("attach --pid {}", job.pid());
        for (target, commands) in [
            (by_pid.as_str(), &["quit"][..]),
            ("attach --name attached-ring", &["detach"]),
            ("attach --name ./attached-ring", &["continue &"]),
            (&by_pid, &["watch rank", "next &", "pause", "continue &", "detach"]),
        ] {
            let mut dbg = inspect(home.dbg(target), 3);
            commands.iter().for_each(|command| drop(dbg.run(command)));
            assert_eq!(dbg.process.finish(), 0, "{}", dbg.process.seen);
        }
        let mut dbg = inspect(home.dbg(&by_pid), 3);
        assert_has(&dbg.ask("restart")["error"].to_string(), "did not start this job");
        dbg.process.signal(rustix::process::Signal::KILL);

        home.ok("touch gate");
        assert_eq!(job.wait(), 0, "{}", job.seen);
        assert_has(&job.seen, "rank 2 got 507473");
        // The next run removes the card of the one that was killed.
        home.ok("dbg --batch /bin/true");
        home.assert_nothing_left();
    }
}

#[test]
fn an_attached_process_may_end() {
    let home = Home::new();
    let mut cat = Process::start(home.shell("exec cat"));
    cat.send("runs");
    let mut dbg = home.dbg(&format!("attach --pid {}", cat.expect("runs").pid()));
    dbg.run("continue &");
    assert_eq!(cat.finish(), 0);
    assert_eq!(dbg.run("wait"), "[0] exited with status 0\n");
    assert_eq!(dbg.process.finish(), 0);
    home.assert_nothing_left();
}

#[test]
fn a_refusal_names_its_cause() {
    let home = Home::new();
    let mut traced = Process::start(home.shell("exec strace -o /dev/null sh -c 'echo $$ runs; exec cat'"));
    let pid = traced.expect("runs").seen.replace(" runs\n", "");
    assert_has(&home.fails(&format!("dbg attach --pid {pid}")), "Another tracer has it: strace");
    assert_has(&home.fails("dbg attach --pid 4194304"), "there is no process 4194304");
    assert_has(&home.fails("dbg attach --name absent-program"), "is named absent-program");
    assert_has(&home.fails("dbg attach --job 'a b'"), "is not a job's id");
    assert_eq!(traced.finish(), 0);
    home.assert_nothing_left();
}

#[test]
#[ignore = "needs the test cluster"]
fn a_slurm_job_that_holds_every_cpu() {
    let cluster = Cluster::with_profile("login");
    for launcher in ["srun --mpi=pmix -c 16 ./ring-openmpi", "mpiexec.mpich ./ring-mpich"] {
        let line = format!("rm -f gate; exec salloc -N2 --ntasks-per-node 2 -c 16 --exclusive {launcher} gate");
        let mut job = cluster.start("login", &line);
        wait_at_gate(&mut job, 4);
        let id = cluster.ok("login", "squeue --me -h -o %A").trim().to_owned();
        let on_login = cluster.on("login", &format!("exec dbg --json attach --job {id}"));
        assert_eq!(inspect(Script::start(on_login), 4).process.finish(), 0);
        let mut desk = inspect(cluster.dbg(&format!("attach --profile c --job {id}")), 4);
        assert_has(&desk.run("ranks"), "[2-3] n2 ");
        assert_eq!(desk.process.finish(), 0);
        cluster.ok("login", "touch gate");
        assert_eq!(job.wait(), 0, "{}", job.seen);
        assert_has(&job.seen, "rank 2 got 507473");
        cluster.until_silent("login", "squeue --me -h");
    }
    let array = "rm gate; sbatch --parsable --array 1-2 -N2 -o task-%a --wrap 'srun --mpi=pmix ./ring-openmpi gate'";
    let id = cluster.ok("login", array);
    cluster.until_silent("login", "[[ $(grep -sc waits task-1) == 2 ]] || echo 'the task has not started'");
    assert_has(
        &cluster.desk_ok(&format!("dbg attach --profile c --job {}_1 --batch --ex ranks", id.trim())),
        "[1] n2 ",
    );
    cluster.ok("login", "scancel --me");
    assert_has(&cluster.desk_fails("dbg attach --profile c --job 99999"), "knows a job 99999");
    assert_has(&fails(cluster.on("login", "dbg attach --pid 1")), "It belongs to another user");
    cluster.desk_ok("dbg logout c");
    cluster.assert_nothing_left("alice");
}

#[test]
#[ignore = "needs the test cluster"]
fn a_pbs_job_from_outside_and_inside() {
    let cluster = Cluster::with_profile("login");
    let line = "rm -f gate; id=${PBS_JOBID%%.*}; echo $id >qstat-job; mkdir -p ~/batch/$id; echo R >~/batch/$id/state; cp $PBS_NODEFILE nodes; exec mpirun --hostfile nodes -n 8 ./ring-openmpi gate";
    let mut job = cluster.start("pbs", line);
    wait_at_gate(&mut job, 8);
    for (host, setting) in
        [("login", "PATH=$PWD/schedulers:$PATH"), ("n1", "PBS_JOBID=$(<qstat-job).pbs PBS_NODEFILE=nodes")]
    {
        let attach = cluster.on(host, &format!("{setting} exec dbg --json attach --job $(<qstat-job)"));
        let mut dbg = inspect(Script::start(attach), 8);
        assert_has(&dbg.run("ranks"), "[4-7] n2 ");
        assert_eq!(dbg.process.finish(), 0);
    }
    cluster.ok("login", "touch gate");
    assert_eq!(job.wait(), 0, "{}", job.seen);
    assert_has(&job.seen, "rank 5 got 401200");
    cluster.desk_ok("dbg logout c");
    cluster.assert_nothing_left("alice");
}
