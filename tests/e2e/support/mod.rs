//! What the tests share: a folder to work in, and ways to drive dbg.

pub mod cluster;
pub mod oddity;
pub mod process;
pub mod script;
pub mod terminal;

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

/// Reached only when a test fails.
pub const TIMEOUT: Duration = Duration::from_secs(90);

/// The folder that `tests/pack-kernel-tests` made, if the tests run from there.
fn pack() -> Option<PathBuf> {
    std::env::var_os("DBG_TEST_PACK").map(PathBuf::from)
}

pub fn executable() -> PathBuf {
    pack().map_or(env!("CARGO_BIN_EXE_dbg").into(), |pack| pack.join("dbg"))
}

pub fn fixture(path: &str) -> PathBuf {
    let root = pack().unwrap_or(Path::new(env!("CARGO_MANIFEST_DIR")).join(".."));
    root.join("tests").join(path).canonicalize().expect(path)
}

/// The folder of something that `tests/install-tools` installs.
pub fn tool(name: &str) -> String {
    format!("{}/{name}", std::env::var("TOOLS_DIR").unwrap_or("/opt/dbg-test".into()))
}

/// The number of the line of a test program whose comment is this marker.
pub fn line(program: &str, marker: &str) -> usize {
    let text = std::fs::read_to_string(fixture(&format!("programs/{program}"))).unwrap();
    let marks = |line: &str| line.trim_end().trim_end_matches(" */").ends_with(&format!(" {marker}"));
    text.lines().position(marks).unwrap_or_else(|| panic!("{program} has no {marker}")) + 1
}

/// `FILE:LINE` of a marker.
pub fn at(program: &str, marker: &str) -> String {
    format!("{program}:{}", line(program, marker))
}

#[track_caller]
pub fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "no `{part}` in:\n{text}");
}

#[track_caller]
pub fn assert_has_all(text: &str, parts: &[&str]) {
    parts.iter().for_each(|part| assert_has(text, part));
}

/// For states that give no event, such as the end of someone else's process. `probe` says what is still amiss.
#[track_caller]
pub fn eventually(mut probe: impl FnMut() -> Option<String>) {
    let deadline = Instant::now() + TIMEOUT / 3;
    while let Some(amiss) = probe() {
        assert!(Instant::now() < deadline, "{amiss}");
        std::thread::sleep(Duration::from_millis(20));
    }
}

/// A home folder on this machine, with the test programs' sources in it.
pub struct Home(tempfile::TempDir);

impl Home {
    pub fn new() -> Self {
        let home = Self(tempfile::tempdir().unwrap());
        copy_fixtures(home.path());
        home
    }

    /// With night.c built, as `night`.
    pub fn with_night() -> Self {
        let home = Self::new();
        home.ok("mpicc.openmpi -g -o night night.c");
        home
    }

    pub fn start(&self, line: &str) -> process::Process {
        process::Process::start(self.shell(line))
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }

    /// A line for bash, in which `dbg` is the one under test.
    pub fn shell(&self, line: &str) -> Command {
        let path = format!("{}:{}", executable().parent().unwrap().display(), std::env::var("PATH").unwrap());
        let mut command = Command::new("bash");
        command.args(["-ec", line]).current_dir(self.path()).env_clear();
        command
            .env("HOME", self.path())
            .env("XDG_RUNTIME_DIR", self.path())
            .env("TMPDIR", self.path())
            .env("PATH", path);
        // Where a GPU's driver and toolkit are.
        command.envs(std::env::vars().filter(|(name, _)| name == "LD_LIBRARY_PATH" || name.starts_with("CUDA_")));
        command.envs([
            ("LANG", "C.UTF-8"),
            ("TERM", "xterm"),
            ("OMPI_ALLOW_RUN_AS_ROOT", "1"),
            ("OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1"),
        ]);
        command.envs([
            ("OMPI_MCA_rmaps_base_oversubscribe", "1"),
            ("OMPI_MCA_mpi_yield_when_idle", "1"),
            ("OMPI_MCA_btl", "self,vader"),
        ]);
        command
    }

    #[track_caller]
    pub fn ok(&self, line: &str) -> String {
        process::succeeds(self.shell(line))
    }

    #[track_caller]
    pub fn fails(&self, line: &str) -> String {
        process::fails(self.shell(line))
    }

    pub fn dbg(&self, arguments: &str) -> script::Script {
        script::Script::start(self.shell(&format!("exec dbg --json {arguments}")))
    }

    /// Every process of a test works in its home, so none may be left there.
    #[track_caller]
    pub fn assert_nothing_left(&self) {
        let is_here = |entry: &std::fs::DirEntry| {
            entry.path().join("cwd").read_link().is_ok_and(|folder| folder.starts_with(self.path()))
        };
        eventually(|| {
            let left = std::fs::read_dir("/proc").unwrap().flatten().find(is_here)?;
            Some(format!("still running: {:?}", std::fs::read_to_string(left.path().join("cmdline"))))
        });
        assert_eq!(self.ok("find . -path './.dbg-cards-*/*'"), "");
    }
}

pub fn copy_fixtures(to: &Path) {
    for entry in ["programs", "stand-ins"].iter().flat_map(|folder| std::fs::read_dir(fixture(folder)).unwrap()) {
        let entry = entry.unwrap();
        std::fs::copy(entry.path(), to.join(entry.file_name())).unwrap();
    }
}
