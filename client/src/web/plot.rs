//! A value across ranks, and which ranks are odd.

use dbg_protocol::Groups;
use serde_json::{Value, json};

use crate::show::outliers::{judge, number};

pub fn points(values: &Groups<String>) -> Value {
    let groups: Vec<_> = values.iter().map(|(ranks, text)| (ranks, text, number(text))).collect();
    let finite =
        groups.iter().filter_map(|(ranks, _, number)| Some((number.filter(|own| own.is_finite())?, ranks.len())));
    let is_odd = judge(finite.collect());
    let point = |(ranks, text, number): &(&dbg_protocol::RankSet, &String, Option<f64>)| {
        let finite = number.filter(|own| own.is_finite());
        json!({"ranks": ranks.to_string(), "text": text, "value": finite, "outlier": number.is_some() && finite.is_none_or(&is_odd)})
    };
    groups.iter().map(point).collect()
}

#[cfg(test)]
mod tests {
    use dbg_protocol::RankSet;

    fn outliers(values: &[&str]) -> Vec<String> {
        let groups = (0..).zip(values).map(|(rank, value)| (RankSet::one(rank), value.to_string())).collect();
        let points = super::points(&groups);
        let odd = points.as_array().unwrap().iter().filter(|point| point["outlier"] == true);
        odd.map(|point| point["ranks"].as_str().unwrap().into()).collect()
    }

    #[test]
    fn a_ramp_or_two_camps_have_no_outliers_but_a_stray_and_a_nan_are() {
        assert!(outliers(&["7", "17", "27", "37", "47", "57"]).is_empty());
        assert!(outliers(&["0", "0", "0", "1", "1"]).is_empty());
        assert_eq!(
            outliers(&["1.0", "1.1", "0.9", "1e6", "1.05", "-nan(0x8000000000000)", "<optimized out>"]),
            ["3", "5"]
        );
        assert_eq!(outliers(&["3", "3", "3", "0"]), ["3"]);
    }
}
