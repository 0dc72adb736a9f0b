//! Questions to a scheduler's own commands.

use std::collections::BTreeSet;
use std::time::Duration;

use super::{Membership, PBS, SLURM};
use crate::environment::{ask, host_name};

/// Of the job that this process is in.
pub async fn time_left() -> Option<Duration> {
    let Membership { scheduler, id } = Membership::own()?;
    match scheduler {
        SLURM => duration(&slurm_fields(&id, "%L").await?),
        PBS => {
            let listing = pbs_listing(&id).await?;
            let field = |name| duration(&pbs_field(&listing, name)?);
            Some(field("Resource_List.walltime")?.saturating_sub(field("resources_used.walltime").unwrap_or_default()))
        }
        _ => None,
    }
}

/// The id of one that runs on this node beside this process's own.
pub async fn other_slurm_job() -> Option<String> {
    let own = Membership::own().filter(Membership::is_slurm)?.id;
    let node = std::env::var("SLURMD_NODENAME").unwrap_or_else(|_| host_name());
    let jobs = ask("squeue", &["--noheader", "--states=running", "--nodelist", &node, "--format=%A"]).await?;
    jobs.lines().find(|&job| job != own).map(String::from)
}

pub(super) async fn slurm_fields(job: &str, format: &str) -> Option<String> {
    ask("squeue", &["--noheader", "--jobs", job, "--format", format]).await
}

/// Several releases of PBS print JSON that is not valid, so this is the plain listing.
pub(super) async fn pbs_listing(job: &str) -> Option<String> {
    ask("qstat", &["-f", job]).await
}

/// From the listing of `qstat -f`, where long values go on in lines that start with a tab.
pub fn pbs_field(listing: &str, name: &str) -> Option<String> {
    listing
        .replace("\n\t", "")
        .lines()
        .find_map(|line| Some(line.trim().strip_prefix(name)?.strip_prefix(" = ")?.into()))
}

/// From `exec_host = n1/0*4+n2/0*4`.
pub(super) fn pbs_hosts(listing: &str) -> Option<BTreeSet<String>> {
    Some(
        pbs_field(listing, "exec_host")?
            .split('+')
            .filter_map(|slot| slot.split('/').next())
            .map(String::from)
            .collect(),
    )
}

/// From `[[days-]hours:]minutes:seconds`. A word, such as `UNLIMITED`, is none.
fn duration(text: &str) -> Option<Duration> {
    let parts = text.lines().next()?.rsplit(['-', ':']).zip([1, 60, 3600, 86_400]);
    parts
        .map(|(part, unit)| Some(u64::from(part.parse::<u32>().ok()?) * unit))
        .sum::<Option<_>>()
        .map(Duration::from_secs)
}

#[cfg(test)]
mod tests {
    #[test]
    fn times_as_schedulers_write_them() {
        let seconds =
            ["0:59", "48:00:01", "2-03:00:00", "UNLIMITED"].map(|text| super::duration(text).map(|own| own.as_secs()));
        assert_eq!(seconds, [Some(59), Some(172_801), Some(183_600), None]);
    }
}
