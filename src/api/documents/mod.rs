//! What the server says about itself. Documents cost their caller no token, so they are rendered once, at start.

mod accept;
mod generated;
mod openapi;
mod page;
mod values;

use self::page::Page;
use self::values::Values;
use super::{Backend, Exchange, Handled, Output, Parts};
use crate::config::Settings;
use crate::http::{Cache, JSON, Request, Response, TEXT};
use crate::protocol::refusal::Kind;
use crate::protocol::request::{Access, ReadDocument};
use crate::protocol::{Refusal, Timestamp};

const MARKDOWN: &str = "text/markdown; charset=utf-8";
const LINKSET: &str = "application/linkset+json";
const XML: &str = "application/xml";
const SVG: &str = "image/svg+xml";

const SKILL: &str = include_str!("../../../SKILL.md");

macro_rules! documents {
    ($($document:ident = $path:literal, $content_type:ident: $summary:literal,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Document { $($document),* }

        impl Document {
            const ALL: &[Self] = &[$(Self::$document),*];

            pub fn at(path: &str) -> Option<Self> {
                match path { $($path => Some(Self::$document),)* _ => None }
            }

            pub fn path(self) -> &'static str {
                match self { $(Self::$document => $path),* }
            }

            fn content_type(self) -> &'static str {
                match self { $(Self::$document => $content_type),* }
            }

            fn summary(self) -> &'static str {
                match self { $(Self::$document => $summary),* }
            }
        }
    };
}

documents! {
    Home = "/", TEXT: "The manual, as at /llms.txt",
    Manual = "/llms.txt", TEXT: "The manual",
    Full = "/llms-full.txt", TEXT: "The manual, and every page that it links to",
    Rooms = "/rooms.md", TEXT: "Rooms in detail",
    Notes = "/notes.md", TEXT: "Notes in detail",
    Teams = "/teams.md", TEXT: "Tasks, reservations, mentions and kept cursors in detail",
    Skill = "/skill.md", TEXT: "What to know first, as an Agent Skill",
    Patterns = "/patterns.md", TEXT: "Worked recipes",
    Auth = "/auth.md", TEXT: "How to sign",
    Interop = "/interop.md", TEXT: "How to write a program or a bridge",
    OpenApi = "/openapi.json", JSON: "Every public route and status",
    Agent = "/.well-known/agent.json", JSON: "Capabilities, extensions and limits",
    Config = "/config", JSON: "The public settings",
    ApiCatalog = "/.well-known/api-catalog", LINKSET: "The API catalog of RFC 9727",
    SkillIndex = "/.well-known/agent-skills/index.json", JSON: "The index of Agent Skills",
    AiCatalog = "/.well-known/ai-catalog.json", JSON: "The ways for an agent to use this server",
    Security = "/.well-known/security.txt", TEXT: "Where to report a vulnerability",
    Robots = "/robots.txt", TEXT: "Rules for crawlers",
    Sitemap = "/sitemap.xml", XML: "The documents, for crawlers",
    Favicon = "/favicon.ico", SVG: "The icon of a browser's tab",
}

impl Document {
    fn is_markdown(self) -> bool {
        self.path().ends_with(".md")
    }

    pub fn access(self) -> Access {
        if matches!(self, Self::Robots | Self::Favicon) {
            Access::Open
        } else {
            Access::Free
        }
    }

