//! `dbg profile …`

use anyhow::{Context, Result, anyhow, bail, ensure};
use dbg_protocol::job::Options;
use dbg_protocol::relay::{Check, FromRelay, ToRelay};
use futures_util::{SinkExt, StreamExt};
use toml_edit::{Array, DocumentMut, InlineTable, Item, Table, Value};

use super::{PRESETS, Profiles, Word, split_user};
use crate::cli::{ProfileArgs, ProfileCommand};
use crate::sources::Named;
use crate::terminal::{self, harmless, note};
use crate::{login, platform};

pub async fn run(command: ProfileCommand) -> Result<i32> {
    match command {
        ProfileCommand::Add { name, preset, settings } => add(name, preset, settings).await?,
        ProfileCommand::List => list()?,
        ProfileCommand::Show { name } => {
            let profiles = Profiles::load()?;
            profiles.stored(&name)?;
            let mut document = profiles.document.clone();
            document.retain(|key, _| key == "profiles");
            for other in profiles.all.keys().filter(|&other| *other != name) {
                document["profiles"].as_table_like_mut().map(|table| table.remove(other));
            }
            println!("{}", document.to_string().trim());
        }
        ProfileCommand::Edit { settings, unset, .. } if settings == ProfileArgs::default() && unset.is_empty() => {
            edit_by_hand().await?
        }
        ProfileCommand::Edit { name, settings, unset } => {
            let name = name.context("name the profile to change")?;
            Profiles::rewrite(|old, profiles| {
                old.stored(&name)?;
                unset.iter().try_for_each(|key| remove_key(&mut profiles[&name], key))?;
                apply(settings, &mut profiles[&name])
            })?;
        }
        ProfileCommand::Remove { name } => remove(&name).await?,
        ProfileCommand::Test { name } => test(&name).await?,
    }
    Ok(0)
}

async fn add(name: Option<String>, preset: Option<String>, mut settings: ProfileArgs) -> Result<()> {
    let known = Profiles::load()?;
    let text = PRESETS.iter().find(|(own, _)| Some(*own) == preset.as_deref()).map_or("", |(_, text)| text);
    let preset = text.parse::<DocumentMut>()?.into_table();
    settings.host = settings.host.or_else(|| Some(preset.get("host")?.as_str()?.into()));
    let asks = name.is_none() || settings.host.is_none();
    let name =
        required(name, "Name of the profile", "give the profile's name: dbg profile add NAME --host HOST").await?;
    ensure!(
        name.chars().all(|letter| letter.is_alphanumeric() || "._-".contains(letter)),
        "a profile's name has only letters, digits, `.`, `_` and `-`"
    );
    let is_new = |profiles: &Profiles| {
        ensure!(
            !profiles.all.contains_key(&name),
            "there is a profile {name} already; change it with `dbg profile edit {name}`"
        );
        Ok(())
    };
    is_new(&known)?;
    settings.host = Some(
        required(
            settings.host,
            "Login node, as [USER@]HOST or an ssh alias",
            "give the login node with --host [USER@]HOST",
        )
        .await?,
    );
    if asks && terminal::confirm("Also set the user, port, set-up lines or shared folder?", false).await? {
        offer_rest(&mut settings).await?;
    }
    Profiles::rewrite(|old, profiles| {
        is_new(old)?;
        profiles[&name] = if profiles.is_inline_table() {
            toml_edit::value(preset.into_inline_table())
        } else {
            unplaced(preset).into()
        };
        apply(settings, &mut profiles[&name])
    })?;
    println!("Added {name} to {}. Next: dbg profile test {name}", Profiles::path()?.display());
    Ok(())
}

/// A table from another document would keep its position in that one.
fn unplaced(mut table: Table) -> Table {
    table.set_position(None);
    for inner in table.iter_mut().filter_map(|(_, item)| item.as_table_mut()) {
        inner.set_position(None);
    }
    table
}

async fn required(given: Option<String>, prompt: &str, remedy: &str) -> Result<String> {
    let mut value = given.unwrap_or_default();
    while value.is_empty() {
        ensure!(terminal::can_ask(), "{remedy}");
        value = terminal::input(prompt).await?;
    }
    Ok(value)
}

