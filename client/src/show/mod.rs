//! Puts the session's replies into words. Nothing here reads or writes.

pub mod arrays;
pub mod breakpoints;
pub mod findings;
pub mod memory;
pub mod odd;
pub mod outliers;
pub mod places;
pub mod rows;
pub mod table;
pub mod tree;

use dbg_protocol::answer::{Answer, Instruction};
use dbg_protocol::session::{Reply, Report, WatchValues};
use dbg_protocol::{Groups, RankSet};
use indexmap::IndexMap;
use memory::Layout;
use serde_json::{Value, json};

/// The result of one command.
#[derive(Default)]
pub struct Shown {
    pub groups: Vec<Group>,
    /// For the console, where it can merge more than whole answers.
    pub layout: Option<String>,
    pub watches: Vec<(String, Vec<Group>)>,
    /// About the job as a whole.
    pub note: Option<String>,
    pub error: Option<String>,
    /// For JSON, as in a group.
    pub data: Option<(&'static str, Value)>,
}

#[derive(Clone)]
pub struct Group {
    pub ranks: RankSet,
    pub text: String,
    pub failed: bool,
    /// For JSON: what the text is made of, with its key.
    pub data: Option<(&'static str, Value)>,
}

impl Shown {
    pub fn failure(cause: String) -> Self {
        Self { error: Some(cause), ..Self::default() }
    }

    pub fn note(text: String) -> Self {
        Self { note: Some(text).filter(|text| !text.is_empty()), ..Self::default() }
    }

    pub fn of(texts: Groups<String>) -> Self {
        Self { groups: grouped(&texts.map(|text| (text.clone(), false))), ..Self::default() }
    }

    pub fn add_note(&mut self, text: String) {
        self.note = Some(self.note.take().map_or(text.clone(), |old| format!("{old}\n{text}")));
    }

