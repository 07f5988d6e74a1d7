//! The HTTP client of the instance at `TECHNOCORE_URL`. It sends each request once.

use std::fmt;
use std::io::{ErrorKind, Read};
use std::sync::OnceLock;
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use serde::Deserialize;
use ureq::http::header::{AUTHORIZATION, CONTENT_LENGTH, LOCATION, RETRY_AFTER};
use ureq::http::{Response, StatusCode, Uri};
use ureq::{Agent, Body, Error, RequestBuilder, SendBody};

use super::environment::variable;
use super::{Failure, transport};
use crate::config::limits::{
    CLIENT_ANSWER_TIME_MAX, CLIENT_FOREIGN_ERROR_CHARS_MAX, CLIENT_REPLY_BYTES_MAX,
    CLIENT_STREAM_SILENCE_MAX,
};
use crate::mcp::{ApiCall, Need, Remedy};

const URL_DEFAULT: &str = "http://127.0.0.1:8080";
const TOKEN_SHOWN: &str = "<token>";

/// The part of `agent.json` that the client reads.
#[derive(Default, Deserialize)]
struct Manifest {
    extensions: Vec<String>,
}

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
    manifest: OnceLock<Manifest>,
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
            manifest: OnceLock::new(),
        })
    }

    /// Returns the text of a 200.
    pub fn send(&self, call: &ApiCall) -> Result<String, Failure> {
        let body = call.body_json().unwrap_or_default();
        let mut unsent = &body[..];
        let outcome = self.exchange(call, &mut unsent).and_then(read_whole);
        let may_be_stored = unsent.len() < body.len();
        match outcome {
            Ok(response) if response.status() == StatusCode::OK => Ok(response.into_body()),
            Ok(response) => Err(self.refused(response, may_be_stored)),
            Err(error) => Err(self.lost(&error, may_be_stored)),
        }
    }

    /// Returns the body of a 200 as it arrives. It may last for any time, but may not fall silent.
    pub fn open_stream(&self, call: &ApiCall) -> Result<impl Read + use<>, Failure> {
        let request = self.authorize(self.agent.get(self.url_of(call))).config();
        let request = request
            .timeout_per_read(Some(CLIENT_STREAM_SILENCE_MAX))
            .build();
        let response = request.call().map_err(|error| self.lost(&error, false))?;
        if response.status() == StatusCode::OK {
            return Ok(response.into_body().into_reader());
        }
        let response = read_whole(response).map_err(|error| self.lost(&error, false))?;
        Err(self.refused(response, false))
    }

    /// Whether the instance lists an extension. It is asked until it has answered once.
    pub fn has(&self, extension: &str) -> Result<bool, Failure> {
        let manifest = match self.manifest.get() {
            Some(manifest) => manifest,
            None => {
                let fetched = self.fetch_manifest()?;
                self.manifest.get_or_init(|| fetched)
            }
        };
        Ok(manifest.extensions.iter().any(|listed| listed == extension))
    }

    /// Returns the call's needs that the instance lacks. It fails if the call must not be sent.
    pub fn lacking<'a>(&self, call: &'a ApiCall) -> Result<Vec<&'a Need>, Failure> {
        let mut lacking = Vec::new();
        let mut complaints = String::new();
        for need in &call.needs {
            let is_required = matches!(need.if_lacking, Remedy::Refuse(_));
            match self.has(need.extension) {
                Ok(true) => continue,
                Ok(false) => {}
                // The call can do without it, and may be let through where `agent.json` was not.
                Err(Failure::Refused { .. }) if !is_required => {}
                Err(failure) => return Err(failure),
            }
            match need.if_lacking {
                Remedy::Refuse(lack) => complaints += &format!("this server {lack}.\n"),
                Remedy::Warn(_) | Remedy::CutPage { .. } => lacking.push(need),
            }
        }
        if complaints.is_empty() {
            return Ok(lacking);
        }
        Err(Failure::NotSent(complaints + "the request was not sent.\n"))
    }

    fn fetch_manifest(&self) -> Result<Manifest, Failure> {
        match self.send(&ApiCall::to("/.well-known/agent.json")) {
            Ok(text) => Ok(serde_json::from_str(&text).unwrap_or_default()),
            // A proxy may keep `/.well-known` for itself.
            Err(Failure::Refused {
                status: 403 | 404, ..
            }) => Ok(Manifest::default()),
            Err(failure) => Err(failure),
        }
    }

    fn url_of(&self, call: &ApiCall) -> String {
        format!("{}{}", self.url, call.target)
    }

    fn authorize<B>(&self, request: RequestBuilder<B>) -> RequestBuilder<B> {
        match &self.token {
            Some(token) => request.header(AUTHORIZATION, format!("Bearer {token}")),
            None => request,
        }
    }

    /// Takes from `body` what it sends.
    fn exchange(&self, call: &ApiCall, body: &mut &[u8]) -> Result<Response<Body>, Error> {
        let url = self.url_of(call);
        let patience = Some(CLIENT_ANSWER_TIME_MAX + Duration::from_secs_f64(call.wait_seconds));
        if body.is_empty() {
            let get = self.authorize(self.agent.get(url));
            return get.config().timeout_global(patience).build().call();
        }
        let post = self.authorize(self.agent.post(url));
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
        Failure::Lost {
            cause: format!("cannot reach {self}: {cause}"),
            may_be_stored,
            is_passing,
        }
    }

    fn refused(&self, response: Response<String>, may_be_stored: bool) -> Failure {
        let status = response.status();
        let header = |name| response.headers().get(name)?.to_str().ok();
        // The instance starts every refusal with its status. Anything else is the page of a proxy
        // or of another server.
        let is_own = response
            .body()
            .starts_with(&format!("{} ", status.as_u16()))
            && !matches!(
                status,
                StatusCode::BAD_GATEWAY | StatusCode::GATEWAY_TIMEOUT
            );
        if !is_own && status.is_server_error() {
            return Failure::Lost {
                cause: format!("cannot reach {self}: {status}"),
                may_be_stored,
                is_passing: status == StatusCode::BAD_GATEWAY,
            };
        }

        let mut text = self.without_tokens(response.body());
        if !is_own {
            if let Some(location) = header(LOCATION) {
                let location = self.without_tokens(location);
                text = format!("it redirects to {location}; correct TECHNOCORE_URL.");
            }
            text = format!(
                "{status} from {self}\n{:.CLIENT_FOREIGN_ERROR_CHARS_MAX$}\n",
                text.trim()
            );
        } else if status == StatusCode::UNAUTHORIZED {
            text += "this client sends the token that is in TECHNOCORE_TOKEN or TECHNOCORE_URL.\n";
        }
        let retry_seconds = header(RETRY_AFTER).and_then(|seconds| seconds.parse::<u32>().ok());
        Failure::Refused {
            status: status.as_u16(),
            text,
            retry_after: retry_seconds.map(|seconds| Duration::from_secs(seconds.into())),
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
