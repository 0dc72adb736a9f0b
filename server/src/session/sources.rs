//! Source lines, read where the job runs and sent with each stop.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use anyhow::{Result, anyhow, ensure};
use dbg_protocol::state::{Place, State};

const MAX_FILE_BYTES: u64 = 64 << 20;
/// Generated code can have a whole table on a line.
const MAX_LINE_CHARACTERS: usize = 1000;

/// A file is read once a run, so that editing it meanwhile does not shift the lines.
#[derive(Default)]
pub struct Sources(Mutex<HashMap<String, Arc<Vec<String>>>>);

impl Sources {
    pub fn lines(&self, path: &str) -> Result<Arc<Vec<String>>> {
        let mut files = self.0.lock().expect("nothing panics under this lock");
        if let Some(lines) = files.get(path) {
            return Ok(lines.clone());
        }
        let unreadable = |error| anyhow!("cannot read {path} on {}: {error}", crate::environment::host_name());
        let metadata = std::fs::metadata(path).map_err(unreadable)?;
        ensure!(
            metadata.is_file() && metadata.len() <= MAX_FILE_BYTES,
            "{path} is not a source file of at most 64 MiB"
        );
        let bytes = std::fs::read(path).map_err(unreadable)?;
        let lines = String::from_utf8_lossy(&bytes)
            .lines()
            .map(|line| line.chars().take(MAX_LINE_CHARACTERS).collect())
            .collect();
        Ok(files.entry(path.to_owned()).or_insert(Arc::new(lines)).clone())
    }

    pub fn forget(&self) {
        self.0.lock().expect("nothing panics under this lock").clear();
    }

    pub fn add_text(&self, place: &mut Place) {
        if let (None, Some(source)) = (&place.text, &place.frame.source) {
            place.text = self
                .lines(&source.path)
                .ok()
                .and_then(|lines| lines.get((source.line as usize).wrapping_sub(1)).cloned());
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
