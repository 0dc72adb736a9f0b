//! The native engine beside gdb: given the same commands, both must answer the same.

use crate::support::script::{Script, groups};
use crate::support::{Home, assert_has, assert_has_all, at};

const C_BUILDS: [&str; 4] = ["gcc", "clang", "g++ -x c++", "clang++ -x c++"];

struct Pair {
    native: Script,
    gdb: Script,
    differences: Vec<String>,
}

impl Pair {
    fn start(home: &Home, program: &str, native_has_gdb: bool) -> Self {
        // With one environment, both have their stacks at the same address.
        let start =
            |engine, path| {
                Script::start(home.shell(&format!(
                    "PATH={path} exec $(which dbg) --json --engine {engine} /usr/bin/env -i {program}"
                )))
            };
        Self {
            native: start("native", if native_has_gdb { "$PATH" } else { "/absent" }),
            gdb: start("gdb", "$PATH"),
            differences: Vec::new(),
        }
    }

    fn ask(&mut self, command: &str) -> String {
        let [native, gdb] = [&mut self.native, &mut self.gdb].map(|script| {
            let reply = script.ask(command);
            let text = if reply["ok"] == true { groups(&reply) } else { "an error\n".into() };
            // Where Fortran's main program is inlined, gdb goes on below `main`.
            let end = text.find("?? from libc").and_then(|at| text[..at].rfind(" | "));
            text[..end.unwrap_or(text.len())].trim_end().to_owned()
        });
        self.differences.extend((native != gdb).then(|| format!("> {command}\nnative: {native}\ngdb:    {gdb}")));
        gdb
    }

    fn print(&mut self, expressions: &str) {
        for expression in expressions.split(';') {
            if self.ask(&format!("print {}", expression.trim())) == "an error" {
                self.differences.push(format!("{expression} is an error"));
            }
        }
    }

    /// Both go there, whatever each says of the breakpoint.
    fn go_to(&mut self, place: &str) {
        self.native.run(&format!("tbreak {place}"));
        self.gdb.run(&format!("tbreak {place}"));
        self.ask("continue");
    }

    fn walk(&mut self, motion: &str, looks: &[&str], is_end: impl Fn(usize, &str) -> bool) {
        for count in 1.. {
            let stop = self.ask(motion);
            if is_end(count, &stop) || !self.differences.is_empty() {
                break;
            }
            looks.iter().for_each(|look| drop(self.ask(look)));
        }
    }

    fn finish(mut self, what: &str) -> String {
        self.native.process.finish();
        self.gdb.process.finish();
        self.differences.iter().map(|difference| format!("{what} {difference}\n")).collect()
    }
}

#[track_caller]
fn assert_alike(differences: impl IntoIterator<Item = String>) {
    let all: String = differences.into_iter().collect();
    assert!(all.is_empty(), "{all}");
}

#[test]
fn plain_values_of_c_and_cpp_need_no_gdb() {
    let home = Home::new();
    assert_alike(C_BUILDS.map(|compiler| {
        home.ok(&format!("{compiler} -g -w -o plain plain.c"));
        let mut pair = Pair::start(&home, "./plain", false);
        pair.go_to(&at("plain.c", "PLAIN"));
        pair.ask("info locals");
        pair.ask("info args");
        pair.print(
            "counts; motto; own; grid; grid[1]; grid[1][0]; head; *head; head->next->at.y; first.name[1]; into; *twice; **twice; \
            &counts[1]; &first.at; opaque; nothing; argv[0]; big; text; points[1]; into[-1]; into + 1; *(into - 2); variable[1]; \
            tiny + byte; letter; small * 1000; most + 1; most * 2; -most; most > -1; all + 1; all / 3; length - 4; -7 / 2; -7 % 2; \
            third * 3; third + 0.5; 1 / third; 1.5e3; 2147483647 + 1; 2147483648; 0xffffffff; 'a'; 'a' + 1; 1 << 4; most >> 1; ~small; \
            byte & 15 | 64 ^ 3; colour; colour + 1; colour == -2; yes; !yes; yes && head; nothing || 0; head == 0; \
            *(int *) opaque; (double *) opaque + 1; ((struct node *) (char *) &first)->at; *(struct point *) (int *) head; *(char *) text@2; (int *) $sp; \
            head != head->next; odd == odd; odd != odd; endless < 0; 1 + 2 * 3 - (4 - 5); small = 70000; third = 2; small; third",
        );
        for command in ["print/x small", "print/x byte", "print 1 / 0", "print *nothing", "x/3dw counts", "info registers rsp rdi", r#"printf "%5d|%-6.2f|%s|%lx|%u%%\n", small, third, text, all, tiny"#] {
            pair.ask(command);
        }
        for name in "head;*head;colour;either;points;all;nothing;&rows;variable;most + 1;node;struct flags;half".split(';') {
            pair.ask(&format!("ptype {name}"));
            pair.ask(&format!("whatis {name}"));
        }
        for command in ["print ramp", "more", "print field", "more", "info globals", "info globals ot"] {
            pair.ask(command);
        }
        for _ in 0..2 {
            pair.ask("step");
            pair.ask("finish");
        }
        pair.finish(compiler)
    }));
}

