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
const BINS: u8 = 48;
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
    let ask = async |ranks: &RankSet, view| {
        let answers = hub.look(ranks, Query::Summary { expression: expression.clone(), view }).await?;
        let all = overall(&answers).with_context(|| {
            refusal(&answers).err().map_or("no rank in focus is stopped".into(), |cause| cause.to_string())
        })?;
        anyhow::Ok((answers, all))
    };
    let (drawn, view) = match chart {
        Chart::Lines => (stopped.iter().take(LINES).collect(), View::Line(POINTS)),
        Chart::Map => (stopped.first().into_iter().collect(), View::Map(SIDE)),
        Chart::Histogram => {
            let Figures { min: low, max: high, .. } = ask(stopped, View::Line(1)).await?.1.figures;
            (stopped.clone(), View::Histogram { low, high, bins: BINS })
        }
    };
    let (answers, all) = ask(&drawn, view).await?;
    let mut bins = vec![0u64; if let Chart::Histogram = chart { BINS.into() } else { 0 }];
    for (ranks, own) in summaries(&answers) {
        let add = |(sum, count): (&mut u64, &u64)| *sum = sum.saturating_add(count.saturating_mul(ranks.len().into()));
        bins.iter_mut().zip(&own.bins).for_each(add);
    }
    let series = summaries(&answers).take(LINES).map(|(ranks, own)| {
        let cell = |cell: &Figures| json!({"bad": cell.bad(), "values": (cell.finite > 0).then_some([cell.min, cell.mean, cell.max])});
        json!({"label": brief(ranks), "subscripts": own.subscripts, "columns": own.columns, "cells": Value::from_iter(own.cells.iter().map(cell))})
    });
    let silent = refusal(&answers).err().map(|cause| format!("\n{cause}")).unwrap_or_default();
    Ok(json!({
        "text": format!("[{}] {}{silent}", brief(&drawn), words(&all)), "low": all.figures.min, "high": all.figures.max,
        "series": Value::from_iter(series), "bins": bins,
    }))
}

fn summaries(answers: &Groups<Answer>) -> impl Iterator<Item = (&RankSet, &Summary)> {
    answers
        .iter()
        .filter_map(|(ranks, answer)| if let Answer::Summary(own) = answer { Some((ranks, &**own)) } else { None })
}
