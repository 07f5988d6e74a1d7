//! `top`: the busiest clients.

use serde::Serialize;

use super::Admin;
use super::listing::ListedRow;
use crate::coordinator::{ClientId, TOKEN_MARK};

#[derive(Serialize)]
pub(super) struct ClientRow {
    client: String,
    recent_requests: u64,
    long_polls: u64,
}

impl ListedRow for ClientRow {
    fn heading() -> Option<String> {
        Some(format!(
            "{:<28} {:>15} {:>10}",
            "client", "recent requests", "long polls"
        ))
    }

    fn line(&self) -> String {
        format!(
            "{:<28} {:>15} {:>10}",
            self.client, self.recent_requests, self.long_polls
        )
    }
}

impl Admin {
    pub(super) fn busiest_clients(&self, count: usize) -> Vec<ClientRow> {
        let busiest = self.hub.busiest_clients(count);
        let row = |(client, recent_requests, long_polls)| ClientRow {
            client: ClientId::to_string(&client),
            recent_requests,
            long_polls,
        };
        let mut rows: Vec<_> = busiest.into_iter().map(row).collect();
        for (name, client) in self.hub.service.shared.rules.copy().tokens.clients() {
            rows.push(ClientRow {
                client: format!("{TOKEN_MARK}{name}"),
                recent_requests: client.recent_requests(),
                long_polls: client.waiters().used(),
            });
        }
        rows.sort_by_key(|row| std::cmp::Reverse(row.recent_requests));
        rows.truncate(count);
        rows
    }
}
