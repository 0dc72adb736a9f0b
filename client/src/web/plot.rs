//! A value across ranks, and which ranks are odd.

use dbg_protocol::Groups;
use serde_json::{Value, json};

/// In median deviations from the median. About five standard deviations, for a normal spread.
const FAR: f64 = 7.5;
/// Where most ranks agree exactly, the others are odd only while they are this few.
const FEW: f64 = 0.25;

/// From `3.5`, `-nan(0x8)`, `97 'a'` or `true`.
pub fn number(value: &str) -> Option<f64> {
    match value.split([' ', '(']).next()? {
        "true" | ".TRUE." => Some(1.0),
        "false" | ".FALSE." => Some(0.0),
        word => word.parse().ok(),
    }
}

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

/// `values` come with the number of their ranks.
fn judge(values: Vec<(f64, u32)>) -> impl Fn(f64) -> bool {
    let middle = median(values.clone());
    let spread = median(values.iter().map(|&(value, count)| ((value - middle).abs(), count)).collect());
    let count = |wanted: &dyn Fn(f64) -> bool| {
        values.iter().filter(|(value, _)| wanted(*value)).map(|(_, count)| f64::from(*count)).sum::<f64>()
    };
    let are_few = count(&|value| value != middle) <= FEW * count(&|_| true);
    move |value| (value - middle).abs() > FAR * spread && (spread > 0.0 || are_few)
}

fn median(mut values: Vec<(f64, u32)>) -> f64 {
    values.sort_by(|one, other| one.0.total_cmp(&other.0));
    let (half, mut seen) = (values.iter().map(|(_, count)| count).sum::<u32>() / 2, 0);
    let passes_half = |(_, count): &&(f64, u32)| {
        seen += count;
        seen > half
    };
    values.iter().find(passes_half).map_or(0.0, |(value, _)| *value)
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
