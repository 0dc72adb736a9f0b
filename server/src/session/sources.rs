//! Source files, read where the job runs. Each stop carries its line, so that a step needs nothing more.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use anyhow::{Result, anyhow, ensure};
use dbg_protocol::source::Text;
use dbg_protocol::state::{Place, SourceCopy, State};

use crate::Locked;

const MAX_FILE_BYTES: u64 = 32 << 20;

/// A file is read once a run, so that editing it meanwhile does not shift the lines.
#[derive(Default)]
pub struct Sources(Mutex<HashMap<String, Arc<(SourceCopy, Text)>>>);

impl Sources {
    pub fn file(&self, path: &str) -> Result<Arc<(SourceCopy, Text)>> {
        let mut files = self.0.locked();
        if let Some(file) = files.get(path) {
            return Ok(file.clone());
        }
        let unreadable = |error| anyhow!("cannot read {path} on {}: {error}", crate::environment::host_name());
        let metadata = std::fs::metadata(path).map_err(unreadable)?;
        ensure!(
            metadata.is_file() && metadata.len() <= MAX_FILE_BYTES,
            "{path} is not a source file of at most 32 MiB"
        );
        let text = Text::new(std::fs::read(path).map_err(unreadable)?);
        let copy = SourceCopy { sha256: text.sha256(), modified: crate::program::modified(path.as_ref()).unwrap_or(0) };
        Ok(files.entry(path.to_owned()).or_insert(Arc::new((copy, text))).clone())
    }

    pub fn forget(&self) {
        self.0.locked().clear();
    }

    pub fn add_text(&self, place: &mut Place) {
        if let Some((source, Ok(file))) = place.frame.source.as_ref().map(|source| (source, self.file(&source.path))) {
            place.text = place.text.take().or_else(|| file.1.line(source.line));
            place.copy = Some(file.0.clone());
        }
    }

    pub fn illustrate(&self, state: &State) -> State {
        let mut state = state.clone();
        if let State::Stopped(stop) = &mut state {
            self.add_text(&mut stop.place);
        }
        state
    }
}
