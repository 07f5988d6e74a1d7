//! What a cluster's member checks before it serves data, and what it says when it cannot.

use super::dispatch::{Handled, Output};
use super::route::{Route, parse_name};
use super::table::operations::READ_ROOM;
use super::table::{Endpoint, Verb};
use super::{Backend, Exchange};
use crate::http::{Cache, JSON, Response};
use crate::protocol::{Now, Refusal};
use crate::shard::{Cursor, Format, Read};

const STALE_FOOTER: &str =
    "# stale: this host is cut off from its cluster, so newer messages may be missing\n";

impl<B: Backend> Exchange<'_, B> {
    /// Whether what is in memory is the latest there is, as on a single node it always is.
    pub(super) fn is_authoritative(&self) -> bool {
        self.settings().cluster.is_none() || self.shared().standing.holds_lease(Now::since_boot())
    }

    /// Serves a route on a host that is not known to be the primary.
    pub(super) async fn dispatch_on_standby(&self, route: &Route<'_>) -> Handled {
        if !uses_data(route) {
            return self.run_handler(route).await;
        }
        if self.operation(route).verb != Verb::Get {
            return Err(Refusal::not_primary());
        }
        let is_current = self.catch_up().await;
        match route {
            _ if is_current => self.run_handler(route).await,
            Route::Room { room } if self.allows_stale_reads() => self.read_stale_room(room).await,
            _ => Err(Refusal::out_of_touch()),
        }
    }

    /// Returns whether this host now has every write that was answered before the call.
    pub(super) async fn catch_up(&self) -> bool {
        let is_in_touch = self.shared().standing.is_in_touch(Now::since_boot());
        let is_current = is_in_touch && self.backend.pass_barrier().await;
        self.read_clock();
        is_current
    }

    /// A standby is ready while it can serve reads.
    pub(super) fn check_ready(&self) -> Result<(), Refusal> {
        let service = self.backend.service();
        if !service.is_in_touch() {
            return Err(Refusal::out_of_touch());
        }
        if !service.can_store() {
            return Err(Refusal::cannot_store());
        }
        Ok(())
    }

    pub(super) fn check_primary(&self) -> Result<(), Refusal> {
        if !self.is_authoritative() {
            return Err(Refusal::not_primary());
        }
        Ok(())
    }

    fn allows_stale_reads(&self) -> bool {
        let cluster = self.settings().cluster.as_ref();
        cluster.is_some_and(|cluster| cluster.stale_reads)
    }

    /// A cursor that is past this host's head came from a host that has more, and must not be lowered.
    async fn read_stale_room(&self, room: &[u8]) -> Handled {
        if let Cursor::Since(seq) | Cursor::After(seq) = self.params(&READ_ROOM).cursor() {
            let name = parse_name(room, "room")?;
            let newest = Read {
                room: name,
                cursor: Cursor::None,
                limit: 1,
                bytes_max: 0,
                format: Format::Json,
            };
            if seq > self.call_owner(&name, newest).await?.position.head {
                return Err(Refusal::out_of_touch());
            }
        }
        let Output { response, .. } = self.read_room(room).await?;
        Ok(mark_stale(response).into())
    }
}

fn uses_data(route: &Route<'_>) -> bool {
    match route {
        Route::Document(_) => false,
        Route::Fixed(endpoint) => matches!(endpoint, Endpoint::Rooms | Endpoint::Watch),
        _ => true,
    }
}

/// The mark is in the body, since agents see no headers.
fn mark_stale(mut response: Response) -> Response {
    if response.content_type == JSON {
        response.body.splice(1..1, *br#""stale":true,"#);
    } else {
        response.body.extend_from_slice(STALE_FOOTER.as_bytes());
    }
    response.with_cache(Cache::NoStore)
}
