//! One QUIC connection as one pipe.

use std::io;
use std::net::SocketAddr;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use anyhow::Result;
use dbg_protocol::frame::Pipe;
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use quinn::crypto::rustls::{QuicClientConfig, QuicServerConfig};
use quinn::{Endpoint, Incoming, RecvStream, SendStream, TransportConfig, VarInt};
use tokio::io::AsyncWrite;

use super::tls::SERVER_NAME;

/// An agent that loses its link lets its ranks go, so an overloaded node gets a long time.
const IDLE_TIMEOUT_MS: u32 = 120_000;

pub fn listen(address: SocketAddr, tls: Arc<rustls::ServerConfig>) -> Result<Endpoint> {
    let mut config = quinn::ServerConfig::with_crypto(Arc::new(QuicServerConfig::try_from(tls)?));
    config.transport_config(transport());
    Ok(Endpoint::server(config, address)?)
}

/// Returns when the caller has written something.
pub async fn accept(incoming: Incoming) -> Result<Pipe> {
    Ok(pipe(incoming.await?.accept_bi().await?))
}

pub async fn dial(from: SocketAddr, to: SocketAddr, tls: Arc<rustls::ClientConfig>) -> Result<Pipe> {
    let mut config = quinn::ClientConfig::new(Arc::new(QuicClientConfig::try_from(tls)?));
    config.transport_config(transport());
    let connection = Endpoint::client(from)?.connect_with(config, to, SERVER_NAME)?.await?;
    Ok(pipe(connection.open_bi().await?))
}

fn transport() -> Arc<TransportConfig> {
    let mut config = TransportConfig::default();
    config
        .keep_alive_interval(Some(Duration::from_secs(5)))
        .max_idle_timeout(Some(VarInt::from_u32(IDLE_TIMEOUT_MS).into()))
        // The default suits the internet, and would make one lost packet cost a second.
        .initial_rtt(Duration::from_millis(20));
    Arc::new(config)
}

fn pipe((send, receive): (SendStream, RecvStream)) -> Pipe {
    Box::new(tokio::io::join(receive, Sender { stream: send, delivered: None }))
}

/// Closing a QUIC connection discards what is still on its way. So, as with TCP, a
/// shutdown must mean that the peer gets everything: it waits for the acknowledgement.
struct Sender {
    stream: SendStream,
    delivered: Option<BoxFuture<'static, ()>>,
}

impl AsyncWrite for Sender {
    fn poll_write(mut self: Pin<&mut Self>, cx: &mut Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
        AsyncWrite::poll_write(Pin::new(&mut self.stream), cx, bytes)
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context) -> Poll<io::Result<()>> {
        let Self { stream, delivered } = &mut *self;
        let delivered = delivered.get_or_insert_with(|| {
            let _ = stream.finish();
            stream.stopped().map(drop).boxed()
        });
        std::task::ready!(delivered.poll_unpin(cx));
        *delivered = std::future::ready(()).boxed();
        Poll::Ready(Ok(()))
    }
}
