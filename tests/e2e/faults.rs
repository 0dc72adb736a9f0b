//! Links that are cut, and parts that die.

use std::time::{Duration, Instant};

use crate::support::cluster::Cluster;
use crate::support::oddity::Oddity;
use crate::support::process::Process;
use crate::support::script::{Script, groups};
use crate::support::terminal::Terminal;
use crate::support::{Home, assert_has, at};

const TWO_RANKS: &str = "exec dbg --connect mpirun -H n1,n2 -n 2 ./ring-openmpi";

fn stopped(cluster: &Cluster, line: &str) -> (Process, Script) {
    let (job, mut desk) = (cluster.start("n1", line), cluster.dbg("listen c --accept --settle 2"));
    desk.run(&format!("break {}", at("ring.c", "FIRST")));
    desk.run("continue");
    (job, desk)
}

/// Of the user's processes on a host, those whose command line has this word.
fn signal(cluster: &Cluster, host: &str, word: &str, name: &str) {
    cluster.ok(host, &format!("kill -{name} $(pgrep -u alice -f '^[^ ]*dbg {word}')"));
}

#[test]
#[ignore = "needs the test cluster"]
fn a_cut_is_shown_and_mended_and_a_command_in_flight_runs_once() {
    let cluster = Cluster::with_profile("login");
    let (mut job, mut desk) = stopped(&cluster, TWO_RANKS);
    desk.run("focus 0");
    let start = Instant::now();
    cluster.control(&["cut"]);
    desk.process.send("print seed = seed + 1");
    desk.notice("The link to the job is cut");
    assert!(start.elapsed() < Duration::from_secs(15));
    cluster.control(&["mend"]);
    assert_eq!(groups(&desk.reply()), "[0] 8\n");
    desk.notice("is back");

    // The command gets through, and its answer is lost with the relay or the login.
    for (host, part, value) in [("login", "__relay", 9), ("desk", "__hold", 10)] {
        cluster.control(&["delay", "600"]);
        desk.process.send("print seed = seed + 1");
        std::thread::sleep(Duration::from_millis(450));
        signal(&cluster, host, part, "KILL");
        cluster.control(&["delay", "0"]);
        assert_eq!(groups(&desk.reply()), format!("[0] {value}\n"));
        assert_eq!(desk.run("print seed"), format!("[0] {value}\n"));
    }
    desk.run("focus all");
    assert_has(&desk.run("info breakpoints"), &at("ring.c", "FIRST"));
    assert_eq!(desk.run("continue"), "[0-1] exited with status 0\n");
    assert_eq!((desk.process.finish(), job.wait()), (0, 0));
    cluster.desk_ok("dbg logout c; dbg profile test c");
    cluster.ok("login", "dbg --batch /bin/true");
    cluster.desk_ok("dbg logout c");
    cluster.assert_nothing_left("alice");
}

#[test]
#[ignore = "needs the test cluster"]
fn a_login_that_needs_a_code_is_waited_for_and_missed_output_comes() {
    let cluster = Cluster::take();
    let log_in = || {
        let mut test = cluster.terminal("desk", "exec dbg profile test c");
        cluster.answer_with_code(&mut test);
        test.answer("Remember", "no");
        assert!(test.finish().0);
    };
    cluster.desk_ok("dbg profile add c --host login-otp");
    log_in();
    let (mut job, mut desk) =
        (cluster.start("n1", &format!("rm -f gate; {TWO_RANKS} gate")), cluster.dbg("listen c --accept"));
    desk.run(&format!("break {}", at("ring.c", "FIRST")));
    desk.run("continue &");
    job.expect("rank 0 waits").expect("rank 1 waits");
    signal(&cluster, "desk", "__hold", "KILL");
    desk.notice("It rejoins after `dbg profile test c` in another terminal");
    cluster.ok("login", "touch gate");
    log_in();
    assert_has(&desk.run("wait"), "[0-1] breakpoint 1 in exchange");
    assert_eq!(desk.output("1"), "rank 1 waits\n");
    assert_eq!((desk.process.finish(), job.wait()), (0, 0));
}

