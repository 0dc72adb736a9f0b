//! Keeps the link to a job on a cluster: says when it is cut, and makes it anew.

use std::time::Duration;

use anyhow::{Context, Result};
use dbg_protocol::frame::{self, Pipe};
use dbg_protocol::relay::ToRelay;
use dbg_protocol::session::ToSession;
use dbg_protocol::tether::{End, Tether};
use futures_util::SinkExt;
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use crate::hub::Hub;
use crate::login::{self, Quietly};
use crate::profile::Profile;
use crate::remote::{self, Session};

const RETRY: Duration = Duration::from_secs(2);
/// With a login that works, a job that is not found in this time has ended.
const SEARCH: Duration = Duration::from_secs(30);

pub struct Route {
    pub cluster: String,
    pub profile: Profile,
    pub job: String,
}

/// Returns when either side has closed the link, or the job is gone.
pub async fn keep(mut tether: Tether, first: Session, route: Route, hub: Hub) {
    let (name, (is_cut, mut changes)) = (remote::new_id(), watch::channel(false));
    let note = |is_heard: bool| {
        if is_cut.send_replace(!is_heard) == is_heard {
            hub.set_cut(!is_heard);
        }
    };
    let mut next = announce(first, &name, true).await.ok();
    while let Some(connection) = next {
        let carry = async {
            if tether.carry(connection, note).await == End::Lost {
                note(false);
                std::future::pending::<()>().await;
            }
        };
        // The old connection may yet come back, and that needs no login.
        let replace = async {
            loop {
                changes.wait_for(|is_cut| *is_cut).await.ok()?;
                tokio::select! {
                    connection = route.reconnect(&name, &hub) => return connection,
                    _ = changes.wait_for(|is_cut| !is_cut) => {}
                }
            }
        };
        next = tokio::select! {
            () = carry => None,
            connection = replace => connection,
        };
    }
}

async fn announce(mut session: Session, name: &str, is_new: bool) -> Result<Pipe> {
    session.send(ToSession::Tether { name: name.into(), is_new }).await?;
    Ok(frame::unframe(session))
}

impl Route {
    /// `None` if the job is gone.
    async fn reconnect(&self, name: &str, hub: &Hub) -> Option<Pipe> {
        let mut may_log_in = true;
        loop {
            // A connection that has just been made gets its chance first.
            sleep(RETRY).await;
            match login::open_quietly(&self.cluster, &self.profile, may_log_in).await {
                Quietly::Open(relay) => match self.find(*relay, name).await {
                    Ok(Some(connection)) => return Some(connection),
                    Ok(None) => {
                        hub.notice("The job no longer answers: it has ended, or its node is down.".into());
                        return None;
                    }
                    Err(error) => tracing::info!("the job is not reached: {error:#}"),
                },
                // Further tries might lock the account.
                Quietly::Refused(cause) => {
                    may_log_in = false;
                    hub.notice(format!("dbg cannot log in again by itself: {cause}. It rejoins after `dbg profile test {}` in another terminal.", self.cluster));
                }
                Quietly::Unreachable => {}
            }
        }
    }

    async fn find(&self, mut relay: remote::Relay, name: &str) -> Result<Option<Pipe>> {
        let (mut is_answering, is_it) = (false, |offer: &dbg_protocol::job::Offer| offer.id == self.job);
        let search =
            timeout(SEARCH, remote::wait_for_offers(&mut relay, self.profile.site(), is_it, |_| is_answering = true))
                .await;
        let Ok(found) = search else {
            // The link may have been cut again meanwhile.
            is_answering.then_some(()).context("the relay is silent")?;
            relay.send(ToRelay::Join { id: self.job.clone() }).await?;
            frame::receive(&mut relay).await?;
            return Ok(None);
        };
        found?;
        announce(remote::join(relay, ToRelay::Join { id: self.job.clone() }).await?, name, false).await.map(Some)
    }
}