async fn offer_rest(settings: &mut ProfileArgs) -> Result<()> {
    let optional = async |prompt| anyhow::Ok(Some(terminal::input(prompt).await?).filter(|answer| !answer.is_empty()));
    settings.user = optional("User (empty: as ssh would)").await?.or(settings.user.take());
    while let Some(port) = optional("Port (empty: as ssh would)").await? {
        settings.port = port.parse().ok().filter(|&port| port > 0);
        if settings.port.is_some() {
            break;
        }
        note("A port is a number from 1 to 65535.");
    }
    while let Some(line) = optional("Set-up line, such as `module load gdb` (empty: no more)").await? {
        settings.setup.push(line);
    }
    settings.shared_dir =
        optional("Folder that all nodes share (empty: your home)").await?.or(settings.shared_dir.take());
    Ok(())
}

fn apply(settings: ProfileArgs, profile: &mut Item) -> Result<()> {
    let word =
        |word: &str| Word::try_from(word.to_owned()).map(|word| Value::from(word.0)).map_err(|cause| anyhow!(cause));
    let list = |words: Vec<String>| (!words.is_empty()).then(|| Value::from(Array::from_iter(words)));
    let (in_host, host) = settings.host.as_deref().map(split_user).unzip();
    set(profile, "host", host.map(word).transpose()?);
    set(profile, "user", settings.user.as_deref().or(in_host.flatten()).map(word).transpose()?);
    set(profile, "port", settings.port.map(|port| i64::from(port).into()));
    set(profile, "setup", list(settings.setup));
    set(profile, "shared-dir", settings.shared_dir.map(Value::from));
    let checkout = |named: Named| {
        let local = ("local", named.local.to_string_lossy().into_owned());
        InlineTable::from_iter([local].into_iter().chain(named.remote.map(|remote| ("remote", remote))))
    };
    let sources = Array::from_iter(Named::all(&settings.sources).into_iter().map(checkout));
    set(profile, "sources", (!sources.is_empty()).then(|| sources.into()));
    set(profile, "sync", settings.sources.sync.map(|direction| direction.name().into()));
    let options = Options::from(settings.options);
    if options != Default::default() {
        if profile.is_table() {
            profile["options"].or_insert(Table::new().into());
        }
        let table = &mut profile["options"];
        set(table, "engine", options.engine.map(|engine| engine.name().into()));
        set(table, "debugger", options.debugger.map(Value::from));
        set(table, "debugger-args", list(options.debugger_args));
        set(table, "wrapper", options.wrapper.map(Value::from));
        set(table, "threads", options.threads.map(|threads| i64::from(u32::from(threads)).into()));
        set(table, "aslr", options.aslr.then(|| true.into()));
        set(table, "deadlock-timeout", options.deadlock_timeout.map(|seconds| i64::from(seconds.get()).into()));
        set(table, "no-interposer", options.no_interposer.then(|| true.into()));
        // Each of these two would contradict the other.
        if let Some(table) = table.as_table_like_mut().filter(|_| options.gpu.is_some() || options.all_gpus) {
            table.remove(if options.all_gpus { "gpu" } else { "all-gpus" });
        }
        set(table, "gpu", options.gpu.map(|gpu| i64::from(gpu).into()));
        set(table, "all-gpus", options.all_gpus.then(|| true.into()));
        set(table, "gpu-ranks", options.gpu_ranks.map(|ranks| String::from(ranks).into()));
        set(table, "gdbserver", options.gdbserver.map(Value::from));
        set(table, "gdbserver-sha256", options.gdbserver_sha256.map(|digest| digest.0.into()));
    }
    Ok(())
}

fn remove_key(profile: &mut Item, key: &str) -> Result<()> {
    let table = profile.as_table_like_mut().context("the profile is no table")?;
    let removed = table.remove(key).or_else(|| table.get_mut("options")?.as_table_like_mut()?.remove(key));
    removed.map(drop).with_context(|| format!("the profile has no `{key}`; `dbg profile show` prints it"))
}

