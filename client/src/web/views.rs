//! The job's answers in the forms that page/types.d.ts describes. A report's page has the same.

use dbg_protocol::action::{Location, Trigger};
use dbg_protocol::answer::Answer;
use dbg_protocol::state::{Place, Reason, SourceLine};
use dbg_protocol::variable::Parts;
use dbg_protocol::{Groups, Rank, RankSet};
use serde_json::{Value, json};

use super::findings;
use crate::hub::{Picture, Placed};
use crate::show::rows::{Row, brief};
use crate::show::tree::{self, Branch};
use crate::show::{self, places};

/// Of a value that differs. The plot has all.
const LISTED_GROUPS: usize = 64;

pub fn picture(picture: &Picture, hosts: &Groups<String>, breakpoints: &[Placed]) -> Value {
    let groups = picture.states.map(|state| {
        let kind = match state.reason() {
            Some(reason) if reason.is_fault() || matches!(reason, Reason::Failed(_)) => "fault",
            Some(_) => "stopped",
            None if state.is_running() => "running",
            None => "ended",
        };
        let source = state.stop().and_then(|stop| stop.place.frame.source.clone());
        (kind, places::headline(state), source)
    });
    let group = |(ranks, (kind, text, source)): (&RankSet, &(&str, String, Option<SourceLine>))| {
        let (path, line) = source.as_ref().map(|source| (&source.path, source.line)).unzip();
        json!({"ranks": ranks.to_string(), "label": brief(ranks), "count": ranks.len(), "kind": kind, "text": text, "path": path, "line": line})
    };
    let leader = picture.leader().map(|(rank, place)| leader(rank, &place));
    let marks = breakpoints.iter().flat_map(|placed| {
        let text = format!("{} on {}", show::breakpoints::describe(&placed.row, None).replace(", for the next run", ""), placed.row.ranks.named());
        let address = if let Trigger::Code(Location::Address(address)) = &placed.row.breakpoint.trigger { Some(address) } else { None };
        placed.locations.iter().map(move |frame| {
            let (path, line) = frame.source.as_ref().map(|source| (&source.path, source.line)).unzip();
            json!({"text": text, "enabled": placed.row.breakpoint.enabled, "path": path, "line": line, "address": address})
        })
    });
    json!({
        "size": picture.all.len(), "focus": picture.focus.to_string(), "status": picture.status, "attached": picture.attached,
        "hosts": Value::from_iter(hosts.iter().map(|(ranks, name)| json!({"name": name, "ranks": ranks.to_string()}))),
        "groups": Value::from_iter(groups.iter().map(group)), "leader": leader, "breakpoints": Value::from_iter(marks),
        "isCut": picture.is_cut, "verdict": picture.verdict.as_deref().map(findings::verdict),
    })
}

pub fn leader(rank: Rank, place: &Place) -> Value {
    let (path, line) = place.frame.source.as_ref().map(|source| (&source.path, source.line)).unzip();
    let version = place.copy.as_ref().map(|copy| hex::encode(copy.sha256));
    json!({"rank": rank, "text": places::frame(&place.frame), "path": path, "line": line, "version": version, "gpu": place.gpu})
}

pub fn stacks(answers: &Groups<Answer>) -> Value {
    tree::grow(answers).iter().map(|root| branch(root, 0)).collect()
}

/// `depth` counts the frames above it.
fn branch(own: &Branch, mut depth: usize) -> Value {
    let mut lines = Vec::new();
    for line in &own.lines {
        let has_source = line.frame.is_some_and(|frame| frame.source.is_some());
        lines.push(json!({"text": line.text, "depth": line.frame.map(|_| depth), "hasSource": has_source}));
        depth += usize::from(line.frame.is_some());
    }
    let forks = Value::from_iter(own.forks.iter().map(|fork| branch(fork, depth)));
    json!({"ranks": own.ranks.to_string(), "label": brief(&own.ranks), "count": own.ranks.len(), "lines": lines, "forks": forks})
}

pub fn threads((ranks, answer): (&RankSet, &Answer)) -> Vec<Value> {
    let Answer::Threads { selected, threads } = answer else { return Vec::new() };
    let one = |(ids, thread): &(RankSet, dbg_protocol::answer::Thread)| {
        json!({
            "ranks": ranks.to_string(), "label": brief(ranks), "ids": ids.to_string(), "first": ids.first(), "name": thread.name,
            "place": thread.frame.as_ref().map(places::frame), "lanes": thread.gpu.as_ref().map(RankSet::to_string), "selected": ids.contains(*selected),
        })
    };
    threads.iter().map(one).collect()
}

pub fn row(row: &Row, asked: &RankSet) -> Value {
    let variable = &row.variable;
    let group = |(ranks, value): (&RankSet, &String)| json!({"ranks": ranks.to_string(), "label": brief(ranks), "value": value});
    json!({
        "name": variable.name, "type": variable.type_name, "summary": row.summary(asked), "path": variable.path,
        "hasParts": variable.parts != Parts::None, "valueCount": row.values.len(), "groups": Value::from_iter(row.values.iter().take(LISTED_GROUPS).map(group)),
        "isArray": matches!(variable.parts, Parts::Indexed(_)), "isNumber": show::outliers::number(&variable.value).is_some(),
    })
}

pub fn cuda(answers: &Groups<Answer>) -> Value {
    let Some(merged) = show::table::merge(answers) else {
        let said = answers.map(|answer| show::text(answer, None));
        return json!({"columns": [], "rows": [], "total": 0, "note": said.iter().map(|(ranks, text)| format!("[{}] {text}", brief(ranks))).collect::<Vec<_>>().join("\n")});
    };
    let rows = merged
        .rows
        .iter()
        .map(|(ranks, cells)| json!({"ranks": ranks.to_string(), "label": brief(ranks), "cells": cells}));
    let total = answers
        .iter()
        .filter_map(|(_, answer)| if let Answer::Table(table) = answer { Some(table.total) } else { None })
        .max();
    json!({"columns": merged.first.columns, "rows": Value::from_iter(rows), "total": total, "pageSize": merged.first.rows.len(), "note": ""})
}
