//! The background process that holds one profile's login, so that the user types one code a day.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use dbg_protocol::frame::{self, Link, Pipe};
use dbg_protocol::mux;
use dbg_protocol::relay::Check;
use futures_util::SinkExt;
use tokio::sync::mpsc::unbounded_channel;
use tokio::time::{Instant, timeout};
use tokio_util::task::TaskTracker;

use super::connect;
use super::dialogue::{FromHolder, Hop, Opening, ToHolder, User};
use super::install::{self, Shell};
use super::system::{self, NeedsSsh};
use crate::platform::{self, Listener};
use crate::profile::Destination;

/// A working day.
const IDLE_LIMIT: Duration = Duration::from_secs(8 * 3600);

type Caller = Link<ToHolder, FromHolder>;

pub async fn hold() -> Result<()> {
    let (mut listener, socket_file) = Listener::inherit()?;
    let mut first = frame::link(listener.accept().await?);
    let ToHolder::Open { opening, attended } = frame::receive(&mut first).await? else { return Ok(()) };
    let user = User { link: Arc::new(first.into()), attended, passed: Arc::default() };
    let (ssh, Shell { streams: carrier, ended: relay_ended }) = match log_in(&opening.destination, &user).await {
        Ok(login) => login,
        Err(error) => {
            drop(socket_file);
            let (name, causes) =
                (error.downcast_ref().map_or("login", |hop: &Hop| hop.0), error.chain().map(ToString::to_string));
            let cause = causes.filter(|cause| cause != name).collect::<Vec<_>>().join(": ");
            user.tell(FromHolder::Checked(Check { name: name.into(), outcome: Err(cause) })).await;
            return Ok(());
        }
    };

    // The SSH handler keeps a copy of `user`, so its link is taken out.
    let first = std::mem::replace(&mut *user.link.lock().await, frame::link(tokio::io::empty()));
    let passed = user.passed.lock().await.clone();
    let (requests, requested) = unbounded_channel::<Caller>();
    let (pipes, _) = (TaskTracker::new(), requests.send(first));
    let mut carrying =
        Box::pin(mux::open(carrier, requested, |caller, relay| drop(pipes.spawn(splice(caller, relay)))));
    let mut termination = platform::terminations()?;
    let (mut tick, mut last_use) = (tokio::time::interval(Duration::from_secs(60)), Instant::now());
    let farewell = loop {
        tokio::select! {
            caller = listener.accept() => {
                let mut caller = frame::link(caller?);
                match greet(&mut caller, &opening, &passed).await {
                    Ok(true) => drop(requests.send(caller)),
                    Ok(false) => break Some(caller),
                    Err(_) => {}
                }
                last_use = Instant::now();
            }
            _ = tick.tick() => match pipes.is_empty() {
                false => last_use = Instant::now(),
                true if last_use.elapsed() > IDLE_LIMIT => break None,
                true => {}
            },
            _ = termination.recv() => break None,
            _ = &mut carrying => return Ok(()),
        }
    };
    drop((socket_file, requests));
    // The relay removes its cards as it ends.
    let _ = timeout(Duration::from_secs(5), async { tokio::join!(carrying, relay_ended) }).await;
    if let Some(ssh) = ssh {
        let _ = ssh.disconnect(russh::Disconnect::ByApplication, "", "").await;
        let _ = timeout(Duration::from_secs(1), ssh).await;
    }
    drop(farewell);
    Ok(())
}

/// With dbg's own connection, unless the system's ssh has made it.
async fn log_in(destination: &Destination, user: &User) -> Result<(Option<connect::Ssh>, Shell)> {
    match connect::log_in(destination, user).await {
        Ok(ssh) => {
            install::start_relay(install::start_shell(&ssh).await?, user, None).await.map(|relay| (Some(ssh), relay))
        }
        Err(error) => {
            let NeedsSsh(reason) = error.downcast()?;
            Ok((None, install::start_relay(system::start_shell(destination, user)?, user, Some(reason)).await?))
        }
    }
}

/// Tells whether the caller wants this login, as opposed to its end.
async fn greet(caller: &mut Caller, own: &Opening, passed: &[Check]) -> Result<bool> {
    match timeout(Duration::from_secs(2), frame::receive(caller)).await?? {
        ToHolder::Open { opening, .. } if opening == *own => {
            for check in passed {
                caller.send(FromHolder::Checked(check.clone())).await?;
            }
            Ok(true)
        }
        _ => Ok(false),
    }
}

async fn splice(mut caller: Caller, mut relay: Pipe) {
    if caller.send(FromHolder::Ready).await.is_ok() {
        frame::splice(caller.get_mut(), &mut relay).await;
    }
}
