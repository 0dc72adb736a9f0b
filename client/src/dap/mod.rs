//! `dbg dap`: a debug adapter. It is a console without a terminal, and views on the same hub.

mod breakpoints;
mod config;
mod frames;
mod lifecycle;
mod memory;
mod simulator;
mod threads;
mod variables;
mod wire;

use std::cell::{Cell, OnceCell, RefCell};
use std::collections::HashMap;
use std::rc::Rc;

use anyhow::{Context, Result, bail};
use dbg_protocol::action::Motion;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::sync::{Notify, oneshot};
use tokio::task::spawn_local;

use crate::hub::{Change, Hub};
use crate::terminal::{self, Proxy};

#[derive(Default)]
struct Adapter {
    /// The editor's `initialize` request.
    greeting: RefCell<Value>,
    hub: OnceCell<Hub>,
    life: lifecycle::Life,
    list: RefCell<threads::List>,
    handles: RefCell<frames::Handles>,
    breakpoints: tokio::sync::Mutex<breakpoints::Owned>,
    /// The frame in which the debug console's commands act.
    console_frame: Cell<Option<u64>>,
    /// The adapter's own requests, by their numbers.
    awaited: RefCell<HashMap<u64, oneshot::Sender<Value>>>,
    /// Takes all the editor's messages, once a TPC simulator has taken over.
    simulator: RefCell<Option<std::net::TcpStream>>,
    done: Notify,
}

pub async fn run() -> Result<i32> {
    let mut messages = wire::open()?;
    Proxy::install(lifecycle::note, |question| wire::event("dbg.question", json!(question)));
    let adapter = Rc::new(Adapter::default());
    let mut terminate = crate::platform::terminations()?;
    loop {
        let message = tokio::select! {
            message = messages.recv() => message,
            _ = terminate.recv() => None,
            () = adapter.done.notified() => return Ok(0),
        };
        let Some(message) = message else {
            adapter.desert().await;
            return Ok(0);
        };
        if adapter.pass_to_simulator(&message) {
            continue;
        } else if message["type"] == "response" {
            let awaited = message["request_seq"].as_u64().and_then(|seq| adapter.awaited.borrow_mut().remove(&seq));
            let _ = awaited.map(|awaited| awaited.send(message));
        } else {
            spawn_local(adapter.clone().serve(message));
        }
    }
}

impl Adapter {
    async fn serve(self: Rc<Self>, request: Value) {
        match request["command"].as_str().unwrap_or_default() {
            "initialize" => {
                wire::respond(&request, Ok(capabilities()));
                self.greeting.replace(request);
            }
            "launch" | "attach" => self.start(request).await,
            "disconnect" => {
                self.leave(request["arguments"]["terminateDebuggee"].as_bool()).await;
                wire::respond(&request, Ok(Value::Null));
                self.done.notify_one();
            }
            command => wire::respond(&request, self.answer(command, &request["arguments"]).await),
        }
    }

    async fn answer(self: &Rc<Self>, command: &str, arguments: &Value) -> Result<Value> {
        let by_instruction = arguments["granularity"] == "instruction";
        match command {
            "configurationDone" => self.configured().await,
            "restart" => self.restart().await,
            "cancel" => {
                arguments.get("progressId").inspect(|_| terminal::interrupt());
                Ok(Value::Null)
            }
            "dbg.answer" => {
                let (id, answer) = (read(&arguments["id"])?, read(&arguments["answer"])?);
                Proxy::get().inspect(|proxy| proxy.answer(id, answer));
                Ok(Value::Null)
            }
            "dbg.page" => Ok(crate::web::respond(self.hub()?, arguments.clone()).await),
            "dbg.open" => self.open_entry(read(arguments)?).await,
            "dbg.close" => self.close_entries().await,

            "threads" => self.threads().await,
            "continue" => self.resume(read(arguments)?, Motion::Continue),
            "next" => {
                self.resume(read(arguments)?, if by_instruction { Motion::NextInstruction } else { Motion::Next })
            }
            "stepIn" => {
                self.resume(read(arguments)?, if by_instruction { Motion::StepInstruction } else { Motion::Step })
            }
            "stepOut" => self.resume(read(arguments)?, Motion::Finish),
            "pause" => self.pause(read(arguments)?),
            "exceptionInfo" => self.exception_info(read(arguments)?),

            "stackTrace" => self.stack_trace(read(arguments)?).await,
            "source" => self.source_text(arguments).await,
            "scopes" => self.scopes(read(&arguments["frameId"])?),
            "variables" => self.variables(read(arguments)?).await,
            "setVariable" | "setExpression" => self.set_variable(read(arguments)?).await,
            "evaluate" => self.evaluate(read(arguments)?).await,
            "completions" => Ok(variables::completions(arguments["text"].as_str().unwrap_or_default())),
            "readMemory" => self.read_memory(read(arguments)?).await,
            "disassemble" => self.disassemble(read(arguments)?).await,

            "dataBreakpointInfo" => self.data_breakpoint_info(read(arguments)?),
            "setBreakpoints"
            | "setFunctionBreakpoints"
            | "setInstructionBreakpoints"
            | "setDataBreakpoints"
            | "setExceptionBreakpoints" => self.set_breakpoints(command, read(arguments)?).await,
            _ => bail!("dbg does not know the request `{command}`"),
        }
    }

