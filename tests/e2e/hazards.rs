//! What makes tracing hard, on the native engine.

use crate::support::process::Process;
use crate::support::script::Script;
use crate::support::{Home, assert_has, at, eventually};

const NEVER: &str = "hits 1000000";

fn home() -> Home {
    let home = Home::new();
    home.ok("gcc -g -pthread -o hazards hazards.c");
    home
}

fn survives(mut dbg: Script) {
    assert_has(&dbg.run("continue"), "exited with status 0");
    assert_has(&dbg.output("0"), "survived");
}

#[test]
fn hit_counts_are_exact() {
    let home = home();
    for (hazard, count) in [
        ("threads", 2000),
        ("timers", 2000),
        ("queued", 2000),
        ("children", 2000),
        ("waits", 250),
        ("leader", 250),
        ("exec", 2000),
    ] {
        let mut dbg = home.dbg(&format!("./hazards {hazard}"));
        dbg.run("handle SIG34 nostop");
        // The first instruction of the line can be emulated, and this one has to be stepped.
        let listing = dbg.run("x/9i hit");
        let store = listing.split(" | ").find(|line| line.contains("%fs:")).unwrap().split_whitespace().next().unwrap();
        for command in [
            format!("break hit {NEVER}"),
            format!("break *{store} {NEVER} if round % 10 == 0"),
            "dprintf hit,\"%ld\\n\",round".into(),
            "break puts".into(),
        ] {
            dbg.run(&command);
        }
        assert_has(&dbg.run("continue"), "breakpoint 4");
        let listed = dbg.run("info breakpoints");
        for (id, count) in [(1, count), (2, count / 10)] {
            assert_has(
                listed.lines().find(|line| line.contains(&format!("Breakpoint {id}"))).unwrap(),
                &format!("hit {count} times"),
            );
        }
        assert_eq!(dbg.output("0").lines().count(), count, "{hazard}");
        survives(dbg);
    }
}

#[test]
fn threads_that_hit_at_once_each_stop_and_a_deleted_trap_is_forgotten() {
    let home = home();
    let mut dbg = home.dbg("./hazards threads");
    dbg.run("break hit if round == 100");
    let threads: std::collections::BTreeSet<_> = (0..7).map(|_| dbg.run("continue")).collect();
    assert_eq!(threads.len(), 7, "{threads:?}");
    assert_eq!([dbg.run("print own"), dbg.run("print (int) own")], ["[0] 99\n"; 2]);
    dbg.run("delete");
    survives(dbg);
}

#[test]
fn steps_go_on_under_signals_and_while_other_threads_run() {
    let home = home();
    for (hazard, marker) in [("timers", "TICKING"), ("partner", "PARTNER")] {
        let mut dbg = home.dbg(&format!("./hazards {hazard}"));
        dbg.run(&format!("until {}", at("hazards.c", marker)));
        (0..3).for_each(|_| assert_has(&dbg.run("stepi"), "in main"));
        assert_has(&dbg.run("next"), "HAZARD(");
        survives(dbg);
    }
}

#[test]
fn a_new_thread_is_watched() {
    let home = home();
    let mut dbg = home.dbg("./hazards watch");
    dbg.run("watch watched");
    assert_has(&dbg.run("continue"), "thread 2: watchpoint 1 in write_watched");
    survives(dbg);
}

#[test]
fn stacks_lead_through_handlers_the_kernel_s_library_and_bad_calls() {
    let home = home();
    let mut dbg = home.dbg("./hazards handler");
    dbg.run("break hit");
    dbg.run("continue");
    let stack = dbg.run("bt");
    assert_has(&stack, "<signal handler called>");
    assert_has(&stack, &format!("main at {}", at("hazards.c", "RAISE")));

    let mut dbg = home.dbg("./hazards null");
    assert_has(&dbg.run("continue"), &format!("in main at {}", at("hazards.c", "NULL")));

    let mut dbg = home.dbg("./hazards clock");
    dbg.run(&format!("until {}", at("hazards.c", "CLOCK")));
    eventually(|| {
        dbg.run("continue &");
        assert_has(&dbg.run("pause"), &at("hazards.c", "CLOCK"));
        assert_eq!(dbg.run("print (long) argc"), "[0] 2\n");
        Some(dbg.run("bt")).filter(|stack| !stack.contains("vdso"))
    });
}

