//! Many pipes in one: all dbg commands on a desktop share the streams of one SSH command.
//!
//! Each pipe has its own flow control, and opening one costs no round trip.

use std::future::poll_fn;
use std::io;

use tokio::io::BufStream;
use tokio::sync::mpsc::UnboundedReceiver;
use tokio_util::compat::{Compat, FuturesAsyncReadCompatExt, TokioAsyncReadCompatExt};
use yamux::{Config, Connection, Mode};

use crate::frame::{PIECE, Pipe};

fn connection(carrier: Pipe, mode: Mode) -> Connection<Compat<BufStream<Pipe>>> {
    let mut config = Config::default();
    config.set_split_send_size(PIECE);
    // yamux writes a frame's header and its body apart, and each would become a packet.
    Connection::new(BufStream::with_capacity(PIECE, 2 * PIECE, carrier).compat(), config, mode)
}

/// The desktop's end. Opens a pipe for each of `requests`, until they or the carrier end.
pub async fn open<T>(carrier: Pipe, mut requests: UnboundedReceiver<T>, opened: impl Fn(T, Pipe)) -> io::Result<()> {
    let mut connection = connection(carrier, Mode::Client);
    loop {
        // Polling for inbound pipes is what moves all data. The cluster may open none.
        let request = tokio::select! {
            request = requests.recv() => request,
            inbound = poll_fn(|cx| connection.poll_next_inbound(cx)) => match inbound {
                Some(Ok(_)) => continue,
                Some(Err(error)) => return Err(io::Error::other(error)),
                None => return Ok(()),
            },
        };
        let Some(request) = request else {
            return poll_fn(|cx| connection.poll_close(cx)).await.map_err(io::Error::other);
        };
        let stream = poll_fn(|cx| connection.poll_new_outbound(cx)).await.map_err(io::Error::other)?;
        opened(request, Box::new(stream.compat()));
    }
}

/// The relay's end. Hands over each pipe that the desktop opens, until the carrier ends.
pub async fn accept(carrier: Pipe, mut accepted: impl FnMut(Pipe)) {
    let mut connection = connection(carrier, Mode::Server);
    while let Some(Ok(stream)) = poll_fn(|cx| connection.poll_next_inbound(cx)).await {
        accepted(Box::new(stream.compat()));
    }
}
