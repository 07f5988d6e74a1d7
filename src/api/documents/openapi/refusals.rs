//! What OpenAPI says of an operation's refusals, from the kinds that the server answers with.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::{media_type, reference};
use crate::api::routes::ANY_ROUTE;
use crate::http::{JSON, TEXT};
use crate::protocol::refusal::{Kind, PROBLEM_JSON};
use crate::protocol::request::Access;

/// Adds a response to `entry` for each status of its `own` refusals, of those of its admission and
/// of those of any route. Routes that refuse alike refer to one component, which keeps the document small.
pub fn add_refusals(entry: &mut Value, access: Access, own: &[Kind], components: &mut Value) {
    let of_admission: &[Kind] = match access {
        Access::Open => &[],
        Access::Free => &[Kind::ForeignHost],
        Access::Read => &[Kind::ForeignHost, Kind::RateLimited],
        Access::Write => &[
            Kind::ForeignHost,
            Kind::RateLimited,
            Kind::Prefetch,
            Kind::CrossSite,
        ],
    };
    let mut by_status = BTreeMap::<u16, Vec<Kind>>::new();
    for kind in Kind::ALL {
        if [ANY_ROUTE, of_admission, own]
            .iter()
            .any(|kinds| kinds.contains(kind))
        {
            by_status.entry(kind.status()).or_default().push(*kind);
        }
    }
    for (status, kinds) in by_status {
        let mut response = refusal_response(&kinds);
        let listed = &mut entry["responses"][status.to_string()];
        if let Some(description) = listed["description"].as_str() {
            // The route also gives this status in a form of its own, as /mcp does in JSON-RPC.
            response["description"] = format!("{description}\n\n{}", explain(&kinds)).into();
            response["content"][JSON] = listed["content"][JSON].take();
            *listed = response;
        } else {
            let names: Vec<_> = kinds.iter().map(|kind| format!("{kind:?}")).collect();
            let name = names.join("-");
            *listed = reference("responses", &name);
            components["responses"][name] = response;
        }
    }
}

/// The one response that stands for several kinds of refusal with the same status.
pub fn refusal_response(kinds: &[Kind]) -> Value {
    let status = kinds[0].status();
    assert!(kinds.iter().all(|kind| kind.status() == status));
    let mut openings = Vec::new();
    let mut starts = Vec::new();
    for kind in kinds {
        openings.push(kind.opening());
        starts.push(format!("{status} {}", kind.opening()));
    }
    let pattern = format!("^{status} ({})", openings.join("|"));
    let mut response = json!({
        "description": explain(kinds),
        "content": {
            media_type(TEXT): {"schema": {"type": "string", "pattern": pattern}},
            PROBLEM_JSON: {"schema": reference("schemas", "Problem")},
        },
        "x-refusals": starts,
    });
    let header = match status {
        405 => "Allow",
        429 | 503 => "Retry-After",
        _ => return response,
    };
    response["headers"][header] = reference("headers", header);
    response
}

/// A Markdown list of what each kind means.
fn explain(kinds: &[Kind]) -> String {
    let mut lines = Vec::new();
    for kind in kinds {
        let status = kind.status();
        let opening = kind.opening();
        lines.push(format!(
            "- `{status} {opening}…` (`{}`) {}",
            kind.code(),
            kind.meaning()
        ));
    }
    lines.join("\n")
}
