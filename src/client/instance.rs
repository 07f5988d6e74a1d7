//! The HTTP client of the instance at `TECHNOCORE_URL`. It sends each request once.

use std::collections::BTreeSet;
use std::fmt;
use std::io::{ErrorKind, Read};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use ureq::http::header::{
    ACCEPT, AUTHORIZATION, CONTENT_LENGTH, CONTENT_TYPE, LOCATION, RETRY_AFTER,
};
use ureq::http::{Response, StatusCode, Uri};
use ureq::{Agent, Body, Error, RequestBuilder, SendBody};

use super::environment::variable;
use super::wire::Wire;
use super::{Failure, original, transport};
use crate::config::limits::{
    CLIENT_ANSWER_TIME_MAX, CLIENT_FOREIGN_ERROR_CHARS_MAX, CLIENT_REPLY_BYTES_MAX,
    CLIENT_STREAM_SILENCE_MAX,
};
use crate::protocol::refusal::{Facts, PROBLEM_JSON, Problem};
use crate::protocol::reply::{Reply, Rights};
use crate::protocol::request::{OperationRequest, ReadDocument, Request, WhoAmI};
use crate::protocol::{Name, Style};

const URL_DEFAULT: &str = "http://127.0.0.1:8080";
const TOKEN_SHOWN: &str = "<token>";

/// The part of `agent.json` that the client reads.
#[derive(Default, Deserialize)]
struct Manifest {
    extensions: BTreeSet<String>,
}

#[derive(Clone)]
pub struct Instance {
    agent: Agent,
    /// It has no slash at its end.
    url: String,
    /// The same without a user name, a password or a token.
    shown_url: String,
    /// `TECHNOCORE_TOKEN`, which is sent in a header.
    token: Option<String>,
    /// The token of a URL that ends in `/t/<token>`.
    prefix_token: Option<String>,
    manifest: Arc<OnceLock<Manifest>>,
    token_nick: Arc<OnceLock<Option<Name>>>,
}

impl Instance {
    pub fn from_environment() -> anyhow::Result<Self> {
        const EXPECTED: &str = "TECHNOCORE_URL must be an http:// or https:// URL with no query, such as http://host:8080";
        let url = variable("TECHNOCORE_URL")?;
        let url = url.as_deref().unwrap_or(URL_DEFAULT).trim_end_matches('/');
        let uri: Uri = url.parse().context(EXPECTED)?;
        let (Some(scheme @ ("http" | "https")), Some(authority)) =
            (uri.scheme_str(), uri.authority())
        else {
            bail!(EXPECTED);
        };
        ensure!(!url.contains(['?', '#']), EXPECTED);
        let login_and_host = authority.as_str().rsplit_once('@');
        let host = login_and_host.map_or(authority.as_str(), |(_, host)| host);

        let token = variable("TECHNOCORE_TOKEN")?;
        if let Some(token) = &token {
            ensure!(
                token.bytes().all(|byte| byte.is_ascii_graphic()),
                "TECHNOCORE_TOKEN must be the token alone: the last word that `admin token add` printed"
            );
            ensure!(
                login_and_host.is_none(),
                "TECHNOCORE_TOKEN and a password in TECHNOCORE_URL need the same header. End the URL in /t/<token> instead"
            );
        }

        let path = uri.path().trim_end_matches('/');
        let after_prefix = path
            .rsplit_once("/t/")
            .and_then(|(_, rest)| rest.split('/').next());
        let prefix_token = after_prefix.filter(|token| !token.is_empty());
        let shown_path = match prefix_token {
            Some(token) => path.replace(&format!("/t/{token}"), &format!("/t/{TOKEN_SHOWN}")),
            None => path.to_owned(),
        };
        Ok(Self {
            agent: transport::agent_for(&uri)?,
            url: url.to_owned(),
            shown_url: format!("{scheme}://{host}{shown_path}"),
            token,
            prefix_token: prefix_token.map(str::to_owned),
            manifest: Arc::default(),
            token_nick: Arc::default(),
        })
    }

    /// The same instance, over connections of its own that can be hung up.
    pub fn apart(&self) -> Self {
        Self {
            agent: self.agent.config().new_agent(),
            ..self.clone()
        }
    }

    /// Fails every request of this client and its clones, which frees a held request's waiter slot.
    pub fn hang_up(self) {
        self.agent.shutdown();
    }

    /// Returns the reply's text, with its hints in `style`.
    pub fn text(&self, request: &Request<'_>, style: Style) -> Result<String, Failure> {
        self.check(request)?;
        self.send(&Wire::new(request, None), style)
    }

