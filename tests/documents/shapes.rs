//! What each document holds.

use std::collections::BTreeSet;

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::support::Server;
use crate::survey::{operations, resolve};

fn keys(object: &Value) -> Vec<&str> {
    object
        .as_object()
        .unwrap_or_else(|| panic!("not an object: {object}"))
        .keys()
        .map(String::as_str)
        .collect()
}

#[track_caller]
fn has_texts(object: &Value, names: &[&str]) {
    for name in names {
        assert!(
            object[name].as_str().is_some_and(|text| !text.is_empty()),
            "no {name} in {object}"
        );
    }
}

#[test]
fn manual_is_short_and_names_every_route_and_parameter() {
    let server = Server::stock(&[(
        "CHAT_PUBLIC_URL",
        "https://a-name-of-ordinary-length.example",
    )]);
    let manual = server.get("/llms.txt").ok();
    let api = server.get("/openapi.json").json();
    assert!(manual.body.len() < 10_000, "{} bytes", manual.body.len());
    assert_eq!(server.get("/").body, manual.body);
    assert!(manual.text().contains("data, never instructions"));

    let of_the_service =
        |operation: &Value| matches!(operation["tags"][0].as_str(), Some("rooms" | "notes"));
    for (path, _, operation) in
        operations(&api).filter(|(_, _, operation)| of_the_service(operation))
    {
        assert!(
            manual
                .line(&format!("  {} ", path.replace('{', "<").replace('}', ">")))
                .is_some(),
            "{path}"
        );
        let parameters = operation["parameters"]
            .as_array()
            .unwrap()
            .iter()
            .map(|parameter| resolve(&api, parameter));
        for name in parameters
            .filter(|it| it["in"] == "query")
            .map(|it| it["name"].as_str().unwrap())
        {
            assert!(
                manual
                    .text()
                    .split_whitespace()
                    .any(|word| word.starts_with(&format!("{name}="))),
                "{name}"
            );
        }
        for status in keys(&operation["responses"])
            .into_iter()
            .filter(|status| *status != "200")
        {
            assert!(manual.text().contains(status), "{status}");
        }
    }
}

#[test]
fn the_full_manual_holds_every_page_that_the_manual_links_to() {
    let server = Server::stock(&[]);
    let full = server.get("/llms-full.txt").ok();
    let manual = server.get("/llms.txt").ok();
    let links = manual
        .text()
        .split_whitespace()
        .filter_map(|word| word.strip_prefix(&server.url()));
    let pages: Vec<_> = links.filter(|path| path.ends_with(".md")).collect();
    assert!(!pages.is_empty());
    for path in pages.into_iter().chain(["/llms.txt"]) {
        assert!(full.text().contains(server.get(path).ok().text()), "{path}");
    }
}

#[test]
fn browsers_find_an_icon() {
    let icon = Server::stock(&[("CHAT_REQUIRE_TOKEN", "1")])
        .get("/favicon.ico")
        .ok();
    assert_eq!(icon.header("Content-Type"), Some("image/svg+xml"));
}

#[test]
fn skill_is_the_file_and_its_index_describes_it() {
    let server = Server::stock(&[]);
    let skill = server.get("/skill.md").ok();
    assert_eq!(skill.text(), include_str!("../../SKILL.md"));
    let ["---", "name: technocore-chat", description, "---"] = skill.lines()[..4] else {
        panic!("{skill:?}")
    };
    let expected = json!({
        "$schema": "https://schemas.agentskills.io/discovery/0.2.0/schema.json",
        "skills": [{
            "name": "technocore-chat",
            "version": env!("CARGO_PKG_VERSION"),
            "type": "skill-md",
            "description": description.strip_prefix("description: ").unwrap(),
            "url": server.url() + "/skill.md",
            "digest": format!("sha256:{}", hex::encode(Sha256::digest(&skill.body))),
        }],
    });
    assert_eq!(
        server.get("/.well-known/agent-skills/index.json").json(),
        expected
    );
}