/// Keeps a comment that follows the old value.
fn set(table: &mut Item, key: &str, value: Option<Value>) {
    if let Some(mut value) = value {
        if let Some(old) = table.get(key).and_then(Item::as_value) {
            *value.decor_mut() = old.decor().clone();
        }
        table[key] = value.into();
    }
}

fn list() -> Result<()> {
    let profiles = Profiles::load()?.all;
    if profiles.is_empty() {
        note("There are no profiles. Add one with `dbg profile add NAME --host HOST`.");
    }
    let width = profiles.keys().map(|name| name.chars().count()).max().unwrap_or(0);
    for (name, profile) in profiles {
        let destination = profile.destination();
        let (user, port) = (destination.user.map(|user| user + "@"), destination.port.map(|port| format!(":{port}")));
        println!("{name:width$}  {}{}{}", user.unwrap_or_default(), destination.host, port.unwrap_or_default());
    }
    Ok(())
}

/// The editor works on a copy, so that a mistake never reaches the file.
async fn edit_by_hand() -> Result<()> {
    let editor =
        ["VISUAL", "EDITOR"].iter().find_map(|name| std::env::var(name).ok().filter(|editor| !editor.is_empty()));
    ensure!(
        editor.is_some() || terminal::can_ask(),
        "give the settings to change, such as --host; `dbg profile edit --help` lists them"
    );
    let original = Profiles::text()?;
    let copy = tempfile::Builder::new().prefix("dbg-profiles-").suffix(".toml").tempfile()?.into_temp_path();
    std::fs::write(&copy, &original)?;
    let editor = editor.unwrap_or(platform::EDITOR.into());
    loop {
        let status = platform::shell(&editor, Some(&copy)).status()?;
        ensure!(status.success(), "{editor} failed, so nothing was changed; set EDITOR to another editor");
        let unchanged = || {
            Profiles::text().and_then(|now| (now == original).then_some(()).context("the file was changed meanwhile"))
        };
        let Err(error) = unchanged().and_then(|()| Profiles::store(&std::fs::read_to_string(&copy)?)) else {
            return Ok(());
        };
        note(&format!("{error:#}"));
        if !terminal::can_ask() || !terminal::confirm("Edit again?", true).await? {
            bail!("nothing was changed; your edit is kept in {}", copy.keep()?.display());
        }
    }
}

async fn remove(name: &str) -> Result<()> {
    let mut profiles = Profiles::load()?;
    let destination = profiles.stored(name)?.destination();
    Profiles::rewrite(|_, profiles| {
        profiles.as_table_like_mut().and_then(|table| table.remove(name)).map(drop).context("it is gone already")
    })?;
    login::logout(name).await?;
    profiles.all.remove(name);
    login::forget_password(&destination, profiles.all.values().map(|profile| profile.destination())).await;
    println!("Removed {name}.");
    Ok(())
}

async fn test(name: &str) -> Result<()> {
    let profile = Profiles::load()?.get(name)?;
    let mut relay = login::open(name, &profile, show).await.with_context(|| format!("the test of {name} failed"))?;
    relay.send(ToRelay::Check { site: profile.site(), debugger: profile.options.debugger }).await?;
    let mut failed = false;
    loop {
        match relay.next().await {
            Some(Ok(FromRelay::Checked(check))) => {
                failed |= check.outcome.is_err();
                show(&check);
            }
            Some(Ok(FromRelay::AllChecked { hint })) => {
                ensure!(!failed, "the test of {name} failed");
                println!("\nIn a job, run `{} COMMAND`. Here, run `dbg listen {name}`.", harmless(&hint));
                return Ok(());
            }
            _ => bail!("the login to the cluster was closed during the test"),
        }
    }
}

fn show(check: &Check) {
    let verdict = if check.outcome.is_ok() { console::style("passed").green() } else { console::style("FAILED").red() };
    let (Ok(text) | Err(text)) = &check.outcome;
    println!("{verdict}  {:14} {}", harmless(&check.name), harmless(text));
}
