//! One core's server on the calling thread: the real routes, shard, journal and checkpoints, with no socket or sync.

use std::cell::RefCell;

use std::net::Ipv4Addr;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use technocore_chat::api::{self, Backend, PendingReply, Service, Survey, Visitor};
use technocore_chat::config::Settings;
use technocore_chat::config::limits::BODY_BYTES_MAX;
use technocore_chat::coordinator::Client;
use technocore_chat::http::{Envelope, Framing, Parser};
use technocore_chat::protocol::Now;
use technocore_chat::shard::{Call, Event, Outcome, Shard, Shared, Ticket, reply_channel};
use technocore_chat::storage::Reader;
use technocore_chat::storage::disk::{Contents, DataDirectory};
use technocore_chat::workers::{
    self, CheckpointWorker, JournalJob, JournalOutput, JournalWorker, Notice,
};
use technocore_chat::{mcp, web};

/// The shard, and the workers that the server would run on threads of their own.
struct Threads {
    shard: Shard,
    journal: JournalWorker,
    checkpoints: CheckpointWorker,
    reader: Reader,
}

pub struct InProcess {
    service: Service,
    client: Arc<Client>,
    threads: RefCell<Threads>,
    _directory: tempfile::TempDir,
}

impl InProcess {
    pub fn start() -> Self {
        let rates = [
            "CHAT_RATE_READ",
            "CHAT_RATE_WRITE",
            "CHAT_RATE_ROOMS_PER_DAY",
        ]
        .map(|rate| (rate, "1000000000"));
        let settings = Settings::from_variables(rates.into_iter().chain([
            ("CHAT_AUDIENCE", "public"),
            ("CHAT_CORES", "1"),
            ("CHAT_FSYNC", "0"),
        ]))
        .unwrap();
        let directory = crate::commits::scratch_directory();
        let shared = Arc::new(Shared::new(settings.into(), [1; 4]));
        let disk = Arc::new(DataDirectory::open(directory.path(), Contents::Any).unwrap());
        let mut started = workers::start(disk.clone(), &shared).unwrap();
        let mut threads = Threads {
            shard: started.shards.remove(0),
            journal: started.journals.remove(0),
            checkpoints: started.checkpoints,
            reader: Reader::open(disk).unwrap(),
        };
        threads.step(Now::read());
        Self {
            service: Service::new(shared),
            client: Client::new(0).into(),
            threads: threads.into(),
            _directory: directory,
        }
    }

    /// From a request's bytes to its reply's. Panics on any status but 200.
    pub fn get(&self, target: &str) -> Vec<u8> {
        let mut input = ["GET ", target, " HTTP/1.1\r\nHost: x\r\n\r\n"]
            .concat()
            .into_bytes();
        let mut parser = Parser::default();
        parser.advance(&mut input, BODY_BYTES_MAX).unwrap();
        let request = parser.request(&input);
        let visitor = Visitor::new(Ipv4Addr::LOCALHOST.into(), self.client.clone());
        let answer = pin!(api::answer::<mcp::Routes, web::Routes>(
            self,
            &request,
            &visitor,
            Now::read()
        ));
        let Poll::Ready(answer) = answer.poll(&mut Context::from_waker(Waker::noop())) else {
            panic!("nothing waits")
        };
        assert_eq!(
            answer.response.status,
            200,
            "{}",
            answer.response.body.escape_ascii()
        );
        let date = "Thu, 01 Jan 1970 00:00:00 GMT";
        let framing = Framing::Length(answer.response.body.len() as u64);
        let mut output = Vec::new();
        answer.response.write_whole(
            Envelope {
                date,
                framing,
                keep_alive: true,
                http_1_0: false,
            },
            &mut output,
        );
        output
    }
}

impl Threads {
    /// Does one round of what the server's other threads would do for the shard.
    fn step(&mut self, now: Now) {
        for load in std::mem::take(&mut self.shard.outbox.loads) {
            self.shard
                .handle(Event::Loaded(load.run(&self.reader)), now);
        }
        if let Some(batch) = self.shard.take_batch(now.steady) {
            self.journal.accept(JournalJob::Commit(batch));
        }
        while let Some(output) = self.journal.step().unwrap() {
            if let JournalOutput::Granted(grant) = output {
                self.shard.handle(Event::Grant(grant), now);
            }
        }
        let mut pass_on = |notice| match notice {
            Notice::ToShard(_, events) => {
                for event in events {
                    self.shard.handle(event, now);
                }
                while self.shard.maintain(now) {}
            }
            Notice::ReviewJournals => self.journal.accept(JournalJob::Review),
            Notice::Checkpointed { .. } => {}
        };
        self.checkpoints.step(now, &mut pass_on).unwrap();
    }

    /// Steps until the call is answered.
    fn call<C: Call>(&mut self, call: C, now: Now) -> Outcome<C::Reply> {
        let ticket = Ticket {
            core: 0,
            ..Ticket::NOBODY
        };
        let mut promised = None;
        let responder = || {
            let (responder, promise) = reply_channel(ticket);
            promised = Some(promise);
            responder
        };
        if let Some(outcome) = self.shard.call(call, 0, false, now, responder) {
            return outcome;
        }
        while !self.shard.outbox.answered.contains(&ticket) {
            self.step(now);
        }
        self.shard.outbox.answered.clear();
        promised
            .expect("a call with no outcome has a responder")
            .take()
    }
}

/// A reply that is there already.
pub struct Replied<T>(Option<Outcome<T>>);

impl<T> Unpin for Replied<T> {}

impl<T> Future for Replied<T> {
    type Output = Outcome<T>;

    fn poll(mut self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<Outcome<T>> {
        Poll::Ready(self.0.take().expect("it is polled once"))
    }
}

impl<T> PendingReply<T> for Replied<T> {
    fn end_wait(&mut self) {}
}

impl Backend for InProcess {
    type Reply<T: Send + 'static> = Replied<T>;

    fn service(&self) -> &Service {
        &self.service
    }

    fn core(&self) -> usize {
        0
    }

    fn call<C: Call>(&self, _: usize, call: C, now: Now) -> Replied<C::Reply> {
        Replied(Some(self.threads.borrow_mut().call(call, now)))
    }

    /// Nothing else runs here that could end a wait, so a poll is answered at once.
    fn wait<C: Call>(&self, core: usize, call: C, now: Now) -> Replied<C::Reply> {
        self.call(core, call, now)
    }

    async fn hold(&self, _: Duration) -> bool {
        true
    }

    async fn pass_barrier(&self) -> bool {
        true
    }

    async fn let_cheap_requests_pass(&self) {}

    async fn survey(&self) -> Survey {
        Survey::default()
    }
}