    fn hub(&self) -> Result<&Hub> {
        self.hub.get().context("there is no job yet")
    }

    fn editor_can(&self, capability: &str) -> bool {
        self.greeting.borrow()["arguments"][capability] == true
    }

    /// What the editor's lines are less than the compiler's.
    fn line_shift(&self) -> u32 {
        (self.greeting.borrow()["arguments"]["linesStartAt1"] == false).into()
    }

    async fn ask_editor(&self, command: &str, arguments: Value) -> Result<Value> {
        let (sender, response) = oneshot::channel();
        self.awaited.borrow_mut().insert(wire::request(command, arguments), sender);
        let response = response.await?;
        anyhow::ensure!(
            response["success"] == true,
            "the editor refused `{command}`: {}",
            config::text(&response["message"])
        );
        Ok(response)
    }

    /// Tells the editor of all that changes, whichever front end has caused it.
    async fn follow(self: Rc<Self>, hub: Hub) {
        let mut changes = hub.follow();
        while let Some(change) = changes.recv().await {
            wire::event("dbg.changed", Value::Null);
            // An error here is the link's, and the console reports it.
            let _ = match change {
                Change::Resumed(ranks) => self.on_resumed(&ranks).await,
                Change::Stopped { ranks, faults } => self.on_stopped(&ranks, &faults).await,
                Change::Selection => self.on_selection().await,
                Change::Values if self.editor_can("supportsInvalidatedEvent") => {
                    wire::event("invalidated", json!({"areas": ["variables"]}));
                    Ok(())
                }
                Change::Values | Change::Findings => Ok(()),
                Change::Breakpoints => {
                    let adapter = self.clone();
                    spawn_local(async move { adapter.tell_of_breakpoints().await });
                    Ok(())
                }
            };
        }
    }
}

fn read<T: DeserializeOwned>(arguments: &Value) -> Result<T> {
    serde_path_to_error::deserialize(arguments).context("the request's arguments do not fit")
}

fn capabilities() -> Value {
    let supported = [
        "ConfigurationDoneRequest",
        "FunctionBreakpoints",
        "ConditionalBreakpoints",
        "HitConditionalBreakpoints",
        "LogPoints",
        "DataBreakpoints",
        "InstructionBreakpoints",
        "EvaluateForHovers",
        "SetVariable",
        "SetExpression",
        "RestartRequest",
        "ExceptionInfoRequest",
        "DelayedStackTraceLoading",
        "ReadMemoryRequest",
        "DisassembleRequest",
        "SteppingGranularity",
        "SingleThreadExecutionRequests",
        "CompletionsRequest",
        "CancelRequest",
    ];
    let mut all: serde_json::Map<_, _> =
        supported.iter().map(|name| (format!("supports{name}"), true.into())).collect();
    all.insert("supportTerminateDebuggee".into(), true.into());
    all.insert(
        "exceptionBreakpointFilters".into(),
        json!([{"filter": "throw", "label": "C++ exceptions, where they are thrown"}, {"filter": "nan", "label": "NaNs, where they are made"}]),
    );
    all.into()
}
