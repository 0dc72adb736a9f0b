//! What a process can learn from where it runs: host, user, commands and set-up lines.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use anyhow::{Context, Result, ensure};

pub type Variables = BTreeMap<OsString, OsString>;

pub fn search_path(variables: &Variables) -> Option<&OsStr> {
    variables.get(OsStr::new("PATH")).map(OsString::as_os_str)
}

/// A path that a user has typed on the desktop: relative to the home folder, which `~` stands for too.
pub fn from_home(path: &str) -> PathBuf {
    std::env::home_dir().unwrap_or_default().join(Path::new(path).strip_prefix("~").unwrap_or(path.as_ref()))
}

pub fn host_name() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}

pub fn user_name() -> String {
    std::env::var("USER")
        .or_else(|_| std::env::var("LOGNAME"))
        .unwrap_or_else(|_| rustix::process::geteuid().as_raw().to_string())
}

/// What a command prints, if it succeeds.
pub async fn ask(program: &str, arguments: &[&str]) -> Option<String> {
    ask_with(&Variables::new(), program, arguments).await
}

pub async fn ask_with(variables: &Variables, program: &str, arguments: &[&str]) -> Option<String> {
    let mut command = tokio::process::Command::new(program);
    let output = command.args(arguments).envs(variables).stdin(Stdio::null()).kill_on_drop(true).output().await.ok()?;
    Some(String::from_utf8_lossy(&output.stdout).trim().to_owned())
        .filter(|text| output.status.success() && !text.is_empty())
}

/// This process's environment as it is after the set-up lines have run in bash.
pub async fn after_setup(lines: &[String]) -> Result<Variables> {
    // `module` is a shell function, which a shell that is not a login shell may lack.
    const SCRIPT: &str = r#"
        exec 3>&1 1>&2
        if ! type module >/dev/null 2>&1; then
            for dbg_file in /etc/profile.d/*{modules,lmod}*.sh; do [ -r "$dbg_file" ] && . "$dbg_file"; done
        fi
        dbg_lines=("$@")
        set --
        for dbg_line in "${dbg_lines[@]}"; do
            eval "$dbg_line" 3>&- || { echo "(in \`$dbg_line\`)"; exit 1; }
        done
        /usr/bin/env -0 >&3"#;
    if lines.is_empty() {
        return Ok(std::env::vars_os().collect());
    }
    let mut bash = tokio::process::Command::new("bash");
    bash.args(["-c", SCRIPT, "set-up"]).args(lines).stdin(Stdio::null()).kill_on_drop(true);
    let output = bash.output().await.context("set-up lines need bash")?;
    ensure!(
        output.status.success() && !output.stdout.is_empty(),
        "a set-up line failed on {}: {}",
        host_name(),
        String::from_utf8_lossy(&output.stderr).trim()
    );
    Ok(output.stdout.split(|&byte| byte == 0).filter_map(variable_of).collect())
}

/// From `NAME=value`.
pub fn variable_of(entry: &[u8]) -> Option<(OsString, OsString)> {
    let (name, value) = entry.split_at(entry.iter().position(|&byte| byte == b'=')?);
    Some((OsStr::from_bytes(name).into(), OsStr::from_bytes(&value[1..]).into()))
}
