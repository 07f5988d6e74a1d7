//! The HTTP client of the instance at `TECHNOCORE_URL`.

use std::fmt;
use std::io::ErrorKind;

use std::sync::OnceLock;
use std::time::Duration;

use anyhow::Context;
use serde_json::Value;
use ureq::http::response::Parts;
use ureq::http::{Response, Uri};

use ureq::{Agent, Error, SendBody};

use super::transport;
use crate::config::limits::{
    CLIENT_ANSWER_TIME_MAX, CLIENT_FOREIGN_ERROR_CHARS_MAX, CLIENT_REPLY_BYTES_MAX,
};
use crate::mcp::ApiCall;

pub enum Failure {
    /// The instance said no, in these words.
    Refused(String),
    /// No word came from the instance.
    Lost {
        cause: String,
        /// Whether a write's body left this machine.
        may_be_stored: bool,
        /// A broken connection or a proxy's 502, as during a restart, after which a second try may do better.
        is_passing: bool,
    },
}

pub struct Instance {
    agent: Agent,
    /// With no slash at its end.
    url: String,
    /// The same without a user name and password.
    shown_url: String,
    extensions: OnceLock<Vec<Value>>,
}

impl Instance {
    pub fn new(url: &str) -> anyhow::Result<Self> {
        const EXPECTED: &str = "TECHNOCORE_URL must be an http:// or https:// URL with no query, such as http://host:8080";
        let url = url.trim_end_matches('/');
        let uri: Uri = url.parse().context(EXPECTED)?;
        let (Some(scheme @ ("http" | "https")), Some(host), false) =
            (uri.scheme_str(), uri.host(), url.contains(['?', '#']))
        else {
            anyhow::bail!(EXPECTED);
        };

        let port = uri
            .port()
            .map(|port| format!(":{port}"))
            .unwrap_or_default();
        let shown_url = format!(
            "{scheme}://{host}{port}{}",
            uri.path().trim_end_matches('/')
        );
        Ok(Self {
            agent: transport::agent_for(&uri)?,
            url: url.to_owned(),
            shown_url,
            extensions: OnceLock::new(),
        })
    }

    /// Sends the request once. The text of a 200.
    pub fn send(&self, call: &ApiCall) -> Result<String, Failure> {
        let body = call.body_json().unwrap_or_default();
        let mut unsent = &body[..];
        let outcome = self.exchange(call, &mut unsent);
        let may_be_stored = unsent.len() < body.len();
        let response = outcome.map_err(|error| {
            use ErrorKind::{BrokenPipe, ConnectionAborted, ConnectionReset, UnexpectedEof};
            let is_passing = matches!(&error, Error::Io(io)
                if matches!(io.kind(), BrokenPipe | ConnectionAborted | ConnectionReset | UnexpectedEof));
            Failure::Lost { cause: error.to_string(), may_be_stored, is_passing }
        })?;

        let (
            Parts {
                status, headers, ..
            },
            text,
        ) = response.into_parts();
        if status == 200 {
            return Ok(text);
        }
        // The instance starts every refusal with its status. Anything else is the page of a proxy or another server.
        if text.starts_with(&format!("{} ", status.as_u16()))
            && !matches!(status.as_u16(), 502 | 504)
        {
            return Err(Failure::Refused(text));
        }
        if status.is_server_error() {
            return Err(Failure::Lost {
                cause: status.to_string(),
                may_be_stored,
                is_passing: status == 502,
            });
        }
        let location = headers
            .get("location")
            .and_then(|location| location.to_str().ok());
        let detail = location.map_or(text, |location| {
            format!("it redirects to {location}; correct TECHNOCORE_URL.")
        });
        Err(Failure::Refused(format!(
            "{status} from {self}\n{:.CLIENT_FOREIGN_ERROR_CHARS_MAX$}\n",
            detail.trim()
        )))
    }

    fn exchange(&self, call: &ApiCall, body: &mut &[u8]) -> Result<Response<String>, Error> {
        let url = format!("{}{}", self.url, call.target);
        let patience = Some(CLIENT_ANSWER_TIME_MAX + Duration::from_secs_f64(call.wait_seconds));
        let response = if body.is_empty() {
            self.agent
                .get(url)
                .config()
                .timeout_global(patience)
                .build()
                .call()
        } else {
            let post = self
                .agent
                .post(url)
                .content_type("application/json")
                .header("content-length", body.len());
            post.config()
                .timeout_global(patience)
                .build()
                .send(SendBody::from_reader(body))
        };
        let (parts, body) = response?.into_parts();
        let text = body
            .into_with_config()
            .limit(CLIENT_REPLY_BYTES_MAX)
            .lossy_utf8(true)
            .read_to_string()?;
        Ok(Response::from_parts(parts, text))
    }

    /// Whether the instance lists an extension, or `None` if that could not be learnt. It is asked until it answers.
    pub fn has(&self, extension: &str) -> Option<bool> {
        if self.extensions.get().is_none() {
            let manifest = match self.send(&ApiCall::to("/.well-known/agent.json")) {
                Ok(text) => serde_json::from_str(&text).ok()?,
                Err(Failure::Refused(text)) if text.starts_with("404 ") => Value::Null,
                Err(_) => return None,
            };
            self.extensions.get_or_init(|| {
                manifest["extensions"]
                    .as_array()
                    .cloned()
                    .unwrap_or_default()
            });
        }
        Some(
            self.extensions
                .get()?
                .iter()
                .any(|listed| listed == extension),
        )
    }
}

impl fmt::Display for Instance {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.shown_url)
    }
}
