//! The CUDA engine, with the real cuda-gdb, cuda-gdbserver and nvcc. Kernels on a GPU are in the scenarios.

use crate::support::cluster::Cluster;
use crate::support::process::Process;
use crate::support::terminal::Terminal;
use crate::support::{Home, assert_has, at, tool};

fn nvcc(options: &str) -> String {
    let cuda = tool("cuda");
    format!("{cuda}/bin/nvcc {options} -I{cuda}/targets/x86_64-linux/include -L{cuda}/lib scale.cu")
}

/// Links to the real tools, in a folder of their own.
fn link(tools: &str, folder: &str) -> String {
    format!("mkdir -p {folder}; for tool in {tools}; do ln -sf {}/bin/$tool {folder}; done", tool("cuda"))
}

fn home_with_tools() -> Home {
    let home = Home::new();
    home.ok(&format!("{}; gcc -g -o steps steps.c", link("cuda-gdb cuda-gdbserver", "bin")));
    home
}

#[test]
#[ignore = "needs tests/install-tools"]
fn conda_auto_says_what_it_chose_and_what_is_unavailable() {
    let home = home_with_tools();
    home.ok(&format!("{}; {}", nvcc("-g -G -o full"), nvcc("-g -o host-only")));
    let run = |path: &str, program: &str| {
        let commands = format!("-ex 'until {}' -ex 'print host[70]'", at("scale.cu", "FILLED"));
        let shown = home.ok(&format!("PATH={path}:$PATH dbg --batch --gpu all {commands} {program}"));
        assert_has(&shown, "[0] 70\n");
        shown
    };
    let full = run("~/bin", "./full");
    assert_has(&full, "[0] engine cuda, with cuda-gdb 13.2");
    assert!(!full.contains("nvcc -g -G"), "{full}");
    assert_has(&run("~/bin", "./host-only"), "the kernels have no debug information");
    home.ok("printf '#!/bin/sh\nexec ./full\n' >script; chmod +x script");
    assert_has(&run("~/bin", "./script"), "engine cuda");
    assert_has(&run("~/bin", "--engine cuda --debugger gdb ./full"), "unavailable: --debugger names plain gdb");
    assert_has(&home.fails("dbg --batch --gdbserver /absent ./full"), "/absent was not found");
    assert_has(&run("~/bin", "--engine native ./full"), "stopped in main");
    let plain = run("~/absent", "./full");
    assert_has(
        &plain,
        "engine native, for the host code only. Breakpoints, steps and variables in kernels are unavailable",
    );
    assert_has(&plain, "cuda-gdb with cuda-gdbserver was not found");
    assert_has(&home.ok("PATH=~/bin:$PATH dbg --batch ./steps"), "[0] engine native\n");
    home.assert_nothing_left();
}

#[test]
#[ignore = "needs tests/install-tools"]
fn conda_a_child_survives_and_a_dead_server_gives_no_values() {
    let home = home_with_tools();
    let forks = "import os; os._exit(2) if os.fork() == 0 else print('child', os.wait()[1] >> 8)";
    let shown = home.ok(&format!("dbg --batch -ex c --debugger bin/cuda-gdb /usr/bin/python3 -c \"{forks}\""));
    assert_has(&shown, "since the program can fork");
    assert_has(&shown, "[0] | child 2");

    let mut dbg = home.dbg("--debugger bin/cuda-gdb mpirun.openmpi -n 2 ./steps raise spin");
    // After a breakpoint, a step or a call, the rank has registers that only the server would put right.
    assert_has(&dbg.run("continue"), "[0-1] SIGUSR1");
    home.ok(
        "for p in /proc/[0-9]*; do [ $p/exe -ef steps ] && grep -qzx OMPI_COMM_WORLD_RANK=1 $p/environ && rank=$p; done
        kill -KILL $(sed -n 's/TracerPid://p' $rank/status)",
    );
    assert_has(&dbg.event(|event| event["event"] == "stopped").to_string(), "cuda-gdbserver ended unexpectedly");
    assert_has(&dbg.run("print total"), "[0] 30\n[1] lost");
    dbg.process.finish();
    home.assert_nothing_left();
}

