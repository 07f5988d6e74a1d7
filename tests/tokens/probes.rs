//! Every way to ask for every operation. The routes come from the server's table and the tools from
//! its list, so a new one is tried without anyone's remembering it.

use serde_json::{Map, Value, json};
use technocore_chat::api::routes::{Body, Endpoint, Route, Verb};
use technocore_chat::protocol::request::{Access, Operation};

use crate::Token;
use crate::support::{Request, Server, Signer};

/// One request, with no token yet.
#[derive(Debug)]
pub struct Probe {
    method: &'static str,
    target: String,
    body: String,
    /// Whether it names the room or namespace that it was made for.
    pub is_named: bool,
    pub is_write: bool,
}

impl Probe {
    pub fn is_stream(&self) -> bool {
        self.target.contains("format=sse")
    }

    /// Returns the reply's text, which starts with the status if it is a refusal. That of a tool's
    /// call is its result.
    pub fn send(&self, server: &Server, token: &Token, as_bearer: bool) -> String {
        let request = if as_bearer {
            let bearer = format!("Bearer {}", &token.0["/t/".len()..]);
            Request::new(self.method, &self.target).header("Authorization", &bearer)
        } else {
            Request::new(self.method, &token.path(&self.target))
        };
        let reply = server.send(&request.body(self.body.clone()));
        if self.target == "/mcp" && reply.status == 200 {
            let text = &reply.json()["result"]["content"][0]["text"];
            return text.as_str().unwrap().to_owned();
        }
        reply.text().to_owned()
    }
}

/// The probes of every operation and tool, for the room and the namespace that are called `name`.
pub fn all(tools: &[Value], name: &str) -> Vec<Probe> {
    let mut probes = Vec::new();
    for &operation in Operation::ALL {
        let before = probes.len();
        for endpoint in Endpoint::ALL {
            let routes = endpoint.routes().iter();
            for route in routes.filter(|route| route.operation() == Some(operation)) {
                probes.extend(of_route(*endpoint, route, operation, name));
            }
        }
        if operation == Operation::ReadDocument {
            probes.push(Probe {
                method: "GET",
                target: "/auth.md".into(),
                body: String::new(),
                is_named: false,
                is_write: false,
            });
        }
        assert!(probes.len() > before, "{operation:?} has no route");
    }
    probes.extend(tools.iter().map(|tool| of_tool(tool, name)));
    probes
}

pub fn tools(server: &Server, token: &Token) -> Vec<Value> {
    let list = json!({"jsonrpc": "2.0", "id": 1, "method": "tools/list"});
    let reply = server.post(&token.path("/mcp"), &list).ok().json();
    reply["result"]["tools"].as_array().unwrap().clone()
}

/// Each query is another form of the operation. `{}` stands for the name. This has no catch-all, so
/// a new operation does not compile until it is thought of.
fn queries(operation: Operation) -> &'static [&'static str] {
    match operation {
        Operation::ReadRoom => &["", "after=0&wait=0.01", "q=e&format=json", "signers=full"],
        Operation::Say => &["", "ack=1&id=once&format=json"],
        Operation::ExportRoom | Operation::ReadDocument => &[""],
        Operation::Watch => &[
            "r={}:0",
            "r=all-news:0,{}:0&format=json",
            "r={}:0&format=sse",
            "kv={}",
            "kv={}&format=sse",
            "r=all-news&keep={}/cursors",
        ],
        Operation::ListRooms => &["", "format=json", "after=-&limit=1", "prefix=red", "q=s"],
        Operation::ListNotes => &["", "values=1", "limit=1&format=json"],
        Operation::ReadNote => &["", "format=raw", "rev=0&format=json"],
        Operation::SetNote => &["", "if_absent=1", "if=todo", "if_free=1&ttl=600"],
        Operation::DeleteNote => &["if=other", ""],
        Operation::Take => &["", "wait=0.01&format=json"],
        Operation::WhoAmI => &["", "format=json"],
    }
}

/// The value of a path's parameter, or of a tool's argument.
fn sample(parameter: &str, name: &str) -> Value {
    let signer = Signer::new(1);
    match parameter {
        "room" | "ns" | "namespace" | "rooms" => name.into(),
        "key" => "plan".into(),
        "nick" => "alice".into(),
        "text" | "value" => "hello".into(),
        "dids" => "none".into(),
        "did" => signer.did.into(),
        "sig" => signer.sign(&format!("{name}|1|hello")).into(),
        "nonce" => "1".into(),
        "after" | "rev" | "seconds" => 0.into(),
        _ => panic!("give the parameter {parameter} a sample"),
    }
}

fn of_route(endpoint: Endpoint, route: &Route, operation: Operation, name: &str) -> Vec<Probe> {
    let mut path = endpoint.template().to_owned();
    for parameter in endpoint.path_parameters() {
        let value = sample(parameter, name);
        path = path.replace(&format!("{{{parameter}}}"), value.as_str().unwrap());
    }
    let (method, body) = match (route.verb, route.body) {
        // This route exists only to say that the text is missing.
        (Verb::Get | Verb::WritingGet, Body::Text(_)) => return Vec::new(),
        (Verb::Get | Verb::WritingGet, _) => ("GET", String::new()),
        (_, Body::Text(_)) => ("PUT", "hello".into()),
        _ => (
            "POST",
            json!({"from": "alice", "text": "hello", "value": "hello"}).to_string(),
        ),
    };
    let probe = |query: &&str| {
        let target = format!("{path}?{}", query.replace("{}", name));
        Probe {
            method,
            is_named: target.contains(name),
            target,
            body: body.clone(),
            is_write: operation.access() == Access::Write,
        }
    };
    queries(operation).iter().map(probe).collect()
}

fn of_tool(tool: &Value, name: &str) -> Probe {
    let schema = &tool["inputSchema"];
    let offers = |argument: &&str| schema["properties"].get(argument).is_some();
    let required = schema["required"].as_array().unwrap().iter();
    let mut wanted: Vec<_> = required.map(|it| it.as_str().unwrap()).collect();
    wanted.extend(["rooms", "nick", "seconds"].into_iter().filter(offers));
    if offers(&"room") {
        wanted.extend(["after", "did", "sig", "nonce"].into_iter().filter(offers));
    }
    let argument = |argument: &str| (argument.to_owned(), sample(argument, name));
    let arguments: Map<_, _> = wanted.into_iter().map(argument).collect();
    let params = json!({"name": tool["name"], "arguments": arguments});
    let body = json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params});
    Probe {
        method: "POST",
        target: "/mcp".into(),
        is_named: arguments.values().any(|value| value == name),
        // A watch writes only if it is given `keep`.
        is_write: tool["annotations"]["readOnlyHint"] == false && !offers(&"keep"),
        body: body.to_string(),
    }
}
