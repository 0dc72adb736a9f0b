//! Which of a value's numbers on many ranks are far from the rest.

/// In median deviations from the median. About five standard deviations, for a normal spread.
const FAR: f64 = 7.5;
/// Where most ranks agree exactly, the others are odd only while they are this few.
pub const FEW: f64 = 0.25;

/// From `3.5`, `-nan(0x8)`, `97 'a'` or `true`.
pub fn number(value: &str) -> Option<f64> {
    match value.split([' ', '(']).next()? {
        "true" | ".TRUE." => Some(1.0),
        "false" | ".FALSE." => Some(0.0),
        word => word.parse().ok(),
    }
}

/// `values` come with the number of their ranks.
pub fn judge(values: Vec<(f64, u32)>) -> impl Fn(f64) -> bool {
    let middle = median(values.clone());
    let spread = median(values.iter().map(|&(value, count)| ((value - middle).abs(), count)).collect());
    let count = |wanted: &dyn Fn(f64) -> bool| {
        values.iter().filter(|(value, _)| wanted(*value)).map(|(_, count)| f64::from(*count)).sum::<f64>()
    };
    let are_few = count(&|value| value != middle) <= FEW * count(&|_| true);
    move |value| (value - middle).abs() > FAR * spread && (spread > 0.0 || are_few)
}

pub fn median(mut values: Vec<(f64, u32)>) -> f64 {
    values.sort_by(|one, other| one.0.total_cmp(&other.0));
    let (half, mut seen) = (values.iter().map(|(_, count)| count).sum::<u32>() / 2, 0);
    let passes_half = |(_, count): &&(f64, u32)| {
        seen += count;
        seen > half
    };
    values.iter().find(passes_half).map_or(0.0, |(value, _)| *value)
}