#[test]
#[ignore = "needs tests/install-tools"]
fn conda_each_check_of_the_tools_names_its_remedy() {
    let home = home_with_tools();
    let copy = "rm -rf own; mkdir -m 755 own; printf '#!/bin/sh\ntouch ran\nexec bin/cuda-gdbserver \"$@\"\n' >own/server; chmod 755 own/server";
    let dbg = "PATH=~/bin:$PATH dbg --batch --engine cuda --gdbserver own/server";
    for (change, cause) in [
        ("rm own/server", "own/server was not found"),
        ("chmod o+w own/server", "everyone may write to"),
        ("chmod o+w own", "/own. Take that right away"),
        ("chgrp 4242 own; chmod g+w own", "group 4242 may write to"),
        ("chown 4242 own/server", "belongs to user 4242"),
        ("mkdir -m 777 own/open; mv own/server own/open; ln -s open/server own", "/own/open. Take"),
        ("printf '#!/bin/sh\necho NVIDIA CUDA gdbserver; echo 12.4 release\n' >own/server", "is 13.2, but"),
        // 183 is aarch64.
        ("cp /bin/true own/server; printf '\\267' | dd of=own/server bs=1 seek=18 conv=notrunc", "is for aarch64"),
    ] {
        assert_has(&home.fails(&format!("{copy}; {change}; {dbg} ./steps")), cause);
    }
    let pinned = |file: &str| format!("{copy}; {dbg} --gdbserver-sha256 $(sha256sum <{file} | cut -c-64) ./steps");
    assert_has(&home.fails(&pinned("steps")), "not the pinned");
    assert!(!home.path().join("ran").exists());
    assert_has(&home.ok(&pinned("own/server")), "stopped in main");
    assert!(home.path().join("ran").exists());
    assert_has(&home.fails("dbg --batch --engine cuda ./steps"), "`module load cuda`");
    home.assert_nothing_left();
}

#[test]
#[ignore = "needs tests/install-tools"]
fn conda_only_a_launch_with_several_unbound_gpus_asks_which() {
    let home = home_with_tools();
    let listing = "GPU 0: NVIDIA A100 (UUID: GPU-a)\\nGPU 1: NVIDIA H100 (UUID: GPU-b)\\n  MIG 1g.10gb Device 0: (UUID: MIG-c)\\n";
    home.ok(&format!("printf '#!/bin/sh\nprintf \"{listing}\" | head -n ${{LINES_SHOWN:-9}}\n' >bin/nvidia-smi; chmod +x bin/nvidia-smi"));
    home.ok("printf '#!/bin/sh\nCUDA_VISIBLE_DEVICES=1 exec \"$@\"\n' >bind; chmod +x bind");
    let dbg = r#"PATH=~/bin:$PATH exec dbg --engine cuda -ex 'print (char *) getenv("CUDA_VISIBLE_DEVICES")'"#;
    for (variables, words, seen) in [
        ("", "--gpu 1", "\"1\""),
        ("", "--gpu all", " 0x0\n"),
        ("LINES_SHOWN=1", "", " 0x0\n"),
        ("CUDA_VISIBLE_DEVICES=1", "", "\"1\""),
        ("CUDA_VISIBLE_DEVICES=1,0", "--gpu 1", "\"0\""),
        ("", "--wrapper ./bind", "\"1\""),
    ] {
        assert_has(&home.ok(&format!("{variables} {dbg} --batch {words} ./steps")), seen);
    }
    assert_has(&home.fails(&format!("{dbg} ./steps")), "--gpu 1    NVIDIA H100");
    assert_has(&home.fails(&format!("{dbg} --gpu 2 ./steps")), "there is no GPU 2");

    let mut console = Terminal::start(home.shell(&format!("{dbg} mpirun.openmpi -n 2 ./steps")));
    console.expect("has 2 GPUs. Which should each rank use?");
    console.expect("--gpu all");
    console.press("j\r");
    console.expect("\"1\"");
    console.answer("dbg [0-1]> ", "restart");
    console.expect("[0-1] stopped in main");
}