#[test]
#[ignore = "needs the test cluster"]
fn a_lost_agent_costs_only_its_own_ranks() {
    let cluster = Cluster::with_profile("login");
    let (mut job, mut desk) = stopped(&cluster, TWO_RANKS);
    signal(&cluster, "n2", "__agent", "STOP");
    assert_eq!(groups(&desk.ask("print seed")), "[0] 7\n[1] n2 does not answer\n");
    desk.notice("dbg's agent on n2 does not answer");
    signal(&cluster, "n2", "__agent", "CONT");
    desk.notice("dbg's agent on n2 answers again");
    assert_eq!(desk.run("print seed"), "[0] 7\n[1] 17\n");
    signal(&cluster, "n2", "__agent", "TERM");
    desk.event(|event| event["event"] == "stopped" && groups(event).starts_with("[1] "));
    assert_has(&desk.run("print seed"), "[0] 7\n[1] ");
    desk.run("quit");
    job.wait();
    cluster.desk_ok("dbg logout c");
    cluster.assert_nothing_left("alice");
}

#[test]
#[ignore = "needs the test cluster"]
fn scancel_leaves_nothing_even_of_ranks_that_ignore_signals() {
    let cluster = Cluster::with_profile("login");
    let line = "exec salloc -N2 --ntasks-per-node 1 dbg --connect srun --mpi=pmix env --ignore-signal=TERM,INT,HUP ./ring-openmpi";
    let (mut job, mut desk) = (cluster.start("login", line), cluster.dbg("listen c --accept"));
    desk.run("next");
    cluster.ok("login", "scancel --me");
    desk.event(|event| event["text"].as_str().is_some_and(|text| text.contains("The job has ended")));
    desk.process.finish();
    job.wait();
    cluster.until_silent("login", "squeue --me -h");
    cluster.desk_ok("dbg logout c");
    cluster.assert_nothing_left("alice");
}

#[test]
#[ignore = "needs the test cluster"]
fn a_gigabyte_of_output_delays_no_pause_and_takes_no_memory() {
    let cluster = Cluster::with_profile("login");
    cluster.control(&["delay", "100"]);
    let flood = "sh -c 'yes $(printf %0999d 0) | head -c 1000000000; exec cat gate'";
    let mut job = cluster.start("n1", &format!("rm -f gate; mkfifo gate; dbg --connect --program yes {flood} | wc -c"));
    let mut desk = cluster.dbg("listen c --accept");
    desk.run("handle SIGPIPE nostop pass");
    desk.run("continue &");
    desk.notice("bytes of output are left out here");
    let before = desk.events.len();
    desk.run("pause");
    // What is on its way is a window's worth, and not all that the job has kept.
    assert!(desk.events.len() - before < 2000, "{} lines came first", desk.events.len() - before);
    desk.run("continue");
    let peaks = cluster.ok("n1", "for p in $(pgrep -x dbg); do grep RssAnon /proc/$p/status; done");
    assert!(
        peaks.lines().all(|line| line.split_whitespace().nth(1).unwrap().parse::<u32>().unwrap() < 64 << 10),
        "{peaks}"
    );
    cluster.ok("n1", ": >gate; rm gate");
    desk.process.finish();
    job.expect("1000000000\n");
}

#[test]
#[ignore = "needs the test cluster"]
fn a_gdb_that_hangs_costs_only_its_own_rank_and_is_not_left_behind() {
    let cluster = Cluster::with_profile("login");
    let (mut job, mut desk) = stopped(&cluster, &TWO_RANKS.replace("--connect", "--connect --engine gdb"));
    let signal = |name| cluster.ok("n2", &format!("kill -{name} $(pgrep -u alice -x gdb)"));
    signal("STOP");
    assert_eq!(groups(&desk.ask("print seed")), "[0] 7\n[1] no answer in time\n");
    signal("CONT");
    assert_eq!(desk.run("print seed"), "[0] 7\n[1] 17\n");
    signal("STOP");
    desk.run("focus 0");
    assert_has(&desk.run("next"), "[0] stopped in exchange");
    desk.run("quit");
    assert_eq!(job.wait(), 0);
    cluster.desk_ok("dbg logout c");
    cluster.assert_nothing_left("alice");
}

