//! `dbg open` on core files that the kernel and gcore have written.

use crate::support::cluster::Cluster;
use crate::support::{Home, assert_has, assert_has_all, at};

/// Each rank has a folder, since the kernel's pattern may give all cores one name.
const DUMP: &str = "mpicxx.mpich -g -o dumped dumped.cpp; ulimit -c unlimited; rm -rf d? core.*; \
    mpirun.mpich -disable-auto-cleanup -n 4 sh -c 'mkdir d$PMI_RANK; cd d$PMI_RANK; ../dumped; mv core* ../core.$((9 - PMI_RANK))'";

#[test]
fn cores_open_as_one_job() {
    let home = Home::new();
    home.ok(DUMP);
    let mut dbg = home.dbg("open core.*");
    let ready = dbg.ready();
    assert_has(&ready, &format!("[0-1,3] SIGABRT (Aborted) in work at {}", at("dumped.cpp", "ABORT")));
    assert_has_all(
        &ready,
        &["[2] thread ", &format!("SIGSEGV (Segmentation fault) in work at {}", at("dumped.cpp", "FAULT"))],
    );
    dbg.run("focus all");
    assert_eq!(dbg.run("print rank * 2"), "[0] 0\n[1] 2\n[2] 4\n[3] 6\n");
    assert_eq!(dbg.run("print table"), "[0-3] std::map with 1 element = {[1] = \"one\"}\n");
    assert_has(&dbg.run("print label"), " \"in the program's file\"");
    assert_eq!(dbg.run("print own"), "[0-3] 7\n");
    assert_has(&dbg.run("stats field"), "[2] ▁▁▁▁▁▁▁▁▁!");
    assert_eq!(dbg.run("odd").lines().filter(|line| line.starts_with("[2] target = 0x0")).count(), 1);
    assert_has(&dbg.run("bt"), &format!("main at {}", at("dumped.cpp", "CALL")));
    for command in ["continue", "break main", "set var rank = 9", "print getpid()"] {
        assert_eq!(dbg.ask(command)["ok"], false, "{command}");
    }
    assert_eq!(dbg.run("print rank"), "[0] 0\n[1] 1\n[2] 2\n[3] 3\n");
    dbg.process.finish();
    home.assert_nothing_left();
}

#[test]
fn what_cannot_be_trusted_is_named_and_not_read() {
    let home = Home::new();
    home.ok(DUMP);
    let open = |files: &str| format!("dbg open {files} --batch -ex 'focus all' -ex 'print rank'");
    home.ok("head -c 3000000 core.7 >cut; head -c 600 core.7 >stub; cp core.9 twin");
    let said = home.fails(&open("core.9 cut stub dumped.cpp"));
    assert_has_all(
        &said,
        &["cut is truncated: it has 3000000 of ", "[1] this number stands for cut", "[0] 0\n[1] Cannot access memory"],
    );
    assert_has_all(
        &said,
        &["stub is left out: it is truncated before its registers", "dumped.cpp is left out: it is no core file"],
    );
    assert_has(&home.fails(&open("core.9 twin")), "core.9 and twin are both of rank 0");
    assert_has(&home.fails(&open("'none.*'")), "there is no none.*");

    home.ok("mv dumped old; mpicxx.mpich -g -O1 -o dumped dumped.cpp");
    assert_has(
        &home.fails(&open("core.*")),
        "/dumped is another build than the one that ran; name the right one with --program",
    );
    assert_has(&home.ok(&open("core.* --program old")), "[3] 3");

    let build = |value| {
        format!("gcc -g -shared -fPIC -o libown.so -x c - <<<'int own = {value}; void fail(int *p) {{ *p = own; }}'")
    };
    home.ok(&format!(
        "{}; gcc -g -o user -x c - -L. -lown -Wl,-rpath,$PWD <<<'void fail(int *); int main() {{ fail(0); }}'",
        build(1)
    ));
    home.ok("ulimit -c unlimited; mkdir user.d; cd user.d; ! ../user");
    assert_has(&home.ok("dbg open user.d/core* --batch -ex 'print own'"), "[0] 1\n");
    let said = home.fails(&format!("{}; dbg open user.d/core* --batch -ex 'print own'", build(2)));
    assert_has_all(
        &said,
        &["libown.so is another build than the one that ran, so it is not used", "No symbol \"own\""],
    );
}

#[test]
fn gcore_s_files_open_too() {
    let home = Home::with_night();
    let mut job = home.start("exec mpirun.openmpi -n 2 ./night healthy gate");
    job.expect("rank 0 waits").expect("rank 1 waits");
    let said = home.ok(&format!("gcore $(pgrep -P {}) >/dev/null; touch gate; dbg open core.* --batch", job.pid()));
    assert_has(&said, &format!("[1] dumped in main at {}", at("night.c", "GATE")));
}

#[test]
#[ignore = "needs the test cluster"]
fn cores_open_through_a_profile() {
    let cluster = Cluster::with_profile("login");
    cluster.ok("n1", DUMP);
    let said = cluster.desk_ok(&format!(
        "dbg open --profile c '{}/core.*' --batch -ex list -ex 'print rank'",
        crate::support::cluster::WORK
    ));
    assert_has_all(&said, &["[0-1,3] SIGABRT", "// ABORT", "[3] 3"]);
    cluster.desk_ok("dbg logout c");
    cluster.assert_nothing_left("alice");
}

/// No real one can be made without a GPU.
#[test]
#[ignore = "needs tests/install-tools"]
fn conda_a_cuda_core_goes_to_cuda_gdb() {
    let home = Home::new();
    home.ok(
        r"head -c 64 /bin/true >gpu.core; printf '\4\0\276\0' | dd of=gpu.core bs=1 seek=16 conv=notrunc status=none",
    );
    assert_has(&home.fails("dbg open gpu.core --debugger /none/cuda-gdb"), "a CUDA core file needs /none/cuda-gdb");
    let said = home.fails(&format!("CUDA_HOME={} dbg open gpu.core", crate::support::tool("cuda")));
    assert_has(&said, "gpu.core: Failed to read core file");
}

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn a_cuda_core_opens_on_a_gpu() {
    let home = Home::new();
    home.ok("nvcc -g -G -arch=native -o scale scale.cu; CUDA_ENABLE_COREDUMP_ON_EXCEPTION=1 CUDA_COREDUMP_FILE=gpu.core ./scale fault || true");
    assert_has_all(
        &home.ok("dbg open gpu.core --batch -ex bt -ex 'print blockIdx.x'"),
        &["GPU block (1,0,0)", "scale.cu:", "[0] 1\n"],
    );
}