    /// Asks for the reply in JSON. `Session` ties the reply's type to the request's.
    pub(super) fn json<T: DeserializeOwned>(&self, request: &Request<'_>) -> Result<T, Failure> {
        self.check(request)?;
        let json = self.send(&Wire::new(request, Some("json")), Style::Urls)?;
        serde_json::from_str(&json).map_err(|_| Failure::Foreign)
    }

    /// Returns the body of a 200 as it arrives. It may last for any time, but may not fall silent.
    pub(super) fn open_stream(&self, request: &Request<'_>) -> Result<impl Read + use<>, Failure> {
        self.check(request)?;
        let get = self.agent.get(self.url_of(&Wire::new(request, None)));
        let get = self.with_headers(get, Style::Urls).config();
        let get = get
            .timeout_per_read(Some(CLIENT_STREAM_SILENCE_MAX))
            .build();
        let response = get.call().map_err(|error| self.lost(&error, false))?;
        if response.status() == StatusCode::OK {
            return Ok(response.into_body().into_reader());
        }
        let response = read_whole(response).map_err(|error| self.lost(&error, false))?;
        Err(self.refused(response, false))
    }

    /// The extensions that the instance lists. It is asked until it has answered once.
    pub fn extensions(&self) -> Result<&BTreeSet<String>, Failure> {
        if let Some(manifest) = self.manifest.get() {
            return Ok(&manifest.extensions);
        }
        let read = ReadDocument {
            path: ".well-known/agent.json".into(),
        };
        let manifest = match self.send(&Wire::new(&read.into(), None), Style::Urls) {
            Ok(text) => serde_json::from_str(&text).unwrap_or_default(),
            // A proxy may keep `/.well-known` for itself.
            Err(Failure::Refused(problem))
                if matches!(problem.status, 403 | 404) && problem.code.is_empty() =>
            {
                Manifest::default()
            }
            Err(failure) => return Err(failure),
        };
        Ok(&self.manifest.get_or_init(|| manifest).extensions)
    }

    /// The nick that the instance gives this client's token, if any. It is asked until it has answered once.
    pub fn token_nick(&self) -> Result<Option<Name>, Failure> {
        if let Some(nick) = self.token_nick.get() {
            return Ok(*nick);
        }
        let has_token = self.token.is_some() || self.prefix_token.is_some();
        if !has_token || !self.extensions()?.contains("whoami") {
            return Ok(None);
        }
        let rights: Reply<Rights> = self.json(&WhoAmI::with(&[])?.into())?;
        Ok(*self.token_nick.get_or_init(|| rights.content.nick))
    }

    /// Fails if the instance lacks an extension that the request needs. It would ignore the
    /// parameter, and do something else than was asked.
    pub(super) fn check(&self, request: &Request<'_>) -> Result<(), Failure> {
        for (extension, what) in request.needs() {
            if !self.extensions()?.contains(extension) {
                return Err(Failure::NotSent(format!(
                    "this server does not understand {what}, since it lacks the extension {extension}.\n\
                     the request was not sent.\n"
                )));
            }
        }
        Ok(())
    }

    /// Returns the text of a 200.
    fn send(&self, wire: &Wire, style: Style) -> Result<String, Failure> {
        let mut unsent = &wire.body[..];
        let outcome = self.exchange(wire, style, &mut unsent).and_then(read_whole);
        let may_be_stored = unsent.len() < wire.body.len();
        match outcome {
            Ok(response) if response.status() == StatusCode::OK => Ok(response.into_body()),
            Ok(response) => Err(self.refused(response, may_be_stored)),
            Err(error) => Err(self.lost(&error, may_be_stored)),
        }
    }

    fn url_of(&self, wire: &Wire) -> String {
        format!("{}{}", self.url, wire.target)
    }

    fn with_headers<B>(&self, request: RequestBuilder<B>, style: Style) -> RequestBuilder<B> {
        let mut request = request.header(ACCEPT, format!("{PROBLEM_JSON}, */*"));
        if style == Style::Tools {
            request = request.header("Prefer", Style::PREFER_TOOLS);
        }
        match &self.token {
            Some(token) => request.header(AUTHORIZATION, format!("Bearer {token}")),
            None => request,
        }
    }

