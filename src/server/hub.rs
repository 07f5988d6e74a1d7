//! Every thread's way to every other, and the messages that go between them.

use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, RwLock};

use crossbeam_channel::{Receiver, Sender, bounded};
use slab::Slab;

use super::attrition::AttritionLog;
use super::checkpoint_thread::CheckpointJob;
use super::cluster::Member;
use super::coordinator_thread::CoordinatorJob;
use super::core::Core;
use super::core_queue::CoreQueue;
use super::reader_threads::Readers;
use crate::api::Service;
use crate::coordinator::ClientId;
use crate::protocol::Name;
use crate::shard::{Call, Event, Job, Outcome, Promise, Responder, Ticket, reply_channel};
use crate::storage::disk::DataDirectory;
use crate::storage::journal::JournalStatus;
use crate::workers::JournalJob;

/// What a ticket names as its core when the caller is a plain thread.
const PLAIN_THREAD: u32 = Ticket::NOBODY.core - 1;

/// What a core's queue carries.
pub enum Message {
    Shard(Event),
    /// The promise of the task with this ticket holds its reply.
    Answered(Ticket),
    /// Work for the core itself, such as serving a new connection.
    Run(Box<dyn FnOnce(&'static Core) + Send>),
}

pub struct Hub {
    pub service: Service,
    pub directory: Arc<DataDirectory>,
    /// Backups share this lock. An erasure takes it whole, since it deletes files that they copy.
    pub files: RwLock<()>,
    pub journal_status: Arc<JournalStatus>,
    pub core_queues: Vec<CoreQueue<Message>>,
    pub journals: Vec<Sender<JournalJob>>,
    /// In a cluster, the way to the log thread for a core whose reads wait at its barrier.
    pub barriers: Sender<Responder<()>>,
    pub member: Option<Member>,
    pub readers: Readers,
    pub checkpoint_thread: Sender<CheckpointJob>,
    pub coordinator: Sender<CoordinatorJob>,
    /// How to wake each plain thread that waits for a reply, by its ticket's slot.
    pub asking_threads: Mutex<Slab<Sender<()>>>,
    /// As the checkpoint thread last measured it. Asking the file system can block.
    pub free_disk_bytes: AtomicU64,
    pub attrition_log: Mutex<AttritionLog>,
    pub connections: AtomicUsize,
    pub connections_max: usize,
    pub dropped_log_lines: tracing_appender::non_blocking::ErrorCounter,
}

/// A plain thread's question. The thread must wait for it, since the answer has nowhere else to go.
#[must_use]
pub struct Question<T> {
    woken: Receiver<()>,
    promise: Promise<T>,
}

impl<T> Question<T> {
    pub fn wait(self) -> T {
        self.woken.recv().expect("every question is answered");
        self.promise.take()
    }
}

pub fn send<T>(channel: &Sender<T>, job: T) {
    let is_sent = channel.send(job).is_ok();
    assert!(is_sent, "no thread ends before the process does");
}

impl Hub {
    pub fn connections(&self) -> usize {
        self.connections.load(Relaxed)
    }

    pub fn run_on(&self, core: usize, work: impl FnOnce(&'static Core) + Send + 'static) {
        self.core_queues[core].post([Message::Run(Box::new(work))]);
    }

    /// Asks a question from a plain thread, and blocks until it is answered. A core uses `Core::ask`.
    pub fn ask<T>(&self, send_question: impl FnOnce(Responder<T>)) -> T {
        self.begin_asking(send_question).wait()
    }

    fn begin_asking<T>(&self, send_question: impl FnOnce(Responder<T>)) -> Question<T> {
        let (wake, woken) = bounded(1);
        let slot = self
            .asking_threads
            .lock()
            .expect("no holder panics")
            .insert(wake);
        let (responder, promise) = reply_channel(Ticket {
            core: PLAIN_THREAD,
            slot: slot as u32,
            ..Ticket::NOBODY
        });
        send_question(responder);
        Question { woken, promise }
    }

    /// Runs a call on the core that owns `home`, from a plain thread.
    pub fn call<C: Call>(&self, home: &Name, call: C) -> Outcome<C::Reply> {
        self.begin_call(self.service.shared.owner(home), call)
            .wait()
    }

    /// Sends a call to a core from a plain thread, which may send others before it waits.
    pub fn begin_call<C: Call>(&self, core: usize, call: C) -> Question<Outcome<C::Reply>> {
        self.begin_asking(|responder| {
            let job = Job::new(call, responder);
            self.core_queues[core].post([Message::Shard(Event::Call(job))]);
        })
    }

    /// Runs `work` on a core and returns its result, from a plain thread.
    fn ask_core<T: Send + 'static>(&self, core: usize, work: fn(&'static Core) -> T) -> T {
        self.ask(|responder| self.run_on(core, move |core| core.hub.answer(responder, work(core))))
    }

    /// Runs `work` on each core in turn, from a plain thread.
    pub fn ask_cores<T: Send + 'static>(&self, work: fn(&'static Core) -> T) -> Vec<T> {
        (0..self.core_queues.len())
            .map(|core| self.ask_core(core, work))
            .collect()
    }

    /// Ends the long polls and streams of tokens that have been removed, from a plain thread.
    pub fn end_revoked_requests(&self) {
        self.ask_cores(|core| core.connections.end_revoked());
    }

    /// Returns addresses, each with its recent requests and its long polls, from a plain thread.
    pub fn busiest_clients(&self, count: usize) -> Vec<(ClientId, u64, u64)> {
        self.ask(|responder| send(&self.coordinator, CoordinatorJob::Busiest(count, responder)))
    }

    pub fn answer<T>(&self, responder: Responder<T>, reply: T) {
        self.notify(responder.fill(reply));
    }

    /// Tells the caller with this ticket that its reply is there.
    pub fn notify(&self, ticket: Ticket) {
        if ticket.core == PLAIN_THREAD {
            let mut threads = self.asking_threads.lock().expect("no holder panics");
            send(&threads.remove(ticket.slot as usize), ());
        } else if ticket != Ticket::NOBODY {
            self.core_queues[ticket.core as usize].post([Message::Answered(ticket)]);
        }
    }
}
