//! Sources that are on the desktop, on the cluster, or on both.

use crate::support::assert_has;
use crate::support::cluster::Cluster;

/// Three files of one name, each with its statement on line 3.
const WRITE: &str = r#"mkdir -p project/{a,b}; cd project
    for name in a b .; do printf 'int in_%s(void)\n{\n    return %s;\n}\n' ${name/./top} "'$name'" >$name/util.c; done
    printf 'int in_a(void), in_b(void), in_top(void);\nint main(void)\n{\n    in_a();\n    in_b();\n    return !in_top();\n}\n' >main.c"#;
const BUILD: &str = "mkdir -p build; cd build; gcc -g -o ../app ../main.c ../util.c ../a/util.c ../b/util.c";

fn cluster() -> Cluster {
    let cluster = Cluster::with_profile("login");
    cluster.ok("login", "rm -rf ~/project");
    cluster.desk_ok("rm -rf project .cache/dbg");
    cluster
}

fn launch(cluster: &Cluster, options: &str, commands: &[&str]) -> String {
    let commands: String = commands.iter().map(|command| format!(" -ex \"{command}\"")).collect();
    cluster.desk_ok(&format!("dbg launch c --batch --cwd project {options} {commands} -- ./app"))
}

#[test]
#[ignore = "needs the test cluster"]
fn a_file_that_the_desktop_lacks_is_fetched_once() {
    let cluster = cluster();
    cluster.ok("login", &format!("cd; {WRITE}; {BUILD}"));
    let listed = "2     {\n3         return 'b';\n";
    assert_has(&launch(&cluster, "", &["list in_b"]), listed);
    assert_eq!(cluster.desk_ok("cat .cache/dbg/sources/*"), cluster.ok("login", "cat ~/project/b/util.c"));
    let inode = || cluster.desk_ok("ls -i .cache/dbg/sources");
    let before = inode();
    assert_has(&launch(&cluster, "", &["list in_b"]), listed);
    assert_eq!(inode(), before);
    cluster.desk_ok("echo damaged | tee .cache/dbg/sources/*");
    assert_has(&launch(&cluster, "", &["list in_b"]), listed);
    assert_has(
        &launch(&cluster, "", &["break util.c:3"]),
        "3 locations: in_top at project/util.c:3; in_a at a/util.c:3; in_b at b/util.c:3",
    );
}

#[test]
#[ignore = "needs the test cluster"]
fn breakpoints_in_local_files_bind_and_files_of_one_name_stay_apart() {
    let cluster = cluster();
    cluster.desk_ok(WRITE);
    // The sources are built where they do not stay.
    let build = format!("--setup '(if [ ! -e app ]; then {BUILD}; cd ..; rm -r *.c a b; fi)'");
    let commands = ["break ~/project/util.c:3", "break project/b/util.c:3", "continue", "list", "continue"];
    let shown = launch(&cluster, &format!("--source project --sync push {build}"), &commands);
    assert_has(&shown, "Copied 4 files");
    assert_has(&shown, "Breakpoint 1 in in_top at project/util.c:3\n");
    assert_has(&shown, "breakpoint 2 in in_b at b/util.c:3\n    3         return 'b';\n1     int in_b(void)");
    assert_has(&shown, "3         return '.';");
    assert!(!shown.contains("was changed"), "{shown}");

    cluster.desk_ok("dbg profile edit c --source project --remote-source /home/alice/project; rm project/a/util.c");
    let shown = launch(&cluster, "", &["until ./project/main.c:5", "break in_a", "restart", "continue"]);
    assert_has(&shown, "5         in_b();");
    assert!(shown.ends_with("breakpoint 1 in in_a at a/util.c:3\n"), "{shown}");
    assert_has(
        &cluster.desk_fails("dbg launch c --cwd project --source absent -- ./app"),
        "absent is not on this machine",
    );
}

#[test]
#[ignore = "needs the test cluster"]
fn compile_commands_match_a_library_that_is_not_loaded_yet() {
    let cluster = cluster();
    cluster.ok("login", &format!("cd; {WRITE}; gcc -g -shared -fPIC -o late.so util.c a/util.c"));
    let program = "import ctypes; late = ctypes.CDLL('./late.so'); late.in_a(); late.in_top()";
    let entries = ["util.c", "a/util.c"]
        .map(|file| format!(r#"{{"directory": "/home/alice/project/build", "file": "../{file}"}}"#));
    cluster.desk_ok(&format!("{WRITE}; mkdir build; echo '[{}]' >build/compile_commands.json", entries.join(",")));
    let shown = cluster.desk_ok(&format!("dbg launch c --batch --cwd project --source project -ex 'break project/util.c:3' -ex c -- /usr/bin/python3 -c \"{program}\""));
    assert_has(&shown, "breakpoint 1 in in_top at ");
}

#[test]
#[ignore = "needs the test cluster"]
fn a_text_that_differs_is_said_to_and_the_cluster_s_is_shown() {
    let cluster = cluster();
    cluster.ok("login", &format!("cd; {WRITE}; {BUILD}; touch -d tomorrow ../b/util.c"));
    let mut job = cluster.start("n1", "cd ~/project; exec dbg --connect ./app");
    cluster.desk_ok("dbg profile edit c --source project --sync pull");
    assert_has(&cluster.desk_ok("dbg listen c --accept --batch"), "Copied 5 files");
    assert_eq!(job.wait(), 0);
    cluster.desk_ok("cd project; sed -i 's/return/return 1 +/' a/util.c; sed -i 's/$/\\r/' main.c");
    let shown = launch(&cluster, "--sync off", &["break in_a", "break in_b", "continue", "list", "continue"]);
    assert_eq!(shown.matches(" differs from ").count(), 1, "{shown}");
    assert_has(
        &shown,
        "project/a/util.c differs from /home/alice/project/a/util.c where the job runs. That copy is shown",
    );
    assert_has(&shown, "/home/alice/project/b/util.c was changed after the program was built");
    assert!(!shown.contains("1 +"), "{shown}");
}
