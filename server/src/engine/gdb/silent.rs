//! Stops that gdb does not announce. After an error in the middle of one, as when a log point fails or a
//! tile's connection drops, it leaves the rank stopped and gives only a warning.

use super::mi::Value;
use super::rank::Debuggee;

/// The reason of such a stop, unless the rank is at a breakpoint.
pub const FAILURE: &str = "debugger-failed";
/// A field of such a stop, with the thread that gdb has yet to select.
pub const UNANNOUNCED: &str = "unannounced";

impl Debuggee {
    /// The answer comes as news, since gdb-oneapi takes no command while the rank runs.
    pub async fn look_for_silent_stop(&mut self) {
        let has_warned = std::mem::take(&mut self.progress.has_warned);
        if has_warned && self.state.is_running() && self.progress.look.is_none() && self.progress.knock.is_none() {
            self.progress.look = Some(self.gdb.post("-thread-info").await);
        }
    }

    /// The record that gdb has left out, if its list of threads shows that the rank has stopped.
    pub fn silent_stop(&mut self, listed: &Value) -> Option<Value> {
        let threads = listed.list("threads");
        let first = threads.iter().find(|thread| thread.text("state") != Some("unavailable"));
        let first = first.filter(|thread| thread.text("state") == Some("stopped"))?;
        let current = threads.iter().find(|thread| thread.text("id") == listed.text("current-thread-id"));
        let hit = self.breakpoints.last_hit.take().unwrap_or_default();
        let is_at_hit = |thread: &&Value| thread["frame"].address("addr").is_some_and(|at| hit.addresses.contains(&at));
        let at_hit = current.into_iter().chain(threads).find(is_at_hit);
        let mut fields = match (hit.log_point, at_hit) {
            (Some(id), _) => vec![("reason", FAILURE.into()), ("log-point", id.to_string())],
            (None, Some(_)) => vec![("reason", "breakpoint-hit".into()), ("bkptno", hit.number.to_string())],
            (None, None) => vec![("reason", FAILURE.into())],
        };
        let thread = at_hit.or(current).unwrap_or(first);
        fields.extend(["thread-id", UNANNOUNCED].map(|name| (name, thread.owned("id"))));
        let fields = fields.into_iter().map(|(name, text)| (name.into(), Value::Text(text)));
        Some(Value::Tuple(fields.chain([("frame".into(), thread["frame"].clone())]).collect()))
    }
}