#[test]
#[ignore = "needs the test cluster"]
fn a_node_that_drops_off_the_network_is_named_and_the_others_stay_usable() {
    let cluster = Cluster::with_profile("login");
    let (mut job, mut desk) = stopped(&cluster, TWO_RANKS);
    let chains = ["input", "output"]
        .map(|hook| format!("add chain inet odd {hook} {{ type filter hook {hook} priority 0; policy drop; }}"));
    let firewall = Oddity::new(
        &cluster,
        "n2",
        &format!("nft 'add table inet odd; {}'", chains.join("; ")),
        "nft delete table inet odd",
    );
    desk.notice("dbg's agent on n2 does not answer");
    assert_eq!(groups(&desk.ask("print seed")), "[0] 7\n[1] n2 does not answer\n");
    assert_has(&groups(&desk.ask("next")), "[0] stopped in exchange");
    drop(firewall);
    desk.notice("dbg's agent on n2 answers again");
    assert_eq!(desk.run("print seed"), "[0] 7\n[1] 17\n");
    assert_eq!(desk.run("continue"), "[0-1] exited with status 0\n");
    // Two of the script's commands have failed on a rank.
    assert_eq!((desk.process.finish(), job.wait()), (1, 0));
}

#[test]
#[ignore = "needs the test cluster"]
fn ctrl_c_in_the_job_leaves_nothing_at_any_stage() {
    let cluster = Cluster::with_profile("login");
    cluster.ok(
        "login",
        "rm -f gate; printf '#!/bin/sh\\necho slow\\nexec cat fifo\\n' >slow; chmod +x slow; rm -f fifo; mkfifo fifo",
    );
    for stage in ["waiting", "starting", "stopped", "running"] {
        let wrapper = if stage == "starting" { "--program ring-openmpi" } else { "" };
        let program = if stage == "starting" { "./slow" } else { "./ring-openmpi gate" };
        let mut job = cluster.terminal("n1", &format!("exec dbg --connect {wrapper} mpirun -H n1,n2 -n 2 {program}"));
        job.expect("waiting for a desktop");
        let mut desk = (stage != "waiting").then(|| cluster.dbg("listen c --accept"));
        match (stage, &mut desk) {
            ("starting", _) => drop(job.expect("slow")),
            ("stopped", Some(desk)) => drop(desk.ready()),
            ("running", Some(desk)) => drop((desk.run("continue &"), job.expect("waits"))),
            _ => {}
        }
        job.press("\x03");
        assert!(!job.finish().0, "{stage}");
        desk.iter_mut().for_each(|desk| _ = desk.process.finish());
        cluster.desk_ok("dbg logout c");
        cluster.assert_nothing_left("alice");
    }
}

#[test]
#[ignore = "needs the test cluster"]
fn the_wall_time_limit_leaves_nothing() {
    let cluster = Cluster::with_profile("login");
    let line = "#!/bin/sh\nexec dbg --connect srun --mpi=pmix ./ring-openmpi";
    let id = cluster.ok("login", &format!("echo '{line}' | sbatch --parsable -N2 --ntasks-per-node 1 -t 10"));
    let mut desk = cluster.dbg("listen c --accept");
    desk.run("next");
    cluster.ok("login --user root", &format!("scontrol update JobId={} EndTime=now+1", id.trim()));
    desk.event(|event| {
        event["error"] == "the job was ended by SIGTERM" || event.to_string().contains("The job has ended")
    });
    desk.process.finish();
    cluster.until_silent("login", "squeue --me -h");
    assert_has(&cluster.ok("login", &format!("scontrol show job {}", id.trim())), "JobState=TIMEOUT");
    cluster.desk_ok("dbg logout c");
    cluster.assert_nothing_left("alice");
}

#[test]
fn an_agent_that_hangs_while_the_job_starts_is_named() {
    let home = Home::new();
    let stop = r#"system("kill -STOP $(sed -n 's/Tgid://p' /proc/$(awk '/TracerPid/ {print $2}' /proc/$PPID/status)/status | tee agent)");"#;
    let source =
        format!("#include <stdlib.h>\n__attribute__((constructor)) void early(void) {{ {stop} }}\nint main() {{}}");
    std::fs::write(home.path().join("early.c"), source).unwrap();
    home.ok("gcc -g -o early early.c");
    let mut dbg = home.dbg("./early");
    dbg.notice("did not reach the main program");
    home.ok("kill -CONT $(cat agent)");
    assert_has(&dbg.ready(), "stopped in main");
}