#[test]
fn a_library_gets_its_traps_at_each_load_and_its_successor_none() {
    let home = home();
    for name in ["plugin", "other"] {
        home.ok(&format!(
            "echo 'int {name}(int n) {{ return n; }}' >{name}.c; gcc -g -shared -fPIC -o {name}.so {name}.c"
        ));
    }
    let mut dbg = home.dbg("./hazards reload");
    dbg.run("break plugin");
    for round in [0, 2] {
        assert_has(&dbg.run("continue"), "breakpoint 1 in plugin");
        assert_eq!(dbg.run("print n"), format!("[0] {round}\n"));
    }
    survives(dbg);

    // With MPI, the loader is not followed. Either way, `other` is loaded where `plugin` was.
    for compiler in ["gcc", "mpicc.mpich -Wl,--no-as-needed"] {
        home.ok(&format!("{compiler} -g -pthread -o hazards hazards.c"));
        let mut dbg = home.dbg("./hazards reload");
        for command in ["tbreak plugin", "continue", "stepi", "break", "continue"] {
            dbg.run(command);
        }
        assert_eq!(dbg.run("print n"), "[0] 2\n");
        for command in ["delete", "tbreak dlsym", "continue", "finish", "step", "next", "next"] {
            assert!(!dbg.run(command).contains("SIG"));
        }
        survives(dbg);
    }
}

#[test]
fn a_condition_s_call_costs_other_threads_no_hit_and_can_be_paused() {
    let home = home();
    let mut dbg = home.dbg("./hazards children");
    dbg.run(&format!("break hit {NEVER} if same(round) % 10 == 0"));
    dbg.run("break puts");
    dbg.run("continue");
    assert_has(&dbg.run("info breakpoints"), "hit 200 times");
    survives(dbg);

    let mut dbg = home.dbg("./hazards threads");
    dbg.run("break hit if (int) puts(\"calling\") + (int) fflush(0) + (int) pause()");
    dbg.run("continue &");
    dbg.event(|event| event["text"] == "calling\n");
    assert_has(&dbg.ask("pause").to_string(), "error in hit");
}

#[test]
fn a_call_that_has_stopped_has_its_whole_stack() {
    let home = home();
    let mut dbg = home.dbg("./hazards threads");
    dbg.run("break same");
    assert_eq!(dbg.ask("print same(1)")["ok"], false);
    assert_has(&dbg.run("bt"), "#1  main at");
}

#[test]
fn an_array_of_any_claimed_size_is_only_large() {
    let home = home();
    let mut dbg = home.dbg("./hazards unsized");
    dbg.run("until sized_later");
    (1..=4).for_each(|word| drop(dbg.run(&format!("set var ((long *) $rbp)[-{word}] = 0x4000000000000000"))));
    assert_has(&dbg.run("info locals"), "text = <large");
}

fn pid_of_rank(dbg: &mut Script) -> String {
    dbg.run("print (int) getpid()")[4..].trim().into()
}

#[test]
fn a_scheduler_can_suspend_a_running_rank() {
    let home = home();
    let mut dbg = home.dbg("./hazards endless");
    let pid = pid_of_rank(&mut dbg);
    dbg.run("continue &");
    dbg.event(|event| event["text"] == "started\n");
    home.ok(&format!("kill -STOP {pid}"));
    eventually(|| {
        Some(home.ok(&format!("grep -h State /proc/{pid}/task/*/status"))).filter(|states| states.contains("R ("))
    });
    home.ok(&format!("touch enough; kill -CONT {pid}"));
    assert_has(&dbg.run("wait"), "exited with status 0");
}

