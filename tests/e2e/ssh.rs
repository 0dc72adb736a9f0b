//! If `ssh HOST` works, dbg works. Each test has a further server on the login node, behind the usual one.

use crate::support::assert_has;
use crate::support::cluster::Cluster;
use crate::support::process::Process;

const KEYS_OFF: &str = "-o PubkeyAuthentication=no -o KbdInteractiveAuthentication=yes -o UsePAM=yes";
const OATH: &str = "pam_oath.so usersfile=/var/spool/users.oath window=1 digits=6";

struct Site {
    server: Process,
    cluster: Cluster,
}

impl Site {
    /// `prepare` runs as root in /tmp/site. `settings` are the desktop's for the host `site`, which profile `c` names.
    fn start(prepare: &str, options: &str, settings: &str) -> Self {
        let cluster = Cluster::take();
        let line = format!(
            "rm -rf /tmp/site; mkdir /tmp/site; cd /tmp/site; ln -s /usr/sbin/sshd site; cp /etc/pam.d/sshd /etc/pam.d/site; {prepare}; exec $PWD/site -D -e -p 2230 {options}"
        );
        let mut server = cluster.start("login --user root", &line);
        server.expect("Server listening");
        let host = "HostName localhost\\nPort 2230\\nProxyJump login\\nHostKeyAlias login";
        cluster.desk_ok(&format!("cp -a .ssh kept-ssh; printf 'Host site\\n{settings}\\n{host}\\n' >.ssh/site; sed -i '1i Include site' .ssh/config; dbg profile add c --host site"));
        Self { server, cluster }
    }

    fn with_pam(rules: &[&str], options: &str) -> Self {
        let rules = rules.iter().map(|rule| format!("auth {rule}\\n")).collect::<String>();
        Self::start(
            &format!(
                "printf '{rules}account required pam_permit.so\\nsession required pam_permit.so\\n' >/etc/pam.d/site"
            ),
            options,
            "",
        )
    }

    fn passes(&self, prepare: &str) -> String {
        self.cluster.desk_ok(&format!("{prepare}; dbg logout c; dbg profile test c"))
    }

    fn fails(&self, prepare: &str) -> String {
        self.cluster.desk_fails(&format!("{prepare}; dbg logout c; dbg profile test c"))
    }
}

impl Drop for Site {
    fn drop(&mut self) {
        let _ = self.cluster.on("desk", "dbg logout c; rm -r .ssh; mv kept-ssh .ssh").output();
    }
}

/// Makes the key `own`, which the server then takes in place of all others.
fn new_key(options: &str) -> String {
    format!("rm -f .ssh/own*; ssh-keygen -q {options} -f .ssh/own; ssh login 'cat >~/site-keys' <.ssh/own.pub")
}

const OWN_KEY: &str = "IdentityFile ~/.ssh/own\\nIdentitiesOnly yes";

#[test]
#[ignore = "needs the test cluster"]
fn routes_and_keys_of_each_kind_with_one_session_and_no_sftp() {
    let options = "-o AuthorizedKeysFile=site-keys -o MaxSessions=1 -f /tmp/site/config";
    let site = Site::start("grep -v Subsystem /etc/ssh/sshd_config >config", options, OWN_KEY);
    for kind in ["-t rsa", "-t rsa -m PEM", "-t ecdsa -b 256", "-t ecdsa -b 521"] {
        assert_has(&site.passes(&new_key(&format!("{kind} -N ''"))), "by the key /home/desk/alice/.ssh/own");
    }
    let hops = "printf 'Host n? \\n StrictHostKeyChecking accept-new\\nMatch originalhost far\\n HostName n2\\n ProxyJump login,alice@n1:22\\n StrictHostKeyChecking accept-new\\nHost piped\\n HostName n1\\n ProxyCommand ssh -W %%h:%%p login\\n' >>.ssh/site";
    assert_has(&site.passes(&format!("{hops}; dbg profile edit c --host far")), "alice@n2 by the key");
    assert_has(&site.passes("dbg profile edit c --host piped"), "alice@n1 by the key");

    let line =
        format!("{}; dbg profile edit c --host site; exec dbg profile test c", new_key("-t ed25519 -N open-sesame"));
    let mut test = site.cluster.terminal("desk", &line);
    test.answer_secretly("Passphrase for", "shut-sesame");
    test.expect("Wrong passphrase");
    test.answer_secretly("Passphrase for", "open-sesame");
    assert!(test.finish().0);
}