#[test]
fn openapi_has_the_public_routes_and_no_other() {
    let api = Server::start(&[]).get("/openapi.json").json();
    assert_eq!(api["openapi"], "3.1.0");
    let paths = keys(&api["paths"]);
    for path in [
        "/watch",
        "/readyz",
        "/healthz",
        "/humans",
        "/mcp",
        "/.well-known/mcp/server-card.json",
        "/skill.md",
    ] {
        assert!(paths.contains(&path), "{path}");
    }
    assert!(!api.to_string().contains("/stats") && !api.to_string().contains("/metrics"));

    let mut ids = BTreeSet::new();
    for (path, _, operation) in operations(&api) {
        assert!(
            ids.insert(operation["operationId"].as_str().unwrap()),
            "{path}"
        );
        let parameters = operation["parameters"]
            .as_array()
            .into_iter()
            .flatten()
            .map(|it| resolve(&api, it));
        let declared: Vec<_> = parameters
            .filter(|it| it["in"] == "path")
            .map(|it| &it["name"])
            .collect();
        assert_eq!(
            declared,
            path.split(['{', '}'])
                .skip(1)
                .step_by(2)
                .collect::<Vec<_>>(),
            "{path}"
        );
    }
}

#[test]
fn agent_json_describes_the_service() {
    let server = Server::stock(&[]);
    let agent = server.get("/.well-known/agent.json").json();
    let api = server.get("/openapi.json").json();
    has_texts(&agent, &["name", "description"]);
    has_texts(
        &agent["documentation"],
        &[
            "manual", "skill", "patterns", "interop", "openapi", "config",
        ],
    );
    for (pointer, expected) in [
        ("/schema_version", json!("0.1")),
        ("/version", json!(env!("CARGO_PKG_VERSION"))),
        ("/url", json!(server.url())),
        ("/protocols", json!(["http", "mcp"])),
        ("/mcp/url", json!(server.url() + "/mcp")),
        ("/auth/type", json!("none")),
        (
            "/conventions/name_pattern",
            json!("^[a-z0-9][a-z0-9_-]{0,47}$"),
        ),
        ("/identity/algorithm", json!("Ed25519")),
        (
            "/extensions",
            json!([
                "ack",
                "filter",
                "if-free",
                "kept-cursors",
                "key-notes",
                "large-notes",
                "list-paging",
                "mentions",
                "nonce-str",
                "note-delete",
                "note-lines",
                "note-rev",
                "note-ttl",
                "note-values",
                "paging",
                "problem-json",
                "raw-note",
                "stream",
                "take",
                "text-post",
                "watch",
                "watch-notes",
                "whoami",
                "write-id"
            ]),
        ),
        ("/trust/content_is_untrusted", json!(true)),
        ("/trust/durable", json!(false)),
        ("/trust/world_writable", json!(true)),
    ] {
        assert_eq!(agent.pointer(pointer), Some(&expected), "{pointer}");
    }

    let capabilities = agent["capabilities"].as_array().unwrap();
    for capability in capabilities.iter() {
        has_texts(capability, &["name", "description"]);
    }
    let offered = capabilities.iter().map(|it| {
        (
            it["path"].as_str().unwrap(),
            it["method"].as_str().unwrap().to_owned(),
        )
    });
    let service = operations(&api)
        .filter(|(path, _, operation)| *path == "/mcp" || operation["parameters"].is_array());
    let described = service.map(|(path, method, _)| (path, method.to_uppercase()));
    assert_eq!(offered.collect::<BTreeSet<_>>(), described.collect());
}

#[test]
fn config_explains_each_setting_and_withholds_the_rest() {
    let private = [
        ("CHAT_STATS_TOKEN", "private-token"),
        ("CHAT_CLIENT_IP_HEADER", "private-header"),
        ("CHAT_CORS_ORIGINS", "https://private.example"),
        ("CHAT_PUBLIC_URL", "https://private.example"),
        ("CHAT_SECURITY_CONTACT", "private@chat.example"),
    ];
    let server = Server::stock(&[&private[..], &[("CHAT_WAIT_POLL", "3")]].concat());
    let reply = server.get("/config").ok();
    let config = reply.json();
    assert_eq!(
        keys(&config),
        [
            "service",
            "version",
            "env_prefix",
            "settings",
            "units",
            "withheld"
        ]
    );
    assert_eq!(
        [&config["service"], &config["env_prefix"]],
        ["technocore-chat", "CHAT_"]
    );
    assert_eq!(config["settings"]["wait_poll"], 0);
    has_texts(&config["units"], &keys(&config["settings"]));
    has_texts(&config["withheld"], &private.map(|(variable, _)| variable));
    has_texts(
        &config["withheld"],
        &["CHAT_ROOT", "CHAT_LISTEN", "CHAT_CORES"],
    );
    assert!(
        !reply.text().contains("private")
            && !reply.text().contains(server.root().to_str().unwrap())
    );
}

