//! OpenAPI, rendered from the table of routes and from each operation's request and reply types.

mod operations;
mod refusals;

use schemars::generate::SchemaSettings;
use serde_json::{Map, Value, json};

use self::refusals::{add_refusals, refusal_response};
use super::{Document, JSON, LINKSET, MARKDOWN, Values};
use crate::api::routes::{Endpoint, Route};
use crate::protocol::refusal::{Kind, Problem};

/// One method of a route that OpenAPI lists.
pub struct Listed {
    pub endpoint: Endpoint,
    pub route: &'static Route,
    /// It is in lower case.
    pub method: String,
    pub id: String,
}

pub fn listed_routes() -> Vec<Listed> {
    let mut listed = Vec::new();
    for &endpoint in Endpoint::ALL {
        for route in endpoint.routes().iter().filter(|route| route.tag.is_some()) {
            for method in route
                .verb
                .methods()
                .split(", ")
                .filter(|method| *method != "HEAD")
            {
                let id = if method == "PUT" {
                    route.id.replace("post", "put")
                } else {
                    route.id.to_owned()
                };
                listed.push(Listed {
                    endpoint,
                    route,
                    method: method.to_lowercase(),
                    id,
                });
            }
        }
    }
    listed
}

pub fn describe(values: &Values) -> Value {
    let mut api: Value =
        serde_json::from_str(include_str!("../json/openapi.json")).expect("the template is JSON");
    let mut components = api["components"].take();
    components["responses"]["NoRoute"] = refusal_response(&[Kind::NoRoute]);
    let settings = SchemaSettings::draft2020_12().for_serialize();
    let mut schemas = settings
        .with(|it| it.definitions_path = "/components/schemas".into())
        .into_generator();

    for Listed {
        endpoint,
        route,
        method,
        id,
    } in listed_routes()
    {
        let entry = &mut api["paths"][endpoint.template()][method];
        entry["operationId"] = id.into();
        entry["tags"] = json!([route.tag]);
        entry["summary"] = route.summary.into();
        if let Some(operation) = route.operation() {
            entry["description"] = operation.description().into();
            operations::add_request(entry, endpoint, route, operation, &mut components);
            entry["responses"]["200"] = operations::success(operation, &mut schemas);
        }
        add_refusals(
            entry,
            route.access(),
            &route.refusals.concat(),
            &mut components,
        );
    }
    for document in Document::ALL {
        let mut entry = document_entry(*document);
        add_refusals(
            &mut entry,
            document.access(),
            document.refusals(),
            &mut components,
        );
        api["paths"][document.path()]["get"] = entry;
    }

    schemas.subschema_for::<Problem>();
    for (name, schema) in schemas.take_definitions(true) {
        components["schemas"][name] = schema;
    }
    let codes: Vec<_> = Kind::ALL.iter().map(|kind| kind.code()).collect();
    components["schemas"]["Problem"]["properties"]["code"]["enum"] = codes.into();
    if values.requires_token() {
        api["security"] = json!([{"token": []}]);
        components["securitySchemes"]["token"] = json!({
            "type": "http",
            "scheme": "bearer",
            "description": "A token from the operator. It may stand before the path instead, as /t/<token>/.",
        });
    }
    api["components"] = components;
    values.fill_strings(&mut api);
    api
}

fn document_entry(document: Document) -> Value {
    let schema = match document.content_type() {
        JSON | LINKSET => json!({"schema": {"type": "object"}}),
        _ => json!({"schema": {"type": "string"}}),
    };
    let mut content = Map::new();
    content.insert(media_type(document.content_type()), schema.clone());
    if document.is_markdown() {
        content.insert(media_type(MARKDOWN), schema);
    }
    json!({
        "operationId": format!("get{document:?}"),
        "tags": ["documents"],
        "summary": document.summary(),
        "responses": {"200": {"description": "The document.", "content": content}},
    })
}

/// A reference to the component called `name` in a section such as `schemas`.
fn reference(section: &str, name: &str) -> Value {
    json!({"$ref": format!("#/components/{section}/{name}")})
}

/// A `Content-Type` without its charset.
fn media_type(content_type: &str) -> String {
    let mut parts = content_type.split(';');
    parts.next().unwrap_or_default().to_owned()
}
