//! Holds the router and OpenAPI to the table. `mcp::tools` has the same test for the tools.

use serde_json::Value;

use super::*;
use crate::api::documents::Documents;
use crate::api::route::Route;
use crate::config::Settings;
use crate::config::limits::QUERY_PARAMETERS_MAX;

/// The endpoints whose template is a path, and not only a label.
fn endpoints_with_paths() -> impl Iterator<Item = Endpoint> {
    let endpoints = Endpoint::ALL.iter().copied();
    endpoints.filter(|endpoint| endpoint.template().starts_with('/'))
}

#[test]
fn the_router_matches_each_template_to_its_endpoint() {
    for endpoint in endpoints_with_paths() {
        let mut segments = Vec::new();
        for segment in endpoint.template().split('/') {
            match Parameter::in_segment(segment) {
                Some(parameter) => segments.push(parameter.example.expect("an example")),
                None => segments.push(segment),
            }
        }
        let path = segments.join("/");
        let route = Route::parse(path.as_bytes());
        assert_eq!(
            route.map(|route| route.endpoint()),
            Some(endpoint),
            "{path}"
        );
    }
}

#[test]
fn an_operation_lists_each_name_once_and_within_the_bound() {
    for operation in Endpoint::ALL
        .iter()
        .flat_map(|endpoint| endpoint.operations())
    {
        assert!(
            operation.query.len() <= QUERY_PARAMETERS_MAX,
            "{}",
            operation.id
        );
        let mut names: Vec<_> = operation.query.iter().map(|listed| listed.name).collect();
        names.sort_unstable();
        names.dedup();
        assert_eq!(names.len(), operation.query.len(), "{}", operation.id);
    }
}

/// Follows a `$ref`. Two parameters that shared a component by mistake would show here.
fn resolve<'a>(api: &'a Value, node: &'a Value) -> &'a Value {
    match node["$ref"].as_str() {
        Some(target) => api.pointer(&target[1..]).expect(target),
        None => node,
    }
}

#[test]
fn openapi_shows_each_operations_own_parameters_and_refusals() {
    let settings = Settings::from_variables([("CHAT_CORES", "1")]).unwrap();
    let api = Documents::openapi(&settings);
    for endpoint in endpoints_with_paths() {
        for operation in endpoint.operations() {
            let method = if operation.verb == Verb::Post {
                "post"
            } else {
                "get"
            };
            let entry = &api["paths"][endpoint.template()][method];
            if operation.tag.is_none() {
                assert!(entry.is_null(), "{}", operation.id);
                continue;
            }
            let mut expected: Vec<_> = endpoint.path_parameters().collect();
            expected.extend(operation.query);
            expected.retain(|parameter| !operation.unpublished.contains(parameter));
            for (index, parameter) in expected.into_iter().enumerate() {
                let shown = resolve(&api, &entry["parameters"][index]);
                assert_eq!(shown["name"], parameter.name, "{}", operation.id);
                // The rest of a description may hold a placeholder.
                let start = parameter.description.split("{{").next().unwrap();
                let description = shown["description"].as_str().unwrap_or_default();
                assert!(
                    description.starts_with(start),
                    "{}: {description}",
                    operation.id
                );
            }
            for kind in operation.refusals.concat() {
                let response = resolve(&api, &entry["responses"][kind.status().to_string()]);
                let start = Value::from(format!("{} {}", kind.status(), kind.opening()));
                assert!(
                    response["x-refusals"].as_array().unwrap().contains(&start),
                    "{start}"
                );
            }
        }
    }
}
