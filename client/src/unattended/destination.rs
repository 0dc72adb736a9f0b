//! The file that a report goes to. It is private, appears whole, and replaces only its own earlier state.

use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::cli::Unattended;
use crate::report::Format;
use crate::report::format::Report;

pub struct Destination {
    path: PathBuf,
    format: Format,
    may_replace: bool,
}

impl Destination {
    pub fn new(settings: &Unattended) -> Result<Self> {
        let run = dbg_server::scheduler::allocation().map_or(std::process::id().to_string(), |job| job.id);
        let path = settings.output.clone().unwrap_or(format!("dbg-{run}.html").into());
        let format = Format::of(&path)
            .with_context(|| format!("the report {} must end in .html, .json or .txt", path.display()))?;
        Ok(Self { path: std::path::absolute(path)?, format, may_replace: settings.overwrite })
    }

    pub fn write(&mut self, report: &Report) -> Result<&Path> {
        self.try_write(report).with_context(|| format!("{} cannot be written", self.path.display()))?;
        Ok(&self.path)
    }

    fn try_write(&mut self, report: &Report) -> std::io::Result<()> {
        let folder = self.path.parent().unwrap_or("/".as_ref());
        std::fs::create_dir_all(folder)?;
        let mut file = tempfile::Builder::new().prefix(".dbg-report-").tempfile_in(folder)?;
        file.write_all(self.format.write(report).as_bytes())?;
        file.as_file().sync_all()?;
        if self.may_replace {
            return Ok(file.persist(&self.path).map(drop)?);
        }
        let (stem, ending) = (self.path.file_stem().unwrap_or_default(), self.path.extension().unwrap_or_default());
        let others = (2..).map(|number| folder.join(format!("{}-{number}.{}", stem.display(), ending.display())));
        for path in [self.path.clone()].into_iter().chain(others) {
            match file.persist_noclobber(&path) {
                Err(refusal) if refusal.error.kind() == ErrorKind::AlreadyExists => file = refusal.file,
                result => {
                    result?;
                    (self.path, self.may_replace) = (path, true);
                    break;
                }
            }
        }
        Ok(())
    }
}
