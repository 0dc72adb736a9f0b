//! Random commands and faults, beside a model of what the ranks must hold. `CHAOS_ROUNDS` and `CHAOS_SEED` ask for more.

use crate::support::at;
use crate::support::cluster::Cluster;
use crate::support::script::groups;

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |value| value.parse().unwrap())
}

#[test]
#[ignore = "needs the test cluster"]
fn no_hang_no_wrong_value_and_no_growth() {
    let (cluster, mut random) = (Cluster::with_profile("login"), fastrand::Rng::with_seed(setting("CHAOS_SEED", 1)));
    cluster.ok("login", "gcc -g -o laps laps.c");
    let mut job = cluster.start("n1", "dbg --connect mpirun -H n1:2,n2:2 -n 4 ./laps; exit");
    let mut desk = cluster.dbg("listen c --accept");
    desk.run(&format!("break {}", at("laps.c", "LAP")));
    let resident = || {
        let line = |host| cluster.ok(host, "for p in $(pgrep -u alice -x dbg); do grep RssAnon /proc/$p/status; done");
        ["n1", "n2"]
            .map(line)
            .concat()
            .lines()
            .map(|line| line.split_whitespace().nth(1).unwrap().parse::<u64>().unwrap())
            .sum::<u64>()
    };
    let (mut model, before) = ([(0, 0); 4], resident());
    for round in 0..setting("CHAOS_ROUNDS", 12) {
        let (first, last) = (random.usize(..2), random.usize(2..4));
        desk.run(&format!("focus {first}-{last}"));
        let (command, change) =
            [("continue", (1, 0)), ("print gifts = gifts + 1", (0, 1)), ("bt", (0, 0)), ("why", (0, 0))]
                [random.usize(..4)];
        model[first..=last].iter_mut().for_each(|own| *own = (own.0 + change.0, own.1 + change.1));
        cluster.control(&["delay", ["0", "40"][random.usize(..2)]]);
        desk.process.send(command);
        let signal = |host, part: &str, name: &str| {
            cluster.ok(host, &format!("kill -{name} $(pgrep -u alice -f '^[^ ]*dbg {part}') || true"))
        };
        let fault = random.u8(..7);
        match fault {
            0 => drop(signal("login", "__relay", "KILL")),
            1 => drop(signal("desk", "__hold", "KILL")),
            2 => drop((cluster.control(&["cut"]), cluster.control(&["mend"]))),
            3 => drop((signal("n2", "__agent", "STOP"), signal("n2", "__agent", "CONT"))),
            4 => drop((signal("n1", "--connect", "STOP"), signal("n1", "--connect", "CONT"))),
            _ => {}
        }
        let reply = desk.reply();
        assert_eq!(reply["ok"], true, "round {round}, fault {fault}: {reply}");
        if fault == 5 {
            signal("desk", "--json", "KILL");
            desk.process.finish();
            desk = cluster.dbg("listen c");
        }
        if round % 100 == 99 {
            println!("after round {round}, {} kB", resident());
        }
        desk.run("focus all");
        let values = desk.ask("print laps * 1000 + gifts");
        for (rank, (laps, gifts)) in model.iter().enumerate() {
            let is_own = |group: &&serde_json::Value| {
                group["ranks"].as_str().unwrap().parse::<dbg_protocol::RankSet>().unwrap().contains(rank as u32)
            };
            let own = values["groups"].as_array().unwrap().iter().find(is_own).unwrap();
            assert_eq!(
                own["text"],
                (laps * 1000 + gifts).to_string(),
                "round {round}, {command}, fault {fault}: {}",
                groups(&values)
            );
        }
    }
    let after = resident();
    println!("session and agents held {before} kB, and then {after} kB");
    assert!(after < before + (16 << 10));
    desk.run("quit");
    assert_eq!(job.wait(), 0);
    // That removes the cards of the relays that were killed.
    cluster.ok("login", "dbg --batch /bin/true");
}
