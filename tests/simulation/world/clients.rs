//! Requests on their way in, and replies on their way out to the model.

use std::collections::BTreeSet;

use technocore_chat::protocol::refusal::Kind;
use technocore_chat::protocol::{Name, Namespace, NoteId, RoomNote};
use technocore_chat::shard::{Export, Outcome, PageKind, Read, Reply, Request, Ticket};
use technocore_chat::storage::{Load, Loaded};

use super::threads::Reading;
use super::{DEFAULTS, World};
use crate::model::Tick;
use crate::operation::{Answer, Operation, all_keys};

pub struct Pending {
    pub operation: Operation,
    /// The reply to the first of two requests, for an export or a listing of keys.
    first_part: Option<Reply>,
}

fn ticket(serial: Tick) -> Ticket {
    Ticket {
        core: 0,
        slot: 0,
        serial,
    }
}

impl World {
    pub fn send(&mut self, operation: Operation) {
        if self.is_down() {
            return;
        }
        let sent = self.model.begin(&operation);
        let owner = self.owner(&operation.home());
        self.trace(format_args!(
            "request {sent} to core {owner}: {operation:?}"
        ));
        self.process.cores[owner]
            .shard
            .submit(ticket(sent), operation.to_request(), self.now);
        self.pending.insert(
            sent,
            Pending {
                operation,
                first_part: None,
            },
        );
        self.empty_outbox(owner);
    }

    /// Sends one request and waits for its answer, which the model has checked too.
    pub fn ask(&mut self, operation: Operation) -> Answer {
        self.run_until_quiet();
        self.last_answer = None;
        self.send(operation);
        self.run_until_quiet();
        self.last_answer
            .take()
            .expect("a request was never answered")
    }

    /// What the long polls held on this room are waiting for.
    pub fn wait_on(&self, room: Name) -> Option<Read> {
        self.pending
            .values()
            .find_map(|pending| match pending.operation {
                Operation::Wait(read) if read.room == room => Some(read),
                _ => None,
            })
    }

    pub fn cancel_waits(&mut self, room: Name) {
        let owner = self.owner(&room);
        self.pending.retain(|sent, pending| {
            let waits_here =
                matches!(pending.operation, Operation::Wait(read) if read.room == room);
            if waits_here {
                self.process.cores[owner]
                    .shard
                    .cancel_wait(&room, ticket(*sent));
            }
            !waits_here
        });
    }

    pub(super) fn may_squeeze(&self) -> bool {
        self.model.settings.max_total_room_bytes < DEFAULTS.max_total_room_bytes
    }

    /// Returns whether it held anything.
    pub(super) fn empty_outbox(&mut self, index: usize) -> bool {
        let core = &mut self.process.cores[index];
        if let Some(checkpoint) = core.absorbing.take_if(|_| core.shard.is_up_to_date()) {
            self.model
                .absorbed(checkpoint, |name| self.process.shared.owner(name) == index);
        }
        let outbox = std::mem::take(&mut core.shard.outbox);
        let had_any = !outbox.loads.is_empty() || !outbox.replies.is_empty();
        core.readings
            .extend(outbox.loads.into_iter().map(|(id, load)| Reading {
                id,
                load,
                result: None,
            }));
        if !outbox.replies.is_empty() {
            self.note_causes(index);
        }
        for (ticket, outcome) in outbox.replies {
            self.receive(index, ticket.serial, outcome);
        }
        self.note_causes(index);
        had_any
    }

    fn note_causes(&mut self, index: usize) {
        let caps = &self.process.shared.caps;
        // A claim needs two notes at once.
        let notes_are_full = caps.notes.used() + 2 > caps.notes.max
            || RoomNote::ALL
                .iter()
                .any(|kind| caps.room_notes(*kind).is_spent());
        let causes = [
            (Kind::RoomLimit, caps.rooms.is_spent()),
            (Kind::NoteLimit, notes_are_full),
            (Kind::StorageFull, self.may_squeeze()),
            (Kind::CannotRead, self.is_damaged),
            (Kind::CannotStore, self.process.cores[index].is_full),
        ];
        for (kind, _) in causes.into_iter().filter(|(_, holds)| *holds) {
            self.model.excuse(kind);
        }
    }

