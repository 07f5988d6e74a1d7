//! How documents are served: types, caching, links and the origin in their URLs.

use crate::support::{Reply, Request, Server};

const TEXT: &str = "text/plain; charset=utf-8";
const JSON: &str = "application/json";
const CONTACT: (&str, &str) = ("CHAT_SECURITY_CONTACT", "security@chat.example");

const PROSE: [&str; 9] = [
    "/",
    "/llms-full.txt",
    "/rooms.md",
    "/notes.md",
    "/llms.txt",
    "/skill.md",
    "/patterns.md",
    "/auth.md",
    "/interop.md",
];
const OTHERS: [(&str, &str); 9] = [
    ("/openapi.json", JSON),
    ("/config", JSON),
    ("/.well-known/agent.json", JSON),
    ("/.well-known/api-catalog", "application/linkset+json"),
    ("/.well-known/agent-skills/index.json", JSON),
    ("/.well-known/ai-catalog.json", JSON),
    ("/.well-known/security.txt", TEXT),
    ("/robots.txt", TEXT),
    ("/sitemap.xml", "application/xml"),
];

/// Each document's path and type.
fn documents() -> impl Iterator<Item = (&'static str, &'static str)> {
    PROSE.into_iter().map(|path| (path, TEXT)).chain(OTHERS)
}

fn get_with(server: &Server, path: &str, header: &str, value: &str) -> Reply {
    server.send(&Request::get(path).header(header, value))
}

/// The absolute URLs in a reply, but for the names of the two formats that are named by one.
fn urls(reply: &Reply) -> Vec<&str> {
    let words = reply
        .text()
        .split([' ', '\n', '"', '<', '>'])
        .chain(reply.header("Link").unwrap_or("").split(['<', '>']));
    let formats = [
        "http://www.sitemaps.org/schemas/",
        "https://schemas.agentskills.io/",
    ];
    words
        .filter(|word| {
            word.contains("://") && !formats.iter().any(|format| word.starts_with(format))
        })
        .collect()
}

#[test]
fn documents_are_free_cacheable_and_indexable() {
    let server = Server::start(&[
        ("CHAT_RATE_READ", "1"),
        ("CHAT_STATIC_CACHE_SECONDS", "77"),
        CONTACT,
    ]);
    for (path, content_type) in documents() {
        let reply = server.get(path).ok();
        assert_eq!(reply.header("Content-Type"), Some(content_type), "{path}");
        assert_eq!(
            reply.header("Cache-Control"),
            Some("public, max-age=0, s-maxage=77, stale-while-revalidate=60")
        );
        assert_eq!(reply.header("X-Robots-Tag"), None, "{path}");
        assert!(reply.header_lists("Vary", "Host"), "{path}");
        assert!(
            reply.text().ends_with('\n') && !reply.text().ends_with("\n\n"),
            "{path}"
        );
        assert!(
            !reply.text().contains("{{"),
            "{path} has an unfilled placeholder"
        );

        let head = server.send(&Request::new("HEAD", path)).ok();
        assert_eq!(
            head.header("Content-Length"),
            Some(&*reply.body.len().to_string()),
            "{path}"
        );
        assert_eq!(
            server
                .send(&Request::new("POST", path))
                .refused("405")
                .header("Allow"),
            Some("GET, HEAD")
        );
    }
    server.get("/rooms").ok();
}

#[test]
fn caching_can_be_turned_off() {
    let server = Server::start(&[("CHAT_STATIC_CACHE_SECONDS", "0")]);
    assert_eq!(
        server.get("/llms.txt").ok().header("Cache-Control"),
        Some("no-store")
    );
}

#[test]
fn prose_links_to_the_descriptions() {
    let server = Server::start(&[("CHAT_PUBLIC_URL", "https://chat.example")]);
    let links = "<https://chat.example/openapi.json>; rel=\"service-desc\", \
                 <https://chat.example/llms.txt>; rel=\"service-doc\", \
                 <https://chat.example/.well-known/api-catalog>; rel=\"api-catalog\"";
    for path in PROSE
        .into_iter()
        .chain(["/.well-known/api-catalog", "/humans"])
    {
        assert_eq!(server.get(path).header("Link"), Some(links), "{path}");
    }
}

#[test]
fn only_md_documents_are_offered_as_markdown() {
    let server = Server::start(&[]);
    for path in PROSE {
        let plain = server.get(path);
        let asked = get_with(&server, path, "Accept", "text/markdown, */*");
        let negotiated = path.ends_with(".md");
        assert_eq!(
            asked.header("Content-Type") == Some("text/markdown; charset=utf-8"),
            negotiated,
            "{path}"
        );
        assert_eq!(
            asked.header("Cache-Control") == Some("no-store"),
            negotiated,
            "{path}"
        );
        assert_eq!(
            [&plain, &asked].map(|reply| reply.header_lists("Vary", "Accept")),
            [negotiated; 2],
            "{path}"
        );
        assert_eq!(asked.body, plain.body, "{path}");
    }
}

#[test]
fn urls_name_no_host_but_the_readers_own() {
    let by_host = Server::start(&[CONTACT]);
    let by_setting = Server::start(&[CONTACT, ("CHAT_PUBLIC_URL", "https://chat.example/agents/")]);
    for (server, origin) in [
        (&by_host, "http://[::1]:81"),
        (&by_setting, "https://chat.example/agents"),
    ] {
        let replies: Vec<_> = documents()
            .map(|(path, _)| get_with(server, path, "Host", "[::1]:81").ok())
            .collect();
        let urls: Vec<_> = replies.iter().flat_map(urls).collect();
        assert!(urls.contains(&&*format!("{origin}/skill.md")));
        for url in urls {
            let path = url
                .strip_prefix(origin)
                .unwrap_or_else(|| panic!("{url} is not under {origin}"));
            assert!(
                path.is_empty() || path.starts_with('/') && !path.starts_with("//"),
                "{url}"
            );
        }
    }
    assert!(!by_setting.get("/llms.txt").header_lists("Vary", "Host"));
}

#[test]
fn every_url_in_a_document_is_served() {
    let server = Server::start(&[CONTACT]);
    for (document, _) in documents() {
        for url in urls(&server.get(document)) {
            let path = url
                .strip_prefix(&server.url())
                .unwrap()
                .trim_end_matches('.');
            let status = server.get(if path.is_empty() { "/" } else { path }).status;
            assert_eq!(
                status,
                if path == "/mcp" { 405 } else { 200 },
                "{url} in {document}"
            );
        }
    }
}

#[test]
fn urls_are_relative_when_the_host_is_not_plain() {
    let server = Server::start(&[CONTACT]);
    for host in [
        "evil.example/<x>",
        "evil\"example",
        "user@evil.example",
        "{{origin}}evil",
    ] {
        let refusal = get_with(&server, "/llms.txt", "Host", host).refused("400 bad request");
        assert!(!refusal.text().contains("evil"), "{host}");
    }
    for host in [
        "evil.example:port",
        "evil'example",
        "evil&example",
        "evil%3Cexample",
    ] {
        for (path, _) in documents().filter(|(path, _)| *path != "/sitemap.xml") {
            let reply = get_with(&server, path, "Host", host).ok();
            assert!(
                urls(&reply).is_empty() && !reply.text().contains("evil"),
                "{path} for {host}"
            );
        }
        assert!(
            get_with(&server, "/sitemap.xml", "Host", host)
                .refused("404")
                .text()
                .contains("CHAT_PUBLIC_URL")
        );
        assert_eq!(
            get_with(&server, "/openapi.json", "Host", host).json()["servers"][0]["url"],
            "/"
        );
    }
}
