//! The reports of unattended runs: their files, and `dbg open` on one.

pub mod convert;
pub mod format;
mod html;
mod replay;
pub mod text;

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use dbg_protocol::frame;
use format::{Kind, NAME, Report, VERSION};
use serde::Deserialize;

use crate::cli::{Debugging, SourceArgs};
use crate::connection::{Connection, Outcome, Place};
use crate::sources::{Named, Sources};

#[derive(Clone, Copy, PartialEq)]
pub enum Format {
    Html,
    Json,
    Text,
}

impl Format {
    pub fn of(path: &Path) -> Option<Self> {
        match path.extension()?.to_str()?.to_lowercase().as_str() {
            "html" | "htm" => Some(Self::Html),
            "json" => Some(Self::Json),
            "txt" => Some(Self::Text),
            _ => None,
        }
    }

    pub fn write(self, report: &Report) -> String {
        match self {
            Self::Html => html::page(report),
            Self::Json => serde_json::to_string_pretty(report).expect("it is plain data") + "\n",
            Self::Text => text::whole(report),
        }
    }
}

impl Report {
    /// The one to show first.
    fn chief_event(&self) -> usize {
        let is_grave = |event: &format::Event| matches!(event.kind, Kind::Crash | Kind::Deadlock | Kind::TimeLimit);
        self.events.iter().position(is_grave).unwrap_or(0)
    }

    fn read(path: &Path) -> Result<Self> {
        #[derive(Deserialize)]
        struct Label {
            format: String,
            version: u32,
        }
        let text = std::fs::read_to_string(path)?;
        let data = match Format::of(path) {
            Some(Format::Html) => {
                text.split_once(html::DATA_TAG).context("it is no report of dbg")?.1.split("</script>").next()
            }
            Some(Format::Json) => Some(text.trim_start_matches('\u{feff}')),
            _ => bail!("a report in plain text is only for reading; those in HTML or JSON can be browsed"),
        };
        let data = data.unwrap_or_default();
        let label: Label = serde_json::from_str(data).context("it is damaged, or no report of dbg")?;
        ensure!(label.format == NAME, "it is no report of dbg");
        ensure!(
            label.version <= VERSION,
            "it has format {}, and this dbg knows only {VERSION}; install a newer one",
            label.version
        );
        serde_json::from_str(data).context("it is damaged")
    }
}

/// Front ends get a session like any other, which answers from the report.
pub fn open(path: &Path, given: Debugging) -> Result<Outcome> {
    let report = Report::read(path).with_context(|| format!("cannot open {}", path.display()))?;
    let (ours, theirs) = tokio::io::duplex(64 << 10);
    let place =
        Place::Local(Some(tokio::task::spawn_local(
            async move { drop(replay::serve(&report, frame::link(theirs)).await) },
        )));
    Ok(Connection {
        link: frame::link(ours),
        acceptance: Default::default(),
        place,
        sources: Sources::new(Named::all(&SourceArgs { source: given.source, ..Default::default() }))?,
        script: given.script,
    }
    .into())
}