    fn receive(&mut self, index: usize, sent: Tick, outcome: Outcome) {
        // A long poll may be answered just as it is cancelled.
        let Some(Pending {
            mut operation,
            first_part,
        }) = self.pending.remove(&sent)
        else {
            return;
        };
        let answers = match (first_part, outcome) {
            (None, Ok(reply)) if let Some(load) = second_part(&operation, &reply) => {
                self.pending.insert(
                    sent,
                    Pending {
                        operation,
                        first_part: Some(reply),
                    },
                );
                return self.process.cores[index].shard.submit(
                    ticket(sent),
                    Request::Fetch(load.into()),
                    self.now,
                );
            }
            (None, Ok(Reply::Export(export))) => vec![(operation, exported(Vec::new(), &export))],
            (Some(Reply::Export(export)), Ok(Reply::Fetched(ref loaded)))
                if let Loaded::Bytes(saved) = &**loaded =>
            {
                vec![(operation, exported(saved.clone(), &export))]
            }
            (Some(Reply::UnsavedKeys(unsaved)), Ok(Reply::Fetched(ref loaded)))
                if let Loaded::Keys(saved) = &**loaded =>
            {
                self.answer_for_each_key(operation.home().into(), saved, &unsaved)
            }
            (_, Ok(Reply::Rooms(list))) => {
                assert!(
                    list.rooms
                        .iter()
                        .all(|(name, _)| self.model.names.contains_key(name))
                );
                let listed = |name| {
                    list.rooms
                        .iter()
                        .find(|(listed, _)| listed == name)
                        .map(|(_, at)| *at)
                };
                let names = self
                    .model
                    .names
                    .keys()
                    .filter(|name| self.owner(name) == index);
                names
                    .map(|name| (Operation::ListRooms(*name), Answer::Listed(listed(name))))
                    .collect()
            }
            (_, outcome) => {
                if let (Operation::Wait(read), Ok(Reply::Page(page))) = (&mut operation, &outcome) {
                    assert!(page.count > 0, "a long poll was woken for nothing");
                    // A cursor above the head was lowered when the request arrived.
                    read.cursor = page.position.cursor;
                    self.count("long poll answered");
                }
                vec![(operation, outcome.into())]
            }
        };
        for (operation, answer) in answers {
            self.trace(format_args!("answer {sent}: {answer:?}"));
            self.model.answered(
                &operation,
                sent,
                &answer,
                self.process.cores[index].committed,
            );
            match &answer {
                Answer::Refused(kind, _) => self.count(&format!("{kind:?}")),
                Answer::Page(page) if page.kind == PageKind::AlreadyStored => {
                    self.count("retry recognised")
                }
                _ => self.count("answer"),
            }
            self.last_answer = Some(answer);
        }
    }

    fn answer_for_each_key(
        &self,
        ns: Namespace,
        saved: &[Name],
        unsaved: &[(Name, bool)],
    ) -> Vec<(Operation, Answer)> {
        let mut shown: BTreeSet<_> = saved.iter().copied().collect();
        for (key, exists) in unsaved {
            _ = if *exists {
                shown.insert(*key)
            } else {
                shown.remove(key)
            };
        }
        let ever_held = self.model.names[&ns.home()]
            .revisions
            .iter()
            .flat_map(|revision| revision.state.notes.keys());
        let keys: BTreeSet<_> = ever_held
            .map(|id| id.key)
            .chain(shown.iter().copied())
            .collect();
        keys.into_iter()
            .map(|key| {
                (
                    Operation::ListKeys(NoteId { ns, key }),
                    Answer::Found(shown.contains(&key)),
                )
            })
            .collect()
    }
}

fn second_part(operation: &Operation, first: &Reply) -> Option<Load> {
    match first {
        Reply::Export(export) => export
            .saved
            .clone()
            .map(|(file, offsets)| Load::Bytes { file, offsets }),
        Reply::UnsavedKeys(_) => Some(Load::Keys(all_keys(operation.home().into()))),
        _ => None,
    }
}

fn exported(mut bytes: Vec<u8>, export: &Export) -> Answer {
    bytes.extend(
        export
            .unsaved
            .iter()
            .flat_map(|line| [line.json(), b"\n"])
            .flatten(),
    );
    Answer::Export {
        generation: export.generation,
        lines: String::from_utf8_lossy(&bytes).into_owned(),
    }
}
