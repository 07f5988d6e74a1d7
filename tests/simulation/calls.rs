//! Each operation as a call to a shard, and each call's reply as an answer.

use std::sync::Arc;

use technocore_chat::coordinator::{Client, Targets};
use technocore_chat::protocol::coordination::ReservedPath;
use technocore_chat::protocol::{Filter, Name, SweptText};
use technocore_chat::shard::{
    self, Call, Cursor, Export, Format, Outcome, Outline, Promise, RoomOrder, Ticket,
};
use technocore_chat::storage::KeyRange;

use crate::host::{Host, Route};
use crate::operation::{Answer, Operation, Page, SetNote, Signed};

const LISTED_MAX: usize = 1000;

pub enum Reply {
    Answer(Answer),
    /// The answer to a read, with the cursor that it was read from.
    Page(Answer, Cursor),
    Rooms(Vec<Outline>),
    Keys(Vec<Name>),
    Changes(shard::NoteChanges),
    /// An export that is open, with the part of its file that has been read.
    Export(Box<Export>, Option<Vec<u8>>),
}

/// The promise of a call of any type.
pub trait Expected {
    fn take(self: Box<Self>) -> Outcome<Reply>;
    fn forbid_waiting(&self);
}

impl<T, F: FnOnce(T) -> Reply> Expected for (Promise<Outcome<T>>, F) {
    fn take(self: Box<Self>) -> Outcome<Reply> {
        let (promise, convert) = *self;
        promise.take().map(convert)
    }

    fn forbid_waiting(&self) {
        self.0.set_may_wait(false);
    }
}

/// Makes one call for one request.
pub struct Caller<'a> {
    pub host: &'a mut Host,
    pub core: usize,
    pub ticket: Ticket,
    pub may_wait: bool,
    pub route: Route,
}

