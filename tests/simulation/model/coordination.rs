//! The rules for taking tasks and reserving paths. Each reads the whole namespace, with no index.

use technocore_chat::config::limits::BLOCKED_TASKS_SHOWN;
use technocore_chat::protocol::coordination::Obstacle;
use technocore_chat::protocol::refusal::Kind;
use technocore_chat::protocol::{Name, NoteId, Timestamp};
use technocore_chat::shard::{HeldTask, Taken};

use super::rules::View;
use super::{Change, State};
use crate::operation::{Answer, SetNote, Take};

/// The tasks under a take's prefix, each kind in key order.
#[derive(Default)]
pub(super) struct Tasks {
    own: Vec<Name>,
    ready: Vec<Name>,
    held: usize,
    blocked: Vec<(Name, Obstacle)>,
}

impl Tasks {
    pub fn sort(state: &State, take: &Take, now: Timestamp) -> Self {
        let value = |key: &str| {
            let note = state.current(&take.id(key), now);
            note.map(|note| &*note.value)
        };
        let starts_with =
            |key: &str, word| value(key).and_then(|v| v.split(' ').next()) == Some(word);
        let mut tasks = Self::default();
        for id in state.notes.keys() {
            let key = id.key.as_str();
            if !id.key.is_listed() || !key.starts_with(take.prefix) || !starts_with(key, "todo") {
                continue;
            }
            if let Some(holder) = value(&format!("{key}-held")) {
                tasks.held += 1;
                tasks.own.extend((holder == take.nick).then_some(id.key));
                continue;
            }
            let words = value(key).expect("it is a task").split(' ');
            let needs = words.filter_map(|word| word.strip_prefix("needs:"));
            let needs = needs.flat_map(|list| list.split(','));
            let unmet = needs.filter(|need| !starts_with(need, "done"));
            let unmet: Vec<_> = unmet.map(str::to_owned).collect();
            if unmet.is_empty() {
                tasks.ready.push(id.key);
            } else {
                tasks.blocked.push((id.key, Obstacle::Needs(unmet)));
            }
        }
        tasks
    }

    pub fn next(&self) -> Option<Name> {
        self.own.first().or(self.ready.first()).copied()
    }
}

impl View<'_> {
    pub(super) fn take(&self, take: &Take, changes: &mut Vec<Change>) -> Result<Answer, Answer> {
        let mut tasks = Tasks::sort(self.state, take, self.now);
        let mut taken = Taken {
            held: tasks.held,
            blocked: tasks.blocked.len(),
            ..Taken::default()
        };
        let Some(key) = tasks.next() else {
            tasks.blocked.truncate(BLOCKED_TASKS_SHOWN);
            taken.obstacles = tasks.blocked;
            return Ok(Answer::Taken(taken.into()));
        };
        let task = take.id(key.as_str());
        let hold = take.id(&format!("{key}-held"));
        self.check_thawed(task)?;
        self.check_thawed(hold)?;
        self.check_slot(hold)?;

        let held_until = self.now.plus(take.ttl);
        self.write(hold, take.nick, Some(held_until), None, changes);
        let mut note = self.state.notes[&task].clone();
        if tasks.own.is_empty() {
            self.write(task, &note.value, note.expires_at, None, changes);
            let Some(Change::SetNote(_, rewritten)) = changes.last() else {
                unreachable!("a write sets a note")
            };
            note = rewritten.clone();
            taken.held += 1;
        }
        taken.task = Some(HeldTask {
            key,
            note,
            held_until,
        });
        Ok(Answer::Taken(taken.into()))
    }

    pub(super) fn reserve(
        &self,
        set: &SetNote,
        changes: &mut Vec<Change>,
    ) -> Result<Answer, Answer> {
        self.check_thawed(set.id)?;
        let is_rival = |id: &&NoteId| **id != set.id && id.key.is_listed();
        let rivals = self.state.notes.keys().filter(is_rival);
        let rivals = rivals.filter_map(|id| self.state.current(id, self.now));
        for reserved in rivals.flat_map(|note| note.value.split(' ')) {
            if set.value.split(' ').any(|wanted| overlap(wanted, reserved)) {
                return Err(Kind::PathsOverlap.into());
            }
        }
        self.set_note(set, changes)
    }
}

/// The workload spells its paths plainly.
fn overlap(one: &str, other: &str) -> bool {
    let mut parts = one.split('/').zip(other.split('/'));
    parts.all(|(one, other)| one == other)
}
