//! Every thread's way to every other, and the messages that go between them.

use std::any::Any;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crossbeam_channel::{Receiver, Sender, bounded};

use super::checkpoint_thread::CheckpointJob;
use super::coordinator_thread::CoordinatorJob;
use super::core::Core;
use super::disk_threads::{JournalJob, LoadJob};
use super::mailbox::Mailbox;
use crate::api::Service;
use crate::protocol::Name;
use crate::shard::{self, LoadId, Outcome, Ticket};
use crate::storage::disk::DataDirectory;
use crate::storage::journal::{Grant, JournalStatus};
use crate::storage::{self, Load, Loaded};

pub enum Message {
    Request(Ticket, shard::Request),
    Reply(Ticket, Response),
    CancelWait(Ticket, Name),
    Grant(Grant),
    Loaded(LoadId, Box<Load>, Box<storage::Result<Loaded>>),
    /// Whatever is too rare to need a variant.
    Run(Box<dyn FnOnce(&'static Core) + Send>),
}

pub enum Response {
    Shard(Outcome),
    Other(Box<dyn Any + Send>),
}

pub struct Hub {
    pub service: Service,
    pub directory: Arc<DataDirectory>,
    pub journal_status: Arc<JournalStatus>,
    pub mailboxes: Vec<Mailbox<Message>>,
    pub journals: Vec<Sender<JournalJob>>,
    pub readers: Sender<LoadJob>,
    pub checkpoint_thread: Sender<CheckpointJob>,
    pub coordinator: Sender<CoordinatorJob>,
    pub connections: AtomicUsize,
    pub connections_max: usize,
    pub dropped_log_lines: tracing_appender::non_blocking::ErrorCounter,
}

/// No thread ends before the process does.
pub fn send<T>(channel: &Sender<T>, job: T) {
    channel
        .send(job)
        .unwrap_or_else(|_| unreachable!("the receiving thread has ended"));
}

impl Hub {
    pub fn connections(&self) -> usize {
        self.connections.load(Relaxed)
    }

    pub fn run_on(&self, core: usize, work: impl FnOnce(&'static Core) + Send + 'static) {
        self.mailboxes[core].post([Message::Run(Box::new(work))]);
    }

    /// For threads that may block. Asks every core before it waits for any.
    pub fn ask_cores<T: Send + 'static>(&self, work: fn(&'static Core) -> T) -> Vec<T> {
        let ask = |core| {
            let (answer, answered) = bounded(1);
            self.run_on(core, move |core| _ = answer.send(work(core)));
            answered
        };
        (0..self.mailboxes.len())
            .map(ask)
            .collect::<Vec<_>>()
            .iter()
            .map(receive)
            .collect()
    }

    pub fn reply<T: Send + 'static>(&self, ticket: Ticket, value: T) {
        self.mailboxes[ticket.core as usize]
            .post([Message::Reply(ticket, Response::Other(Box::new(value)))]);
    }
}

pub fn receive<T>(channel: &Receiver<T>) -> T {
    channel.recv().expect("every question is answered")
}
