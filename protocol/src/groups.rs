//! Answers of many ranks, with equal ones stored once.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::RankSet;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Groups<T: Ord>(BTreeMap<T, RankSet>);

impl<T: Ord> Default for Groups<T> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<T: Ord> Groups<T> {
    pub fn of(ranks: RankSet, value: T) -> Self {
        Self::from_iter([(ranks, value)])
    }

    /// Records `value` for ranks that have none yet.
    pub fn add(&mut self, ranks: &RankSet, value: T) {
        if !ranks.is_empty() {
            *self.0.entry(value).or_default() |= ranks;
        }
    }

    /// Gives the ranks in `newer` its values, in place of those they had.
    pub fn replace(&mut self, newer: Self) {
        self.remove(&newer.ranks());
        self.extend(newer);
    }

    pub fn remove(&mut self, ranks: &RankSet) {
        self.0.retain(|_, members| {
            *members -= ranks;
            !members.is_empty()
        });
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn ranks(&self) -> RankSet {
        self.ranks_where(|_| true)
    }

    pub fn ranks_where(&self, wanted: impl Fn(&T) -> bool) -> RankSet {
        let mut ranks = RankSet::default();
        self.0.iter().filter(|(value, _)| wanted(value)).for_each(|(_, members)| ranks |= members);
        ranks
    }

    /// Those of `ranks` that do not have this value.
    pub fn ranks_without(&self, value: &T, ranks: &RankSet) -> RankSet {
        self.0.get(value).map_or(ranks.clone(), |members| ranks - members)
    }

    /// The groups, in the order of their lowest ranks.
    pub fn iter(&self) -> impl Iterator<Item = (&RankSet, &T)> {
        let mut groups: Vec<_> = self.0.iter().map(|(value, ranks)| (ranks, value)).collect();
        groups.sort_by_key(|(ranks, _)| ranks.first());
        groups.into_iter()
    }

    /// Converts each value, and merges those that become equal.
    pub fn map<U: Ord>(&self, mut convert: impl FnMut(&T) -> U) -> Groups<U> {
        self.0.iter().map(|(value, ranks)| (ranks.clone(), convert(value))).collect()
    }

    pub fn only(&self, ranks: &RankSet) -> Self
    where
        T: Clone,
    {
        let shares = self.0.iter().map(|(value, members)| (members & ranks, value));
        shares.filter(|(share, _)| !share.is_empty()).map(|(share, value)| (share, value.clone())).collect()
    }
}

impl<T: Ord> Extend<(RankSet, T)> for Groups<T> {
    fn extend<I: IntoIterator<Item = (RankSet, T)>>(&mut self, groups: I) {
        groups.into_iter().for_each(|(ranks, value)| self.add(&ranks, value));
    }
}

impl<T: Ord> FromIterator<(RankSet, T)> for Groups<T> {
    fn from_iter<I: IntoIterator<Item = (RankSet, T)>>(groups: I) -> Self {
        let mut all = Self::default();
        all.extend(groups);
        all
    }
}

impl<T: Ord> IntoIterator for Groups<T> {
    type Item = (RankSet, T);
    type IntoIter = std::vec::IntoIter<Self::Item>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.into_iter().map(|(value, ranks)| (ranks, value)).collect::<Vec<_>>().into_iter()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn groups(pairs: &[(&str, &'static str)]) -> Groups<&'static str> {
        pairs.iter().map(|(ranks, value)| (ranks.parse().unwrap(), *value)).collect()
    }

    fn shown(groups: &Groups<&str>) -> Vec<String> {
        groups.iter().map(|(ranks, value)| format!("{ranks}={value}")).collect()
    }

    #[test]
    fn equal_answers_merge_and_come_in_rank_order() {
        assert_eq!(shown(&groups(&[("8-11", "z"), ("7", "nan"), ("0-6", "z")])), ["0-6,8-11=z", "7=nan"]);
    }

    #[test]
    fn newer_values_replace_older_ones() {
        let mut states = groups(&[("0-3", "running"), ("4", "ended")]);
        states.replace(groups(&[("1-2", "stopped"), ("4", "stopped")]));
        assert_eq!(shown(&states), ["0,3=running", "1-2,4=stopped"]);
        assert_eq!(shown(&states.only(&"2-3".parse().unwrap())), ["2=stopped", "3=running"]);
    }
}