#[test]
#[ignore = "needs tests/install-tools"]
fn conda_a_stand_in_device_keeps_its_focus_and_pages_a_million_threads() {
    let home = home_with_tools();
    home.ok("gcc -g -o mimic mimic.c; ln -sf ../gpu-gdb.py bin/cuda-gdb");
    let setup = format!("--setup 'export REAL_CUDA_GDB={}/bin/cuda-gdb' --debugger bin/cuda-gdb", tool("cuda"));
    let mut dbg = home.dbg(&format!("{setup} mpirun.openmpi -n 2 ./mimic fault"));
    dbg.run("break twice");
    assert_has(&dbg.run("continue"), "[0-1] GPU block (0,0,0) thread (0,0,0): breakpoint 1 in twice");
    assert_has(&dbg.run("cuda block 2 thread (9,0,0)"), "[0-1] GPU block (2,0,0) thread (9,0,0): #0 twice");
    assert_has(&dbg.ask("cuda block 7")["error"].to_string(), "Invalid coordinates");
    dbg.run("up");
    let threads = dbg.run("info threads");
    assert_has(&threads, "* GPU block (2,0,0) thread (9,0,0) stopped in twice");
    assert_has(&threads, &format!("thread 1 \"mimic\" stopped in main at {}", at("mimic.c", "JOIN")));
    assert_eq!(dbg.run("print first + threadIdx.x"), "[0-1] 29\n");
    assert_has(&dbg.run("bt full 2"), "n = 20 | #1  kernel");
    dbg.run("thread 1");
    assert_eq!(dbg.run("print on_host"), "[0-1] 7\n");
    assert_eq!(dbg.ask("cuda")["ok"], false);
    dbg.run("cuda thread 3");
    assert_has(&dbg.run("finish"), "GPU block (2,0,0) thread (3,0,0): stopped in kernel");

    assert_eq!(dbg.run("info cuda kernels"), "[0-1] none\n");
    dbg.run("set cuda coalescing off");
    assert_has(&dbg.run("info cuda threads"), "(rows 1 to 200 of 1048576)");
    let table = dbg.ask("more")["groups"][0]["table"].clone();
    assert_eq!((&table["columns"][3], &table["rows"][0][3]), (&"threadIdx".into(), &"(200,0,0)".into()));

    let fault =
        format!("thread (3,0,0): CUDA_EXCEPTION_14 (Warp Illegal Address) in kernel at {}", at("mimic.c", "FAULT"));
    assert_has(&dbg.run("continue"), &fault);
    assert_eq!(dbg.run("print second"), "[0-1] 40\n");
    dbg.process.finish();
    home.assert_nothing_left();
}

#[test]
#[ignore = "needs the test cluster"]
fn conda_some_ranks_get_cuda_gdb_through_connect_back_and_one_s_dies() {
    let cluster = Cluster::with_profile("login --setup 'PATH=$HOME/both:$PATH'");
    cluster.ok("login", &link("cuda-gdb cuda-gdbserver", "~/both"));
    let mut job = cluster.start(
        "pbs",
        "exec dbg --connect --engine cuda --gpu-ranks 1,4 mpirun --hostfile $PBS_NODEFILE -n 6 ./ring-openmpi",
    );
    let mut desk = cluster.dbg("listen c --accept");
    desk.notice("[1,4] engine cuda, with cuda-gdb 13.2");
    desk.notice("[0,2-3,5] engine native");
    desk.run(&format!("break {}", at("ring.c", "FIRST")));
    assert_has(&desk.run("continue"), "[0-5] breakpoint 1 in exchange");
    assert_eq!(desk.run("info cuda devices").lines().nth(1), Some("[1,4] none"));
    assert_eq!(cluster.ok("n1 --user root", "ss -Hltunp | grep gdb || true"), "");

    let debuggers = cluster.ok("n2", "ps -o pid= -C cuda-gdb");
    cluster.ok("n2", &format!("kill -KILL {}", debuggers.trim()));
    assert_has(&desk.event(|event| event["event"] == "stopped").to_string(), "the debugger ended unexpectedly");
    assert_has(&desk.run("next"), &format!("[0-3,5] stopped in exchange at {}", at("ring.c", "SECOND")));
    assert_has(&desk.run("print seed"), "[1] 17\n");
    assert_eq!((desk.process.finish(), job.wait()), (0, 0), "{}", job.seen);
    cluster.desk_ok("dbg logout c");
    cluster.assert_nothing_left("alice");
}

