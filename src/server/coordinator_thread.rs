//! The coordinator thread: it admits and forgets clients, keeps the history, and reports.

use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use crossbeam_channel::Receiver;
use serde_json::{Map, Value};

use super::backend::Caller;

use super::core::Core;
use super::hub::{Hub, send};
use crate::api::Survey;
use crate::api::monitoring::stats;
use crate::config::limits::{CLIENTS_MAX, HISTORY_INTERVAL, HISTORY_LIFETIME};
use crate::coordinator::{Client, ClientId, ClientTable};
use crate::protocol::{Now, Timestamp};
use crate::shard::Responder;
use crate::workers::CheckpointWorker;

pub const HISTORY_STATE: &str = "history";
const TIDYING_INTERVAL: Duration = Duration::from_secs(2);
const AGEING_INTERVAL: Duration = Duration::from_secs(60);

pub enum CoordinatorJob {
    Admit(ClientId, Responder<Arc<Client>>),
    /// The reply has only the coordinator's part filled in.
    Survey(Responder<Survey>),
    Busiest(usize, Responder<Vec<(ClientId, u64, u64)>>),
    Sample(Map<String, Value>),
}

pub fn run(hub: &'static Hub, coordinator_jobs: &Receiver<CoordinatorJob>, history: Vec<Value>) {
    let mut clients = ClientTable::new(CLIENTS_MAX, hub.service.shared.settings.max_waiters_per_ip);
    let mut history = Arc::new(history);
    let mut next_ageing = Now::steady() + AGEING_INTERVAL;
    let mut next_tidying = Duration::ZERO;
    loop {
        match coordinator_jobs.recv_timeout(TIDYING_INTERVAL) {
            Ok(CoordinatorJob::Admit(id, responder)) => {
                hub.answer(responder, clients.admit(id, Now::steady()))
            }
            Ok(CoordinatorJob::Survey(responder)) => {
                let history = history.clone();
                hub.answer(
                    responder,
                    Survey {
                        clients: clients.size(),

                        history,
                        ..Survey::default()
                    },
                );
            }
            Ok(CoordinatorJob::Busiest(count, responder)) => {
                hub.answer(responder, clients.busiest(count))
            }
            Ok(CoordinatorJob::Sample(figures)) => {
                if !record(Arc::make_mut(&mut history), figures, Timestamp::now()) {
                    continue;
                }
                let history = history.clone();
                let save = move |worker: &mut CheckpointWorker| {
                    if let Err(error) = worker
                        .checkpointer
                        .catalog()
                        .put_state(HISTORY_STATE, &*history)
                    {
                        tracing::warn!(%error, "cannot save the history");
                    }
                };
                send(&hub.checkpoint_thread, Box::new(save));
            }
            Err(_) => {}
        }
        if Now::steady() >= next_tidying {
            next_tidying = Now::steady() + TIDYING_INTERVAL;
            // The allocator returns freed memory to the system only while it is busy, so a burst's would stay.
            mimalloc::collect(false);
        }
        if Now::steady() >= next_ageing {
            next_ageing = Now::steady() + AGEING_INTERVAL;
            clients.age(Now::steady());
            for (_, client) in hub.service.shared.rules.copy().tokens.clients() {
                client.age();
            }
            for core in 0..hub.core_queues.len() {
                hub.run_on(core, |core| {
                    core.clients
                        .borrow_mut()
                        .retain(|_, client| !client.is_forgotten())
                });
            }
        }
    }
}

/// Returns false if the last sample is too recent, as it is after a quick restart.
fn record(history: &mut Vec<Value>, mut figures: Map<String, Value>, now: Timestamp) -> bool {
    let now = now.0 / 1_000_000;
    let age = |sample: &Value| u64::try_from(now - sample["t"].as_i64()?).ok();
    history.retain(|sample| age(sample).is_some_and(|age| age < HISTORY_LIFETIME.as_secs()));
    if history
        .last()
        .and_then(age)
        .is_some_and(|age| age < HISTORY_INTERVAL.as_secs() - 5)
    {
        return false;
    }
    figures.shift_insert(0, "t".into(), now.into());
    history.push(figures.into());
    true
}

/// Runs on one core, since the figures are gathered as `/stats` gathers them.
pub async fn take_samples(core: &'static Core) {
    let caller = Caller::new(core, Rc::default());
    loop {
        if let Ok(figures) = stats::sample(&caller, Now::read()).await {
            send(&core.hub.coordinator, CoordinatorJob::Sample(figures));
        }
        monoio::time::sleep(HISTORY_INTERVAL).await;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn history_keeps_a_sample_every_five_minutes_for_thirty_hours() {
        let mut history = Vec::new();
        for minute in 0..40 * 60 {
            record(&mut history, Map::new(), Timestamp(minute * 60_000_000));
        }
        assert_eq!(history.len(), 360);
        assert_eq!(
            (&history[0]["t"], &history[359]["t"]),
            (&(10 * 3600).into(), &(40 * 3600 - 300).into())
        );
    }
}