#[test]
#[ignore = "needs the test cluster"]
fn certificates_of_users_and_hosts_and_their_expiry() {
    let sign = "ssh-keygen -q -N '' -t ed25519 -f ca; cp /etc/ssh/host_key* .; ssh-keygen -q -s ca -h -I host -n login host_key.pub; chmod 644 ca";
    let options = "-h /tmp/site/host_key -o HostCertificate=/tmp/site/host_key-cert.pub -o TrustedUserCAKeys=/tmp/site/ca.pub -o AuthorizedKeysFile=none";
    let site = Site::start(
        sign,
        options,
        &format!("{OWN_KEY}\\nUserKnownHostsFile ~/.ssh/hosts\\nGlobalKnownHostsFile /dev/null"),
    );
    let certify = |validity: &str| format!("ssh-keygen -q -s .ssh/ca -I alice -n alice -V {validity} .ssh/own.pub");
    let key = "$(ssh login cat /tmp/site/host_key.pub)";
    let prepare = format!(
        "ssh login cat /tmp/site/ca >.ssh/ca; chmod 600 .ssh/ca; {}; echo \"log?n {key}\" >.ssh/hosts",
        new_key("-t ed25519 -N ''")
    );
    assert_has(
        &site.fails(&format!("{prepare}; {}", certify("-2d:-1d"))),
        "the certificate of the key /home/desk/alice/.ssh/own has expired",
    );
    assert_has(&site.passes(&certify("-1d:+1d")), "by the certificate of");
    assert_has(&site.fails(&format!("echo \"@revoked * {key}\" >>.ssh/hosts")), "is revoked in");

    let trust = "echo \"@cert-authority * $(ssh login cat /tmp/site/ca.pub)\" >.ssh/hosts";
    assert_has(&site.passes(trust), "by the system's ssh, for a host certificate");
    site.cluster.ok(
        "login --user root",
        "cd /tmp/site; chmod 600 ca; ssh-keygen -q -s ca -h -I host -n login -V -2d:-1d host_key.pub",
    );
    assert_has(&site.fails(":"), "Certificate invalid: expired");
}

#[test]
#[ignore = "needs the test cluster"]
fn a_key_and_then_a_code_after_a_round_without_prompts() {
    let options =
        "-o KbdInteractiveAuthentication=yes -o UsePAM=yes -o AuthenticationMethods=publickey,keyboard-interactive";
    let site = Site::with_pam(
        &["optional pam_echo.so Have your token ready.", &format!("required {OATH}"), "optional pam_echo.so Welcome."],
        options,
    );
    // The second login is the system's ssh's.
    for (setting, how) in [("", "id_ed25519 and one-time code"), ("BindAddress 0.0.0.0", "by the system's ssh")] {
        let code = site.cluster.control(&["otp", "--fresh"]);
        let mut test = site
            .cluster
            .terminal("desk", &format!("echo {setting} >>.ssh/site; dbg logout c; exec dbg profile test c"));
        test.answer_secretly("One-time password", code.trim());
        test.expect(how);
        assert!(test.finish().0);
    }
}

#[test]
#[ignore = "needs the test cluster"]
fn password_and_code_in_one_field() {
    let site = Site::with_pam(&[&format!("required {OATH}")], KEYS_OFF);
    let code = site.cluster.control(&["otp", "--fresh"]);
    site.cluster.ok("login --user root", "sed -i 's/alice - /alice 4711 /' /var/spool/users.oath");
    let mut test = site.cluster.terminal("desk", "exec dbg profile test c");
    test.answer_secretly("One-time password", &format!("4711{}", code.trim()));
    let (passed, rest) = test.finish();
    assert!(passed && !rest.contains("Remember"), "{rest}");
}

#[test]
#[ignore = "needs the test cluster"]
fn a_stale_password_is_sent_once_though_the_server_does_not_say_what_was_wrong() {
    let mut site = Site::with_pam(&["required pam_unix.so nodelay", &format!("required {OATH}")], KEYS_OFF);
    let store = "printf stale | secret-tool store --label dbg service dbg username alice@localhost:2230";
    let ask = "printf '#!/bin/sh\\necho \"$1\" >>~/asked; echo 000000\\n' >ask; chmod +x ask; rm -f asked; export SSH_ASKPASS=~/ask";
    assert_has(&site.fails(&format!("{store}; {ask}")), "wrong remembered password or one-time code");
    assert_eq!(site.cluster.desk_ok("wc -l <asked; secret-tool search service dbg"), "1\n");
    assert_eq!(site.server.expect("[preauth]").seen.matches("Authentication failure").count(), 1);
}

