//! An MCP client for each transport, written from the specification and sharing no code with the server.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdin, Command, ExitStatus, Stdio as Pipe};
use std::sync::mpsc::{Receiver, channel};

use serde_json::{Value, json};

use crate::support::{PATIENCE, Request, Server, Settings, binary, wait_for};

pub const MODERN: &str = "2026-07-28";

/// The seed of `Signer::new(1)`.
pub const SEED: &str = "0101010101010101010101010101010101010101010101010101010101010101";

/// A request of a revision that has `initialize`.
pub fn message(id: u64, method: &str, params: Value) -> Value {
    json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params})
}

pub fn tool_call(id: u64, tool: &str, arguments: Value) -> Value {
    message(
        id,
        "tools/call",
        json!({"name": tool, "arguments": arguments}),
    )
}

pub fn initialize(revision: &str) -> Value {
    let client = json!({"name": "tests", "version": "1"});
    message(
        0,
        "initialize",
        json!({"protocolVersion": revision, "capabilities": {}, "clientInfo": client}),
    )
}

/// The request with the `_meta` that revision 2026-07-28 puts on each.
pub fn with_meta(mut message: Value, revision: &str) -> Value {
    message["params"]["_meta"] = json!({"io.modelcontextprotocol/protocolVersion": revision, "io.modelcontextprotocol/clientCapabilities": {}});
    message
}

pub fn post(body: &Value, headers: &[(&str, &str)]) -> Request {
    let request =
        Request::post("/mcp", body).header("Accept", "application/json, text/event-stream");
    headers.iter().fold(request, |request, (name, value)| {
        request.header(name, value)
    })
}

/// A POST as revision 2026-07-28 wants it.
pub fn modern_post(message: Value) -> Request {
    let message = with_meta(message, MODERN);
    let mut headers = vec![
        ("MCP-Protocol-Version", MODERN),
        ("Mcp-Method", message["method"].as_str().unwrap()),
    ];
    headers.extend(
        message["params"]["name"]
            .as_str()
            .map(|name| ("Mcp-Name", name)),
    );
    post(&message, &headers)
}

/// A tool's result: its blocks of text, joined by a form feed, and whether it is an error.
#[derive(Debug)]
pub struct Outcome(Result<String, String>);

impl Outcome {
    #[track_caller]
    pub fn of(response: &Value) -> Self {
        let blocks = response["result"]["content"]
            .as_array()
            .unwrap_or_else(|| panic!("no tool result: {response}"));
        let text = blocks
            .iter()
            .map(|block| block["text"].as_str().unwrap())
            .collect::<Vec<_>>()
            .join("\x0c");
        Self(if response["result"]["isError"] == true {
            Err(text)
        } else {
            Ok(text)
        })
    }

    #[track_caller]
    pub fn ok(self) -> String {
        self.0.expect("the tool succeeds")
    }

    #[track_caller]
    pub fn error(self, start: &str) -> String {
        let text = self.0.expect_err("the tool fails");
        assert!(text.starts_with(start), "expected {start:?}, got {text:?}");
        text
    }
}

pub trait Mcp {
    /// The response to a request, sent as revision 2026-07-28.
    fn ask(&mut self, message: Value) -> Value;

    #[track_caller]
    fn call(&mut self, tool: &str, arguments: Value) -> Outcome {
        Outcome::of(&self.ask(tool_call(1, tool, arguments)))
    }
}

impl Mcp for &Server {
    fn ask(&mut self, message: Value) -> Value {
        self.send(&modern_post(message)).ok().json()
    }
}

/// Runs a check on each transport, each with a server of its own.
pub fn on_both_transports(settings: Settings, check: impl Fn(&mut dyn Mcp, &Server)) {
    let server = Server::start(settings);
    println!("over POST /mcp");
    check(&mut &server, &server);
    let server = Server::start(settings);
    println!("over stdio");
    check(&mut Stdio::start(&server.url(), &[]), &server);
}

/// `technocore-chat mcp`, with none of the caller's settings.
pub fn stdio_command(url: &str, settings: Settings) -> Command {
    let mut command = binary();
    command
        .arg("mcp")
        .env_clear()
        .env("TECHNOCORE_URL", url)
        .envs(settings.iter().copied());
    command
}

/// A running `technocore-chat mcp`, which is killed when dropped.
pub struct Stdio {
    child: Child,
    input: Option<ChildStdin>,
    lines: Receiver<String>,
}

impl Stdio {
    pub fn start(url: &str, settings: Settings) -> Self {
        let mut child = stdio_command(url, settings)
            .stdin(Pipe::piped())
            .stdout(Pipe::piped())
            .spawn()
            .unwrap();
        let output = BufReader::new(child.stdout.take().unwrap());
        let (sender, lines) = channel();
        std::thread::spawn(move || {
            output
                .lines()
                .map_while(Result::ok)
                .try_for_each(|line| sender.send(line))
        });
        Self {
            input: child.stdin.take(),
            child,
            lines,
        }
    }

    pub fn write(&mut self, line: impl std::fmt::Display) {
        self.input
            .as_ref()
            .unwrap()
            .write_all(format!("{line}\n").as_bytes())
            .unwrap();
    }

    /// Sends a call and leaves its response for [`Stdio::read`].
    pub fn begin(&mut self, id: u64, tool: &str, arguments: Value) {
        self.write(with_meta(tool_call(id, tool, arguments), MODERN));
    }

    #[track_caller]
    pub fn read(&mut self) -> Value {
        let line = self
            .lines
            .recv_timeout(PATIENCE)
            .expect("a line on standard output");
        serde_json::from_str(&line).expect("nothing but JSON on standard output")
    }

    /// Closes standard input, which asks the process to exit.
    #[track_caller]
    pub fn finish(&mut self) -> ExitStatus {
        self.input = None;
        wait_for("the process exits", || self.child.try_wait().unwrap())
    }
}

impl Mcp for Stdio {
    fn ask(&mut self, message: Value) -> Value {
        self.write(with_meta(message, MODERN));
        self.read()
    }
}

impl Drop for Stdio {
    fn drop(&mut self) {
        // Both fail only if the process is gone already.
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// Returns once this address holds a waiter slot.
pub fn await_held_wait(server: &Server) {
    crate::support::eventually("the wait is held", || server.metric("chat_waiters") == 1.0);
}
