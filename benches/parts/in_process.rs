//! One core's server on the calling thread: the real routes, shard, journal and checkpoints, with no socket or sync.

use std::cell::RefCell;
use std::future::{Ready, ready};
use std::net::Ipv4Addr;
use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use technocore_chat::api::{self, Backend, Service, Survey, Visitor};
use technocore_chat::config::Settings;
use technocore_chat::coordinator::{Client, ClientId};
use technocore_chat::http::{Envelope, Framing, Parser};
use technocore_chat::protocol::Now;
use technocore_chat::shard::{self, Outcome, Request, Shard, Shared, Started, Ticket};
use technocore_chat::storage::disk::{Contents, DataDirectory};
use technocore_chat::storage::journal::{Journal, JournalStatus};
use technocore_chat::storage::{Checkpointer, Reader};
use technocore_chat::{mcp, web};

struct Threads {
    shard: Shard,
    journal: Journal,
    checkpointer: Checkpointer,
    reader: Reader,
    journal_status: Arc<JournalStatus>,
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
        let settings =
            Settings::from_variables(rates.into_iter().chain([("CHAT_CORES", "1")])).unwrap();
        let directory = crate::commits::scratch_directory();
        let shared = Arc::new(Shared::new(settings.into(), [1; 4]));
        let disk = Arc::new(DataDirectory::open(directory.path(), Contents::Any).unwrap());
        let Started {
            mut shards,
            checkpointer,
            journal_status,
        } = shard::start(disk.clone(), &shared).unwrap();
        let mut shard = shards.remove(0);
        let mut journal = Journal::new(disk.clone(), journal_status.clone(), 0, false);
        shard.on_grant(journal.grant().unwrap(), Now::read());
        let threads = Threads {
            shard,
            journal,
            checkpointer,
            reader: Reader::open(disk).unwrap(),
            journal_status,
        }
        .into();
        Self {
            service: Service::new(shared),
            client: Client::new(0).into(),
            threads,
            _directory: directory,
        }
    }

    /// From a request's bytes to its reply's. Panics on any status but 200.
    pub fn get(&self, target: &str) -> Vec<u8> {
        let mut input = ["GET ", target, " HTTP/1.1\r\nHost: x\r\n\r\n"]
            .concat()
            .into_bytes();
        let mut parser = Parser::default();
        parser.advance(&mut input).unwrap();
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
        let mut output = Vec::with_capacity(320 + answer.response.body.len());
        answer.response.write_head(
            Envelope {
                date,
                framing,
                keep_alive: true,
                http_1_0: false,
            },
            &mut output,
        );
        output.extend_from_slice(&answer.response.body);
        output
    }
}

impl Threads {
    /// Does what the server's other threads would, until the shard has a reply.
    fn run(&mut self, now: Now) -> Outcome {
        loop {
            if let Some((_, outcome)) = self.shard.outbox.replies.pop() {
                return outcome;
            }
            for (id, load) in std::mem::take(&mut self.shard.outbox.loads) {
                self.shard
                    .on_loaded(id, &load, self.reader.load(&load), now);
            }
            self.journal
                .commit(self.shard.take_batch().as_slice())
                .unwrap();
            self.shard.on_grant(self.journal.grant().unwrap(), now);
            if self.journal_status.wants_checkpoint() {
                let saved = self.checkpointer.checkpoint(now.wall).unwrap().unwrap();
                self.shard.on_saved(saved.rooms, saved.through[0], now);
                self.checkpointer.delete_obsolete().unwrap();
                while self.shard.maintain(now) {}
            }
        }
    }
}

impl Backend for InProcess {
    type Call = Ready<Outcome>;

    fn service(&self) -> &Service {
        &self.service
    }

    fn core(&self) -> usize {
        0
    }

    fn call(&self, _: usize, request: Request, now: Now) -> Self::Call {
        let threads = &mut *self.threads.borrow_mut();
        ready(
            threads
                .shard
                .handle(Ticket::NOBODY, request, now)
                .unwrap_or_else(|| threads.run(now)),
        )
    }

    async fn client(&self, _: ClientId) -> Arc<Client> {
        self.client.clone()
    }

    async fn hold(&self, _: Duration) -> bool {
        true
    }

    async fn survey(&self) -> Survey {
        Survey::default()
    }
}
