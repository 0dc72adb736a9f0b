//! The figures of `stats`, beside those that Python works out. tests/scenarios/arrays.txt has the forms of arrays.

use crate::support::{Home, at};

#[test]
fn figures_equal_independently_computed_ones() {
    let home = Home::new();
    home.ok("mpicxx.openmpi -g -o fields fields.cpp");
    let expected = |ranks: &str| -> [f64; 4] {
        let values = format!("[(i * 7919 + rank) % 10007 / 8 - 300 for rank in {ranks} for i in range(1000003)]");
        let line =
            format!("python3 -c 'import math; a = {values}; print([len(a), min(a), max(a), math.fsum(a) / len(a)])'");
        serde_json::from_str(&home.ok(&line)).unwrap()
    };
    let mut dbg = home.dbg("mpirun.openmpi -n 2 ./fields 1000003");
    dbg.run(&format!("break {}", at("fields.cpp", "FILLED")));
    dbg.run("continue");
    let reply = dbg.ask("stats *heap@n");
    for (figures, ranks) in [(&reply["groups"][0], "[0]"), (&reply["groups"][1], "[1]"), (&reply, "[0, 1]")] {
        for (name, expected) in ["count", "min", "max", "mean"].into_iter().zip(expected(ranks)) {
            let given = figures["stats"][name].as_f64().unwrap();
            assert!((given - expected).abs() <= 1e-12 * expected.abs(), "{name} of {ranks}: {given}, not {expected}");
        }
    }
}
