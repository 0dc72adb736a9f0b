//! The test clusters, which `tests/run` starts. A test has one to itself, since all tests are alice.

use std::path::PathBuf;
use std::process::Command;
use std::sync::{Condvar, LazyLock, Mutex};

use super::process::{self, Process};
use super::script::Script;
use super::terminal::Terminal;
use super::{copy_fixtures, eventually, executable, fixture};

pub const WORK: &str = "/srv/scratch/work";

/// The folder of each free cluster, and whether it has been prepared.
static FREE: LazyLock<Mutex<Vec<(PathBuf, bool)>>> = LazyLock::new(|| {
    let folders = std::env::var_os("CLUSTER_DIRS").unwrap_or("/var/lib/dbg-cluster".into());
    Mutex::new(std::env::split_paths(&folders).map(|folder| (folder, false)).collect())
});
static FREED: Condvar = Condvar::new();

pub struct Cluster {
    folder: PathBuf,
    is_prepared: bool,
}

impl Cluster {
    /// With no profile, login or password on the desktop.
    pub fn take() -> Self {
        let (folder, is_prepared) =
            FREED.wait_while(FREE.lock().unwrap(), |free| free.is_empty()).unwrap().pop().unwrap();
        let mut cluster = Self { folder, is_prepared };
        if !is_prepared {
            cluster.prepare();
            cluster.is_prepared = true;
        }
        cluster
    }

    /// With the profile `c`, and dbg installed by it.
    pub fn with_profile(host: &str) -> Self {
        let cluster = Self::take();
        cluster.desk_ok(&format!("dbg profile add c --host {host}; dbg profile test c"));
        cluster
    }

    /// Only the desktop gets the executable. It must reach the cluster by dbg's own means.
    fn prepare(&self) {
        self.control(&["status"]);
        let bin = self.folder.join("live/desk/home/desk/bin");
        std::fs::create_dir_all(&bin).unwrap();
        let _ = std::fs::remove_file(bin.join("dbg"));
        std::fs::copy(executable(), bin.join("dbg")).unwrap();
        self.ok("login", &format!("rm -rf {WORK}; install -d -m 777 {WORK}"));
        copy_fixtures(&self.work());
        self.ok("login", "mkdir schedulers; for name in qsub qstat qdel dsub djob dkill; do ln -s ../batch-system schedulers/$name; done");
        self.ok("login", "mpicc.openmpi -g -o ring-openmpi ring.c; mpicc.mpich -g -o ring-mpich ring.c");
    }

    /// The folder in which cluster commands run, as seen from outside.
    pub fn work(&self) -> PathBuf {
        self.folder.join("live").join(&WORK[1..])
    }

    #[track_caller]
    pub fn control(&self, arguments: &[&str]) -> String {
        process::succeeds(self.command(arguments))
    }

    fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(fixture("cluster/cluster"));
        command.args(arguments).env("CLUSTER_DIR", &self.folder).env("TERM", "xterm");
        command
    }

    /// A line for a login shell on a host: `n1`, `n1 --user bob`, or `pbs` for a PBS job with four slots a node.
    pub fn on(&self, host: &str, line: &str) -> Command {
        let place = if host == "pbs" { "pbs --mpiprocs 4".to_owned() } else { format!("on {host}") };
        let prelude = if host.starts_with("desk") {
            "PATH=/home/desk/bin:$PATH".to_owned()
        } else {
            format!("PATH=~/.local/bin:$PATH; cd {WORK} 2>/dev/null")
        };
        let mut command = self.command(&place.split(' ').collect::<Vec<_>>());
        command.args(["bash", "-lc", &format!("{prelude}; set -e; {line}")]);
        command
    }

    #[track_caller]
    pub fn ok(&self, host: &str, line: &str) -> String {
        process::succeeds(self.on(host, line))
    }

    #[track_caller]
    pub fn desk_ok(&self, line: &str) -> String {
        self.ok("desk", line)
    }

    #[track_caller]
    pub fn desk_fails(&self, line: &str) -> String {
        process::fails(self.on("desk", line))
    }

    /// Waits until a line prints nothing.
    #[track_caller]
    pub fn until_silent(&self, host: &str, line: &str) {
        eventually(|| Some(self.ok(host, line)).filter(|printed| !printed.is_empty()));
    }

    pub fn start(&self, host: &str, line: &str) -> Process {
        Process::start(self.on(host, line))
    }

    pub fn terminal(&self, host: &str, line: &str) -> Terminal {
        Terminal::start(self.on(host, line))
    }

    pub fn dbg(&self, arguments: &str) -> Script {
        Script::start(self.on("desk", &format!("exec dbg --json {arguments}")))
    }

    /// The code is made first: that rewrites a file which the server reads as soon as it has the password.
    pub fn answer_with_code(&self, login: &mut Terminal) {
        let code = self.control(&["otp", "--fresh"]);
        login.answer_secretly("Password", "alice-password");
        login.answer_secretly("One-time password", code.trim());
    }

    /// No process, card or socket of the user on any host, beyond the desktop's keyring.
    #[track_caller]
    pub fn assert_nothing_left(&self, user: &str) {
        let list = format!(
            "ps -o stat=,args= -u {user} | grep -v -e ^Z -e dbus-daemon -e gnome-keyring || true; ss -Hanpxtu | grep -e '\"dbg\"' -e @dbg || true; \
             find /home /srv /tmp /run -path '*/.dbg-cards-*/*' -o -type s -path '*dbg*' | grep -e cards -e dbg || true"
        );
        for host in ["desk", "login", "n1", "n2"] {
            eventually(|| {
                Some(self.ok(&format!("{host} --user root"), &list))
                    .filter(|left| !left.is_empty())
                    .map(|left| format!("left on {host}:\n{left}"))
            });
        }
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        let reset = "dbg logout c; dbg logout other; rm -rf ~/.config/dbg; secret-tool clear service dbg";
        let link = [self.command(&["mend"]), self.command(&["delay", "0"])];
        for mut command in link.into_iter().chain([self.on("desk", reset), self.on("login", "scancel --me")]) {
            let _ = command.output();
        }
        FREE.lock().unwrap().push((self.folder.clone(), self.is_prepared));
        FREED.notify_one();
    }
}
