//! The stacks of many ranks as one tree, from the outermost caller down to where they part.

use std::collections::BTreeSet;

use dbg_protocol::answer::{Answer, Stack};
use dbg_protocol::state::Frame;
use dbg_protocol::{Groups, RankSet};

use super::{labelled, places};

/// The calls that some ranks share, and where they part after those.
pub struct Branch<'a> {
    pub ranks: RankSet,
    pub lines: Vec<Line<'a>>,
    pub forks: Vec<Branch<'a>>,
}

pub struct Line<'a> {
    pub text: String,
    /// `None` for a heading.
    pub frame: Option<&'a Frame>,
    /// Only where it is the same on all its ranks.
    pub level: Option<usize>,
}

/// A stack's lines, innermost first, so that the outermost is popped.
struct Path<'a> {
    ranks: &'a RankSet,
    lines: Vec<Line<'a>>,
}

pub fn grow(answers: &Groups<Answer>) -> Vec<Branch<'_>> {
    let mut paths = Vec::new();
    for (ranks, answer) in answers.iter() {
        match answer {
            Answer::Stack(stack) => paths.push(path(ranks, stack, None)),
            Answer::Stacks(stacks) => {
                paths.extend(stacks.iter().map(|(threads, stack)| path(ranks, stack, Some(places::threads(threads)))))
            }
            _ => {}
        }
    }
    branches(paths)
}

/// `None` unless the answers hold stacks.
pub fn merged(answers: &Groups<Answer>) -> Option<String> {
    let roots = Some(grow(answers)).filter(|roots| !roots.is_empty())?;
    let others = answers.only(&answers.ranks_where(|answer| !matches!(answer, Answer::Stack(_) | Answer::Stacks(_))));
    let mut lines = Vec::new();
    draw(&roots, None, &mut lines);
    lines.extend(
        (!others.is_empty())
            .then(|| labelled(&super::grouped(&others.map(|answer| (super::text(answer, None), false))))),
    );
    Some(lines.join("\n"))
}

fn path<'a>(ranks: &'a RankSet, stack: &'a Stack, heading: Option<String>) -> Path<'a> {
    let line = |(level, frame)| Line { text: places::frame(frame), frame: Some(frame), level: Some(level) };
    let above = [stack.truncated.then(|| places::MORE_FRAMES.to_owned()), heading];
    let above = above.into_iter().flatten().map(|text| Line { text, frame: None, level: None });
    Path { ranks, lines: stack.frames.iter().enumerate().map(line).chain(above).collect() }
}

/// One for each set of paths that share their outermost line.
fn branches(paths: Vec<Path>) -> Vec<Branch> {
    let mut forks: Vec<Vec<Path>> = Vec::new();
    for path in paths.into_iter().filter(|path| !path.lines.is_empty()) {
        match forks.iter_mut().find(|fork| top(&fork[0]) == top(&path)) {
            Some(fork) => fork.push(path),
            None => forks.push(vec![path]),
        }
    }
    forks.into_iter().map(branch).collect()
}

fn branch(mut paths: Vec<Path>) -> Branch {
    let (mut ranks, mut lines) = (RankSet::default(), Vec::new());
    paths.iter().for_each(|path| ranks |= path.ranks);
    while top(&paths[0]).is_some() && paths.iter().all(|path| top(path) == top(&paths[0])) {
        let mut popped: Vec<_> = paths.iter_mut().filter_map(|path| path.lines.pop()).collect();
        let levels: BTreeSet<_> = popped.iter().map(|line| line.level).collect();
        lines.push(Line { level: popped[0].level.filter(|_| levels.len() == 1), ..popped.swap_remove(0) });
    }
    Branch { ranks, lines, forks: branches(paths) }
}

/// `indent` is `None` at the roots.
fn draw(branches: &[Branch], indent: Option<&str>, lines: &mut Vec<String>) {
    for (index, branch) in branches.iter().enumerate() {
        let (head, below) = match indent {
            None => (String::new(), String::new()),
            Some(indent) if index + 1 == branches.len() => (format!("{indent}└─ "), format!("{indent}   ")),
            Some(indent) => (format!("{indent}├─ "), format!("{indent}│  ")),
        };
        lines.push(format!("{head}[{}]", branch.ranks));
        for line in &branch.lines {
            lines.push(format!(
                "{below}{:3} {}",
                line.level.map(|level| format!("#{level}")).unwrap_or_default(),
                line.text
            ));
        }
        draw(&branch.forks, Some(&format!("{below}    ")), lines);
    }
}

fn top<'a>(path: &'a Path) -> Option<&'a str> {
    path.lines.last().map(|line| line.text.as_str())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn shared_callers_stand_once() {
        let stack = |ranks: &str, names: &str| {
            let frames =
                names.split(' ').map(|name| Frame { function: Some(name.into()), ..Frame::default() }).collect();
            (ranks.parse().unwrap(), Answer::Stack(Stack { frames, truncated: false, home: 0 }))
        };
        let answers = [
            stack("0-5", "wait solve main"),
            stack("6", "solve main"),
            stack("7", "read solve main"),
            (RankSet::one(8), Answer::Unavailable("running".into())),
        ];
        let expected =
            "[0-7]\n    main\n    solve\n    ├─ [0-5]\n    │  #0  wait\n    └─ [7]\n       #0  read\n[8] running";
        assert_eq!(merged(&answers.into_iter().collect()).unwrap(), expected);
    }
}
