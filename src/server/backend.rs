//! What the routes see of the server, for one connection.

use std::cell::Cell;
use std::future::poll_fn;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::Poll;
use std::time::Duration;

use super::calls::{CallOptions, Reply};
use super::connections::{Control, Phase};
use super::coordinator_thread::CoordinatorJob;
use super::core::Core;
use super::hub::send;
use crate::api::{Backend, Service, Survey};
use crate::config::limits::CLIENTS_MAX;
use crate::coordinator::{Client, ClientId};
use crate::protocol::Now;
use crate::shard::Call;

/// A core's own copy of the client table starts over at this size; a miss only costs a question to the coordinator.
const CLIENTS_A_CORE_MAX: usize = CLIENTS_MAX / 4;

pub struct Caller {
    pub core: &'static Core,
    pub control: Rc<Control>,
    /// This stands for the current request's client in tickets. It is the address of the client's
    /// record.
    client_key: Cell<u64>,
}

impl Caller {
    pub fn new(core: &'static Core, control: Rc<Control>) -> Self {
        Self {
            core,
            control,
            client_key: Cell::new(0),
        }
    }

    /// Makes the connection and its calls count towards `client` from now on.
    pub fn act_for(&self, client: &Arc<Client>) {
        self.control.count_towards(client);
        self.client_key.set(Arc::as_ptr(client).addr() as u64);
    }

    pub async fn look_up(&self, id: ClientId) -> Arc<Client> {
        let core = self.core;
        if let Some(client) = core
            .clients
            .borrow()
            .get(&id)
            .filter(|client| !client.is_forgotten())
        {
            return client.clone();
        }
        let client = core
            .ask(|responder| send(&core.hub.coordinator, CoordinatorJob::Admit(id, responder)))
            .await;
        let mut clients = core.clients.borrow_mut();
        if clients.len() >= CLIENTS_A_CORE_MAX {
            clients.clear();
        }
        clients.insert(id, client.clone());
        client
    }
}

impl Backend for Caller {
    type Reply<T: Send + 'static> = Reply<T>;

    fn service(&self) -> &Service {
        &self.core.hub.service
    }

    fn core(&self) -> usize {
        self.core.index
    }

    fn call<C: Call>(&self, core: usize, call: C, now: Now) -> Reply<C::Reply> {
        let options = CallOptions {
            client: self.client_key.get(),
            may_wait: false,
        };
        self.core.call(core, call, options, now)
    }

    fn wait<C: Call>(&self, core: usize, call: C, now: Now) -> Reply<C::Reply> {
        let options = CallOptions {
            client: self.client_key.get(),
            may_wait: true,
        };
        self.core.call(core, call, options, now)
    }

    /// The connection watches its socket while the phase is `Holding`, and interrupts this at a hang-up.
    async fn hold(&self, duration: Duration) -> bool {
        let _holding = self
            .control
            .enter_for_a_while(Phase::Holding, Now::steady());
        let alarm = self.core.alarms.after(duration);
        let lapses = self.core.barrier.lapses();
        poll_fn(|context| {
            if self.control.ends_holds() {
                return Poll::Ready(false);
            }
            if self.core.connections.is_stopping() || self.core.barrier.lapses() != lapses {
                return Poll::Ready(true);
            }
            alarm.poll(context).map(|()| true)
        })
        .await
    }

    async fn pass_barrier(&self) -> bool {
        self.core.confirm_current().await
    }

    async fn let_cheap_requests_pass(&self) {
        self.core.await_signature_turn().await;
    }

    async fn survey(&self) -> Survey {
        let core = self.core;
        let hub = self.core.hub;
        let mut survey = core
            .ask(|responder| send(&hub.coordinator, CoordinatorJob::Survey(responder)))
            .await;
        let ask = |other| {
            core.ask(move |responder| {
                hub.run_on(other, move |other| {
                    other.requests.borrow().flush();
                    hub.answer(responder, other.shard.borrow().gauges());
                });
            })
        };
        for gauges in (0..hub.core_queues.len()).map(ask).collect::<Vec<_>>() {
            survey.shards.push(gauges.await);
        }
        let connections = hub.connections();
        let connections_max = hub.connections_max;
        let lag_bytes = hub.journal_status.lag_bytes.load(Relaxed);
        let dropped_log_lines = hub.dropped_log_lines.dropped_lines();
        Survey {
            connections,
            connections_max,
            lag_bytes,
            dropped_log_lines,
            free_disk_bytes: hub.free_disk_bytes.load(Relaxed),
            ..survey
        }
    }
}
