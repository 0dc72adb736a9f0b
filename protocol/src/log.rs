//! Where a process's log lines go. Each part learns that only after it has started.

use std::sync::Mutex;

const MAX_EARLY_LINES: usize = 100;

type Sink = Box<dyn FnMut(&str) + Send>;

static LOG: Mutex<(Vec<String>, Option<Sink>)> = Mutex::new((Vec::new(), None));

/// The sink also gets the lines so far. It must not log.
pub fn send_to(mut sink: impl FnMut(&str) + Send + 'static) {
    let (early, current) = &mut *LOG.lock().expect("nothing panics under this lock");
    early.drain(..).for_each(|line| sink(&line));
    *current = Some(Box::new(sink));
}

/// Takes one entry, which starts with its time.
pub fn write(entry: &str) {
    let line = format!("{}\n", without_secrets(entry.trim_end()));
    match &mut *LOG.lock().expect("nothing panics under this lock") {
        (_, Some(sink)) => sink(&line),
        (early, None) => early.extend((early.len() < MAX_EARLY_LINES).then_some(line)),
    }
}

/// Messages quote command lines in backticks, and may show settings. Either could hold a token.
pub fn without_secrets(text: &str) -> String {
    let line = |line: &str| match line.find(['=', '`']) {
        Some(at) => format!("{}…", &line[..=at]),
        None => line.to_owned(),
    };
    text.lines().map(line).collect::<Vec<_>>().join(" | ")
}