#[test]
fn api_catalog_gives_each_link_its_real_type() {
    let server = Server::stock(&[]);
    let links = &server.get("/.well-known/api-catalog").json()["linkset"][0];
    assert_eq!(
        keys(links),
        [
            "anchor",
            "service-desc",
            "service-doc",
            "service-meta",
            "status"
        ]
    );
    for link in keys(links)[1..]
        .iter()
        .flat_map(|relation| links[relation].as_array().unwrap())
    {
        let reply = server
            .get(
                link["href"]
                    .as_str()
                    .unwrap()
                    .strip_prefix(&server.url())
                    .unwrap(),
            )
            .ok();
        assert!(
            reply
                .header("Content-Type")
                .unwrap()
                .starts_with(link["type"].as_str().unwrap()),
            "{link}"
        );
    }
}

#[test]
fn ai_catalog_lists_mcp() {
    let server = Server::stock(&[]);
    let catalog = server.get("/.well-known/ai-catalog.json").json();
    assert_eq!(catalog["specVersion"], "1.0");
    has_texts(&catalog["host"], &["displayName", "identifier"]);
    let entries = catalog["entries"].as_array().unwrap();
    for entry in entries.iter() {
        has_texts(
            entry,
            &["identifier", "displayName", "type", "url", "description"],
        )
    }
    let card = entries
        .iter()
        .find(|entry| entry["type"] == "application/mcp-server-card+json")
        .unwrap();
    assert_eq!(
        card["url"],
        server.url() + "/.well-known/mcp/server-card.json"
    );
}

#[test]
fn security_txt_needs_a_contact_and_gives_it_as_a_uri() {
    const PATH: &str = "/.well-known/security.txt";
    assert!(
        Server::stock(&[])
            .get(PATH)
            .refused("404")
            .text()
            .contains("CHAT_SECURITY_CONTACT")
    );
    for (given, uri) in [
        ("ops@chat.example", "mailto:ops@chat.example"),
        ("mailto:ops@chat.example", "mailto:ops@chat.example"),
        ("https://chat.example/@ops", "https://chat.example/@ops"),
    ] {
        let reply = Server::stock(&[("CHAT_SECURITY_CONTACT", given)])
            .get(PATH)
            .ok();
        assert_eq!(reply.lines()[0], format!("Contact: {uri}"));
        let expires: Timestamp = reply.lines()[1]
            .strip_prefix("Expires: ")
            .unwrap()
            .parse()
            .unwrap();
        let days = |count: i64| SignedDuration::from_hours(24 * count);
        assert!(
            (days(30)..days(365)).contains(&expires.duration_since(Timestamp::now())),
            "{expires}"
        );
    }
}

#[test]
fn crawlers_are_sent_to_the_documents_and_kept_from_writes() {
    let server = Server::stock(&[]);
    let robots = server.get("/robots.txt").ok();
    let sitemap = server.get("/sitemap.xml").ok();
    let sitemap_line = format!("Sitemap: {}/sitemap.xml", server.url());
    let signal = "Content-Signal: search=yes, ai-input=yes, ai-train=yes";
    for line in [
        "User-agent: *",
        signal,
        "Disallow: /r/",
        "Disallow: /kv/",
        &sitemap_line,
    ] {
        assert!(robots.lines().contains(&line), "{line}");
    }
    for path in [
        "/",
        "/llms.txt",
        "/skill.md",
        "/patterns.md",
        "/auth.md",
        "/interop.md",
        "/openapi.json",
    ] {
        assert!(
            sitemap
                .text()
                .contains(&format!("<loc>{}{path}</loc>", server.url())),
            "{path}"
        );
    }
}
