//! Changes to one profile's table, which keep the rest of it as the user wrote it.

use anyhow::{Context, Result, anyhow};
use dbg_protocol::job::Options;
use toml_edit::ser::to_document;
use toml_edit::{Array, InlineTable, Item, Table, Value};

use super::{Word, split_user};
use crate::cli::ProfileArgs;
use crate::sources::Named;

pub fn apply(settings: ProfileArgs, profile: &mut Item) -> Result<()> {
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
        // Each of these two would contradict the other.
        if let Some(table) = table.as_table_like_mut().filter(|_| options.gpu.is_some() || options.all_gpus) {
            table.remove(if options.all_gpus { "gpu" } else { "all-gpus" });
        }
        let (given, unset) = (to_document(&options)?, to_document(&Options::default())?);
        for (key, item) in
            given.iter().filter(|(key, item)| unset.get(key).map(Item::to_string) != Some(item.to_string()))
        {
            set(table, key, item.as_value().cloned());
        }
    }
    Ok(())
}

pub fn remove_key(profile: &mut Item, key: &str) -> Result<()> {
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

/// A table from another document would keep its position in that one.
pub fn unplaced(mut table: Table) -> Table {
    table.set_position(None);
    for inner in table.iter_mut().filter_map(|(_, item)| item.as_table_mut()) {
        inner.set_position(None);
    }
    table
}