#[test]
#[ignore = "needs the test cluster"]
fn conda_cuda_gdb_runs_on_the_login_node_and_outlives_the_relay() {
    // Each host has a /tmp of its own.
    let cluster = Cluster::with_profile("login --setup 'PATH=/tmp/cuda:$PATH' --engine cuda");
    for node in ["n1", "n2"] {
        cluster.ok(node, &format!("{}; cp ring-openmpi /tmp/ring", link("cuda-gdbserver", "/tmp/cuda")));
    }
    let mut job = cluster.start("n1", "rm -rf gate; exec dbg --connect mpirun -H n1,n2 -n 2 ./ring-openmpi");
    cluster.ok("login", "rm -rf /tmp/cuda");
    assert_has(&cluster.desk_fails("dbg listen c --accept"), " or login; load it with a set-up line");
    job.wait();

    cluster.ok("login", &link("cuda-gdb", "/tmp/cuda"));
    let mut job = cluster.start("n1", "exec dbg --connect mpirun -H n1,n2 -n 1 ./ring-openmpi : -n 1 /tmp/ring");
    let mut desk = cluster.dbg("listen c --accept");
    desk.notice("[0-1] engine cuda, with cuda-gdb 13.2 on login");
    desk.run(&format!("break {}", at("ring.c", "FIRST")));
    assert_has(&desk.run("continue"), "[0-1] breakpoint 1 in exchange");
    desk.run("disconnect");
    desk.process.finish();
    cluster.desk_ok("dbg logout c");
    cluster.until_silent("login", "ps -eo args= | grep '_[_]relay$' || true");
    let mut desk = cluster.dbg("listen c");
    assert_eq!(desk.run("print seed"), "[0] 7\n[1] 17\n");
    assert_eq!(desk.run("continue"), "[0-1] exited with status 0\n");
    desk.run("quit");
    assert_eq!(job.wait(), 0);

    let mut job = cluster.start("login", "exec srun --mpi=pmix -N2 -n2 ./ring-openmpi gate");
    job.expect("rank 0 waits").expect("rank 1 waits");
    let id = cluster.ok("login", "squeue --me -h -o %A");
    let attached =
        cluster.desk_ok(&format!("dbg attach --profile c --batch -ex 'print rank' --job {id}").replace('\n', ""));
    assert_has(&attached, "cuda-gdb 13.2 on login");
    assert_has(&attached, "[0] 0\n[1] 1\n");
    cluster.ok("login", "touch gate");
    assert_eq!(job.wait(), 0, "{}", job.seen);
    cluster.desk_ok("dbg logout c");
    cluster.assert_nothing_left("alice");
}

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn attaching_to_a_running_kernel_on_a_gpu() {
    let home = Home::new();
    home.ok("nvcc -g -G -arch=native -o scale scale.cu");
    let mut program = Process::start(home.shell("exec ./scale spin"));
    let mut dbg = home.dbg(&format!("attach --pid {}", program.expect("spinning").pid()));
    assert_has(&dbg.run("info cuda kernels"), "spin");
    assert_has(&dbg.run("cuda block 1 thread 3"), &at("scale.cu", "SPIN"));
    assert_eq!(dbg.process.finish(), 0);
}
