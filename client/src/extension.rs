//! What the VS Code extension runs outside a debug session: any command, with its notes and questions
//! as JSON lines on standard error and the answers on standard input; and three that only it needs.

use std::ffi::OsString;
use std::io::BufRead;

use anyhow::{Result, bail};
use dbg_protocol::relay::{FromRelay, ToRelay};
use futures_util::SinkExt;
use serde_json::{Value, json};

use crate::cli::Cli;
use crate::connection::Outcome;
use crate::profile::{Profile, Profiles};
use crate::terminal::{self, Proxy};
use crate::{login, offers, remote};

pub const ROLE: &str = "__editor";

pub async fn run(mut arguments: Vec<OsString>) -> Result<i32> {
    let proxy = Proxy::install(
        |text| eprintln!("{}", json!({"note": text})),
        |question| eprintln!("{}", json!({"question": question})),
    );
    proxy.set_can_ask(true);
    std::thread::spawn(|| {
        for answer in std::io::stdin().lock().lines().map_while(|line| serde_json::from_str(&line.ok()?).ok()) {
            let (id, answer) = answer;
            proxy.answer(id, answer);
        }
        proxy.set_can_ask(false);
        terminal::interrupt();
    });
    arguments.remove(1);
    let words: Vec<_> = arguments[1..].iter().map(|word| word.to_str().unwrap_or_default()).collect();
    match words[..] {
        ["profiles"] => println!("{}", Value::from_iter(Profiles::load()?.all.iter().map(describe))),
        ["complete", name, folder, start] => {
            let request = ToRelay::Complete { folder: folder.into(), start: start.into() };
            println!("{}", json!(remote::ask_lines(name, &Profiles::load()?.get(name)?, request).await?));
        }
        ["offers", name] => terminal::interruptible(watch_offers(name)).await?,
        _ => match crate::carry_out(Cli::read(arguments)).await? {
            Outcome::Status(status) => return Ok(status),
            Outcome::Session(_) => bail!("a session needs `dbg dap`"),
        },
    }
    Ok(0)
}

fn describe((name, profile): (&String, &Profile)) -> Value {
    let destination = profile.destination();
    json!({
        "name": name, "host": destination.host, "user": destination.user, "port": destination.port,
        "setup": profile.setup, "sharedDir": profile.shared_dir, "runs": Vec::from_iter(profile.runs.keys()),
    })
}

/// Prints all offers whenever they change.
async fn watch_offers(name: &str) -> Result<()> {
    let profile = Profiles::load()?.get(name)?;
    let mut relay = login::open(name, &profile, |_| {}).await?;
    relay.send(ToRelay::Listen(profile.site())).await?;
    loop {
        if let FromRelay::Offers { offers, hint } = remote::hear(&mut relay).await? {
            let offer = |own: &dbg_protocol::job::Offer| json!({"id": own.id, "text": offers::describe(own), "command": own.command, "isNew": !own.started && !own.launched});
            println!("{}", json!({"offers": Value::from_iter(offers.iter().map(offer)), "hint": hint}));
        }
    }
}