#[test]
#[ignore = "needs the test cluster"]
fn an_open_control_master_needs_no_second_code() {
    let site = Site::with_pam(&[&format!("required {OATH}")], KEYS_OFF);
    let code = site.cluster.control(&["otp", "--fresh"]);
    let mut master = site
        .cluster
        .terminal("desk", "echo 'ControlPath ~/.ssh/master' >>.ssh/site; exec ssh -M site 'echo logged-in; cat'");
    master.answer_secretly("One-time password", code.trim());
    master.expect("logged-in");
    assert_has(&site.passes(":"), "by the system's ssh, for its open ControlMaster");
    let mut job = site.cluster.start("n1", "exec dbg --connect ./ring-mpich");
    assert_has(&site.cluster.desk_ok("dbg listen c --accept --batch --ex continue"), "exited with status 0");
    assert_eq!(job.wait(), 0);
}

#[test]
#[ignore = "needs the test cluster"]
fn kerberos() {
    let cluster = Cluster::take();
    // The realm and its server are on the desktop, which can reach no other port.
    let realm = r#"rm -rf realm; mkdir realm; cd realm; export KRB5_CONFIG=$PWD/conf KRB5_KDC_PROFILE=$PWD/conf KRB5_KTNAME=$PWD/keys KRB5CCNAME=$PWD/ticket KRB5RCACHEDIR=$PWD
        printf '[libdefaults]\ndefault_realm=SITE\nrdns=false\ndns_canonicalize_hostname=false\nqualify_shortname=""\n[realms]\nSITE={\nkdc=127.0.0.1:8888\nkdc_listen=127.0.0.1:8888\nkdc_tcp_listen=127.0.0.1:8888\ndatabase_name=%s/db\nkey_stash_file=%s/stash\n}\n' $PWD $PWD >conf
        PATH=$PATH:/usr/sbin; kdb5_util create -s -P master; kadmin.local addprinc -pw secret alice; kadmin.local addprinc -randkey host/localhost; kadmin.local ktadd -k keys host/localhost
        ssh-keygen -q -N '' -t ed25519 -f host; cp ~/.ssh/config kept; trap 'dbg logout c; kill $(cat kdc.pid sshd.pid); cp kept ~/.ssh/config; rm -rf ~/.dbg ~/.local/bin/dbg' EXIT
        krb5kdc -P $PWD/kdc.pid; /usr/sbin/sshd -f /dev/null -h $PWD/host -p 2231 -o PidFile=$PWD/sshd.pid -o GSSAPIAuthentication=yes -o GSSAPIStrictAcceptorCheck=no -o AuthenticationMethods=gssapi-with-mic
        printf 'Host realm\nHostName localhost\nPort 2231\nGSSAPIAuthentication yes\nStrictHostKeyChecking no\nUserKnownHostsFile /dev/null\n' | cat - kept >~/.ssh/config
        until ssh-keyscan -p 2231 localhost 2>/dev/null | grep -q .; do :; done
        dbg profile add c --host realm; dbg profile test c || true; echo secret | kinit alice; dbg profile test c"#;
    let said = cluster.desk_ok(realm);
    assert_has(&said, "was refused: there is no Kerberos ticket; `kinit` gets one");
    assert_has(&said, "by the system's ssh, for Kerberos");
}

#[test]
#[ignore = "needs the test cluster"]
fn any_login_shell_with_start_up_files_that_print_and_sleep() {
    let site = Site::start(":", "", "");
    let talk = "printf \"no newline\"; sleep 1";
    for (shell, file) in [("zsh", ".zshenv"), ("fish", ".config/fish/config.fish"), ("tcsh", ".tcshrc")] {
        let root = |line: &str| site.cluster.ok("login --user root", line);
        site.cluster.ok("login", &format!("mkdir -p ~/.config/fish; echo '{talk}' >~/{file}"));
        root(&format!("sed -i '/^alice:/s|[^:]*$|/usr/bin/{shell}|' /etc/passwd"));
        let test = site.cluster.on("desk", "dbg logout c; dbg profile test c").output().unwrap();
        root(&format!("sed -i '/^alice:/s|[^:]*$|/bin/bash|' /etc/passwd; rm ~alice/{file}"));
        assert!(test.status.success(), "{shell}: {test:?}");
    }
}
