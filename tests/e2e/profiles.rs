//! The profiles' file, as commands and people write it.

use crate::support::terminal::Terminal;
use crate::support::{Home, assert_has, fixture};

const FILE: &str = ".config/dbg/profiles.toml";

fn home_with(text: &str) -> Home {
    let home = Home::new();
    home.ok("mkdir -p .config/dbg");
    std::fs::write(home.path().join(FILE), text).unwrap();
    home
}

#[test]
fn rewrites_keep_comments_and_links() {
    let home =
        home_with("# My clusters\nformat = 1\n\n# The big one\n[profiles.big]\nhost = \"old\" # behind the VPN\n");
    home.ok(&format!("mv {FILE} kept.toml; ln -s ~/kept.toml {FILE}"));
    home.ok("dbg profile add small --host me@small --port 2222 --setup 'module load gdb' --threads 4; dbg profile edit big --host new");
    assert_eq!(home.ok("dbg profile list"), "big    new\nsmall  me@small:2222\n");
    assert_has(
        &home.ok("dbg profile show small"),
        "setup = [\"module load gdb\"]\n\n[profiles.small.options]\nthreads = 4",
    );
    assert_eq!(
        home.ok("dbg profile edit small --unset port >/dev/null; dbg profile list"),
        "big    new\nsmall  me@small\n"
    );
    assert_has(&home.fails("dbg profile show small >/dev/full"), "cannot write the output: No space");
    home.ok("dbg profile remove small");
    assert_eq!(
        home.ok("cat kept.toml"),
        "# My clusters\nformat = 1\n\n# The big one\n[profiles.big]\nhost = \"new\" # behind the VPN\n"
    );
}

#[test]
fn a_broken_file_is_reported_by_line_and_never_overwritten() {
    for (text, cause) in [
        ("format = 1\n[profiles.a]\nhost = unquoted\n", "line 3"),
        ("format = 1\n[profiles.a]\nhost = \"a\"\nprot = 22\n", "line 4"),
        ("format = 1\n[profiles.a]\nhost = \"a\"\nport = 70000\n", "line 4"),
        ("format = 1\n[profiles.a]\nhost = \"a; rm x\"\n", "not a host or user name"),
        ("format = 1\n[profiles.a]\nuser = \"me\"\n", "missing field `host`"),
        ("format = 2\n", "upgrade dbg"),
    ] {
        let home = home_with(text);
        assert_has(&home.fails("dbg profile add b --host b"), cause);
        assert_eq!(home.ok(&format!("cat {FILE}")), text);
    }
}

#[test]
fn a_file_saved_on_windows_reads_the_same() {
    let home = home_with("\u{feff}format = 1\r\n\r\n[profiles.a]\r\nhost = \"me@a\"\r\n");
    assert_eq!(home.ok("dbg profile add b --host b >/dev/null; dbg profile list"), "a  me@a\nb  b\n");
}

#[test]
fn the_example_in_format_1_opens_whole() {
    let home = home_with(&std::fs::read_to_string(fixture("../configs/profiles.toml")).unwrap());
    assert_eq!(home.ok("dbg profile list"), "big    ada@login.example.org:2222\nsmall  small\n");
}

#[test]
fn a_bad_edit_by_hand_changes_nothing_and_is_kept() {
    let home = home_with("format = 1\n[profiles.a]\nhost = \"a\"\n");
    assert_has(&home.fails("EDITOR='sed -i s/host/hots/' dbg profile edit"), "your edit is kept in");
    assert_has(&home.ok("cat dbg-profiles-*"), "hots");
    assert_eq!(home.ok("EDITOR='sed -i 3s/a/b/' dbg profile edit a; dbg profile list"), "a  b\n");
}

#[test]
fn missing_values_are_asked_for_or_named() {
    let home = Home::new();
    assert_has(&home.fails("dbg profile add a"), "--host");
    assert_has(&home.fails("dbg listen a"), "dbg profile add a");
    let mut add = Terminal::start(home.shell("exec dbg profile add"));
    for (prompt, answer) in [
        ("Name", "a"),
        ("Login node", "big"),
        ("Also set", "y"),
        ("User", "me"),
        ("Port (", "x"),
        ("1 to 65535", "22"),
        ("Set-up", ""),
        ("Folder", "/work"),
    ] {
        add.answer(prompt, answer);
    }
    assert!(add.finish().0);
    assert_eq!(
        home.ok("dbg profile show a"),
        "[profiles.a]\nhost = \"big\"\nuser = \"me\"\nport = 22\nshared-dir = \"/work\"\n"
    );
    assert_has(&home.fails("dbg profile add a --host b"), "already");
}

#[test]
fn with_a_preset_a_profile_needs_only_the_user() {
    let home = Home::new();
    home.ok("dbg profile add first --host a --threads 2; dbg profile add big --preset aurora --user ada --gpu all");
    home.ok("dbg profile add last --host b; dbg profile edit big --gpu 1 --gpu-ranks 0,2");
    assert_has(&home.ok("dbg profile list"), "big    ada@aurora.alcf.anl.gov");
    let options = "wrapper = \"gpu_tile_compact.sh\"\ngpu = 1\ngpu-ranks = \"0,2\"\n\n[profiles.last]";
    assert_has(&home.ok("cat .config/dbg/profiles.toml"), options);
    assert_has(&home.fails("dbg profile add other --preset absent"), "aurora");
}

#[test]
fn a_host_that_stays_silent_is_given_up_and_a_tilde_is_the_home() {
    let (home, silent) = (Home::new(), std::net::TcpListener::bind("127.0.0.1:0").unwrap());
    let port = silent.local_addr().unwrap().port();
    home.ok(&format!("dbg profile add p --host 127.0.0.1 --port {port} --source='~/ocean'"));
    assert_has(&home.ok("dbg profile show p"), &format!("\"{}/ocean\"", home.path().display()));
    assert_has(&home.fails("dbg profile test p"), "takes the connection, but is silent");
}
