//! Sends one request to every operation in `/openapi.json`, and compares the refusals with those that it lists.

use std::collections::BTreeSet;

use serde_json::{Value, json};
use technocore_chat::protocol::refusal::Kind;

use crate::support::{Client, Reply, Request, Server, Signer, encode};

pub const SIGNER_SEED: u8 = 1;

/// The parts of a request. It starts out valid, with names that no other call of the survey has.
pub struct Call {
    pub method: String,
    pub signed: bool,
    /// What stands before the path.
    pub prefix: String,
    pub deletes: bool,
    pub nonce: i64,
    /// It is both sent and signed, unless it is empty.
    pub if_rev: &'static str,
    pub room: String,
    pub text: String,
    pub ns: String,
    pub key: String,
    pub value: String,
    /// In place of the right signature.
    pub sig: Option<String>,
    pub query: String,
    pub headers: Vec<(&'static str, String)>,
    /// In place of the right body. An empty one is left out.
    pub body: Option<String>,
}

impl Call {
    fn new(template: &str, method: &str, signed: bool, number: usize) -> Self {
        let room = format!("d-room{number}");
        let did = Signer::new(SIGNER_SEED).did;
        let deletes = template.contains("/delete");
        // A key writes its claim to a room, and deletes a note of its own.
        let (ns, value, nonce) = match (signed, deletes) {
            (true, true) => (&*did, "", jiff::Timestamp::now().as_millisecond()),
            (true, false) => ("room-owners", &*did, 1),
            (false, _) => ("plans", "v", 1),
        };
        let method = method.to_uppercase();
        let text = "a line of some length".into();
        let key = room.clone();
        let query = String::new();
        let headers = Vec::new();
        Self {
            method,
            signed,
            prefix: String::new(),
            deletes,
            nonce,
            if_rev: "",
            room,
            text,
            ns: ns.into(),
            key,
            value: value.into(),
            sig: None,
            query,
            headers,
            body: None,
        }
    }

