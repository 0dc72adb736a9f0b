//! Seeded damage to good inputs, for the tests of parsers.

use fastrand::Rng;

const ODD: &str = "\"'\\{}[](),=:-+*%.<>&|!@$#\0\t\r\n 09xeé\u{feff}😀";

/// `FUZZ_ROUNDS` asks for more.
pub fn of(samples: &[&str]) -> impl Iterator<Item = String> {
    let rounds = std::env::var("FUZZ_ROUNDS").map_or(20_000, |rounds| rounds.parse().expect("it is a number"));
    (0..rounds).map(Rng::with_seed).map(|mut random| {
        let mut letters: Vec<_> = samples[random.usize(..samples.len())].chars().collect();
        for _ in 0..random.usize(1..5) {
            let start = random.usize(..=letters.len());
            let part = start..random.usize(start..=letters.len().min(start + 6));
            let new: Vec<_> = match random.u8(..4) {
                0 => Vec::new(),
                1 => letters[part.clone()].repeat(random.usize(2..30)),
                2 => samples[random.usize(..samples.len())].chars().skip(random.usize(..20)).take(8).collect(),
                _ => ODD.chars().nth(random.usize(..ODD.chars().count())).into_iter().collect(),
            };
            letters.splice(part, new);
        }
        letters.into_iter().collect()
    })
}

/// Neither all nor none may be taken, or the damage tells nothing.
#[track_caller]
pub fn assert_mixed(taken: impl Iterator<Item = bool>) {
    let (yes, no): (Vec<_>, Vec<_>) = taken.partition(|&is_taken| is_taken);
    assert!(yes.len() > 100 && no.len() > 100, "{} were taken and {} refused", yes.len(), no.len());
}
