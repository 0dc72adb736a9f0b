//! Keeps the manual true: its examples run, its commands parse, and its links and quoted messages exist.

use std::path::PathBuf;

use wildmatch::WildMatch;

use crate::support::cluster::Cluster;
use crate::support::{Home, assert_has, fixture};

fn pages() -> Vec<(PathBuf, String)> {
    let docs = std::fs::read_dir(fixture("../docs")).unwrap().map(|entry| entry.unwrap().path());
    let all = docs.chain(["../README.md", "../packaging/README.md"].map(fixture));
    all.filter(|path| path.extension().is_some_and(|ending| ending == "md"))
        .map(|path| (path.clone(), std::fs::read_to_string(path).unwrap()))
        .collect()
}

/// An example is a line with the prompt `$`. The lines after it are among what it prints, and `…` stands for anything.
#[test]
fn examples_print_what_the_pages_show() {
    let mut count = 0;
    for (path, text) in pages() {
        let (home, mut printed) = (Home::new(), None::<String>);
        for line in text.lines() {
            match (line.strip_prefix("    $ "), line.strip_prefix("    ").zip(printed.as_ref())) {
                (Some(command), _) => printed = Some(home.ok(&format!("{command} || true"))),
                (_, Some((shown, printed))) => {
                    let pattern = WildMatch::new(&format!("{}*", shown.replace('…', "*")));
                    assert!(
                        printed.lines().any(|line| pattern.matches(line)),
                        "{}: no `{shown}` in:\n{printed}",
                        path.display()
                    );
                    count += 1;
                }
                _ => printed = None,
            }
        }
    }
    assert!(count > 10);
}

#[test]
fn options_links_and_messages_exist() {
    let home = Home::new();
    let help = home.ok("dbg __man .; cat dbg*.1").replace("\\-", "-");
    let source = home.ok(&format!(
        "cd {}; find client/src server/src -name '*.rs' -o -name '*.sh' | xargs cat",
        fixture("..").display()
    ));
    for (path, text) in pages() {
        for link in text.split("](").skip(1).map(|rest| rest.split(')').next().unwrap()) {
            let (file, heading) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { path.clone() } else { path.with_file_name(file) };
            assert!(target.exists(), "{}: {link}", path.display());
            let is_it = |line: &str| line.trim_start_matches('#').trim().to_lowercase().replace(' ', "-") == heading;
            assert!(
                heading.is_empty() || std::fs::read_to_string(target).unwrap().lines().any(is_it),
                "{}: {link}",
                path.display()
            );
        }
        for command in text
            .split(['`', '\n'])
            .filter_map(|part| part.split_once("dbg "))
            .map(|(_, rest)| rest.split(" -- ").next().unwrap())
        {
            let words = command.split(' ').take_while(|word| !["mpirun", "srun", "#"].contains(word));
            for option in
                words.filter(|word| word.starts_with("--")).map(|word| word.split(['=', ',', '.']).next().unwrap())
            {
                assert!(help.contains(option), "{}: {option}", path.display());
            }
        }
        if path.ends_with("troubleshooting.md") {
            text.lines()
                .filter_map(|line| line.strip_prefix("| `")?.split('`').next())
                .for_each(|quoted| assert!(source.contains(quoted), "{quoted}"));
        }
    }
}

#[test]
#[ignore = "needs the test cluster"]
fn the_readme_leads_to_a_stopped_rank() {
    let (cluster, readme) = (Cluster::take(), std::fs::read_to_string(fixture("../README.md")).unwrap());
    let lines = |prompt: &str| Vec::from_iter(readme.lines().filter_map(|line| line.trim().strip_prefix(prompt)));
    cluster.ok("login", "cp ring-openmpi a.out");
    let typed = lines("desk$ ").join("\n").replace("login.example.org", "login").replace(" big", " c");
    let mut desk = cluster.terminal("desk", &typed);
    desk.expect("Waiting for a job");
    let mut job = cluster.start("n1", &lines("job$ ").concat().replace("mpirun", "mpirun -H n1:4,n2:4"));
    desk.answer("Connect?", "y");
    desk.answer("dbg [0-7]> ", "next");
    desk.expect("[0-7] stopped in main");
    desk.answer("dbg [0-7]> ", "quit");
    assert_eq!(job.wait(), 0);
}

#[test]
#[ignore = "needs the test cluster"]
fn each_general_preset_starts_a_job() {
    let cluster = Cluster::take();
    for (preset, options) in [("slurm", "--launcher --mpi=pmix"), ("pbs", ""), ("donau", "")] {
        let setup = format!("--setup 'PATH={}/schedulers:$PATH'", crate::support::cluster::WORK);
        cluster.desk_ok(&format!("dbg profile add c --preset {preset} --host login {setup}"));
        let launch = format!(
            "dbg launch c --run batch --ranks 2 {options} --cwd {} --batch -ex next -- ./ring-openmpi",
            crate::support::cluster::WORK
        );
        assert_has(&cluster.desk_ok(&format!("{launch}; dbg profile remove c")), "[0-1] stopped in main");
    }
}
