//! Launchers: where the rank wrapper goes on a command line, and how a rank learns its number.

mod line;
pub mod table;

use std::ffi::{OsStr, OsString};

use dbg_protocol::Rank;
pub use line::{Line, ddt_command};
use table::{ALL, Launcher, MPIEXEC, PLAIN};

use crate::program;

/// The launcher that a command word stands for.
pub fn identify(word: &OsStr, search_path: Option<&OsStr>) -> Option<&'static Launcher> {
    let named = by_command(word)?;
    let Some(path) = program::find(word, search_path).filter(|_| named.name == MPIEXEC.name) else {
        return Some(named);
    };
    let real = path.canonicalize().unwrap_or(path);
    let in_folder = |launcher: &&Launcher| launcher.folder.is_some_and(|folder| real.iter().any(|part| part == folder));
    let by_target = by_command(real.as_os_str()).filter(|launcher| launcher.name != MPIEXEC.name);
    by_target.or_else(|| ALL.iter().copied().find(in_folder)).or(Some(named))
}

pub fn by_command(word: &OsStr) -> Option<&'static Launcher> {
    ALL.iter().copied().find(|launcher| launcher.commands.contains(&program::file_name(word)))
}

/// The name of the launcher that a process is.
pub fn of_process(pid: i32) -> Option<String> {
    let path = std::fs::read_link(format!("/proc/{pid}/exe")).ok()?;
    by_command(path.as_os_str()).map(|_| program::file_name(&path).to_owned())
}

/// The rank variables among `variables`.
pub fn rank_variables<'a>(variables: impl Iterator<Item = &'a OsString>) -> Vec<String> {
    let known = |name: &&str| ALL.iter().flat_map(|launcher| launcher.ranks).any(|(rank, _)| rank == name);
    variables.filter_map(|name| name.to_str()).filter(known).map(String::from).collect()
}

/// A process's rank and its job's size. Variables of outer launchers leak into ranks, so
/// the named launcher's own come first, and those that were `inherited` last.
pub fn rank_of(
    launcher: &str,
    inherited: &[String],
    variable: impl Fn(&str) -> Option<OsString>,
) -> Option<(Rank, Option<u32>)> {
    if launcher == PLAIN.name {
        return Some((0, Some(1)));
    }
    let number = |name: &str| variable(name)?.to_str()?.parse().ok();
    let rows = ALL.iter().flat_map(|row| row.ranks.iter().map(move |names| (row.name, names)));
    let mut candidates: Vec<_> = rows.collect();
    candidates.sort_by_key(|&(name, (rank, _))| (name != launcher, inherited.iter().any(|old| old == rank)));
    candidates.into_iter().find_map(|(_, (rank, size))| Some((number(rank)?, number(size))))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_desktop_knows_every_launcher() {
        for command in ALL.iter().flat_map(|launcher| launcher.commands) {
            assert!(dbg_protocol::launch::is_launcher(command), "{command}");
        }
    }

    fn rank(launcher: &str, inherited: &[&str], variables: &[(&str, &str)]) -> Option<(Rank, Option<u32>)> {
        let inherited: Vec<_> = inherited.iter().map(|name| name.to_string()).collect();
        rank_of(launcher, &inherited, |name| variables.iter().find(|pair| pair.0 == name).map(|pair| pair.1.into()))
    }

    #[test]
    fn outer_launchers_do_not_decide_the_rank() {
        let nested = [("SLURM_PROCID", "1"), ("PALS_RANKID", "0"), ("PMI_RANK", "5"), ("PMI_SIZE", "8")];
        assert_eq!(rank("MPICH", &[], &nested), Some((5, Some(8))));
        assert_eq!(rank("mpiexec", &["PALS_RANKID"], &nested), Some((5, Some(8))));
        assert_eq!(rank("srun", &["SLURM_PROCID"], &nested), Some((1, None)));
        assert_eq!(rank("plain", &[], &nested), Some((0, Some(1))));
        assert_eq!(rank("mpiexec", &[], &[]), None);
    }
}
