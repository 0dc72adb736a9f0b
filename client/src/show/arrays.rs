//! The figures of arrays in words, with a sparkline.

use dbg_protocol::Groups;
use dbg_protocol::answer::Answer;
use dbg_protocol::array::{Element, Figures, Summary};
use serde_json::{Value, json};

const BARS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];

/// Of all ranks together. Its subscripts name their ranks.
pub fn overall(answers: &Groups<Answer>) -> Option<Summary> {
    let mut all = None::<Summary>;
    for (ranks, answer) in answers.iter() {
        let (Answer::Summary(own), Some(rank)) = (answer, ranks.first()) else { continue };
        let placed = |own: &Element| Element { subscript: format!("{} on rank {rank}", own.subscript), ..own.clone() };
        let all = all.get_or_insert_default();
        all.figures.add(&own.figures, ranks.len());
        all.histogram.add(&own.histogram, ranks.len());
        all.is_complex |= own.is_complex;
        all.first_bad = all.first_bad.take().or(own.first_bad.as_ref().map(placed));
        if let Some([least, most]) = own.extremes.as_ref().map(|both| both.each_ref().map(placed)) {
            let [min, max] = all.extremes.take().unwrap_or_else(|| [least.clone(), most.clone()]);
            all.extremes =
                Some([if least.key < min.key { least } else { min }, if most.key > max.key { most } else { max }]);
        }
    }
    all
}

pub fn text(summary: &Summary) -> String {
    format!("{}  {}", sparkline(&summary.cells), words(summary)).trim_start().into()
}

pub fn words(Summary { figures, extremes, first_bad, is_complex, .. }: &Summary) -> String {
    let counted = |count, one: &str, many: &str| format!("{count} {}", if count == 1 { one } else { many });
    let mut text = counted(figures.count(), "element", "elements") + if *is_complex { ", by modulus" } else { "" };
    if let Some([min, max]) = extremes {
        let mean: f64 = format!("{:.9e}", figures.mean.0).parse().unwrap_or(figures.mean.0);
        // Zeros in place of the digits that are left out would pass for exact.
        let mean = if mean.abs() < 1e10 { format!("{mean:?}") } else { format!("{mean:e}") };
        text += &format!(", min {} at {}, max {} at {}, mean {mean}", min.text, min.subscript, max.text, max.subscript);
    }
    if let Some(bad) = first_bad {
        let (nans, infinities) =
            (counted(figures.nans, "NaN", "NaNs"), counted(figures.infinities, "infinity", "infinities"));
        text += &format!("; {nans}, {infinities}, the first at {}", bad.subscript);
    }
    text
}

/// Of the cells' means. A cell with a NaN or an infinity is a `!`.
fn sparkline(cells: &[Figures]) -> String {
    let means = || cells.iter().filter(|cell| cell.finite > 0).map(|cell| cell.mean / 2.0);
    let (low, high) = (means().min().unwrap_or_default().0, means().max().unwrap_or_default().0);
    let bar = |cell: &Figures| match cell.bad() {
        0 => BARS[(((cell.mean.0 / 2.0 - low) / (high - low) * 7.0).round() as usize).min(7)],
        _ => '!',
    };
    cells.iter().map(bar).collect()
}

pub fn figures(Summary { figures, extremes, first_bad, .. }: &Summary) -> Value {
    let finite = |real: f64| extremes.as_ref().map(|_| real);
    let place = |which: usize| extremes.as_ref().map(|both| &both[which].subscript);
    json!({
        "count": figures.count(), "min": finite(figures.min.0), "min_at": place(0), "max": finite(figures.max.0), "max_at": place(1),
        "mean": finite(figures.mean.0), "nans": figures.nans, "infinities": figures.infinities,
        "first_bad": first_bad.as_ref().map(|bad| &bad.subscript),
    })
}
