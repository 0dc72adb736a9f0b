//! The console on this machine: at a terminal, in scripts, and in the demo.

use crate::support::terminal::Terminal;
use crate::support::{Home, assert_has, at};

fn home_with_ring() -> Home {
    let home = Home::new();
    home.ok("mpicc.openmpi -g -o ring ring.c");
    home
}

#[test]
fn the_demo_plays_through_without_a_terminal_or_gdb() {
    let home = Home::new();
    let played = home.ok("PATH=/absent $(which dbg) demo");
    for part in [
        "[0-3] breakpoint 1 in main at hottest.c:",
        "[0-2] 3\n[3]   0",
        "SIGSEGV (Segmentation fault) in report at hottest.c:",
        "best->name",
    ] {
        assert_has(&played, part);
    }
    home.assert_nothing_left();
    assert_eq!(home.ok("find . -name 'dbg-demo-*'"), "");
}

#[test]
fn the_demo_leads_a_person_to_the_bug() {
    let mut demo = Terminal::start(Home::new().shell("cd /; TMPDIR=/tmp HOME=/ exec dbg demo"));
    for suggested in
        ["> break hottest.c", "> continue", "> print count", "> continue", "> bt", "> print best", "> quit"]
    {
        demo.answer(suggested, "");
    }
    assert!(demo.finish().0);
}

#[test]
fn completion_history_and_ctrl_c_at_a_terminal() {
    let home = home_with_ring();
    let mut console = Terminal::start(home.shell("exec dbg mpirun.openmpi -n 2 ./ring gate"));
    console.answer("dbg [0-1]> ", "conti\t");
    console.expect("[1] | rank 1 waits");
    console.press("\x03");
    console.expect(&format!("paused in main at {}", at("ring.c", "GATE")));
    console.answer("dbg [0-1]> ", "focus 1");
    console.answer("dbg [1]> ", "print rank + 40");
    console.expect("[1] 41");
    console.answer("dbg [1]> ", "continue &");
    console.expect("[1] running");
    console.expect("dbg [1]> ");
    console.press("\x03");
    console.expect("[1] paused in");
    console.answer("dbg [1]> ", "quit");
    assert!(console.finish().0);
    home.assert_nothing_left();

    let mut console = Terminal::start(home.shell(&format!("exec dbg -ex 'until {}' ./ring", at("ring.c", "CALL"))));
    console.answer("dbg [0]> ", "\x1b[A\x1b[A\x1b[A");
    console.expect("[0] 40");
    console.answer("dbg [0]> ", "break rin\t:1");
    console.expect("Breakpoint 1 in mix");
    drop(console);
    home.assert_nothing_left();
}

#[test]
fn stacks_merge_into_one_tree() {
    let home = home_with_ring();
    let (first, call) = (at("ring.c", "FIRST"), at("ring.c", "CALL"));
    let shown = home.ok(&format!("dbg --batch -ex 'break {first}' -ex c -ex 'focus 1' -ex step -ex 'focus all' -ex 'focus 2' -ex next -ex 'focus all' -ex bt mpirun.openmpi -n 4 ./ring"));
    let tree = format!(
        "[0-3]\n    main at {call}\n    ├─ [0-1,3]\n    │      exchange at {first}\n    │      └─ [1]\n    │         #0  mix at ring.c:"
    );
    assert_has(&shown, &tree);
    assert_has(&shown, &format!("    └─ [2]\n       #0  exchange at {}", at("ring.c", "SECOND")));
}

#[test]
fn a_script_goes_on_after_a_failure_and_reports_it_in_its_status() {
    let home = home_with_ring();
    let lines = home.fails("printf '\\xef\\xbb\\xbf# comment\\r\\n\\r\\nprint absent\\r\\nfrobnicate\\nprint 1+1' | dbg --json -ex 'print argc' ./ring | grep -v '^{\"event'; exit ${PIPESTATUS[1]}");
    let replies: Vec<serde_json::Value> = lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert_eq!(
        replies.iter().map(|reply| reply["ok"].as_bool().unwrap()).collect::<Vec<_>>(),
        [true, false, false, true]
    );
    assert_eq!(
        lines.lines().next().unwrap(),
        r#"{"command":"print argc","ok":true,"groups":[{"ranks":"0","text":"1"}]}"#
    );
    assert!(!home.ok("echo 'print 40+2' | dbg --batch ./ring").contains("42"));
    home.assert_nothing_left();
}

#[test]
fn a_slow_rank_holds_back_no_other_and_can_be_given_up() {
    let home = Home::new();
    home.ok("gcc -g -o steps steps.c");
    let until = format!("until {}", at("steps.c", "AFTER"));
    let mut console = Terminal::start(home.shell(&format!("exec dbg -ex '{until}' mpirun.openmpi -n 2 ./steps")));
    // On rank 1, this call never returns.
    console.answer("dbg [0-1]> ", "print (spin(), total + 12)");
    console.expect("[0] 42");
    console.expect("Waiting for the other ranks");
    console.press("\x03");
    console.expect("[1] no answer in time");
    console.answer("dbg [0-1]> ", "print total + rank");
    console.expect("[1] 31");
    console.answer("dbg [0-1]> ", "continue");
    console.expect("[0-1] exited with status 0");
}
