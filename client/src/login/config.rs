//! A destination as the user's ssh configuration completes it. Only `ssh -G` reads all of that
//! file's syntax, so it is asked; without ssh, there is no such file and the defaults hold.

use std::path::PathBuf;
use std::process::Stdio;

use anyhow::{Context, Result, ensure};

use crate::profile::{Destination, split_user};

const DEFAULTS: &str = "port 22
identityfile ~/.ssh/id_ed25519
identityfile ~/.ssh/id_ecdsa
identityfile ~/.ssh/id_rsa
userknownhostsfile ~/.ssh/known_hosts
globalknownhostsfile /etc/ssh/ssh_known_hosts";

#[derive(Clone)]
pub struct Config {
    pub alias: String,
    pub host: String,
    pub user: String,
    pub port: u16,
    listing: String,
}

pub fn ssh(options: &[&str], destination: &Destination) -> tokio::process::Command {
    let mut ssh = tokio::process::Command::new("ssh");
    ssh.args(options).args(destination.user.iter().flat_map(|user| ["-l", user]));
    ssh.args(destination.port.map(|port| format!("-p{port}"))).args(["--", &destination.host]);
    ssh
}

impl Config {
    pub async fn of(destination: &Destination) -> Result<Self> {
        let listing = match ssh(&["-G", "-T"], destination).stdin(Stdio::null()).output().await {
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => DEFAULTS.into(),
            output => {
                let output = output.context("cannot run ssh")?;
                ensure!(
                    output.status.success(),
                    "ssh cannot read its configuration: {}",
                    String::from_utf8_lossy(&output.stderr).trim()
                );
                String::from_utf8_lossy(&output.stdout).into_owned()
            }
        };
        let mut config =
            Self { alias: destination.host.clone(), host: String::new(), user: String::new(), port: 0, listing };
        config.host = config.value("hostname").unwrap_or(&destination.host).to_owned();
        let user = destination.user.clone().or(config.value("user").map(String::from)).or(std::env::var("USER").ok());
        config.user = user.context("give the user in the profile")?;
        config.port = destination.port.or(config.value("port").and_then(|port| port.parse().ok())).unwrap_or(22);
        Ok(config)
    }

    pub fn values(&self, key: &str) -> impl Iterator<Item = &str> {
        self.listing
            .lines()
            .filter_map(move |line| line.strip_prefix(key)?.strip_prefix(' '))
            .filter(|&value| value != "none")
    }

    pub fn value(&self, key: &str) -> Option<&str> {
        self.values(key).next()
    }

    pub fn path(&self, value: &str) -> PathBuf {
        let home = std::env::home_dir().unwrap_or_default();
        let value = self.expand(value).replace("%d", &home.to_string_lossy());
        value.strip_prefix("~/").map_or_else(|| PathBuf::from(&value), |rest| home.join(rest))
    }

    /// Replaces the tokens that name the destination.
    pub fn expand(&self, value: &str) -> String {
        let tokens = [("%h", &self.host), ("%n", &self.alias), ("%p", &self.port.to_string()), ("%r", &self.user)];
        let parts = value
            .split("%%")
            .map(|part| tokens.iter().fold(part.to_owned(), |part, (token, with)| part.replace(token, with)));
        parts.collect::<Vec<_>>().join("%")
    }

    /// The hosts of `ProxyJump`, nearest first.
    pub fn jumps(&self) -> Vec<Destination> {
        let jump = |hop: &str| {
            let (user, address) = split_user(hop.trim_start_matches("ssh://"));
            let with_port = address.rsplit_once(':').and_then(|(host, port)| Some((host, Some(port.parse().ok()?))));
            let (host, port) = with_port.unwrap_or((address, None));
            Destination { host: host.trim_matches(['[', ']']).into(), user: user.map(String::from), port }
        };
        self.value("proxyjump").into_iter().flat_map(|hops| hops.split(',')).map(jump).collect()
    }

    pub fn account(&self) -> String {
        format!("{}@{}", self.user, self.host)
    }
}