#[test]
#[ignore = "needs the test cluster"]
fn ctrl_c_ends_a_wait_for_a_source_file_while_the_link_is_cut() {
    let cluster = Cluster::with_profile("login");
    cluster.desk_ok("rm -rf ~/.cache/dbg");
    let (mut job, mut desk) = stopped(&cluster, TWO_RANKS);
    cluster.control(&["cut"]);
    desk.notice("The link to the job is cut");
    desk.process.send("list");
    // Between commands, it ends a script too, but without these words.
    std::thread::sleep(Duration::from_secs(1));
    signal(&cluster, "desk", "--json", "INT");
    assert_has(&desk.reply().to_string(), "the link is cut");
    cluster.control(&["mend"]);
    cluster.desk_ok("dbg listen c --accept --batch --ex quit");
    assert_eq!(job.wait(), 0);
}

#[test]
fn a_launcher_that_has_to_be_killed_leaves_no_helper() {
    let home = Home::new();
    home.ok("gcc -g -o steps steps.c; mkdir stubborn; mkfifo held");
    let launcher = "#!/bin/sh\ntrap '' TERM\nsleep 999 >held &\nmpirun.mpich \"$@\"\nwait\n";
    std::fs::write(home.path().join("stubborn/mpirun"), launcher).unwrap();
    // `cat` ends when the helper does.
    home.ok("chmod +x stubborn/mpirun; timeout 60 cat held & dbg --batch stubborn/mpirun -n 1 ./steps; wait $!");
}

#[test]
fn nothing_of_a_program_runs_if_its_debugger_is_missing() {
    let home = Home::new();
    home.ok("echo 'int main() { return !fopen(\"ran\", \"w\"); }' | gcc -w -g -include stdio.h -o hasty -x c -");
    let line = "dbg --batch --debugger own-gdb mpirun.openmpi -n 4 ./hasty";
    assert_has(&home.fails(line), "own-gdb was not found");
    home.ok("test ! -e ran");
}

#[test]
fn a_restart_that_stalls_can_be_interrupted() {
    let home = Home::new();
    home.ok("gcc -g -o steps steps.c; printf '#!/bin/sh\\n[ -e once ] && { echo stalls; exec sleep 999; }\\ntouch once; exec \"$@\"\\n' >slow; chmod +x slow");
    let mut console = Terminal::start(home.shell("exec dbg --wrapper ./slow ./steps"));
    console.answer("dbg [0]> ", "restart");
    console.expect("stalls");
    console.press("\x03");
    console.expect("the start was interrupted");
    home.ok("rm once");
    console.answer("> ", "restart");
    console.expect("stopped in main");
}

#[test]
fn a_log_point_waits_for_its_reader() {
    let home = Home::new();
    let source = "#include <unistd.h>\nint main(void) { for (int n = 0; n < 5000; n++)\n truncate(\"progress\", n); }";
    std::fs::write(home.path().join("hot.c"), source).unwrap();
    home.ok("gcc -g -w -o hot hot.c");
    for engine in ["native", "gdb"] {
        let log = format!("dprintf 3,\"{}%d\\n\",n", "x".repeat(2000));
        // Nothing is read until the rank has stood still for a second.
        let reader = "now() { stat -c %s progress; }; until [[ $(now) != 0 && $(now) == ${before-} ]]; do before=$(now); sleep 1; done; \
            echo $before $(grep -c xxx)";
        let line =
            format!(": >progress; dbg --engine {engine} --batch -ex '{log}' -ex continue ./hot 2>&1 | {{ {reader}; }}");
        let counts = Vec::from_iter(home.ok(&line).split_whitespace().map(|count| count.parse::<u32>().unwrap()));
        assert!(counts[0] < 4000 && counts[1] >= 5000, "{engine}: {counts:?}");
    }
}
