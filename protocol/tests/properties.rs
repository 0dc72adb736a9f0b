//! Seeded random cases, beside plain models.

use std::collections::{BTreeMap, BTreeSet};

use bytes::BytesMut;
use dbg_protocol::action::Query;
use dbg_protocol::answer::Answer;
use dbg_protocol::frame::Codec;
use dbg_protocol::session::{FromSession, Reply};
use dbg_protocol::state::State;
use dbg_protocol::{Groups, RankSet};
use fastrand::Rng;
use tokio_util::codec::{Decoder, Encoder};

fn seeds() -> impl Iterator<Item = Rng> {
    (0..2000).map(Rng::with_seed)
}

fn some_ranks(random: &mut Rng) -> (RankSet, BTreeSet<u32>) {
    let runs: Vec<_> = (0..random.usize(..6)).map(|_| (random.u32(..60), random.u32(1..12))).collect();
    let model: BTreeSet<_> = runs.into_iter().flat_map(|(first, length)| first..first + length).collect();
    (model.iter().copied().collect(), model)
}

#[test]
fn rank_sets_are_sets() {
    for mut random in seeds() {
        let ((mut one, one_model), (other, other_model)) = (some_ranks(&mut random), some_ranks(&mut random));
        assert!(
            (&one & &other).iter().eq(&one_model & &other_model)
                && (&one - &other).iter().eq(&one_model - &other_model)
        );
        assert!(one.is_empty() || one.to_string().parse() == Ok(one.clone()));
        one |= &other;
        assert!(one.iter().eq(&one_model | &other_model));
        one -= &other;
        assert_eq!(one.len() as usize, (&one_model - &other_model).len());
    }
}

#[test]
fn merging_keeps_each_rank_s_latest_value_and_each_value_once() {
    for mut random in seeds() {
        let (mut groups, mut model) = (Groups::default(), BTreeMap::new());
        for _ in 0..8 {
            let ((ranks, members), value) = (some_ranks(&mut random), random.u8(..4));
            if value == 0 {
                groups.remove(&ranks);
                model.retain(|rank, _| !members.contains(rank));
            } else {
                groups.replace(Groups::of(ranks, value));
                model.extend(members.into_iter().map(|rank| (rank, value)));
            }
        }
        let mut pairs: Vec<_> =
            groups.iter().flat_map(|(ranks, &value)| ranks.iter().map(move |rank| (rank, value))).collect();
        pairs.sort_unstable();
        assert_eq!(groups.len(), BTreeSet::from_iter(model.values()).len());
        assert_eq!(pairs, Vec::from_iter(model));
    }
}

#[test]
fn frames_survive_any_split_and_damage_makes_no_panic() {
    let (mut codec, mut refused) = (Codec::<FromSession, FromSession>::default(), 0);
    for mut random in seeds() {
        let (ranks, mut wire) = (some_ranks(&mut random).0, BytesMut::new());
        let answers = Groups::of(
            ranks.clone(),
            Answer::Value { text: "é".repeat(random.usize(..40)), more: Some(random.u64(..)) },
        );
        let foreseen = dbg_protocol::packed::Packed::new(&vec![(Query::Threads, answers.clone())]);
        let report = dbg_protocol::session::Report {
            states: Groups::of(ranks, State::Running),
            foreseen: Some(foreseen),
            ..Default::default()
        };
        let messages = [FromSession::Reply(random.u64(..), Reply::Answers(answers)), FromSession::Changed(report)];
        let expected = format!("{messages:?}");
        messages.into_iter().for_each(|message| codec.encode(message, &mut wire).unwrap());

        let (mut buffer, mut arrived) = (BytesMut::new(), Vec::new());
        for piece in wire.chunks(random.usize(1..50)) {
            buffer.extend(piece);
            arrived.extend(std::iter::from_fn(|| codec.decode(&mut buffer).unwrap()));
        }
        assert_eq!(format!("{arrived:?}"), expected);

        for _ in 0..3 {
            let at = random.usize(4..wire.len());
            wire[at] = random.u8(..);
        }
        let mut damaged = Codec::<FromSession, ()>::default();
        for _ in 0..2 {
            match damaged.decode(&mut wire) {
                Ok(Some(FromSession::Changed(report))) => drop(report.foreseen.map(|packed| packed.open())),
                result => refused += usize::from(result.is_err()),
            }
        }
    }
    assert!(refused > 500, "{refused}");
}
