//! The page at `/humans`. It is static but for its nonce and two settings, so nothing that a caller wrote
//! can reach its markup.

use std::sync::{Arc, LazyLock};

use crate::api::routes::Endpoint;
use crate::api::{Backend, Exchange, Handled, Mount, Output, Parts, Template, documents};
use crate::config::Settings;
use crate::http::Response;

const HTML: &str = "text/html; charset=utf-8";

const STYLE: &str = concat!(
    include_str!("style/base.css"),
    include_str!("style/sidebar.css"),
    include_str!("style/room.css"),
    include_str!("style/composer.css"),
    include_str!("style/notes.css"),
    include_str!("style/board.css"),
    include_str!("style/guides.css"),
    include_str!("style/phone.css"),
);

/// One module, in which `main.js` comes last because it starts the rest.
const SCRIPT: &str = concat!(
    include_str!("script/words.js"),
    include_str!("script/routes.js"),
    include_str!("script/sweep.js"),
    include_str!("script/marks.js"),
    include_str!("script/lines.js"),
    include_str!("script/storage.js"),
    include_str!("script/dom.js"),
    include_str!("script/history.js"),
    include_str!("script/instance.js"),
    include_str!("script/refusals.js"),
    include_str!("script/trouble.js"),
    include_str!("script/client.js"),
    include_str!("script/stream.js"),
    include_str!("script/rights.js"),
    include_str!("script/identity.js"),
    include_str!("script/sign-in.js"),
    include_str!("script/outbox.js"),
    include_str!("script/pending.js"),
    include_str!("script/access.js"),
    include_str!("script/ownership.js"),
    include_str!("script/composer.js"),
    include_str!("script/feed.js"),
    include_str!("script/message.js"),
    include_str!("script/place.js"),
    include_str!("script/timeline.js"),
    include_str!("script/conversation.js"),
    include_str!("script/search.js"),
    include_str!("script/figures.js"),
    include_str!("script/finder.js"),
    include_str!("script/unread.js"),
    include_str!("script/rooms.js"),
    include_str!("script/note-reads.js"),
    include_str!("script/note-writes.js"),
    include_str!("script/note-range.js"),
    include_str!("script/note-feed.js"),
    include_str!("script/tasks.js"),
    include_str!("script/namespace.js"),
    include_str!("script/note-list.js"),
    include_str!("script/card.js"),
    include_str!("script/task-form.js"),
    include_str!("script/reservations.js"),
    include_str!("script/board.js"),
    include_str!("script/editor.js"),
    include_str!("script/note.js"),
    include_str!("script/notes-view.js"),
    include_str!("script/guide.js"),
    include_str!("script/tools.js"),
    include_str!("script/main.js"),
);

/// The markup before and after the place for the settings.
static HALVES: LazyLock<(&str, &str)> = LazyLock::new(|| {
    include_str!("page.html")
        .split_once("<!--instance-->")
        .expect("the page has a place for settings")
});

/// The page after its settings, cut where the nonce goes.
static REST: LazyLock<Template> = LazyLock::new(|| {
    let (head, rest) = HALVES
        .1
        .split_once("<!--style-->")
        .expect("the page has a place for style");
    let (body, tail) = rest
        .split_once("<!--script-->")
        .expect("the page has a place for script");
    Template::new([
        format!("{head}<style nonce=\""),
        format!("\">{STYLE}</style>{body}<script type=\"module\" nonce=\""),
        format!("\">{SCRIPT}</script>{tail}"),
    ])
});

/// The page's route, for the server to mount.
pub struct Routes;

impl Mount for Routes {
    async fn serve(exchange: &mut Exchange<'_, impl Backend>, _: Endpoint) -> Handled {
        let origin = exchange
            .request
            .origin(exchange.settings())
            .unwrap_or_default();
        let (response, body) = page(exchange.settings());
        let response = response
            .with_header("Link", documents::links(&origin))
            .naming_origin(exchange.request, exchange.settings());
        Ok(Output::fixed(response, body))
    }
}

/// Unlike a document it is never stored, because a shared cache would give many readers one nonce.
fn page(settings: &Settings) -> (Response, Parts) {
    let mut random = [0; 16];
    getrandom::fill(&mut random).expect("the kernel gives random bytes");
    let nonce = hex::encode(random);
    let response = Response::ok(HTML, "")
        .with_header("Content-Security-Policy", policy(&nonce))
        .with_header("Referrer-Policy", "no-referrer");
    let mut body = Parts::default();
    body.push(Arc::new(opening(settings).into_bytes()));
    body.append(REST.fill(&nonce));
    (response, body)
}

/// The start of the page, with the settings that its guide and its links need. A public URL has none of the
/// characters that mean something in an attribute.
fn opening(settings: &Settings) -> String {
    let start = HALVES.0;
    let url = settings.public_url.as_deref().unwrap_or_default();
    let needs_token = settings.require_token;
    format!(
        r#"{start}<meta name="instance" data-public-url="{url}" data-needs-token="{needs_token}" />"#
    )
}