#[test]
fn other_values_show_no_seam() {
    let home = Home::new();
    assert_alike(C_BUILDS.map(|compiler| {
        home.ok(&format!("{compiler} -g -w -o plain plain.c"));
        let mut pair = Pair::start(&home, "./plain", true);
        if compiler.contains("++") {
            pair.go_to("Cell::sum");
            pair.print("level; inherited; extra; place; place.y; *this; this; deep::level; ::counts");
            pair.ask("info args");
            pair.ask("up");
            pair.print("mode; plain; (int) mode; sizeof mode");
        }
        pair.go_to(&at("plain.c", "OTHERS"));
        pair.print("flags; flags.high; function; wide; (char) most; sizeof first; half(3); origin(4); (long) own; $x = 3; $x + 1; ramp; *into@2; GREEN; &ramp; $pc");
        for command in ["info locals", "bt full", "whatis head", "whatis rows", "whatis motto", "ptype node", "print absent", "print first.absent", "print $xmm0.v4_float", "info globals"] {
            pair.ask(command);
        }
        pair.finish(compiler)
    }));
}

#[test]
fn plain_values_of_fortran_need_no_gdb() {
    let home = Home::new();
    home.ok("gfortran -g -o plain plain.f90");
    let mut pair = Pair::start(&home, "./plain", false);
    pair.go_to(&at("plain.f90", "PLAIN"));
    pair.ask("info locals");
    pair.print(
        "RANK; table(2,1); line(rank); one%corner(2); one%field; pair(2)%id; steps; store::steps; shared; shared(1,2); never; \
        rank + 1; 7 / rank; -rank; third * 3; third * 2.5; big * 2; rank > 1 .and. yes; .not. no; rank /= 2; rank.eq.2; line(0) = 9; line",
    );
    for command in [
        "whatis line",
        "whatis table",
        "ptype pair",
        "ptype word",
        "ptype never",
        "ptype cell",
        "info globals",
        "step",
        "bt",
        "next",
        "info args",
        "print slice(2)",
        "print explicit(n)",
        "print steps",
        "next",
    ] {
        pair.ask(command);
    }
    assert_alike([pair.finish("gfortran")]);
}

#[test]
fn steps_stop_at_the_same_places_with_the_same_stacks() {
    let home = Home::new();
    let builds = C_BUILDS.iter().flat_map(|compiler| ["-O0", "-O2"].map(|level| format!("{compiler} {level}")));
    assert_alike(builds.flat_map(|build| {
        home.ok(&format!("{build} -g -o walk walk.c"));
        ["step", "next", "until"].map(|motion| {
            let mut pair = Pair::start(&home, "./walk", true);
            pair.walk(motion, &["bt", "info args", "print total"], |_, stop| {
                stop.contains("WALKED") || !stop.contains("walk.c")
            });
            pair.finish(&build)
        })
    }));
}

