//! Runs the sessions in tests/scenarios, on this machine with each engine, through connect-back, and with cuda-gdb on host code.
//!
//! | Line | Meaning |
//! |---|---|
//! | `$ LINE` | Runs a shell line, to build a program. |
//! | `settle SECONDS` | Sets the settling time of the next session. |
//! | `debug WORDS` | Starts a session. |
//! | `> COMMAND` | Gives a command. It must succeed, unless `!` follows. |
//! | `[RANKS] TEXT` | Just these ranks answer this. If one group is listed, all must be. |
//! | `! TEXT`, `says TEXT`, `displays TEXT` | The error, the note about the job, the first display. |
//! | `? WHY` | The command may fail, as it does with some engines. |
//! | `output RANK TEXT` | The rank has printed this. |
//!
//! A text may be part of a longer one, `*` stands for anything, and ` | ` for a line's end.
//! `FILE:@MARKER` is a marked line; `@@MARKER` is its number in steps.c; `@LONG` makes a condition long.

use std::process::Command;

use serde_json::Value;
use wildmatch::WildMatch;

use crate::support::cluster::Cluster;
use crate::support::process::{Process, succeeds};
use crate::support::script::{Script, groups};
use crate::support::{Home, at, fixture, line};

macro_rules! scenarios {
    ($($name:ident),*) => {$(
        mod $name {
            #[test]
            fn local() {
                super::local(stringify!($name), "");
            }

            #[test]
            fn under_gdb() {
                super::local(stringify!($name), "--engine gdb");
            }

            #[test]
            #[ignore = "needs the test cluster"]
            fn connect_back() {
                super::connect_back(stringify!($name));
            }
        }
    )*};
}

scenarios!(arrays, breakpoints, builds, data, faults, hosts, stepping, threads);

#[test]
fn mishaps() {
    local("mishaps", "");
}

/// The others need Python, which conda-forge's cuda-gdb lacks, or threads numbered in the order of their creation.
#[test]
#[ignore = "needs tests/install-tools"]
fn conda_cuda_gdb_on_host_code() {
    for name in ["breakpoints", "builds", "faults", "stepping"] {
        local(name, &format!("--debugger {}/bin/cuda-gdb", crate::support::tool("cuda")));
    }
}

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn kernels_on_a_gpu() {
    local("kernels", "");
}

fn local(name: &str, options: &str) {
    let home = Home::new();
    play(name, |line| home.shell(line), |client, job| (home.dbg(&format!("{options} {client} {job}")), None));
    home.assert_nothing_left();
}

fn connect_back(name: &str) {
    let cluster = Cluster::with_profile("login");
    cluster.ok("n1", &format!("rm -rf {name}; mkdir {name}; cp *.c *.cpp *.f90 *.py {name}"));
    let shell = |line: &str| cluster.on("n1", &format!("cd {name}; {line}"));
    play(name, shell, |client, job| {
        let job = Process::start(shell(&format!("exec dbg --connect {job}")));
        (cluster.dbg(&format!("listen c --accept {client}")), Some(job))
    });
    cluster.desk_ok("dbg logout c");
    cluster.assert_nothing_left("alice");
}

fn play(name: &str, shell: impl Fn(&str) -> Command, start: impl Fn(&str, &str) -> (Script, Option<Process>)) {
    let text = std::fs::read_to_string(fixture(&format!("scenarios/{name}.txt"))).unwrap();
    for block in text.split("\n\n") {
        let mut lines = block.lines().filter(|line| !line.starts_with('#')).map(expand).peekable();
        let mut client = String::new();
        let (mut desk, job) = loop {
            let line = lines.next().expect("a block has a `debug` line");
            match line.split_once(' ').unwrap() {
                ("$", build) => drop(succeeds(shell(build))),
                ("settle", seconds) => client = format!("--settle {seconds}"),
                ("debug", words) => {
                    println!("{line}");
                    break start(&client, words);
                }
                _ => panic!("{line}"),
            }
        };
        let mut reply = desk.event(|event| event["event"] == "ready");
        loop {
            let expected: Vec<_> = std::iter::from_fn(|| lines.next_if(|line| !line.starts_with('>'))).collect();
            check(&mut desk, &reply, &expected);
            let Some(command) = lines.next() else { break };
            reply = desk.ask(&command[2..]);
        }
        desk.process.finish();
        job.map(|mut job| job.wait());
    }
}

fn check(desk: &mut Script, reply: &Value, expected: &[String]) {
    let fits = |text: &str, pattern: &str| WildMatch::new(&format!("*{pattern}*")).matches(&text.replace('\n', " | "));
    let (shown, mut listed) = (groups(reply), 0);
    if expected.first().is_some_and(|line| line.starts_with('?')) {
        return;
    }
    assert_eq!(reply["ok"] == false, expected.iter().any(|line| line.starts_with('!')), "{reply}");
    for line in expected {
        let (kind, pattern) = line.split_once(' ').unwrap();
        let holds = match kind {
            "!" => reply["error"].as_str().is_some_and(|error| fits(error, pattern)),
            "says" => reply["text"].as_str().is_some_and(|text| fits(text, pattern)),
            "displays" => reply["displays"][0]["groups"][0]["text"] == pattern,
            "output" => {
                let (rank, pattern) = pattern.split_once(' ').unwrap();
                while !fits(&desk.output(rank), pattern) {
                    desk.next();
                }
                true
            }
            _ => {
                listed += 1;
                shown.lines().filter_map(|group| group.strip_prefix(kind)).any(|text| fits(text, pattern))
            }
        };
        assert!(holds, "expected {line}\nbut got {reply}");
    }
    assert!(listed == 0 || listed == shown.lines().count(), "further groups in {reply}");
}

fn expand(text: &str) -> String {
    let word = |word: &str| {
        if let Some(marker) = word.strip_prefix("@@") {
            return line("steps.c", marker).to_string();
        }
        if word == "@LONG" {
            return "&& n < 99 ".repeat(150);
        }
        let mut parts = word.split(":@");
        let first = parts.next().unwrap().to_owned();
        parts.fold(first, |before, after| {
            let (lead, file) = before.split_at(before.rfind(['*', '/', ',']).map_or(0, |at| at + 1));
            let (marker, rest) = after.split_at(
                after.find(|letter: char| !letter.is_ascii_uppercase() && letter != '_').unwrap_or(after.len()),
            );
            format!("{lead}{}{rest}", at(file, marker))
        })
    };
    text.split(' ').map(word).collect::<Vec<_>>().join(" ").trim_end().to_owned()
}
