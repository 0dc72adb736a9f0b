//! Verdicts and communicators for the page.

use anyhow::{Result, bail};
use dbg_protocol::RankSet;
use dbg_protocol::comms::{Change, CommsRequest, Communicator};
use dbg_protocol::session::{Command, Reply};
use dbg_protocol::waits::{Row, Verdict};
use serde_json::{Value, json};

use crate::hub::Hub;
use crate::show::rows::brief;
use crate::show::{self, findings};

pub fn verdict(verdict: &Verdict) -> Value {
    let row = |row: &Row| {
        let place = row.place.as_ref().map(findings::place);
        json!({"ranks": row.ranks.to_string(), "label": brief(&row.ranks), "text": row.text, "place": place, "isCause": row.is_cause, "awaits": row.awaits})
    };
    json!({"isDeadlock": verdict.is_deadlock, "headline": verdict.headline, "note": verdict.note, "rows": Value::from_iter(verdict.rows.iter().map(row))})
}

fn communicator(ranks: &RankSet, own: &Communicator) -> Value {
    json!({"ranks": ranks.to_string(), "label": brief(ranks), "name": own.name, "origin": findings::origin(own)})
}

fn change(change: &Change) -> Value {
    let mut described = communicator(&change.members, &change.communicator);
    described["isFreed"] = change.is_freed.into();
    described["unlisted"] = change.size.saturating_sub(change.members.len()).into();
    described
}

pub async fn comms(hub: &Hub, request: CommsRequest) -> Result<Value> {
    Ok(match hub.request(RankSet::default(), Command::Comms(request)).await? {
        Reply::Communicators(all, others) => {
            let note = show::labelled(&show::answers(&others, None).groups);
            json!({"all": Value::from_iter(findings::in_order(&all).into_iter().map(|(ranks, own)| communicator(ranks, own))), "note": note})
        }
        Reply::Timeline(timeline) => {
            let steps = timeline.steps.iter().map(|(number, step)| {
                json!({"number": number, "created": step.created, "freed": step.freed, "changes": Value::from_iter(step.changes.iter().map(change))})
            });
            json!({"steps": Value::from_iter(steps), "earlier": timeline.earlier.created + timeline.earlier.freed, "isOff": timeline.is_off})
        }
        _ => bail!("the job gave no communicators"),
    })
}