#[test]
fn optimised_fortran_steps_alike() {
    let home = Home::new();
    assert_alike(["-O0", "-O2"].map(|level| {
        home.ok(&format!("gfortran {level} -g -o plain plain.f90"));
        let mut pair = Pair::start(&home, "./plain", true);
        pair.walk("step", &["bt", "print rank", "print steps"], |_, stop| {
            stop.contains("command_argument") || !stop.contains("plain.f90")
        });
        pair.finish(level)
    }));
}

#[test]
fn a_step_ends_where_an_exception_or_a_jump_lands() {
    let home = Home::new();
    for (compiler, landing) in [("gcc", "LANDED"), ("g++ -x c++", "sink = 0")] {
        home.ok(&format!("{compiler} -g -o walk walk.c"));
        let mut dbg = home.dbg("./walk");
        dbg.run("until leave");
        let stops = [dbg.run("next"), dbg.run("next")].concat();
        assert_has(&stops, "in main at walk.c");
        assert_has(&stops, landing);
    }
}

/// Their debug information is compressed, shared by dwz, and found by build id.
#[test]
fn programs_of_debian_look_the_same() {
    let home = Home::new();
    let programs = [
        ("/usr/bin/readelf -h /bin/true", "process_file_header"),
        ("/usr/bin/ld.gold -r -o out.o steps.o", "gold::Layout::finalize"),
    ];
    home.ok("gcc -c steps.c");
    assert_alike(programs.map(|(program, function)| {
        let mut pair = Pair::start(&home, program, true);
        pair.go_to(function);
        let passed = pair.ask("info args");
        for _ in 0..14 {
            pair.ask("next");
            pair.ask("bt");
            // gdb loses track of some that their caller still knows.
            let [native, gdb] = [&mut pair.native, &mut pair.gdb].map(|script| script.run("info args"));
            assert_eq!(native.matches(" | ").count(), gdb.matches(" | ").count());
            for (own, other) in native.trim_end().split(" | ").zip(gdb.trim_end().split(" | ")) {
                assert!(own == other || other.ends_with("<optimized out>") && passed.contains(own), "{own}, {other}");
            }
        }
        pair.finish(program)
    }));
}

#[test]
fn a_name_means_the_same() {
    let home = Home::new();
    assert_alike(["g++", "clang++"].map(|compiler| {
        home.ok(&format!(
            "{compiler} -g3 -c -DELSEWHERE -o elsewhere.o names.cpp; {compiler} -g3 -o names names.cpp elsewhere.o"
        ));
        let mut pair = Pair::start(&home, "./names", true);
        for command in ["break over", "break over (int)", "break refuse(void)", "delete"] {
            pair.ask(command);
        }
        pair.go_to(&at("names.cpp", "VIRTUAL"));
        pair.print("handle->id; handle.id; mode; SIZE; plain; unnamed; count");
        assert_has(&pair.native.ask("print refuse()").to_string(), "exception");
        assert_has(&pair.native.run("step"), &at("names.cpp", "SPEAK"));
        pair.gdb.run(&format!("until {}", at("names.cpp", "SPEAK")));
        pair.print("size; Red; count; padding");
        pair.go_to(&at("names.cpp", "STATIC"));
        pair.print("count");
        pair.go_to(&at("names.cpp", "SUM"));
        pair.print("depth; level; tuning::depth");
        pair.ask("print width");
        pair.finish(compiler)
    }));
    home.ok("gfortran -g -o names names.f90");
    let mut pair = Pair::start(&home, "./names", true);
    pair.go_to(&at("names.f90", "USED"));
    pair.print("older; nx; ny; nz; old::nx; first");
    pair.ask("info locals");
    assert_alike([pair.finish("gfortran")]);
}

#[test]
fn containers_look_the_same() {
    let home = Home::new();
    home.ok("g++ -g -o containers containers.cpp");
    let mut pair = Pair::start(&home, "./containers", true);
    pair.go_to(&at("containers.cpp", "FILLED"));
    pair.print("few; few[1] + many[999]; named; rows[299]; nested; prose; many");
    pair.ask("more");
    assert_alike([pair.finish("g++")]);
}

