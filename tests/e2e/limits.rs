//! Input at and past the limits, under a cap on memory. None of it may cost the job.

use crate::support::script::Script;
use crate::support::{Home, assert_has};

#[test]
fn long_and_deep_input_is_answered_or_refused() {
    let home = Home::new();
    home.ok("echo 'struct n { struct n *n; int v; } ring[1] = {{ ring, 7 }}; int main() { return 0; }' | gcc -g -xc -o ring -");
    for engine in ["native", "gdb"] {
        let mut dbg =
            Script::start(home.shell(&format!("ulimit -d 1000000; exec dbg --json --engine {engine} ./ring")));
        for count in [60, 120, 250, 1000, 1990] {
            for (expression, value) in [
                (format!("{}0", "1+".repeat(count)), count),
                (format!("ring{}->v", "->n".repeat(count)), 7),
                (format!("ring{}->v", "[0].n".repeat(count)), 7),
                (format!("{}1{}", "(".repeat(count), ")".repeat(count)), 1),
                (format!("{}1", "- ".repeat(count)), 1),
            ] {
                assert_eq!(dbg.run(&format!("print {expression}")), format!("[0] {value}\n"), "{engine}");
            }
        }
        for (command, cause) in [
            (format!("print {}1", "1+".repeat(1 << 20)), "at most 16384 bytes"),
            ("focus 0-99999999999".into(), "is not a set of ranks"),
            ("focus 0-16777215".into(), "the job has no ranks 1-16777215"),
            ("x/2000000000dw ring".into(), "from 1 to 4096"),
            ("bt 99999999999".into(), "from 1 to 100000"),
        ] {
            assert_has(dbg.ask(&command)["error"].as_str().unwrap(), cause);
        }
        dbg.ask("print *ring@2000000000");
        dbg.run(&format!("display {}0", "1+".repeat(1000)));
        assert_has(&dbg.run("continue"), "[0] exited with status 0");
    }
}

#[test]
fn types_and_blocks_that_are_nested_thousands_deep_cost_no_rank() {
    const DEPTH: usize = 4000;
    let each = |line: &dyn Fn(usize) -> String| (1..=DEPTH).map(line).collect::<String>();
    let source = [
        "struct s0 { int v; }; typedef int a0;\n".to_owned(),
        each(&|n| format!("struct s{n} {{ struct s{0} m; }}; typedef a{0} a{n}[1];\n", n - 1)),
        format!("struct s{DEPTH} record; a{DEPTH} array; int {}pointer;\n", "*".repeat(DEPTH)),
        format!("struct s{DEPTH} made(void) {{ return record; }}\nint main(void) {{\n"),
        each(&|n| format!("{{ int depth = {n};")),
        format!("\nmade();\n{} return 0; }}", "}".repeat(DEPTH)),
    ];
    let home = Home::new();
    std::fs::write(home.path().join("deep.c"), source.concat()).unwrap();
    home.ok("gcc -g -o deep deep.c");
    let mut dbg = home.dbg("./deep");
    dbg.run("break made");
    dbg.run("continue");
    dbg.run("finish");
    for command in ["print record", "print array", "print pointer", "whatis pointer", "ptype array"] {
        dbg.ask(command);
    }
    dbg.run("restart");
    dbg.run(&format!("until {}", DEPTH + 6));
    assert_eq!(dbg.run("print depth"), format!("[0] {DEPTH}\n"));
    dbg.run("delete");
    assert_has(&dbg.run("continue"), "[0] exited with status 0");
}