impl Caller<'_> {
    pub fn send(self, operation: &Operation) -> Box<dyn Expected> {
        let found = |is_found| Reply::Answer(Answer::Found(is_found));
        let written = |written| Reply::Answer(Answer::Written(written));
        match operation.clone() {
            Operation::Post(post) => {
                // A new client each time, so that no budget of new rooms runs out.
                let client = (post.room != Name::EVENTS).then(|| Arc::new(Client::new(0)));
                let post = shard::Post {
                    room: post.room,
                    author: post.author,
                    text: post.text,
                    id: post.id,
                    fingerprint: None,
                    ack: post.ack,
                    format: Format::Json,
                    client,
                };
                self.call(post, |page| Reply::Answer(Answer::Page(page_of(&page))))
            }
            Operation::Read(read) => self.call(read, |page| {
                Reply::Page(Answer::Page(page_of(&page)), page.position.cursor)
            }),
            Operation::Search(read, terms) => {
                let filter = Filter::parse(terms.text, terms.author, "")
                    .unwrap()
                    .unwrap();
                self.call(shard::Search::new(read, filter), |matches| {
                    let answer = Answer::Matches {
                        page: page_of(&matches.page),
                        searched: Some(matches.searched).filter(|seqs| !seqs.is_empty()),
                        has_more: matches.has_more,
                    };
                    Reply::Page(answer, matches.page.position.cursor)
                })
            }
            Operation::Export(room) => {
                let checks_file = true;
                let open = shard::OpenExport { room, checks_file };
                self.call(open, |export| Reply::Export(export, None))
            }
            Operation::Summarize(room) => self.call(shard::Summarize(room), |details| {
                Reply::Answer(Answer::Summary {
                    topic: details.topic.as_deref().map(str::to_owned),
                    window_messages: details.window.messages,
                })
            }),
            Operation::ListRooms(_) => {
                let list = shard::ListRooms {
                    order: RoomOrder::Recent,
                    count: LISTED_MAX,
                };
                self.call(list, |list| Reply::Rooms(list.rooms))
            }
            Operation::ListKeys(id) => {
                let list = shard::ListKeys {
                    range: KeyRange {
                        ns: id.ns,
                        keys: String::new().."~".into(),
                        count: LISTED_MAX,
                    },
                    other_changes: Vec::new(),
                };
                self.call(list, Reply::Keys)
            }
            Operation::ReadNote(id, known_rev) => {
                let read = shard::ReadNote { id, known_rev };
                self.call(read, |stored| Reply::Answer(Answer::Note(stored)))
            }
            Operation::SetNote(set) => self.call(note_write(set), written),
            Operation::Reserve(set) => {
                let paths = ReservedPath::wanted(&set.value, false).unwrap();
                let write = note_write(set);
                self.call(shard::Reserve { write, paths }, written)
            }
            Operation::Take(take) => {
                let prefix = Name::parse(take.prefix.as_bytes());
                let take = shard::Take::new(
                    take.ns,
                    Name::constant(take.nick),
                    prefix,
                    take.ttl,
                    Arc::new(Client::new(0)),
                );
                self.call(take, |(taken, _)| {
                    Reply::Answer(Answer::Taken(taken.into()))
                })
            }
            Operation::Watch(watch) => self.call(watch, Reply::Changes),
            Operation::DeleteNote(delete) => {
                let delete = shard::DeleteNote {
                    id: delete.id,
                    condition: delete.condition,
                    signed: delete.signed.map(Signed::credentials),
                };
                self.call(delete, |()| Reply::Answer(Answer::Done))
            }
            Operation::ReapNote(id) => self.call(shard::ReapNote { id, receipt: None }, found),
            Operation::EraseNote(id, rev) => self.call(shard::EraseNote { id, rev }, found),
            Operation::PurgeIfUnchanged(room, generation, head) => {
                let purge = shard::PurgeIfUnchanged {
                    room,
                    generation,
                    head,
                };
                self.call(purge, found)
            }
            Operation::RemoveMessages(room, generation, seqs) => {
                let remove = shard::RemoveMessages {
                    room,
                    generation,
                    seqs,
                };
                self.call(remove, found)
            }
            Operation::SetRule((kind, target), is_made) => {
                let set = shard::SetRule {
                    kind,
                    subject: target.to_string(),
                    terms: is_made.then(|| Targets::TERMS.to_owned()),
                };
                self.call(set, |()| Reply::Answer(Answer::Done))
            }
            Operation::Purge(room) => self.call(shard::PurgeRoom(room), found),
            Operation::Redact(room, seq) => self.call(shard::Redact { room, seq }, found),
        }
    }

    /// The second call of an export that has a file.
    pub fn read_file(self, export: Box<Export>) -> Box<dyn Expected> {
        let (file, offsets) = export.saved.clone().expect("the export has a file");
        let read = shard::ReadExportBytes { file, offsets };
        self.call(read, |bytes| Reply::Export(export, Some(bytes)))
    }

    fn call<C: Call>(
        self,
        call: C,
        convert: impl FnOnce(C::Reply) -> Reply + 'static,
    ) -> Box<dyn Expected> {
        let host = self.host;
        let promise = host.call(self.core, call, self.ticket, self.may_wait, self.route);
        Box::new((promise, convert))
    }
}

fn note_write(set: SetNote) -> shard::SetNote {
    shard::SetNote {
        id: set.id,
        value: SweptText::lines(set.value.into()).unwrap(),
        condition: set.condition,
        ttl: set.ttl,
        signed: set.signed.map(Signed::credentials),
    }
}

fn page_of(page: &shard::Page) -> Page {
    Page {
        kind: page.kind,
        generation: page.position.generation,
        head: page.position.head,
        oldest: page.position.oldest,
        records: String::from_utf8_lossy(&page.records).into_owned(),
    }
}

pub fn exported(export: &Export, mut bytes: Vec<u8>) -> Answer {
    for line in &export.unsaved {
        bytes.extend_from_slice(line.json());
        bytes.push(b'\n');
    }
    Answer::Export {
        generation: export.generation,
        lines: String::from_utf8_lossy(&bytes).into_owned(),
    }
}