    fn request(&self, template: &str, has_body: bool) -> Request {
        let Self {
            room,
            text,
            ns,
            key,
            value,
            nonce,
            if_rev,
            ..
        } = self;
        let signer = Signer::new(SIGNER_SEED);
        let covered = if template.starts_with("/r/") {
            format!("{room}|{nonce}|{text}")
        } else if self.deletes {
            format!("!delete|{key}|{nonce}|{if_rev}")
        } else {
            format!("{ns}|{key}|{nonce}|{value}")
        };
        let sig = self.sig.clone().unwrap_or_else(|| signer.sign(&covered));
        let mut fields =
            json!({"room": room, "nick": "a", "from": "a", "text": text, "ns": ns, "key": key});
        fields["value"] = json!(value);
        if self.signed {
            fields["did"] = json!(signer.did);
            fields["sig"] = json!(sig);
            fields["nonce"] = json!(nonce.to_string());
        }

        let mut target =
            fields
                .as_object()
                .unwrap()
                .iter()
                .fold(template.to_owned(), |path, (name, value)| {
                    path.replace(&format!("{{{name}}}"), &encode(value.as_str().unwrap()))
                });
        target += &format!("?r={room}:0&{}", self.query);
        if !if_rev.is_empty() {
            target += &format!("&if_rev={if_rev}");
        }
        let request = Request::new(&self.method, &format!("{}{target}", self.prefix));
        let request = self.headers.iter().fold(request, |request, (name, value)| {
            request.header(name, value)
        });
        let right_body = if template == "/mcp" {
            json!({"jsonrpc": "2.0", "id": 1, "method": "ping"}).to_string()
        } else if template.ends_with("/say/{nick}") {
            text.clone()
        } else if template.ends_with("/set") {
            value.clone()
        } else {
            fields.to_string()
        };
        match self.body.clone().or(has_body.then_some(right_body)) {
            Some(body) if !body.is_empty() => request.body(body),
            _ => request,
        }
    }
}

/// Each operation, with its path template and method.
pub fn operations(api: &Value) -> impl Iterator<Item = (&str, &str, &Value)> {
    api["paths"]
        .as_object()
        .unwrap()
        .iter()
        .flat_map(|(path, item)| {
            item.as_object()
                .unwrap()
                .iter()
                .map(move |(method, operation)| (&**path, &**method, operation))
        })
}

pub fn resolve<'a>(api: &'a Value, node: &'a Value) -> &'a Value {
    node["$ref"].as_str().map_or(node, |to| {
        api.pointer(&to[1..])
            .unwrap_or_else(|| panic!("nothing at {to}"))
    })
}

pub fn start_of(kind: Kind) -> String {
    format!("{} {}", kind.status(), kind.opening())
}

/// One opening can start another, as `400 bad ` does `400 bad name`.
fn kind_of(reply: &Reply) -> Option<Kind> {
    let fitting = Kind::ALL
        .iter()
        .filter(|kind| reply.text().starts_with(&start_of(**kind)));
    fitting.max_by_key(|kind| kind.opening().len()).copied()
}

fn lists(api: &Value, operation: &Value, kind: Kind) -> bool {
    let response = resolve(api, &operation["responses"][kind.status().to_string()]);
    response["x-refusals"]
        .as_array()
        .is_some_and(|listed| listed.contains(&start_of(kind).into()))
}

/// Checks that calls changed by `spoil` get `kind` from exactly the operations that list it, and nothing unlisted.
#[track_caller]
pub fn survey(server: &Server, kind: Kind, spoil: impl FnMut(&mut Call)) {
    survey_with(
        &server.get("/openapi.json").ok().json(),
        server,
        kind,
        spoil,
    );
}

#[track_caller]
pub fn survey_with(api: &Value, server: &Server, kind: Kind, mut spoil: impl FnMut(&mut Call)) {
    // All are sent before any is awaited, so that timeouts run side by side.
    let mut sent: Vec<(&Value, Client)> = Vec::new();
    for (template, method, operation) in operations(api) {
        let has_body = method != "get";
        let takes_json = operation["requestBody"]["content"]["application/json"].is_object();
        let forms = if takes_json {
            vec![false, true]
        } else {
            vec![template.contains("{sig}")]
        };
        for signed in forms {
            let mut call = Call::new(template, method, signed, sent.len());
            spoil(&mut call);
            let mut client = server.connect();
            client.begin(&call.request(template, has_body));
            sent.push((operation, client));
        }
    }

    let mut gave = BTreeSet::new();
    for (operation, mut client) in sent {
        let id = operation["operationId"].as_str().unwrap();
        let reply = client.reply();
        let response = resolve(api, &operation["responses"][reply.status.to_string()]);
        let media_type = reply
            .header("Content-Type")
            .unwrap()
            .split(';')
            .next()
            .unwrap();
        assert!(
            response["content"].get(media_type).is_some(),
            "{id} does not list {reply:?}"
        );
        for header in response["headers"]
            .as_object()
            .into_iter()
            .flat_map(|headers| headers.keys())
        {
            assert!(
                reply.header(header).is_some(),
                "{id} promises {header}: {reply:?}"
            );
        }
        if reply.status >= 400 && media_type == "text/plain" {
            let given = kind_of(&reply).filter(|given| lists(api, operation, *given));
            assert!(given.is_some(), "{id} does not list {reply:?}");
            gave.extend((given == Some(kind)).then_some(id));
        }
    }
    let listing = operations(api)
        .map(|(_, _, operation)| operation)
        .filter(|operation| lists(api, operation, kind));
    let listing: BTreeSet<_> = listing
        .map(|operation| operation["operationId"].as_str().unwrap())
        .collect();
    assert!(!listing.is_empty(), "no operation lists {kind:?}");
    assert_eq!(
        gave, listing,
        "operations that gave {kind:?}, and those that list it"
    );
}
