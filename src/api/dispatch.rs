//! From a request to its answer: which handler runs, by HTTP and for a tool's call alike.

use std::future::Future;
use std::pin::Pin;

use super::admission::{Pass, admit, admit_sender};
use super::monitoring::{metrics, stats};
use super::output::{self, Answer, Handled, Held, Output, cors};
use super::routes::{Endpoint, Path, Route, Serves};
use super::{Backend, Exchange, Visitor, documents, notes, rooms, whoami};
use crate::http::{self, Response};
use crate::protocol::request::{Access, Request};
use crate::protocol::{Now, Refusal, Style};

/// Routes that a module above this one serves. The server names those modules in [`answer`].
pub trait Mount {
    fn serve(
        exchange: &mut Exchange<'_, impl Backend>,
        endpoint: Endpoint,
    ) -> impl Future<Output = Handled>;
}

/// Answers one request, with `Mcp` serving MCP's routes and `Page` serving `/humans`.
///
/// This is not an `async fn`, because that would keep its arguments, beside what is made of them,
/// for as long as a poll is held.
pub fn answer<'a, Mcp: Mount, Page: Mount>(
    backend: &'a impl Backend,
    request: &'a http::Request<'a>,
    visitor: &'a Visitor,
    now: Now,
) -> impl Future<Output = Answer> {
    let mut exchange = Exchange::new(backend, request, visitor, now);
    let path = Path::of(request, exchange.settings());
    async move {
        let endpoint = path.endpoint;
        let route = endpoint.route(exchange.request.method);
        let handled = match route {
            Some(
                route @ Route {
                    serves: Serves::Operation(_),
                    ..
                },
            ) => serve_operation(&mut exchange, route, &path).await,
            _ => Box::pin(serve_other::<Mcp, Page>(&mut exchange, route, &path)).await,
        };
        output::finish(&exchange, handled, endpoint)
    }
}

async fn serve_operation(
    exchange: &mut Exchange<'_, impl Backend>,
    route: &Route,
    path: &Path<'_>,
) -> Handled {
    let operation = route
        .operation()
        .expect("the caller has matched an operation");
    let http = exchange.request;
    let handler = {
        let decode = || operation.decode(route.given(path, http));
        let (request, pass) = admit(exchange, operation, decode).await?;
        start(exchange, request, pass)?
    };
    handler.await
}

/// Each handler is boxed, so that a connection's task need not be as large as the largest of them.
pub(super) type Handler<'f> = Pin<Box<dyn Future<Output = Handled> + 'f>>;

fn start<'f>(
    exchange: &'f mut Exchange<'_, impl Backend>,
    request: Request<'f>,
    pass: Pass,
) -> Result<Handler<'f>, Refusal> {
    Ok(match request {
        Request::ReadRoom(read) => rooms::read(exchange, &read, pass)?,
        Request::Say(say) => rooms::say(exchange, say, pass)?,
        Request::ExportRoom(export) => Box::pin(rooms::export(exchange, export)),
        Request::Watch(watch) => Box::pin(rooms::watch(exchange, watch, pass)),
        Request::ListRooms(list) => Box::pin(rooms::list(exchange, list, pass)),
        Request::ListNotes(list) => Box::pin(notes::list(exchange, list, pass)),
        Request::ReadNote(read) => Box::pin(notes::read(exchange, read, pass)),
        Request::SetNote(set) => notes::set(exchange, set, pass)?,
        Request::DeleteNote(deletion) => Box::pin(notes::delete(exchange, deletion, pass)),
        Request::Take(take) => Box::pin(notes::take(exchange, take, pass)),
        Request::WhoAmI(ask) => Box::pin(async move { whoami::answer(exchange, &ask, pass) }),
        Request::ReadDocument(read) => Box::pin(async move { documents::read(exchange, &read) }),
    })
}

/// Serves a route that has no operation, or turns away a request that has no route.
async fn serve_other<Mcp: Mount, Page: Mount>(
    exchange: &mut Exchange<'_, impl Backend>,
    route: Option<&Route>,
    path: &Path<'_>,
) -> Handled {
    // A browser sends no `Authorization` until its preflight has been answered.
    let preflight = cors::preflight(exchange.request, exchange.settings());
    let access = if preflight.is_some() {
        Access::Open
    } else {
        path.access()
    };
    admit_sender(exchange, access, true).await?;
    if let Some(response) = preflight {
        return Ok(response.into());
    }

    let service = exchange.backend.service();
    let all_is_well = || Output::from(Response::text("ok\n"));
    match path.endpoint {
        Endpoint::Unknown if path.is_oauth_probe && exchange.settings().require_token => {
            Err(Refusal::no_oauth())
        }
        Endpoint::Unknown => Err(Refusal::no_route()),
        endpoint if route.is_none() => {
            let allow = endpoint.allow();
            let response = output::refuse(exchange, Refusal::wrong_method(&allow));
            Ok(response.with_header("Allow", allow).into())
        }
        Endpoint::Mcp | Endpoint::McpCard => Mcp::serve(exchange, path.endpoint).await,
        Endpoint::Humans => Page::serve(exchange, path.endpoint).await,
        Endpoint::Stats => stats::serve(exchange).await,
        Endpoint::Metrics => metrics::serve(exchange).await,
        Endpoint::Healthz => Ok(all_is_well()),
        Endpoint::Readyz => service.check_ready().map(|()| all_is_well()),
        Endpoint::Primaryz if service.is_authoritative() => Ok(all_is_well()),
        Endpoint::Primaryz => Err(Refusal::not_primary()),
        _ => {
            let document = path
                .document
                .expect("every other endpoint has only operations");
            service.documents.serve(document, exchange.request)
        }
    }
}

/// The whole reply to a tool's call.
pub struct ToolOutput {
    pub text: String,
    /// As in [`Output`].
    pub has_stored: bool,
    /// The text's share of the buffer budget, to be kept for as long as the text is.
    pub held: Held,
}

/// Admits and runs a request that has come as a tool's call, and renders its reply in `style`.
pub async fn run_for_tool(
    exchange: &mut Exchange<'_, impl Backend>,
    request: Request<'_>,
    style: Style,
) -> Result<ToolOutput, Refusal> {
    exchange.style = style;
    exchange.read_clock();
    let outcome = run_to_end(exchange, request).await;
    outcome.inspect_err(|refusal| output::count(exchange, refusal))
}

async fn run_to_end(
    exchange: &mut Exchange<'_, impl Backend>,
    request: Request<'_>,
) -> Result<ToolOutput, Refusal> {
    let (request, pass) =
        admit(exchange, request.operation(), || Ok((request, Vec::new()))).await?;
    let mut output = start(exchange, request, pass)?.await?;
    // An earlier call of the same batch may have stored a write, and then the batch is not refused.
    if !output.has_stored {
        exchange.check_not_revoked()?;
    }
    let mut held = output::hold(exchange, &output)?;
    if let Some(mut stream) = output.stream.take() {
        while stream
            .next(exchange.backend, &mut output.response.body)
            .await?
        {
            drop(held);
            held = output::hold(exchange, &output)?;
        }
    }
    Ok(ToolOutput {
        text: String::from_utf8_lossy(&output.response.body).into_owned(),
        has_stored: output.has_stored,
        held,
    })
}
