//! A TPC simulator is a debug adapter itself. This finds it, and then only passes messages on.

use std::io::Write;
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::rc::Rc;
use std::time::Duration;

use anyhow::{Result, anyhow};
use dbg_protocol::Rank;
use serde_json::{Value, json};

use super::config::{self, Config};
use super::{Adapter, lifecycle, threads, wire};
use crate::simulator::{Address, PORT};
use crate::terminal;

const POLL: Duration = Duration::from_millis(100);

impl Adapter {
    /// `None` unless the configuration is one of Habana's.
    pub async fn find_simulator(&self, config: &Config) -> Result<Option<TcpStream>> {
        let (command, is_addressed) = (config.command(), config.remote_host.is_some() || config.remote_port.is_some());
        if is_addressed || (command.is_empty() && config.profile.is_none()) {
            let port = config.remote_port.as_ref().map_or(PORT.to_string(), config::text);
            let address = format!("{}:{}", config.remote_host.as_deref().unwrap_or("127.0.0.1"), port.trim());
            let dialled = address.parse::<Address>().map_err(|cause| anyhow!(cause))?.dial(config.profile.as_deref());
            let remedy = if is_addressed { "" } else { "; to debug a program, name it in `program`" };
            return terminal::interruptible(dialled)
                .await
                .map(Some)
                .map_err(|error| anyhow!("no TPC simulator answers at {address} ({error:#}){remedy}"));
        }
        let is_local =
            config.profile.is_none() && !config.has_launcher() && self.editor_can("supportsRunInTerminalRequest");
        let is_tpc = || {
            config
                .has("engine")
                .filter(|engine| engine != "auto")
                .map_or_else(|| uses_simulator(&command[0]), |engine| engine == "tpc")
        };
        if !is_local || !is_tpc() {
            return Ok(None);
        }

        let port = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?.port();
        let mut variables = config.variables();
        variables.insert("TPC_VSCODE_DEBUG".into(), Some(port.to_string()));
        let run = json!({"kind": "integrated", "title": "TPC test", "cwd": std::env::current_dir()?, "args": command, "env": variables});
        terminal::interruptible(async {
            self.ask_editor("runInTerminal", run).await?;
            lifecycle::note("Waiting for the program's first TPC kernel.");
            // A connection that is refused does not use up the simulator's only one.
            loop {
                if let Ok(stream) = TcpStream::connect((Ipv4Addr::LOCALHOST, port)) {
                    return Ok(Some(stream));
                }
                tokio::time::sleep(POLL).await;
            }
        })
        .await
    }

    /// Repeats the editor's first two requests to the simulator. Returns when that has gone.
    pub async fn hand_over(&self, mut stream: TcpStream, launch: &Value) -> Result<()> {
        stream.set_nodelay(true)?;
        let (mut messages, greeting) = (wire::read_all(stream.try_clone()?), self.greeting.borrow().clone());
        stream.write_all(&wire::framed(&greeting))?;
        self.simulator.replace(Some(stream));
        let mut greeted = false;
        while let Some(message) = messages.recv().await {
            if message["type"] == "response" && message["command"] == "initialize" {
                // What dbg has claimed holds only if the simulator claims it too.
                let mut capabilities = super::capabilities();
                for (_, claim) in capabilities.as_object_mut().into_iter().flatten() {
                    *claim = if claim.is_array() { json!([]) } else { false.into() };
                }
                for (name, claim) in message["body"].as_object().into_iter().flatten() {
                    capabilities[name] = claim.clone();
                }
                wire::event("capabilities", json!({"capabilities": capabilities}));
                greeted = self.pass_to_simulator(launch);
            } else {
                wire::pass_on(&message);
            }
        }
        self.simulator.take();
        if !greeted {
            wire::respond(
                launch,
                Err(anyhow!("the simulator closed the connection; it takes only one debugger, once")),
            );
        }
        Ok(())
    }

    pub fn pass_to_simulator(&self, message: &Value) -> bool {
        self.simulator.borrow_mut().as_mut().is_some_and(|stream| stream.write_all(&wire::framed(message)).is_ok())
    }

    /// That of a rank becomes a session of its own in the editor.
    pub fn on_simulator(self: &Rc<Self>, rank: Rank, port: u16) {
        if self.editor_can("supportsStartDebuggingRequest") {
            let configuration = json!({"type": "dbg", "name": format!("TPC kernels of rank {rank}"), "remote_host": "127.0.0.1", "remote_port": port.to_string()});
            let adapter = self.clone();
            threads::report_failure(async move {
                adapter.ask_editor("startDebugging", json!({"request": "launch", "configuration": configuration})).await
            });
        }
    }
}

fn uses_simulator(program: &str) -> bool {
    #[cfg(target_os = "linux")]
    return dbg_server::gpu::tpc::is_linked_by(program.as_ref());
    #[cfg(not(target_os = "linux"))]
    false
}
