//! Serves the page: on loopback only, under a secret path, and to no other site.

mod arrays;
mod calls;
mod findings;
mod plot;
pub mod views;

use std::io::Write;
use std::net::Ipv4Addr;
use std::time::Duration;

use anyhow::Result;
use axum::Router;
use axum::extract::ws::{Message, WebSocket, WebSocketUpgrade};
use axum::extract::{Path, Request, State};
use axum::http::{StatusCode, header};
use axum::middleware::{Next, from_fn_with_state};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use serde_json::{Value, json};
use tempfile::TempPath;
use tokio_util::task::AbortOnDropHandle;

use crate::hub::Hub;

macro_rules! files {
    ($($name:literal),*) => { &[$(($name, include_str!(concat!("../../page/", $name)))),*] };
}

pub const FILES: &[(&str, &str)] = files![
    "index.html",
    "page.css",
    "icon.svg",
    "main.js",
    "link.js",
    "recorded.js",
    "dom.js",
    "ranks.js",
    "grid.js",
    "stacks.js",
    "code.js",
    "threads.js",
    "variables.js",
    "plot.js",
    "array.js",
    "cuda.js",
    "verdict.js",
    "timeline.js",
    "comms.js",
    "output.js"
];
const POLICY: &str = "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'";
/// A flood of output is shown this often.
const OUTPUT_INTERVAL: Duration = Duration::from_millis(100);

pub struct Server {
    pub address: String,
    /// Leads a browser there. The address itself would show in the list of processes.
    signpost: TempPath,
    _task: AbortOnDropHandle<std::io::Result<()>>,
}

impl Server {
    pub async fn start(hub: Hub) -> Result<Self> {
        let listener = tokio::net::TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let token = [crate::remote::new_id(), crate::remote::new_id(), crate::remote::new_id()].concat();
        let address = format!("http://{}/{token}/", listener.local_addr()?);
        let mut signpost = tempfile::Builder::new().prefix("dbg-page-").suffix(".html").tempfile()?;
        write!(signpost, r#"<!doctype html><meta http-equiv="refresh" content="0;url={address}">"#)?;
        let router = Router::new()
            .route("/{token}/", get(async || file("index.html")))
            .route("/{token}/link", get(upgrade))
            .route("/{token}/{name}", get(async |Path((_, name)): Path<(String, String)>| file(&name)))
            .with_state(hub)
            .layer(from_fn_with_state(digest(&token), guard));
        let task = tokio::spawn(
            axum::serve(axum::serve::ListenerExt::tap_io(listener, |socket| _ = socket.set_nodelay(true)), router)
                .into_future(),
        );
        Ok(Self { address, signpost: signpost.into_temp_path(), _task: AbortOnDropHandle::new(task) })
    }

    /// Not where only a text browser could, which would take the terminal.
    pub fn open_browser(&self) {
        if !cfg!(target_os = "linux")
            || ["DISPLAY", "WAYLAND_DISPLAY"].iter().any(|name| std::env::var_os(name).is_some())
        {
            let _ = open::that_detached(&self.signpost);
        }
    }
}

/// Comparing digests takes a time that tells nothing of the token.
fn digest(token: &str) -> Vec<u8> {
    dbg_protocol::sha256(token.as_bytes()).into()
}

fn is_allowed(request: &Request, token: &[u8]) -> bool {
    let field = |name| request.headers().get(name).map(|value| value.to_str().unwrap_or_default());
    let host = field(header::HOST).unwrap_or_default();
    // Any port, for a user who has forwarded this one.
    let is_loopback = matches!(host.rsplit_once(':').map_or(host, |(name, _)| name), "127.0.0.1" | "localhost");
    let is_own =
        field(header::ORIGIN).map_or(field(header::UPGRADE).is_none(), |origin| origin == format!("http://{host}"));
    is_loopback && is_own && digest(request.uri().path().split('/').nth(1).unwrap_or_default()) == token
}

async fn guard(State(token): State<Vec<u8>>, request: Request, next: Next) -> Response {
    if !is_allowed(&request, &token) {
        return (StatusCode::FORBIDDEN, "Open the address that dbg has printed; its command `web` prints it again.\n")
            .into_response();
    }
    next.run(request).await
}

fn file(name: &str) -> Response {
    let Some((_, content)) = FILES.iter().find(|(own, _)| *own == name) else {
        return StatusCode::NOT_FOUND.into_response();
    };
    let kind = match name.rsplit('.').next() {
        Some("html") => "text/html; charset=utf-8",
        Some("css") => "text/css; charset=utf-8",
        Some("svg") => "image/svg+xml",
        _ => "text/javascript; charset=utf-8",
    };
    let fields = [
        (header::CONTENT_TYPE, kind),
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::REFERRER_POLICY, "no-referrer"),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::CACHE_CONTROL, "no-store"),
    ];
    (fields, *content).into_response()
}

async fn upgrade(State(hub): State<Hub>, request: WebSocketUpgrade) -> Response {
    request.max_message_size(1 << 20).on_upgrade(|socket| converse(hub, socket))
}

/// The page calls, and is told when to call again.
async fn converse(hub: Hub, mut socket: WebSocket) {
    let (mut changes, mut output, mut calls) = (hub.follow(), hub.output(), FuturesUnordered::new());
    let (mut shown, mut rested) = (0, tokio::time::Instant::now());
    output.mark_changed();
    loop {
        let message = tokio::select! {
            message = socket.recv() => match message {
                Some(Ok(Message::Text(text))) => {
                    calls.push(respond(&hub, serde_json::from_str(&text).unwrap_or_default()));
                    continue;
                }
                Some(Ok(_)) => continue,
                _ => return,
            },
            Some(response) = calls.next() => response,
            change = changes.recv() => {
                if change.is_none() {
                    return;
                }
                while changes.try_recv().is_ok() {}
                json!({"changed": true})
            }
            _ = async { tokio::time::sleep_until(rested).await; output.changed().await } => {
                rested = tokio::time::Instant::now() + OUTPUT_INTERVAL;
                let recent = output.borrow_and_update();
                let fresh = recent.count - std::mem::replace(&mut shown, recent.count);
                json!({"output": Value::from_iter(recent.pieces.iter().skip(recent.pieces.len().saturating_sub(fresh)).map(calls::output))})
            }
        };
        if socket.send(message.to_string().into()).await.is_err() {
            return;
        }
    }
}

pub async fn respond(hub: &Hub, call: Value) -> Value {
    match async { calls::answer(hub, serde::Deserialize::deserialize(&call)?).await }.await {
        Ok(result) => json!({"id": call["id"], "result": result}),
        Err(error) => json!({"id": call["id"], "error": format!("{error:#}")}),
    }
}