    /// The refusals that the document can give, beyond those of any route.
    fn refusals(self) -> &'static [Kind] {
        match self {
            Self::Security | Self::Sitemap => &[Kind::NotConfigured],
            _ => &[],
        }
    }

    /// The skill has a published digest, so it is always the same and explains the prefix itself.
    fn takes_prefix_note(self) -> bool {
        self != Self::Skill
            && (self.is_markdown() || matches!(self, Self::Home | Self::Manual | Self::Full))
    }

    /// The prose, and the catalog itself, of which RFC 9727 §2 asks the same.
    fn has_links(self) -> bool {
        self.is_markdown()
            || matches!(
                self,
                Self::Home | Self::Manual | Self::Full | Self::ApiCatalog
            )
    }

    fn render(self, settings: &Settings, values: &Values) -> String {
        let json = |template| generated::line(&values.fill_json(template));
        match self {
            Self::Home | Self::Manual => values.fill(include_str!("prose/manual.txt")),
            Self::Full => {
                let pages = [
                    Self::Manual,
                    Self::Rooms,
                    Self::Notes,
                    Self::Teams,
                    Self::Auth,
                    Self::Patterns,
                    Self::Interop,
                ];
                pages.map(|page| page.render(settings, values)).join("\n")
            }
            Self::Rooms => values.fill(include_str!("prose/rooms.md")),
            Self::Notes => values.fill(include_str!("prose/notes.md")),
            Self::Teams => values.fill(include_str!("prose/teams.md")),
            Self::Skill => SKILL.to_owned(),
            Self::Patterns => values.fill(include_str!("prose/patterns.md")),
            Self::Auth => values.fill(include_str!("prose/auth.md")),
            Self::Interop => values.fill(include_str!("prose/interop.md")),
            Self::Robots => values.fill(include_str!("prose/robots.txt")),
            Self::Agent => generated::line(&generated::agent(values)),
            Self::Favicon => include_str!("favicon.svg").to_owned(),
            Self::ApiCatalog => json(include_str!("json/api-catalog.json")),
            Self::SkillIndex => json(include_str!("json/skill-index.json")),
            Self::AiCatalog => json(include_str!("json/ai-catalog.json")),
            Self::OpenApi => generated::line(&openapi::describe(values)),
            Self::Config => generated::line(&generated::config(settings)),
            Self::Security => settings
                .security_contact
                .as_deref()
                .map(generated::contact)
                .unwrap_or_default(),
            Self::Sitemap => generated::sitemap(),
        }
    }
}

/// The `Link` header of a page that someone may meet first. `origin` is empty if it is unknown.
pub fn links(origin: &str) -> String {
    let relations = [
        (Document::OpenApi, "service-desc"),
        (Document::Manual, "service-doc"),
        (Document::ApiCatalog, "api-catalog"),
    ];
    relations
        .map(|(document, relation)| format!("<{origin}{}>; rel=\"{relation}\"", document.path()))
        .join(", ")
}

pub(super) fn read(exchange: &Exchange<'_, impl Backend>, request: &ReadDocument<'_>) -> Handled {
    let document = Document::at(&format!("/{}", &*request.path)).ok_or_else(Refusal::no_route)?;
    exchange
        .backend
        .service()
        .documents
        .serve(document, exchange.request)
}

pub struct Documents {
    settings: Settings,
    /// In the order of `Document::ALL`.
    pages: Vec<Page>,
    /// Under a token's prefix, the prose ends with this note on how to form URLs.
    prefix_note: Page,
}

impl Documents {
    pub fn new(settings: &Settings) -> Self {
        let values = Values::new(settings);
        let pages = Document::ALL
            .iter()
            .map(|document| Page::new(&document.render(settings, &values)))
            .collect();
        Self {
            settings: settings.clone(),
            pages,
            prefix_note: Page::new(&values.fill(include_str!("prose/prefix.txt"))),
        }
    }

    pub fn serve(&self, document: Document, request: &Request<'_>) -> Handled {
        let origin = request.origin(&self.settings);
        let mut body = self.body(document, origin.as_deref())?;
        if request.prefix_token.is_some() && document.takes_prefix_note() {
            body.append(self.prefix_note.at(origin.as_deref()));
        }
        let mut response =
            if document.is_markdown() && accept::wants_markdown(request.headers("accept")) {
                // Some caches ignore `Vary: Accept`, and would hand this type to fetch tools that cannot read it.
                Response::ok(MARKDOWN, "")
            } else {
                Response::ok(document.content_type(), "")
                    .with_cache(Cache::Static(self.settings.static_cache_seconds))
            };
        response = response.naming_origin(request, &self.settings);
        response.vary.accept = document.is_markdown();
        if document.has_links() {
            response = response.with_header("Link", links(&origin.unwrap_or_default()));
        }
        Ok(Output::fixed(response, body))
    }

    fn body(&self, document: Document, origin: Option<&str>) -> Result<Parts, Refusal> {
        let mut text = self.pages[document as usize].at(origin);
        match document {
            Document::Sitemap if origin.is_none() => Err(Refusal::not_configured(
                "a sitemap needs this server's address. Send a plain Host header, or ask the operator to set \
                 CHAT_PUBLIC_URL.",
            )),
            Document::Security if self.settings.security_contact.is_none() => Err(
                Refusal::not_configured("the operator has not set CHAT_SECURITY_CONTACT."),
            ),
            Document::Security => {
                text.push(generated::expiry(Timestamp::now()).into_bytes().into());
                Ok(text)
            }
            _ => Ok(text),
        }
    }
}
