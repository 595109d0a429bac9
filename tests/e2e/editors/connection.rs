//! JSON-RPC with a language server over its stdio. The benchmark uses this too.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{Receiver, channel};
use std::time::Duration;

use serde_json::{Value, json};

pub struct Connection {
    pub server: Child,
    incoming: Receiver<Value>,
    request_count: u64,
}

impl Connection {
    pub fn start(command: &mut Command) -> Self {
        let mut server = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let (mut output, (sender, incoming)) = (BufReader::new(server.stdout.take().unwrap()), channel());
        std::thread::spawn(move || {
            std::iter::from_fn(|| read_message(&mut output)).try_for_each(|message| sender.send(message))
        });
        Self { server, incoming, request_count: 0 }
    }

    pub fn send(&mut self, mut message: Value) {
        message["jsonrpc"] = "2.0".into();
        let body = message.to_string();
        let frame = format!("Content-Length: {}\r\n\r\n{body}", body.len());
        self.server.stdin.as_mut().unwrap().write_all(frame.as_bytes()).unwrap();
    }

    pub fn send_notification(&mut self, method: &str, params: Value) {
        self.send(json!({"method": method, "params": params}));
    }

    /// Returns the request id.
    pub fn send_request(&mut self, method: &str, params: Value) -> u64 {
        self.request_count += 1;
        self.send(json!({"id": self.request_count, "method": method, "params": params}));
        self.request_count
    }

    pub fn receive(&self, timeout: Duration) -> Option<Value> {
        self.incoming.recv_timeout(timeout).ok()
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        let _ = self.server.kill();
        let _ = self.server.wait();
    }
}

fn read_message(output: &mut impl BufRead) -> Option<Value> {
    let headers: Vec<_> = output.lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let length = headers.iter().find_map(|header| header.strip_prefix("Content-Length: "))?;
    let mut body = vec![0; length.parse().ok()?];
    output.read_exact(&mut body).ok()?;
    serde_json::from_slice(&body).ok()
}
