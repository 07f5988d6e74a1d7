//! Making and lifting the operator's rules, such as bans.

use crate::config::limits::RULE_BYTES_MAX;
use crate::coordinator::Target;
use crate::protocol::{Name, NoteId, RoomNote};
use crate::shard::call::{CallAnswer, Planned};
use crate::shard::view::View;
use crate::shard::{Call, Subject};
use crate::storage::journal::{Entry, RuleKind};

/// The core that owns `Name::SERVER` runs this. All cores follow the rule by the time it is answered.
#[derive(Clone)]
pub struct SetRule {
    pub kind: RuleKind,
    pub subject: String,
    /// A JSON object, or `None` to lift the rule.
    pub terms: Option<String>,
}

impl Call for SetRule {
    type Reply = ();

    fn subject(&self) -> Option<Subject> {
        None
    }

    fn run(&self, view: View<'_>) -> Planned<CallAnswer<()>> {
        let terms = self.terms.as_deref();
        let bytes = self.subject.len() + terms.map_or(0, str::len);
        assert!(
            bytes <= RULE_BYTES_MAX,
            "a rule is made of parsed, bounded parts"
        );
        // A flood may be what has filled the disk, so a ban must be possible on a full one.
        let space = view.space_for_rule()?;
        view.stage(space).write(&Entry::SetRule {
            kind: self.kind,
            subject: &self.subject,
            terms,
        });
        Ok(().into())
    }
}

/// Asks whether anything is stored under a target, which tells a real name from a mistyped one.
#[derive(Clone)]
pub struct TargetExists(pub Target);

impl TargetExists {
    /// The name whose owning core must run this.
    pub fn home(&self) -> Name {
        self.subject()
            .map_or(Name::SERVER, |subject| subject.home())
    }
}

impl Call for TargetExists {
    type Reply = bool;

    fn subject(&self) -> Option<Subject> {
        match self.0 {
            Target::NewRooms => None,
            Target::Room(room) => Some(Subject::Room(room)),
            // A namespace's size is loaded along with any of its notes.
            Target::Namespace(ns) => Some(Subject::Note(NoteId {
                ns,
                key: Name::SERVER,
            })),
            Target::Note(id) => Some(Subject::Note(id)),
        }
    }

    fn run(&self, mut view: View<'_>) -> Planned<CallAnswer<bool>> {
        let exists = match (self.0, self.subject()) {
            (Target::Room(room), _) => {
                // A room is claimed, and may be given a topic, before its first message.
                view.is_known_room(&room)?
                    || view
                        .latest_note(&RoomNote::Owner.id(room))?
                        .present()
                        .is_some()
                    || view
                        .latest_note(&RoomNote::Topic.id(room))?
                        .present()
                        .is_some()
            }
            (Target::Note(id), _) => view.latest_note_to_delete(&id)?.present().is_some(),
            (_, Some(Subject::Note(id))) => view.latest_namespace_size(&id)? != Some(0),
            _ => true,
        };
        Ok(exists.into())
    }
}
