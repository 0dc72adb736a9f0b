//! Host keys, in OpenSSH's own files and by its rules. russh's check ignores patterns and revocations.

use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use ring::hmac;
use russh::keys::ssh_key::known_hosts::{Entry, HostPatterns, Marker};
use russh::keys::{Algorithm, HashAlg, PublicKey};
use wildmatch::WildMatch;

use super::config::Config;
use super::dialogue::User;

pub struct KnownHosts {
    config: Config,
    /// This host's entries, each with its file and line.
    entries: Vec<(Entry, String)>,
    /// Whether a certificate authority vouches for this host.
    pub has_authority: bool,
}

impl KnownHosts {
    pub fn read(config: &Config) -> Self {
        let mut all = Vec::new();
        for path in files(config, "userknownhostsfile").chain(files(config, "globalknownhostsfile")) {
            let text = String::from_utf8_lossy(&std::fs::read(&path).unwrap_or_default()).into_owned();
            let lines = text.lines().zip(1..).filter(|(line, _)| !line.trim_start().starts_with('#'));
            all.extend(lines.filter_map(|(line, number)| {
                Some((line.parse::<Entry>().ok()?, format!("{}:{number}", path.display())))
            }));
        }
        let (plain, with_port) = names(config);
        let authorities = all.extract_if(.., |(entry, _)| entry.marker() == Some(&Marker::CertAuthority));
        let has_authority = authorities
            .filter(|(entry, _)| [&plain, &with_port].iter().any(|name| matches(entry.host_patterns(), name)))
            .count()
            > 0;
        // A host on another port may be known by its plain name.
        let has_own =
            all.iter().any(|(entry, _)| entry.marker().is_none() && matches(entry.host_patterns(), &with_port));
        all.retain(|(entry, _)| {
            matches(entry.host_patterns(), &with_port)
                || ((!has_own || entry.marker().is_some()) && matches(entry.host_patterns(), &plain))
        });
        Self { config: config.clone(), entries: all, has_authority }
    }

    pub fn has_kind(&self, algorithm: &Algorithm) -> bool {
        let same = |known: Algorithm| known == *algorithm || (known.is_rsa() && algorithm.clone().is_rsa());
        self.entries.iter().any(|(entry, _)| entry.marker().is_none() && same(entry.public_key().algorithm()))
    }

    /// Says how the key is trusted.
    pub async fn check(&self, key: &PublicKey, user: &User) -> Result<String> {
        let (host, shown) = (&self.config.host, format!("{} {}", key.algorithm(), key.fingerprint(HashAlg::Sha256)));
        let (revoked, trusted): (Vec<_>, Vec<_>) = self.entries.iter().partition(|(entry, _)| entry.marker().is_some());
        let is_this = |(entry, _): &&&(Entry, String)| entry.public_key().key_data() == key.key_data();
        if let Some((_, place)) = revoked.iter().find(is_this) {
            bail!("the key of {host} is revoked in {place}; ask the site for the current one");
        }
        if let Some((_, place)) = trusted.iter().find(is_this) {
            return Ok(format!("known from {place}"));
        }
        // The kinds on record were asked for first, so a key of another kind is a change too.
        if let Some((_, place)) = trusted.first() {
            bail!(
                "the key of {host} has changed, to {shown}. Someone may be intercepting the connection. If the site has announced this key, delete the line {place}"
            );
        }

        let accepted = match self.config.value("stricthostkeychecking").unwrap_or("ask") {
            "true" | "yes" => bail!(
                "the key of {host} ({shown}) is not known, and StrictHostKeyChecking forbids adding it; add it to known_hosts"
            ),
            "ask" => user.confirm(format!("The host {host} is new. Its key is {shown}. Trust it?")).await?,
            _ => Some(true),
        };
        let accepted = accepted.with_context(|| {
            format!("the key of {host} ({shown}) is not known; run `dbg profile test` at a terminal to accept it")
        })?;
        ensure!(accepted, "the key of {host} was not accepted");
        let Some(path) = files(&self.config, "userknownhostsfile").next() else {
            return Ok(format!("{shown}, accepted"));
        };
        let (plain, with_port) = names(&self.config);
        let port = if plain == with_port { 22 } else { self.config.port };
        // As for ssh, a file that takes nothing is no reason to refuse. Many users name /dev/null.
        Ok(match russh::keys::known_hosts::learn_known_hosts_path(&plain, port, key, &path) {
            Ok(()) => format!("{shown}, added to {}", path.display()),
            Err(_) => format!("{shown}, accepted; it cannot be added to {}", path.display()),
        })
    }
}

fn files(config: &Config, key: &str) -> impl Iterator<Item = PathBuf> {
    config.values(key).flat_map(str::split_whitespace).map(|file| config.path(file))
}

/// The host's name in these files, without and with its port.
fn names(config: &Config) -> (String, String) {
    let alias = config.value("hostkeyalias");
    let plain = alias.unwrap_or(&config.host).to_lowercase();
    let with_port =
        if config.port == 22 || alias.is_some() { plain.clone() } else { format!("[{plain}]:{}", config.port) };
    (plain, with_port)
}

fn matches(patterns: &HostPatterns, name: &str) -> bool {
    match patterns {
        HostPatterns::HashedName { salt, hash } => {
            hmac::verify(&hmac::Key::new(hmac::HMAC_SHA1_FOR_LEGACY_USE_ONLY, salt), name.as_bytes(), hash).is_ok()
        }
        HostPatterns::Patterns(patterns) => {
            let fits = |pattern: &str| WildMatch::new_case_insensitive(pattern).matches(name);
            patterns.iter().any(|pattern| fits(pattern))
                && !patterns.iter().filter_map(|pattern| pattern.strip_prefix('!')).any(fits)
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn patterns_follow_openssh() {
        let fits = |patterns: &str, name| super::matches(&patterns.parse().unwrap(), name);
        assert!(fits("a,*.Example.org", "login.example.org"));
        assert!(fits("[login]:2222", "[login]:2222"));
        assert!(!fits("*.example.org,!login.example.org", "login.example.org"));
        assert!(!fits("login", "login2"));
    }
}