    pub fn is_ok(&self) -> bool {
        self.error.is_none() && self.groups.iter().all(|group| !group.failed)
    }
}

/// Without its error.
pub fn whole(shown: &Shown) -> String {
    let body = shown.layout.clone().unwrap_or_else(|| labelled(&shown.groups));
    let watches = shown.watches.iter().map(|(label, groups)| format!("{label}\n{}", labelled(groups)));
    let parts = [body].into_iter().chain(watches).chain(shown.note.clone());
    parts.filter(|part| !part.is_empty()).collect::<Vec<_>>().join("\n")
}

pub fn progress(ready: u32, size: Option<u32>) -> String {
    format!("{ready}{} ranks ready", size.map(|size| format!(" of {size}")).unwrap_or_default())
}

pub fn reply(reply: &Reply, layout: Option<Layout>) -> Shown {
    match reply {
        Reply::Done(text) => Shown::note(text.clone()),
        Reply::Failed(cause) => Shown::failure(cause.clone()),
        Reply::Answers(all) => answers(all, layout),
        Reply::Report(news) => report(news),
        Reply::Watches(values) if values.is_empty() => Shown::note("Nothing is displayed.".into()),
        Reply::Watches(values) => {
            let labelled = |(label, groups): (String, Vec<Group>)| {
                groups.into_iter().map(move |group| Group { text: format!("{label} = {}", group.text), ..group })
            };
            // A display may be meant for a later frame, so its error is not the command's.
            Shown {
                groups: watches(values)
                    .into_iter()
                    .flat_map(labelled)
                    .map(|group| Group { failed: false, ..group })
                    .collect(),
                ..Shown::default()
            }
        }
        Reply::Ranks(ranks) => Shown::of(ranks.map(|(host, state)| format!("{host}  {}", places::headline(state)))),
        Reply::Source(..) | Reply::Timeline(_) => Shown::default(),
        Reply::Verdict(verdict) => findings::verdict(verdict),
        Reply::Communicators(all, others) => findings::communicators(all, others),
        Reply::Breakpoint(row, bindings) => breakpoints::added(row, bindings),
        Reply::Breakpoints(rows, bindings) => breakpoints::list(rows, bindings),
    }
}

pub fn report(report: &Report) -> Shown {
    let mut texts = report.states.map(|state| (places::state(state), false));
    texts.replace(report.refusals.map(|answer| (text(answer, None), true)));
    let note = report.status.map(|status| format!("The job has ended with status {status}."));
    Shown { groups: grouped(&texts), watches: watches(&report.watches), note, ..Shown::default() }
}

pub fn answers(answers: &Groups<Answer>, layout: Option<Layout>) -> Shown {
    // Ranks that run or have ended are a failure only if no rank answers.
    let none = answers.iter().all(|(_, answer)| matches!(answer, Answer::Unavailable(_)));
    let mut groups =
        grouped(&answers.map(|answer| (text(answer, layout), none || matches!(answer, Answer::Failed(_)))));
    let running = answers.iter().any(|(_, answer)| *answer == Answer::Unavailable("running".into()));
    let note = (none && running).then(|| "`pause` stops the ranks that run.".into());
    for (ranks, answer) in answers.iter() {
        let data = match answer {
            Answer::Table(table) => ("table", json!(table)),
            Answer::Summary(summary) => ("stats", arrays::figures(summary)),
            _ => continue,
        };
        // Answers may differ in more than their text.
        if let Ok(index) = groups.binary_search_by_key(&ranks.first(), |group| group.ranks.first()) {
            groups[index].data = Some(data);
        }
    }
    let merged = || tree::merged(answers).or_else(|| by_variable(answers)).or_else(|| table::merged(answers));
    let layout = if groups.len() > 1 { merged() } else { None };
    let overall = arrays::overall(answers);
    let note =
        note.or(overall.as_ref().filter(|_| groups.len() > 1).map(|all| format!("Overall: {}", arrays::words(all))));
    Shown { groups, layout, note, data: overall.map(|all| ("stats", arrays::figures(&all))), ..Shown::default() }
}

fn watches(watches: &[WatchValues]) -> Vec<(String, Vec<Group>)> {
    watches
        .iter()
        .map(|watch| (format!("{}: {}", watch.id, watch.expression), answers(&watch.values, None).groups))
        .collect()
}

fn grouped(texts: &Groups<(String, bool)>) -> Vec<Group> {
    texts
        .iter()
        .map(|(ranks, (text, failed))| Group { ranks: ranks.clone(), text: text.clone(), failed: *failed, data: None })
        .collect()
}

pub fn text(answer: &Answer, layout: Option<Layout>) -> String {
    let lines = |lines: Vec<String>| lines.join("\n");
    match answer {
        Answer::Done | Answer::Bindings(_) | Answer::Sample(_) | Answer::Communicators(_) => "done".into(),
        Answer::Failed(text) | Answer::Unavailable(text) | Answer::Text(text) | Answer::Value { text, .. } => {
            text.clone()
        }
        Answer::Variables(variables) if variables.is_empty() => "none".into(),
        Answer::Variables(variables) => {
            lines(variables.iter().map(|(name, value)| format!("{name} = {value}")).collect())
        }
        Answer::Memory { address, bytes } => layout.unwrap_or_default().dump(*address, bytes),
        Answer::Instructions(instructions) => lines(instructions.iter().map(instruction).collect()),
        Answer::Tree { variables, .. } => {
            lines(variables.iter().map(|own| format!("{} = {}", own.name, own.value)).collect())
        }
        Answer::Addresses(addresses) => lines(addresses.iter().map(|address| format!("{address:#x}")).collect()),
        Answer::Summary(summary) => arrays::text(summary),
        Answer::Mebibytes(size) => format!("{size} MiB"),
        Answer::Table(own) => table::text(own),
        Answer::Stack(stack) => places::stack(stack),
        Answer::FullStack(stack, variables) => {
            let own = |level: usize| variables.get(level).into_iter().flatten();
            let frame = |(level, line): (usize, &str)| {
                own(level).fold(line.to_owned(), |text, (name, value)| format!("{text}\n      {name} = {value}"))
            };
            lines(places::stack(stack).lines().enumerate().map(frame).collect())
        }
        Answer::Stacks(stacks) => lines(
            stacks
                .iter()
                .map(|(threads, stack)| format!("{}:\n{}", places::threads(threads), places::stack(stack)))
                .collect(),
        ),
        Answer::Threads { selected, threads } => {
            lines(threads.iter().map(|(ids, thread)| places::thread(ids, thread, ids.contains(*selected))).collect())
        }
        Answer::Place { place, address } => places::selected(place, *address),
    }
}

fn instruction(instruction: &Instruction) -> String {
    let symbol = instruction.symbol.as_ref().map(|symbol| format!(" <{symbol}>")).unwrap_or_default();
    format!(
        "{} {:#x}{symbol}: {}",
        if instruction.current { "=>" } else { "  " },
        instruction.address,
        instruction.text
    )
}

/// Leaves alone the commas in quotes and brackets.
pub fn split_at_commas(text: &str) -> Vec<&str> {
    let (mut depth, mut quote, mut escaped) = (0, None, false);
    let is_separator = |letter: char| {
        match (quote, letter) {
            _ if std::mem::take(&mut escaped) => {}
            (Some(_), '\\') => escaped = true,
            (Some(open), _) if open == letter => quote = None,
            (None, '"' | '\'') => quote = Some(letter),
            (None, '(' | '[' | '{') => depth += 1,
            (None, ')' | ']' | '}') => depth -= 1,
            _ => {}
        }
        letter == ',' && quote.is_none() && depth == 0
    };
    text.split(is_separator).map(str::trim).collect()
}

/// The values of each variable, in the order of the first rank that has it.
pub fn by_name(answers: &Groups<Answer>) -> Vec<(&str, Groups<String>)> {
    let mut rows = IndexMap::<_, Groups<_>>::new();
    for (ranks, answer) in answers.iter() {
        let Answer::Variables(variables) = answer else { continue };
        for (key, (_, value)) in rows::told_apart(variables, |(name, _)| name.as_str()) {
            rows.entry(key).or_default().add(ranks, value.clone());
        }
    }
    rows.into_iter().map(|((name, _), values)| (name, values)).collect()
}

/// Merges variable by variable, so that one that differs does not repeat all the others.
fn by_variable(answers: &Groups<Answer>) -> Option<String> {
    let rows = Some(by_name(answers)).filter(|rows| !rows.is_empty())?;
    let rows = rows.iter().map(|(name, values)| values.map(|value| (format!("{name} = {value}"), false)));
    let others =
        answers.only(&answers.ranks_where(|answer| !matches!(answer, Answer::Variables(own) if !own.is_empty())));
    let others = others.map(|answer| (text(answer, None), false));
    Some(labelled(&rows.chain([others]).flat_map(|texts| grouped(&texts)).collect::<Vec<_>>()))
}

/// Each group's text behind its ranks, aligned.
pub fn labelled(groups: &[Group]) -> String {
    /// One long label should not push every text to the right.
    const MAX_ALIGNED: usize = 24;
    let labels: Vec<_> = groups.iter().map(|group| format!("[{}]", group.ranks)).collect();
    let width = labels.iter().map(String::len).filter(|&width| width <= MAX_ALIGNED).max().unwrap_or(0);
    let line = |(label, group): (&String, &Group)| {
        format!("{label:width$} {}", group.text.replace('\n', &format!("\n{:width$} ", "")))
    };
    labels.iter().zip(groups).map(line).collect::<Vec<_>>().join("\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn equal_answers_are_shown_once() {
        let value = |ranks: &str, text: &str| (ranks.parse().unwrap(), Answer::Value { text: text.into(), more: None });
        let shown =
            answers(&[value("0-6", "0.0031"), value("7", "nan"), value("8-11", "0.0031")].into_iter().collect(), None);
        assert_eq!(labelled(&shown.groups), "[0-6,8-11] 0.0031\n[7]        nan");
    }

    #[test]
    fn a_variable_that_differs_does_not_repeat_the_others() {
        let locals = |rank: u32| {
            (
                RankSet::one(rank),
                Answer::Variables(vec![("size".into(), "2".into()), ("rank".into(), rank.to_string())]),
            )
        };
        assert_eq!(
            answers(&(0..2).map(locals).collect(), None).layout.unwrap(),
            "[0-1] size = 2\n[0]   rank = 0\n[1]   rank = 1"
        );
    }
}
