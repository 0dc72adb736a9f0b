//! The messages of the Debug Adapter Protocol, on standard input and output.

use std::fs::File;
use std::io::{BufRead, BufReader, Read, Write};
use std::sync::{Mutex, OnceLock};

use anyhow::Result;
use serde_json::{Value, json};
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};

const MAX_MESSAGE: usize = 64 << 20;

/// With the number of the last message.
static OUTPUT: OnceLock<Mutex<(File, u64)>> = OnceLock::new();

pub fn open() -> Result<UnboundedReceiver<Value>> {
    let (input, output) = crate::platform::take_streams()?;
    OUTPUT.get_or_init(|| Mutex::new((output, 0)));
    Ok(read_all(input))
}

/// On a thread of its own. Ends with the stream, or with anything that is no message.
pub fn read_all(stream: impl Read + Send + 'static) -> UnboundedReceiver<Value> {
    let (sender, messages) = unbounded_channel();
    std::thread::spawn(move || {
        let mut stream = BufReader::new(stream);
        loop {
            match read(&mut stream) {
                Ok(Some(message)) => drop(sender.send(message)),
                Ok(None) => break,
                Err(error) => break eprintln!("dbg: that is no message of the Debug Adapter Protocol: {error}"),
            }
        }
    });
    messages
}

fn read(stream: &mut impl BufRead) -> Result<Option<Value>> {
    let mut length = None;
    loop {
        let mut line = String::new();
        if stream.take(1024).read_line(&mut line).unwrap_or(0) == 0 {
            return Ok(None);
        }
        match line.trim().split_once(':') {
            Some((name, value)) if name.eq_ignore_ascii_case("Content-Length") => length = value.trim().parse().ok(),
            Some(_) => {}
            None => break,
        }
    }
    let Some(length @ ..=MAX_MESSAGE) = length else { anyhow::bail!("it needs a Content-Length of at most 64 MiB") };
    let mut body = vec![0; length];
    stream.read_exact(&mut body)?;
    Ok(Some(serde_json::from_slice(&body)?))
}

pub fn framed(message: &Value) -> Vec<u8> {
    let body = message.to_string();
    format!("Content-Length: {}\r\n\r\n{body}", body.len()).into()
}

/// Waits for a slow editor, which in turn holds the job's output back.
pub fn pass_on(message: &Value) {
    if let Some(output) = OUTPUT.get() {
        let _ = output.lock().expect("nothing panics under this lock").0.write_all(&framed(message));
    }
}

/// Returns its number.
fn send(mut message: Value) -> u64 {
    let Some(output) = OUTPUT.get() else { return 0 };
    let seq = {
        let (_, last) = &mut *output.lock().expect("nothing panics under this lock");
        *last += 1;
        *last
    };
    message["seq"] = seq.into();
    drop_nulls(&mut message);
    pass_on(&message);
    seq
}

/// The protocol wants what is unknown left out, but for one field.
fn drop_nulls(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            fields.retain(|name, value| !value.is_null() || name == "dataId");
            fields.values_mut().for_each(drop_nulls);
        }
        Value::Array(items) => items.iter_mut().for_each(drop_nulls),
        _ => {}
    }
}

pub fn event(name: &str, body: Value) {
    send(json!({"type": "event", "event": name, "body": body}));
}

pub fn request(command: &str, arguments: Value) -> u64 {
    send(json!({"type": "request", "command": command, "arguments": arguments}))
}

/// The extension shows this failure itself, with a button for the log.
pub fn fail_quietly(request: &Value, cause: &str) {
    let error = json!({"id": 1, "format": "{cause}", "variables": {"cause": cause}, "showUser": false});
    send(json!({
        "type": "response", "request_seq": request["seq"], "command": request["command"], "success": false,
        "message": cause, "body": {"error": error},
    }));
}

pub fn respond(request: &Value, result: Result<Value>) {
    let mut response = json!({"type": "response", "request_seq": request["seq"], "command": request["command"], "success": result.is_ok()});
    match result {
        Ok(body) => response["body"] = body,
        Err(error) => (response["message"], response["body"]) = (format!("{error:#}").into(), json!({})),
    }
    send(response);
}

/// For the debug console. An editor shows the category `important` as a pop-up too.
pub fn output(category: &str, text: &str) {
    event("output", json!({"category": category, "output": format!("{}\n", crate::terminal::harmless(text))}));
}