    /// Takes from `body` what it sends.
    fn exchange(
        &self,
        wire: &Wire,
        style: Style,
        body: &mut &[u8],
    ) -> Result<Response<Body>, Error> {
        let url = self.url_of(wire);
        let patience = Some(CLIENT_ANSWER_TIME_MAX + Duration::from_secs_f64(wire.wait_seconds));
        if body.is_empty() {
            let get = self.with_headers(self.agent.get(url), style);
            return get.config().timeout_global(patience).build().call();
        }
        let post = self.with_headers(self.agent.post(url), style);
        let post = post
            .content_type("application/json")
            .header(CONTENT_LENGTH, body.len());
        let post = post.config().timeout_global(patience).build();
        post.send(SendBody::from_reader(body))
    }

    fn lost(&self, error: &Error, may_be_stored: bool) -> Failure {
        use ErrorKind::{BrokenPipe, ConnectionAborted, ConnectionReset, UnexpectedEof};
        let is_passing = matches!(error, Error::Io(io)
            if matches!(io.kind(), BrokenPipe | ConnectionAborted | ConnectionReset | UnexpectedEof));
        let cause = self.without_tokens(&error.to_string());
        // rustls reports a failed handshake as invalid data. Trying again would meet the same certificate.
        let is_tls = matches!(error, Error::Rustls(_) | Error::Tls(_))
            || matches!(error, Error::Io(io) if io.kind() == ErrorKind::InvalidData && self.url.starts_with("https"));
        if is_tls && !may_be_stored {
            return Failure::NotSent(format!(
                "cannot make a trusted connection to {}: {cause}\nnothing was written. If a company's own \
                 authority signed the certificate, add it to the system's, or name its file in SSL_CERT_FILE.\n",
                self.route()
            ));
        }
        Failure::Lost {
            cause: format!("cannot reach {}: {cause}", self.route()),
            may_be_stored,
            is_passing,
        }
    }

    fn refused(&self, response: Response<String>, may_be_stored: bool) -> Failure {
        let status = response.status();
        let header = |name| response.headers().get(name)?.to_str().ok();
        let text = self.without_tokens(response.body());
        let own_problem = match status {
            StatusCode::BAD_GATEWAY | StatusCode::GATEWAY_TIMEOUT => None,
            _ if header(CONTENT_TYPE) == Some(PROBLEM_JSON) => serde_json::from_str(&text).ok(),
            _ => original::problem_in(status.as_u16(), &text),
        };
        let mut problem = match own_problem {
            Some(problem) => problem,
            None if status.is_server_error() => {
                return Failure::Lost {
                    cause: format!("cannot reach {}: {status}", self.route()),
                    may_be_stored,
                    is_passing: status == StatusCode::BAD_GATEWAY,
                };
            }
            // This is the page of a proxy, or of another server.
            None => {
                let redirect = |to| {
                    format!(
                        "it redirects to {}; correct TECHNOCORE_URL.",
                        self.without_tokens(to)
                    )
                };
                let text = header(LOCATION).map_or(text, redirect);
                Problem {
                    status: status.as_u16(),
                    code: String::new(),
                    detail: format!(
                        "{status} from {}\n{:.CLIENT_FOREIGN_ERROR_CHARS_MAX$}\n",
                        self.route(),
                        text.trim()
                    ),
                    facts: Facts::default(),
                }
            }
        };
        if status == StatusCode::UNAUTHORIZED {
            problem.detail +=
                "this client sends the token that is in TECHNOCORE_TOKEN or TECHNOCORE_URL.\n";
        }
        let retry_seconds = header(RETRY_AFTER).and_then(|seconds| seconds.parse::<u32>().ok());
        problem.facts.retry_after = retry_seconds.map(u64::from);
        Failure::Refused(problem.into())
    }

    /// Names the instance, and the proxy that may be the one at fault.
    fn route(&self) -> String {
        match self.agent.config().proxy() {
            Some(proxy) => format!("{self} through the proxy {}:{}", proxy.host(), proxy.port()),
            None => self.to_string(),
        }
    }

    /// A proxy's error page or redirect often repeats the request.
    fn without_tokens(&self, text: &str) -> String {
        let mut text = text.to_owned();
        for token in self.token.iter().chain(&self.prefix_token) {
            text = text.replace(token, TOKEN_SHOWN);
        }
        text
    }
}

fn read_whole(response: Response<Body>) -> Result<Response<String>, Error> {
    let (parts, body) = response.into_parts();
    let reader = body.into_with_config().limit(CLIENT_REPLY_BYTES_MAX);
    let text = reader.lossy_utf8(true).read_to_string()?;
    Ok(Response::from_parts(parts, text))
}

impl fmt::Display for Instance {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.shown_url)
    }
}
