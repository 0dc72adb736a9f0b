//! `dbg profile …`

use anyhow::{Context, Result, bail, ensure};
use toml_edit::DocumentMut;

use super::check::test;
use super::settings::{apply, remove_key, unplaced};
use super::{PRESETS, Profiles};
use crate::cli::{ProfileArgs, ProfileCommand};
use crate::terminal::{self, note, print};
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
            print(document.to_string().trim())?;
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
    print(&format!("Added {name} to {}. Next: dbg profile test {name}", Profiles::path()?.display()))?;
    Ok(())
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

fn list() -> Result<()> {
    let profiles = Profiles::load()?.all;
    if profiles.is_empty() {
        note("There are no profiles. Add one with `dbg profile add NAME --host HOST`.");
    }
    let width = profiles.keys().map(|name| name.chars().count()).max().unwrap_or(0);
    for (name, profile) in profiles {
        let destination = profile.destination();
        let (user, port) = (destination.user.map(|user| user + "@"), destination.port.map(|port| format!(":{port}")));
        print(&format!("{name:width$}  {}{}{}", user.unwrap_or_default(), destination.host, port.unwrap_or_default()))?;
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
    print(&format!("Removed {name}."))?;
    Ok(())
}
