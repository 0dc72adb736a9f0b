//! Each way of logging in, and each way that it fails.

use crate::support::assert_has;
use crate::support::cluster::Cluster;

#[test]
#[ignore = "needs the test cluster"]
fn keys_certificates_agents_and_jump_hosts() {
    let cluster = Cluster::take();
    let test = |prelude: &str, host: &str| {
        cluster
            .desk_ok(&format!("{prelude}; dbg profile add c --host {host}; dbg profile test c; dbg profile remove c"))
    };
    assert_has(&test(":", "alice@login"), "alice@login by the key /home/desk/alice/.ssh/id_ed25519");
    assert_has(&test(":", "login-cert"), "by the certificate of");
    assert_has(&test("eval $(ssh-agent); trap 'ssh-agent -k' EXIT; ssh-add", "login"), "by a key of the ssh agent");
    let jump = "cp .ssh/config kept; trap 'mv kept .ssh/config' EXIT; printf 'Host n1\\n ProxyJump login\\n StrictHostKeyChecking accept-new\\n' >>.ssh/config";
    assert_has(&test(jump, "n1"), "alice@n1 by the key");
}

#[test]
#[ignore = "needs the test cluster"]
fn a_password_is_stored_only_when_asked_for_and_only_in_the_keyring() {
    let cluster = Cluster::take();
    cluster.desk_ok("dbg profile add c --host login-password");
    assert_has(&cluster.desk_fails("dbg profile test c"), "needs a password, and there is no terminal");
    let stored = || cluster.desk_ok("secret-tool lookup service dbg username alice@login:2222 || true");
    for (remember, kept) in [("", ""), ("yes", "alice-password")] {
        let mut test = cluster.terminal("desk", "dbg logout c; exec dbg profile test c");
        test.answer_secretly("Password for alice@login", "alice-password");
        test.answer("Remember", remember);
        assert!(test.finish().0);
        assert_eq!(stored(), kept);
    }
    assert_has(&cluster.desk_ok("dbg logout c; dbg profile test c"), "by remembered password");
    assert_eq!(cluster.desk_ok("grep -srlD skip alice-password ~ /tmp /run/user/2001 || true"), "");

    // A stale one is tried once, and never again.
    cluster.desk_ok("dbg logout c; printf old | secret-tool store --label dbg $(secret-tool search service dbg 2>&1 | sed -n 's/^attribute.\\(.*\\) = /\\1 /p')");
    assert_has(&cluster.desk_fails("dbg profile test c"), "remembered password was refused");
    assert_eq!(stored(), "");
}

#[test]
#[ignore = "needs the test cluster"]
fn a_code_is_never_stored_and_serves_all_later_commands() {
    let cluster = Cluster::take();
    cluster.desk_ok("dbg profile add c --host login-otp");
    let mut test = cluster.terminal("desk", "exec dbg profile test c");
    cluster.answer_with_code(&mut test);
    test.answer("Remember", "yes");
    assert!(test.finish().0);
    assert_has(&cluster.desk_ok("dbg profile test c"), "by password and one-time code");
    let secrets = cluster.desk_ok("secret-tool search --all service dbg 2>&1 | grep ^secret");
    assert_eq!(secrets, "secret = alice-password\n");

    let mut test = cluster.terminal("desk", "dbg logout c; exec dbg profile test c");
    test.answer_secretly("One-time password", "000000");
    test.expect("Try again");
    cluster.answer_with_code(&mut test);
    test.answer("Remember", "no");
    assert!(test.finish().0);
    assert_eq!(cluster.desk_ok("dbg profile remove c >/dev/null; secret-tool search --all service dbg"), "");
}

#[test]
#[ignore = "needs the test cluster"]
fn without_a_keyring_dbg_says_so_and_asks() {
    let cluster = Cluster::take();
    let mut test = cluster.terminal(
        "desk --user bob",
        "dbg profile add c --host login-password; dbg profile test c; dbg profile remove c",
    );
    test.expect("there is no keyring");
    test.answer_secretly("Password for bob@login", "bob-password");
    let (passed, rest) = test.finish();
    assert!(passed && !rest.contains("Remember"), "{rest}");
}

