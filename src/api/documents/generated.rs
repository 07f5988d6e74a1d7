//! The small documents that are made from tables and have no template.

use serde_json::{Map, Value, json};

use super::page::ORIGIN;
use super::{Document, Values, openapi};
use crate::config::{SERVICE, Setting, Settings, VERSION, Visibility};
use crate::protocol::Timestamp;
use crate::protocol::request::Operation;

const VARIABLE_PREFIX: &str = "CHAT_";
const DAY_MICROSECONDS: i64 = 86_400_000_000;
/// RFC 9116 §2.5.5 recommends less than a year.
const CONTACT_VALID_DAYS: i64 = 180;

pub fn line(document: &Value) -> String {
    format!("{document}\n")
}

/// Each with its published name.
pub fn public_settings(settings: &Settings) -> impl Iterator<Item = (String, &Setting)> {
    let public = settings
        .described
        .iter()
        .filter(|setting| setting.visibility == Visibility::Public);
    public.map(|setting| {
        (
            setting
                .variable
                .trim_start_matches(VARIABLE_PREFIX)
                .to_lowercase(),
            setting,
        )
    })
}

pub fn config(settings: &Settings) -> Value {
    let public = |part: fn(&Setting) -> Value| -> Map<_, _> {
        public_settings(settings)
            .map(|(name, setting)| (name, part(setting)))
            .collect()
    };
    let withheld = settings
        .described
        .iter()
        .filter_map(|setting| match setting.visibility {
            Visibility::Public => None,
            Visibility::Withheld(reason) | Visibility::Secret(reason) => {
                Some((setting.variable.to_owned(), reason.into()))
            }
        });
    json!({
        "service": SERVICE,
        "version": VERSION,
        "env_prefix": VARIABLE_PREFIX,
        "settings": public(|setting| setting.value.clone()),
        "units": public(|setting| setting.description.into()),
        "withheld": withheld.collect::<Map<_, _>>(),
    })
}

/// `agent.json`, with the capabilities of the table of routes and the extensions of the requests.
pub fn agent(values: &Values) -> Value {
    let mut agent = values.fill_json(include_str!("json/agent.json"));
    agent["extensions"] = json!(Operation::extensions());
    let capabilities = agent["capabilities"]
        .as_array_mut()
        .expect("the template has a list");
    for listed in openapi::listed_routes() {
        let name = match &*listed.id {
            "callMcp" => "mcp".to_owned(),
            _ if listed.route.operation().is_none() => continue,
            id => snake_case(&id.replace("setNote", "writeNote")),
        };
        capabilities.push(json!({
            "name": name,
            "description": listed.route.summary,
            "method": listed.method.to_uppercase(),
            "path": listed.endpoint.template(),
        }));
    }
    agent
}

fn snake_case(camel_case: &str) -> String {
    let mut snake = String::new();
    for letter in camel_case.chars() {
        if letter.is_ascii_uppercase() {
            snake.push('_');
        }
        snake.push(letter.to_ascii_lowercase());
    }
    snake
}

pub fn sitemap() -> String {
    let is_site_file = |document| {
        matches!(
            document,
            Document::Security | Document::Robots | Document::Sitemap | Document::Favicon
        )
    };
    let listed = Document::ALL
        .iter()
        .filter(|document| !is_site_file(**document));
    let urls: String = listed
        .map(|document| format!("<url><loc>{ORIGIN}{}</loc></url>\n", document.path()))
        .collect();
    format!(
        "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n\
         <urlset xmlns=\"http://www.sitemaps.org/schemas/sitemap/0.9\">\n{urls}</urlset>\n"
    )
}

/// The first line of security.txt. It must hold a URI, and operators tend to give a bare mail address.
pub fn contact(contact: &str) -> String {
    let scheme = if contact.contains('@') && !contact.contains(':') {
        "mailto:"
    } else {
        ""
    };
    format!("Contact: {scheme}{contact}\n")
}

/// The last line of security.txt. It moves on once a day, so that a server that runs for years never serves it expired.
pub fn expiry(now: Timestamp) -> String {
    let expires = Timestamp((now.0 / DAY_MICROSECONDS + CONTACT_VALID_DAYS) * DAY_MICROSECONDS);
    format!("Expires: {}\n", expires.to_jiff())
}