#[test]
fn a_job_that_is_let_go_has_no_trap_left() {
    let home = home();
    for ending in ["detach", "client", "agent"].repeat(3) {
        let mut job = Process::start(home.shell("rm -f enough; echo $$; exec ./hazards endless"));
        let pid = job.next_line().unwrap().1.trim().to_owned();
        job.next_line();
        let mut dbg = home.dbg(&format!("attach --pid {pid}"));
        for command in ["break hit if round < 0", "watch calls if calls < 0", "continue &"] {
            dbg.run(command);
        }
        let tracer = format!("sed -n 's/TracerPid:\\s*//p' /proc/{pid}/status");
        match ending {
            "detach" => dbg.run("detach"),
            "client" => home.ok(&format!("kill {}", dbg.process.pid())),
            _ => home.ok(&format!("kill $({tracer})")),
        };
        eventually(|| Some(home.ok(&tracer)).filter(|tracer| tracer != "0\n"));
        home.ok("touch enough");
        assert_eq!(job.next_line().unwrap().1, "survived\n", "{ending}");
    }
}

#[test]
fn ranks_can_call_a_collective_together_and_keep_their_own_variables() {
    let home = Home::new();
    home.ok("mpicc.mpich -g -o ring ring.c");
    let mut dbg = home.dbg("mpirun.mpich -n 3 ./ring");
    dbg.run(&format!("until {}", at("ring.c", "FIRST")));
    dbg.run("print $mine = rank");
    assert_eq!(dbg.run("print $mine + 1"), "[0] 1\n[1] 2\n[2] 3\n");
    assert_eq!(dbg.run("print exchange(rank, size) > 0"), "[0-2] 1\n");
}

#[test]
fn without_gdb_only_its_expressions_are_missing() {
    let home = Home::new();
    home.ok("g++ -g -o keyed keyed.cpp");
    let mut dbg = Script::start(home.shell("PATH=/absent exec $(which dbg) --json ./keyed"));
    dbg.run(&format!("until {}", at("keyed.cpp", "ODD")));
    assert_has(&dbg.run("info locals"), "bits = <needs gdb> | none = std::map with 0 elements");
    assert_has(&dbg.ask("print bits").to_string(), "gdb was not found");
}

#[test]
fn a_call_in_a_blocked_thread_leaves_its_system_call_as_it_was() {
    let home = home();
    home.ok("mkfifo fifo");
    let mut dbg = home.dbg("./hazards blocked");
    eventually(|| {
        dbg.run("continue &");
        Some(dbg.run("pause")).filter(|stop| !stop.contains("inside read"))
    });
    assert_eq!(dbg.run("print same(7)"), "[0] 7\n");
    home.ok("echo >fifo");
    survives(dbg);
}

#[test]
fn steps_keep_to_their_frame_in_a_recursion() {
    let home = Home::new();
    home.ok("gcc -g -o walk walk.c");
    let mut dbg = home.dbg("./walk 1 2");
    for command in ["until factorial", "next", "next"] {
        dbg.run(command);
    }
    assert_eq!([dbg.run("print n"), dbg.run("print rest")], ["[0] 5\n", "[0] 24\n"]);
    for command in ["restart", "tbreak factorial if n == 4", "continue"] {
        dbg.run(command);
    }
    assert_has(&dbg.run("finish"), "returned 24");
}

#[test]
fn a_step_leads_into_a_library_whose_function_is_not_bound_yet() {
    let home = Home::new();
    home.ok("echo 'int far(int n) { return n; }' >far.c; gcc -g -shared -fPIC -o libfar.so far.c");
    home.ok("echo 'int far(int); int main() { return far(0); }' >near.c; gcc -g -o near near.c -L. -lfar -Wl,-z,lazy,-rpath,$PWD");
    assert_has(&home.dbg("./near").run("step"), "in far at far.c:1");
}

#[test]
fn ranks_at_different_addresses_share_the_node_s_gdb() {
    let home = Home::new();
    home.ok("gcc -g -o steps steps.c");
    let mut dbg = home.dbg("--aslr mpirun.openmpi -n 3 ./steps");
    dbg.run("until square");
    dbg.run("up");
    assert_eq!(dbg.run("print (long) point.x + square(rank)"), "[0] 0\n[1] 2\n[2] 6\n");
}
