//! Memory and instructions. Those of one rank are shown.

use anyhow::{Context, Result, bail, ensure};
use base64::Engine;
use dbg_protocol::RankSet;
use dbg_protocol::action::Query;
use dbg_protocol::answer::{Answer, Instruction};
use serde::Deserialize;
use serde_json::{Value, json};

use super::Adapter;
use super::frames::Handle;
use super::variables::Content;
use crate::show;

const MAX_BYTES: u32 = 1 << 20;
const MAX_INSTRUCTIONS: u32 = 4096;
/// No instruction is longer, and all processors can start one at a multiple of this before another.
const STRIDE: u64 = 16;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Request {
    memory_reference: String,
    #[serde(default)]
    offset: i64,
    #[serde(alias = "instructionCount")]
    count: u32,
    #[serde(default)]
    instruction_offset: i32,
}

pub fn address(reference: &str, offset: i64) -> Result<u64> {
    let base = reference.strip_prefix("0x").map_or_else(|| reference.parse(), |digits| u64::from_str_radix(digits, 16));
    Ok(base.ok().with_context(|| format!("`{reference}` is no address"))?.wrapping_add_signed(offset))
}

impl Adapter {
    async fn ask_one(&self, rank: &RankSet, query: Query) -> Result<Answer> {
        Ok(self.hub()?.ask(rank.clone(), query).await?.into_iter().next().context("the rank has ended")?.1)
    }

    async fn locate(&self, request: &Request) -> Result<(RankSet, u64)> {
        let Some(id) = request.memory_reference.strip_prefix("value ") else {
            return Ok((
                RankSet::one(self.handles.borrow().current),
                address(&request.memory_reference, request.offset)?,
            ));
        };
        let Handle { ranks, scene, content: Content::Memory(address) } = self.handles.borrow().get(id.parse()?)? else {
            bail!("that has no memory")
        };
        let rank = RankSet::from_iter(ranks.first());
        match self.ask_one(&rank, Query::Memory { address, length: 1 }.at(scene)).await? {
            Answer::Memory { address, .. } => Ok((rank, address.wrapping_add_signed(request.offset))),
            other => bail!("{}", show::text(&other, None)),
        }
    }

    pub async fn read_memory(&self, request: Request) -> Result<Value> {
        let ((rank, start), length) = (self.locate(&request).await?, request.count.min(MAX_BYTES));
        let (address, bytes) =
            match self.ask_one(&rank, Query::Memory { address: format!("{start:#x}"), length: length.max(1) }).await? {
                Answer::Memory { address, bytes } if length > 0 => (address, bytes),
                Answer::Unavailable(state) => bail!("{} is {state}", rank.named()),
                _ => (start, Vec::new()),
            };
        let unreadable = (start.wrapping_add(length.into())).saturating_sub(address + bytes.len() as u64);
        Ok(
            json!({"address": format!("{address:#x}"), "data": base64::prelude::BASE64_STANDARD.encode(bytes), "unreadableBytes": unreadable}),
        )
    }

    async fn instructions(&self, rank: &RankSet, start: u64, count: u64) -> Result<Vec<Instruction>> {
        let query = Query::Instructions { address: Some(format!("{start:#x}")), count: count as u32 };
        Ok(match if count == 0 { Answer::Done } else { self.ask_one(rank, query).await? } {
            Answer::Instructions(instructions) => instructions,
            _ => Vec::new(),
        })
    }

    /// Instructions differ in length, so those before an address are found by starting well before them.
    async fn preceding(&self, rank: &RankSet, end: u64, count: u64) -> Result<Vec<Instruction>> {
        let mut reach = count;
        while reach > 0 {
            let mut found = self.instructions(rank, end.saturating_sub(reach * STRIDE), reach * STRIDE).await?;
            found.retain(|instruction| instruction.address < end);
            if !found.is_empty() {
                return Ok(found.split_off(found.len().saturating_sub(count as usize)));
            }
            // The code may start less far back.
            reach /= 4;
        }
        Ok(Vec::new())
    }

    pub async fn disassemble(&self, request: Request) -> Result<Value> {
        ensure!(
            request.count.max(request.instruction_offset.unsigned_abs()) <= MAX_INSTRUCTIONS,
            "at most {MAX_INSTRUCTIONS} instructions can be shown at once"
        );
        let (rank, base) = self.locate(&request).await?;
        let (first, end) =
            (i64::from(request.instruction_offset), i64::from(request.instruction_offset) + i64::from(request.count));
        let (before, after) = tokio::try_join!(
            self.preceding(&rank, base, (-first).max(0) as u64),
            self.instructions(&rank, base, end.max(0) as u64)
        )?;
        let all: Vec<_> = before.iter().chain(&after).collect();
        // The editor needs exactly as many as it has asked for.
        let one = |position: i64| {
            let index = position + before.len() as i64;
            if let Some(own) = usize::try_from(index).ok().and_then(|index| all.get(index)) {
                return json!({"address": format!("{:#x}", own.address), "instruction": own.text, "symbol": own.symbol});
            }
            let (edge, distance) =
                if index < 0 { (all.first(), index) } else { (all.last(), index - all.len() as i64 + 1) };
            let address = edge.map_or(base, |own| own.address).wrapping_add_signed(distance);
            json!({"address": format!("{address:#x}"), "instruction": "??", "presentationHint": "invalid"})
        };
        Ok(json!({"instructions": Value::from_iter((first..end).map(one))}))
    }
}
