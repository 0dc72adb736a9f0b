//! A link whose sender never waits, so that two busy peers cannot block each other.

use futures_util::stream::SplitStream;
use futures_util::{SinkExt, StreamExt};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};
use tokio::task::JoinHandle;

use crate::frame::Link;

pub struct Queued<In, Out> {
    pub incoming: SplitStream<Link<In, Out>>,
    pub outgoing: UnboundedSender<Out>,
    /// Ends when every sender is gone and the peer has all that was sent.
    pub flushed: JoinHandle<()>,
}

pub fn queued<In, Out>(link: Link<In, Out>) -> Queued<In, Out>
where
    In: DeserializeOwned + 'static,
    Out: Serialize + Send + 'static,
{
    let (mut sink, incoming) = link.split();
    let (outgoing, mut queue) = unbounded_channel();
    let flushed = tokio::spawn(async move {
        let messages = futures_util::stream::poll_fn(|cx| queue.poll_recv(cx));
        // The reading half notices a broken link.
        let _ = sink.send_all(&mut messages.map(Ok)).await;
        let _ = sink.close().await;
    });
    Queued { incoming, outgoing, flushed }
}
