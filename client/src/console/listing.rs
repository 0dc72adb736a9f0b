//! The command `list`.

use anyhow::Result;
use dbg_protocol::action::{FrameChoice, Location, Query};
use dbg_protocol::session::Command;
use dbg_protocol::state::SourceLine;

use super::Console;
use crate::show::Shown;

const LISTED_LINES: u32 = 10;

impl Console {
    pub async fn list(&mut self, location: Option<Location>) -> Result<Shown> {
        let query = match (location, &mut self.listing) {
            (None, Some(_)) => None,
            (Some(Location::Line { file: None, line }), Some(listing)) => {
                listing.line = line;
                None
            }
            (None, None) => Some(Query::SelectFrame(FrameChoice::Relative(0))),
            (Some(location), _) => Some(Query::Resolve(location)),
        };
        if let Some(query) = query {
            self.listing = None;
            let shown = self.exchange(self.focus.clone(), Command::Ask(query), None).await?;
            if self.listing.is_none() {
                let no_source =
                    || Shown::failure("there is no source here; `disassemble` shows the instructions".into());
                return Ok(if shown.is_ok() { no_source() } else { shown });
            }
        }
        let source = self.listing.clone().expect("it was set above");
        let text = match self.unless_left(async |hub| hub.text_of(&source.path).await).await? {
            Ok(text) => text,
            Err(error) => return Ok(Shown::failure(error.to_string())),
        };
        let first = source.line.saturating_sub(LISTED_LINES / 2).max(1);
        let lines: Vec<_> = (first..)
            .take(LISTED_LINES as usize)
            .map_while(|number| Some(format!("{number:<5} {}", text.line(number)?)))
            .collect();
        if lines.is_empty() {
            return Ok(Shown::failure(format!("{} has only {} lines", source.path, text.line_count())));
        }
        self.listing = Some(SourceLine { line: first + LISTED_LINES * 3 / 2, ..source });
        Ok(Shown::note(lines.join("\n")))
    }
}
