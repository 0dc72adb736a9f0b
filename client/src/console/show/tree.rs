//! The stacks of many ranks as one tree, from the outermost caller down to where they part.

use std::collections::BTreeSet;

use dbg_protocol::answer::{Answer, Stack};
use dbg_protocol::{Groups, RankSet};

use super::{labelled, places};

/// A stack's lines, innermost first, so that the outermost is popped; and its frame's level, where it has one.
struct Path<'a> {
    ranks: &'a RankSet,
    lines: Vec<(String, Option<usize>)>,
}

/// `None` unless the answers hold stacks.
pub fn merged(answers: &Groups<Answer>) -> Option<String> {
    let (mut paths, mut others) = (Vec::new(), Groups::default());
    for (ranks, answer) in answers.iter() {
        match answer {
            Answer::Stack(stack) => paths.push(path(ranks, stack, None)),
            Answer::Stacks(stacks) => {
                paths.extend(stacks.iter().map(|(threads, stack)| path(ranks, stack, Some(places::threads(threads)))))
            }
            _ => others.add(ranks, (super::text(answer, None), false)),
        }
    }
    if paths.is_empty() {
        return None;
    }
    let mut lines = Vec::new();
    branch(paths, None, &mut lines);
    lines.extend((!others.is_empty()).then(|| labelled(&super::grouped(&others))));
    Some(lines.join("\n"))
}

fn path<'a>(ranks: &'a RankSet, stack: &Stack, heading: Option<String>) -> Path<'a> {
    let frames = stack.frames.iter().enumerate().map(|(level, frame)| (places::frame(frame), Some(level)));
    let above = [stack.truncated.then(|| places::MORE_FRAMES.to_owned()), heading];
    Path { ranks, lines: frames.chain(above.into_iter().flatten().map(|line| (line, None))).collect() }
}

/// Draws each set of paths that share their outermost line. `indent` is `None` at the roots.
fn branch(paths: Vec<Path>, indent: Option<&str>, lines: &mut Vec<String>) {
    let mut forks: Vec<Vec<Path>> = Vec::new();
    for path in paths.into_iter().filter(|path| !path.lines.is_empty()) {
        match forks.iter_mut().find(|fork| top(&fork[0]) == top(&path)) {
            Some(fork) => fork.push(path),
            None => forks.push(vec![path]),
        }
    }
    let count = forks.len();
    for (index, mut fork) in forks.into_iter().enumerate() {
        let (head, below) = match indent {
            None => (String::new(), String::new()),
            Some(indent) if index + 1 == count => (format!("{indent}└─ "), format!("{indent}   ")),
            Some(indent) => (format!("{indent}├─ "), format!("{indent}│  ")),
        };
        let mut ranks = RankSet::default();
        fork.iter().for_each(|path| ranks |= path.ranks);
        lines.push(format!("{head}[{ranks}]"));
        while top(&fork[0]).is_some() && fork.iter().all(|path| top(path) == top(&fork[0])) {
            let popped: Vec<_> = fork.iter_mut().filter_map(|path| path.lines.pop()).collect();
            // A frame has a number only where it is the same on all its ranks.
            let levels: BTreeSet<_> = popped.iter().map(|(_, level)| *level).collect();
            let number =
                levels.first().copied().flatten().filter(|_| levels.len() == 1).map(|level| format!("#{level}"));
            lines.push(format!("{below}{:3} {}", number.unwrap_or_default(), popped[0].0));
        }
        branch(fork, Some(&format!("{below}    ")), lines);
    }
}

fn top<'a>(path: &'a Path) -> Option<&'a str> {
    path.lines.last().map(|(line, _)| line.as_str())
}

#[cfg(test)]
mod tests {
    use dbg_protocol::state::Frame;

    use super::*;

    #[test]
    fn shared_callers_stand_once() {
        let stack = |ranks: &str, names: &str| {
            let frames =
                names.split(' ').map(|name| Frame { function: Some(name.into()), ..Frame::default() }).collect();
            (ranks.parse().unwrap(), Answer::Stack(Stack { frames, truncated: false }))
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
