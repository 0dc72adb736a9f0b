//! Makes the SSH connection: the way there, the host's key, and then the login.

use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use dbg_protocol::frame::Pipe;
use russh::client::{self, Handle};
use russh::keys::PublicKeyOrCertificate;
use tokio::net::TcpStream;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use super::auth;
use super::config::Config;
use super::dialogue::{Hop, User};
use super::known_hosts::KnownHosts;
use super::system::{self, NeedsSsh};
use crate::profile::Destination;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);

pub type Ssh = Handle<Handler>;

pub struct Handler {
    known: KnownHosts,
    user: User,
    /// Once the host has shown its key, the user may be asked things.
    has_spoken: CancellationToken,
    /// The connection that this one runs through.
    _jump: Option<Ssh>,
}

impl client::Handler for Handler {
    type Error = anyhow::Error;

    async fn check_server_key(&mut self, key: &PublicKeyOrCertificate) -> Result<bool> {
        self.has_spoken.cancel();
        let found = self.known.check(&key.public_key(), &self.user).await.context(Hop("host key"))?;
        self.user.passed("host key", found).await;
        Ok(true)
    }

    /// Sites say here how their codes work.
    async fn auth_banner(&mut self, banner: &str, _: &mut client::Session) -> Result<()> {
        self.user.note(banner.trim_end()).await;
        Ok(())
    }
}

pub async fn log_in(destination: &Destination, user: &User) -> Result<Ssh> {
    let mut route = vec![Config::of(destination).await.context(Hop("settings"))?];
    // As in ssh, the nearest jump host may have jump hosts of its own.
    while let jumps @ [_, ..] = &route[0].jumps()[..] {
        ensure!(route.len() < 16, "the ProxyJump settings of {} go round in a circle", destination.host);
        for jump in jumps.iter().rev() {
            route.insert(0, Config::of(jump).await.context(Hop("settings"))?);
        }
    }
    if system::has_open_master(destination, route.last().context("a route has a host")?).await {
        bail!(NeedsSsh("its open ControlMaster".into()));
    } else if let Some(reason) = route.iter().find_map(system::reason) {
        bail!(NeedsSsh(reason));
    }
    let mut ssh = None;
    for config in route {
        ssh = Some(log_in_through(ssh, config, user).await?);
    }
    ssh.context("a route has a host")
}

async fn log_in_through(jump: Option<Ssh>, config: Config, user: &User) -> Result<Ssh> {
    let pipe = reach(jump.as_ref(), &config).await.context(Hop("network"))?;
    user.passed("network", format!("{} answers on port {}", config.host, config.port)).await;

    let known = KnownHosts::read(&config);
    let mut settings = client::Config::default();
    settings.keepalive_interval = Some(Duration::from_secs(10));
    // russh reopens its window only when half is used, which a step must not have to wait for.
    settings.window_size = 8 << 20;
    settings.preferred.cipher.to_mut().sort_by_key(|&cipher| cipher != russh::cipher::AES_256_GCM);
    settings.preferred.key.to_mut().sort_by_key(|algorithm| !known.has_kind(algorithm));
    // A ProxyCommand may first have the user sign in somewhere.
    let patience = if config.value("proxycommand").is_some() { 8 * CONNECT_TIMEOUT } else { 2 * CONNECT_TIMEOUT };
    let handler = Handler { known, user: user.clone(), has_spoken: CancellationToken::new(), _jump: jump };
    let has_spoken = handler.has_spoken.clone();
    let handshake = tokio::select! {
        handshake = client::connect_stream(Arc::new(settings), pipe, handler) => handshake,
        Err(_) = timeout(patience, has_spoken.cancelled()) => {
            let cause = anyhow!("{} port {} takes the connection, but is silent; check the port, or try again", config.host, config.port);
            return Err(cause.context(Hop("network")));
        }
    };
    let mut ssh = handshake.map_err(|error| match error.is::<Hop>() {
        true => error,
        false => {
            anyhow!("{} port {} does not speak SSH as dbg does ({error}); check the port", config.host, config.port)
                .context(Hop("network"))
        }
    })?;
    let how = auth::authenticate(&mut ssh, &config, user).await.context(Hop("login"))?;
    user.passed("login", format!("{} by {how}", config.account())).await;
    Ok(ssh)
}

async fn reach(jump: Option<&Ssh>, config: &Config) -> Result<Pipe> {
    let (host, port) = (config.host.as_str(), config.port);
    if let Some(jump) = jump {
        let channel = jump.channel_open_direct_tcpip(host, port.into(), "127.0.0.1", 0).await;
        return Ok(Box::new(
            channel.with_context(|| format!("the jump host does not lead to {host} port {port}"))?.into_stream(),
        ));
    }
    if let Some(command) = config.value("proxycommand") {
        let mut shell = tokio::process::Command::from(crate::platform::shell(&config.expand(command), None));
        shell.stdin(Stdio::piped()).stdout(Stdio::piped());
        let proxy = shell.spawn().context("cannot start the ProxyCommand")?;
        return Ok(Box::new(tokio::io::join(proxy.stdout.expect("it is piped"), proxy.stdin.expect("it is piped"))));
    }
    let addresses = tokio::net::lookup_host((host, port)).await;
    let addresses: Vec<_> = addresses
        .map_err(|_| {
            anyhow!("the host {host} is unknown; check its spelling with `dbg profile show`, and your network or VPN")
        })?
        .collect();
    let unreachable = |cause: String| {
        anyhow!("cannot reach {host} on port {port} ({cause}); check the port, and your network or VPN")
    };
    let connected = timeout(CONNECT_TIMEOUT, TcpStream::connect(&addresses[..])).await;
    let socket =
        connected.map_err(|_| unreachable("no answer".into()))?.map_err(|error| unreachable(error.to_string()))?;
    socket.set_nodelay(true)?;
    Ok(Box::new(socket))
}
