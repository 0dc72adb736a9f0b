//! Sets of ranks, written like `0-3,7`.

use std::fmt;
use std::ops::{BitAnd, BitOrAssign, Sub, SubAssign};
use std::str::FromStr;

use range_set_blaze::RangeSetBlaze;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

pub type Rank = u32;

/// No job has this many ranks, so a larger number is a mistake.
pub const MAX_RANKS: u32 = 1 << 24;

/// Its size and the cost of its operations follow the number of runs, not of members.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct RankSet(RangeSetBlaze<Rank>);

/// The threads of a rank are merged and written as ranks are.
pub type ThreadSet = RankSet;

impl RankSet {
    /// The ranks of a job of this size.
    pub fn all(size: u32) -> Self {
        Self(size.checked_sub(1).map(|last| 0..=last).into_iter().collect())
    }

    pub fn one(rank: Rank) -> Self {
        Self::from_iter([rank])
    }

    pub fn len(&self) -> u32 {
        self.0.len() as u32
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn first(&self) -> Option<Rank> {
        self.0.first()
    }

    pub fn contains(&self, rank: Rank) -> bool {
        self.0.contains(rank)
    }

    pub fn insert(&mut self, rank: Rank) {
        self.0.insert(rank);
    }

    pub fn iter(&self) -> impl Iterator<Item = Rank> + '_ {
        self.0.iter()
    }

    /// The first and last rank of each run.
    pub fn runs(&self) -> impl Iterator<Item = (Rank, Rank)> + '_ {
        self.0.ranges().map(|run| run.into_inner())
    }

    /// `rank 3` or `ranks 0-3`, for use in a sentence.
    pub fn named(&self) -> String {
        format!("rank{} {self}", if self.len() == 1 { "" } else { "s" })
    }

    fn from_runs(runs: Vec<(Rank, Rank)>) -> Result<Self, String> {
        for &(first, last) in &runs {
            if last >= MAX_RANKS {
                return Err(format!("{last} is past the highest possible rank, {}", MAX_RANKS - 1));
            }
            if first > last {
                return Err(format!("the range {first}-{last} runs backwards; write {last}-{first}"));
            }
        }
        Ok(Self(runs.into_iter().map(|(first, last)| first..=last).collect()))
    }
}

impl FromIterator<Rank> for RankSet {
    fn from_iter<I: IntoIterator<Item = Rank>>(ranks: I) -> Self {
        Self(ranks.into_iter().collect())
    }
}

impl BitOrAssign<&RankSet> for RankSet {
    fn bitor_assign(&mut self, other: &RankSet) {
        self.0 |= &other.0;
    }
}

impl BitAnd for &RankSet {
    type Output = RankSet;
    fn bitand(self, other: Self) -> RankSet {
        RankSet(&self.0 & &other.0)
    }
}

impl Sub for &RankSet {
    type Output = RankSet;
    fn sub(self, other: Self) -> RankSet {
        RankSet(&self.0 - &other.0)
    }
}

impl SubAssign<&RankSet> for RankSet {
    fn sub_assign(&mut self, other: &RankSet) {
        // An agent takes its ranks out one by one, and must not copy the set each time.
        match other.first().filter(|_| other.len() == 1) {
            Some(rank) => _ = self.0.remove(rank),
            None if other.is_empty() => {}
            None => *self = &*self - other,
        }
    }
}

impl fmt::Display for RankSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, run) in self.0.ranges().enumerate() {
            write!(f, "{}{}", if index == 0 { "" } else { "," }, run.start())?;
            if run.end() > run.start() {
                write!(f, "-{}", run.end())?;
            }
        }
        Ok(())
    }
}

impl fmt::Debug for RankSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "[{self}]")
    }
}

impl FromStr for RankSet {
    type Err = String;

    /// Also takes the brackets that the console prints, so that a label can be pasted.
    fn from_str(text: &str) -> Result<Self, String> {
        let bad = || format!("`{text}` is not a set of ranks; write it like 0-3,7");
        let number = |word: &str| word.trim().parse().map_err(|_| bad());
        let run = |part: &str| {
            let (first, last) = part.split_once('-').unwrap_or((part, part));
            Ok((number(first)?, number(last)?))
        };
        let bare = text.trim().trim_start_matches('[').trim_end_matches(']');
        Self::from_runs(bare.split(',').map(run).collect::<Result<_, String>>()?)
    }
}

impl Serialize for RankSet {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.runs().collect::<Vec<_>>().serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for RankSet {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::from_runs(Vec::deserialize(deserializer)?).map_err(serde::de::Error::custom)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn typed_sets_are_normalised() {
        for (typed, shown) in [("3", "3"), ("7, 0-3,2", "0-3,7"), ("[0-1,2]", "0-2"), (" 4 - 5 ", "4-5")] {
            assert_eq!(typed.parse::<RankSet>().unwrap().to_string(), shown);
        }
    }

    #[test]
    fn bad_sets_name_the_cause() {
        for (typed, cause) in
            [("", "0-3,7"), ("1,,2", "0-3,7"), ("-1", "0-3,7"), ("5-2", "backwards"), ("0-4000000000", "highest")]
        {
            assert!(typed.parse::<RankSet>().unwrap_err().contains(cause), "{typed}");
        }
    }

    #[test]
    fn a_wide_job_takes_a_few_bytes() {
        let bytes = postcard::to_stdvec(&RankSet::all(1_000_000)).unwrap();
        assert!(bytes.len() < 8);
        assert_eq!(postcard::from_bytes::<RankSet>(&bytes).unwrap().len(), 1_000_000);
        assert!(RankSet::all(0).is_empty());
    }
}
