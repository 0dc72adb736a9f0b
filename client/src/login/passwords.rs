//! Remembered passwords. They are in the system's keyring, and nowhere else.

use keyring::{Entry, Error};

use super::config::Config;
use crate::profile::Destination;

/// With `account`, the name of an entry. Both are part of what users have stored.
const SERVICE: &str = "dbg";

fn account(config: &Config) -> String {
    format!("{}:{}", config.account(), config.port)
}

/// An error says why there is no keyring to use.
pub async fn recall(config: &Config) -> Result<Option<String>, String> {
    with_entry(config, |entry| match entry.get_password() {
        Err(Error::NoEntry) => Ok(None),
        result => result.map(Some),
    })
    .await
}

pub async fn remember(config: &Config, password: String) -> Result<(), String> {
    with_entry(config, move |entry| entry.set_password(&password)).await
}

pub async fn forget(config: &Config) {
    // There may be no entry, or no keyring.
    let _ = with_entry(config, |entry| entry.delete_credential()).await;
}

/// Forgets the password unless one of `others` logs in to the same account.
pub async fn forget_password(destination: &Destination, others: impl Iterator<Item = Destination>) {
    let Ok(config) = Config::of(destination).await else { return };
    for other in others {
        if Config::of(&other).await.is_ok_and(|other| account(&other) == account(&config)) {
            return;
        }
    }
    forget(&config).await;
}

/// The keyring's calls block, for as long as the user takes to unlock it.
async fn with_entry<T: Send + 'static>(
    config: &Config,
    act: impl FnOnce(Entry) -> keyring::Result<T> + Send + 'static,
) -> Result<T, String> {
    let account = account(config);
    let work = move || {
        Entry::store_status().as_ref().map_err(|error| format!("there is no keyring here ({error})"))?;
        Entry::new(SERVICE, &account).and_then(act).map_err(|error| match error {
            Error::NoStorageAccess(cause) => format!("the keyring is locked or not set up ({cause})"),
            _ => format!("the keyring failed ({error})"),
        })
    };
    tokio::task::spawn_blocking(work).await.map_err(|error| error.to_string())?
}