/// `data:` is for the tab's icon. Trusted Types with no policy make the browser refuse `innerHTML` and its kin.
fn policy(nonce: &str) -> String {
    format!(
        "default-src 'none'; script-src 'nonce-{nonce}'; style-src 'nonce-{nonce}'; connect-src 'self'; \
         img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
         require-trusted-types-for 'script'; trusted-types 'none'"
    )
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::limits::{
        MESSAGE_CHARS_MAX, PAGE_KEYS_MAX, PAGE_MESSAGES_MAX, SEARCH_CHARS_MAX,
        TASK_NEEDS_BYTES_MAX, TOPIC_CHARS_SHOWN, WATCH_ROOMS_MAX, WRITE_ID_LIFETIME,
        WRITE_ID_MESSAGES_MAX,
    };
    use crate::http::{Cache, Envelope, Framing};
    use crate::protocol::SweptText;
    use crate::protocol::refusal::Kind;

    /// The nonce that a response's policy names, and its body.
    fn served() -> (String, String) {
        let settings = Settings::from_variables([("CHAT_REQUIRE_TOKEN", "0")]).unwrap();
        let (response, body) = page(&settings);
        assert_eq!(response.cache, Cache::NoStore);
        let mut head = Vec::new();
        let envelope = Envelope {
            date: "",
            framing: Framing::Chunked,
            keep_alive: true,
            http_1_0: false,
        };
        response.write_head(envelope, &mut head);
        let head = String::from_utf8(head).unwrap();
        let nonce = head
            .split("script-src 'nonce-")
            .nth(1)
            .unwrap()
            .split('\'')
            .next()
            .unwrap();
        (
            nonce.to_owned(),
            String::from_utf8(body.into_bytes()).unwrap(),
        )
    }

    #[test]
    fn responses_differ_in_their_nonce_alone() {
        let (first_nonce, first) = served();
        let (second_nonce, second) = served();
        assert_ne!(first_nonce, second_nonce);
        assert_eq!(
            first.matches(&format!(" nonce=\"{first_nonce}\">")).count(),
            2
        );
        assert_eq!(first.replace(&first_nonce, &second_nonce), second);
    }

    #[test]
    fn no_public_url_can_end_its_attribute() {
        for url in ["https://a.example/\"x", "https://a.example/&quot;"] {
            assert!(Settings::from_variables([("CHAT_PUBLIC_URL", url)]).is_err());
        }
    }

    #[test]
    fn no_source_can_end_its_element_early() {
        for marker in ["</script", "</style", "<!--"] {
            assert!(
                ![STYLE, SCRIPT].concat().to_lowercase().contains(marker),
                "{marker}"
            );
        }
    }

    /// What the script has between `const <name> = ` and the next semicolon.
    fn constant(name: &str) -> &'static str {
        let (_, rest) = SCRIPT.split_once(&format!("const {name} = ")).unwrap();
        rest.split_once(';').unwrap().0
    }

    /// A constant that is a number, or a product of numbers.
    fn number(name: &str) -> u64 {
        let factors = constant(name).split(" * ");
        factors
            .map(|factor| factor.replace('_', "").parse::<u64>().unwrap())
            .product()
    }

    #[test]
    fn the_script_keeps_to_the_servers_limits() {
        assert_eq!(number("MESSAGE_CHARS_MAX"), MESSAGE_CHARS_MAX as u64);
        assert_eq!(number("SEARCH_CHARS_MAX"), SEARCH_CHARS_MAX as u64);
        assert_eq!(number("TASK_NEEDS_BYTES_MAX"), TASK_NEEDS_BYTES_MAX as u64);
        assert_eq!(number("TOPIC_CHARS_SHOWN"), TOPIC_CHARS_SHOWN as u64);
        assert_eq!(number("WATCH_ROOMS_MAX"), WATCH_ROOMS_MAX as u64);
        assert!(number("KEYS_PER_READ") <= PAGE_KEYS_MAX as u64);
        assert!(number("ROWS_MAX") <= PAGE_MESSAGES_MAX as u64);
        assert!(number("ID_TRUSTED_MESSAGES") < WRITE_ID_MESSAGES_MAX);
        assert!(u128::from(number("ID_TRUSTED_MS")) < WRITE_ID_LIFETIME.as_millis());
    }

    #[test]
    fn the_script_rewords_refusals_that_the_server_makes() {
        let rows = constant("REFUSAL_WORDS")
            .lines()
            .filter_map(|row| row.split_once(": "));
        let codes: Vec<_> = rows.map(|(code, _)| code.trim()).collect();
        assert!(!codes.is_empty());
        for code in codes {
            assert!(
                Kind::ALL.iter().any(|kind| kind.code() == code),
                "no refusal has the code {code}"
            );
        }
    }

    #[test]
    fn the_script_sweeps_what_the_server_sweeps() {
        let hex = |digits| usize::from_str_radix(digits, 16).unwrap();
        let mut is_swept = vec![false; char::MAX as usize + 1];
        for range in constant("SWEPT_RANGES")
            .trim_matches('`')
            .split_whitespace()
        {
            let (first, last) = range.split_once('-').unwrap_or((range, range));
            is_swept[hex(first)..=hex(last)].fill(true);
        }
        // The letter in front keeps the first code points from being trimmed.
        let chars = || ['a'].into_iter().chain(char::MIN..=char::MAX);
        let everything: String = chars().collect();
        let expected: String = chars()
            .map(|c| if is_swept[c as usize] { ' ' } else { c })
            .collect();
        assert!(SweptText::sweep(everything.into()) == expected);
    }
}