#[test]
#[ignore = "needs the test cluster"]
fn a_keyring_that_stays_locked_is_named_and_the_password_is_asked_for() {
    let cluster = Cluster::take();
    cluster.desk_ok("dbg profile add c --host login-password");
    let own = "export XDG_DATA_HOME=$(mktemp -d) XDG_RUNTIME_DIR=$(mktemp -d); printf secret | gnome-keyring-daemon --unlock --components=secrets; \
               printf alice-password | secret-tool store --label dbg service dbg username alice@login:2222; \
               dbus-send --print-reply --dest=org.freedesktop.secrets /org/freedesktop/secrets org.freedesktop.Secret.Service.Lock \
               array:objpath:/org/freedesktop/secrets/collection/login; dbg profile test c && dbg logout c";
    let mut test = cluster.terminal("desk", &format!("exec dbus-run-session -- bash -ec '{own}'"));
    test.expect("the keyring is locked");
    test.answer_secretly("Password for alice@login", "alice-password");
    let (passed, rest) = test.finish();
    assert!(passed && !rest.contains("Remember"), "{rest}");
    cluster.assert_nothing_left("alice");
}

#[test]
#[ignore = "needs the test cluster"]
fn a_wrong_password_host_or_port_is_named() {
    let cluster = Cluster::take();
    let mut test = cluster.terminal("desk", "dbg profile add c --host login-password; exec dbg profile test c");
    (0..3).for_each(|_| test.answer_secretly("Password for", "not-the-password"));
    let (passed, rest) = test.finish();
    assert!(!passed);
    assert_has(&rest, "alice@login was refused: wrong password");

    assert_has(
        &cluster.desk_fails("dbg profile edit c --host no-such-host; dbg listen c"),
        "the host no-such-host is unknown",
    );
    assert_has(
        &cluster.desk_fails("dbg profile edit c --host login --port 2299; dbg profile test c"),
        "FAILED  network        cannot reach login on port 2299",
    );
    assert_has(
        &cluster.desk_fails("dbg profile edit c --port 22 --user bob; dbg profile test c"),
        "bob@login was refused. The server takes: publickey",
    );
    cluster.assert_nothing_left("alice");
}

#[test]
#[ignore = "needs the test cluster"]
fn a_new_host_key_is_asked_about_and_a_changed_one_refused() {
    let cluster = Cluster::take();
    // By its address, the login node is not known yet.
    assert_has(&cluster.desk_fails("dbg profile add c --host 10.77.0.1; dbg profile test c"), "is not known");
    for (answer, passes) in [("no", false), ("yes", true)] {
        let mut test = cluster.terminal("desk", "exec dbg profile test c");
        test.answer("is new. Its key is ssh-ed25519 SHA256:", answer);
        assert_eq!(test.finish().0, passes);
    }
    cluster.desk_ok("dbg logout c; ssh -o StrictHostKeyChecking=yes 10.77.0.1 true; ssh-keygen -H; dbg profile test c; dbg logout c");
    let changed = cluster.desk_fails(
        "ssh-keygen -R 10.77.0.1; echo 10.77.0.1 $(cat .ssh/certified.pub) >>.ssh/known_hosts; dbg profile test c",
    );
    cluster.desk_ok("ssh-keygen -R 10.77.0.1");
    assert_has(&changed, "FAILED  host key       the key of 10.77.0.1 has changed");
}

#[test]
#[ignore = "needs the test cluster"]
fn the_install_is_made_once_and_spares_a_file_that_is_not_dbg_s() {
    let cluster = Cluster::take();
    cluster.ok("login", "rm -rf ~/.dbg ~/.local/bin; mkdir -p ~/.local/bin; echo mine >~/.local/bin/dbg");
    assert_has(&cluster.desk_ok("dbg profile add c --host login; dbg profile test c"), "copied from here");
    assert_eq!(cluster.ok("login", "cat ~/.local/bin/dbg; rm ~/.local/bin/dbg"), "mine\n");
    assert!(!cluster.desk_ok("dbg logout c; dbg profile test c").contains("copied"));
    assert_eq!(cluster.ok("n2", "sha256sum <~/.local/bin/dbg"), cluster.desk_ok("sha256sum </home/desk/bin/dbg"));
}