#[test]
fn the_commonest_containers_need_no_gdb() {
    let home = Home::new();
    assert_alike(["g++", "clang++ -fstandalone-debug"].map(|compiler| {
        home.ok(&format!("{compiler} -g -w -o keyed keyed.cpp"));
        let mut pair = Pair::start(&home, "./keyed", false);
        pair.go_to(&at("keyed.cpp", "KEYED"));
        assert_has(&pair.ask("info locals"), "wild = <error reading variable: Cannot access memory at address 0x10>");
        pair.print("none; below; exact; above; twice; levels; letters; names; flags; full; over; zeros; prose; same; mesh; mesh.marks; *opaque");
        pair.ask("print wild");
        let without_gdb = pair.finish(compiler);
        let mut pair = Pair::start(&home, "./keyed", true);
        pair.go_to(&at("keyed.cpp", "ODD"));
        assert_has(&pair.ask("info locals"), "{[1] = {id = 2}}");
        pair.ask("print above");
        assert!(pair.ask("more").starts_with("[0] [100] to [299]: [100] = "));
        pair.native.run("watch word");
        assert_has(&pair.native.run("continue"), "from \"7 signs\" to \"x signs\"");
        without_gdb + &pair.finish(compiler)
    }));
}

#[test]
fn arguments_that_only_the_caller_knows_need_no_gdb() {
    let home = Home::new();
    assert_alike(["gcc", "gcc -gdwarf-4", "clang", "g++ -x c++"].map(|compiler| {
        home.ok(&format!("{compiler} -g -O2 -o passed passed.c"));
        let mut pair = Pair::start(&home, "./passed", false);
        pair.go_to("touch");
        let stack = pair.ask("bt full");
        if compiler == "gcc" {
            assert_has_all(&stack, &["given = -7", "handed_on = 1099511627776", "lost = <optimized out>"]);
        }
        pair.finish(compiler)
    }));
}

#[test]
fn a_hidden_global_and_a_misspelt_type_are_not_mistaken() {
    let home = Home::new();
    home.ok("echo 'int n = 1; int main(void) { int n = 2;\n return n; }' >hidden.c; gcc -g -o hidden hidden.c");
    for engine in ["native", "gdb"] {
        let mut dbg = home.dbg(&format!("--engine {engine} ./hidden"));
        dbg.run("next");
        for (command, value) in [("info globals", "n = 1"), ("info globals ^n", "n = 1"), ("print ::n + n", "3")] {
            assert_eq!(dbg.run(command), format!("[0] {value}\n"), "{engine}");
        }
        assert_has(&dbg.ask("break 2 if *(absent *) &n").to_string(), "No symbol");
    }
}

#[test]
fn the_native_engine_finds_keys_and_compares_texts_where_gdb_cannot() {
    let home = Home::new();
    home.ok("g++ -g -w -o keyed keyed.cpp; gfortran -g -o plain plain.f90");
    let mut dbg = home.dbg("./keyed");
    dbg.run(&format!("until {}", at("keyed.cpp", "KEYED")));
    for (expression, value) in [
        ("exact[-42]", "42"),
        ("mesh.local[2997]", "999"),
        (r#"steps["dt"]"#, "0.25"),
        (r#"word == "7 signs""#, "true"),
        (r#""7 signs " == word"#, "false"),
    ] {
        assert_eq!(dbg.run(&format!("print {expression}")), format!("[0] {value}\n"));
    }
    assert_has(&dbg.ask("print exact[1]").to_string(), "no such key");
    dbg.run("watch full[3]");
    dbg.run("watch over[7]");
    assert_has(&dbg.run("continue"), "changed from 2 to 5");

    let mut dbg = home.dbg("./plain");
    dbg.run(&format!("until {}", at("plain.f90", "PLAIN")));
    assert_eq!(dbg.run("print word == 'ab' .and. word /= 'a'"), "[0] .TRUE.\n");
}
