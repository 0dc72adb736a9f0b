//! Pictures of arrays, which their nodes have reduced.

use anyhow::{Context, Result};
use dbg_protocol::action::Query;
use dbg_protocol::answer::Answer;
use dbg_protocol::array::{Figures, Summary, View};
use dbg_protocol::{Groups, RankSet};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::hub::{Hub, refusal};
use crate::show::arrays::{overall, words};
use crate::show::rows::brief;

const POINTS: u16 = 400;
const SIDE: u8 = 96;
/// So many ranks get a line.
const LINES: usize = 8;

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Chart {
    Lines,
    Histogram,
    Map,
}

pub async fn draw(hub: &Hub, stopped: &RankSet, expression: String, chart: Chart) -> Result<Value> {
    let (drawn, view) = match chart {
        Chart::Lines => (stopped.iter().take(LINES).collect(), View::Line(POINTS)),
        Chart::Map => (stopped.first().into_iter().collect(), View::Map(SIDE)),
        Chart::Histogram => (stopped.clone(), View::Histogram),
    };
    let answers = hub.look(&drawn, Query::Summary { expression, view }).await?;
    let all = overall(&answers).with_context(|| {
        refusal(&answers).err().map_or("no rank in focus is stopped".into(), |cause| cause.to_string())
    })?;
    let [low, high] =
        if view == View::Histogram { all.histogram.edges() } else { [all.figures.min.0, all.figures.max.0] };
    let series = summaries(&answers).take(LINES).map(|(ranks, own)| {
        let cell = |cell: &Figures| json!({"bad": cell.bad(), "values": (cell.finite > 0).then_some([cell.min, cell.mean, cell.max])});
        json!({"label": brief(ranks), "subscripts": own.subscripts, "columns": own.columns, "cells": Value::from_iter(own.cells.iter().map(cell))})
    });
    let silent = refusal(&answers).err().map(|cause| format!("\n{cause}")).unwrap_or_default();
    Ok(json!({
        "text": format!("[{}] {}{silent}", brief(&drawn), words(&all)), "low": low, "high": high,
        "series": Value::from_iter(series), "bins": all.histogram.counts(),
    }))
}

fn summaries(answers: &Groups<Answer>) -> impl Iterator<Item = (&RankSet, &Summary)> {
    answers
        .iter()
        .filter_map(|(ranks, answer)| if let Answer::Summary(own) = answer { Some((ranks, &**own)) } else { None })
}
