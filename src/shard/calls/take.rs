//! Taking the next task of a namespace, or renewing the hold on the one that a nick has.

use std::sync::Arc;
use std::time::Duration;

use super::note_writes::{NoteWrite, reserve_notes};
use crate::config::limits::{BLOCKED_TASKS_SHOWN, TASKS_COUNTED_MAX, TASKS_LOADED_AHEAD};
use crate::coordinator::{Client, Grant, Reservation};
use crate::protocol::coordination::{Obstacle, hold_key};
use crate::protocol::{Name, Namespace, Note, NoteId, Policy, Refusal, Timestamp};
use crate::shard::call::{CallAnswer, Planned};
use crate::shard::index::TaskRange;
use crate::shard::view::View;
use crate::shard::{Call, Subject};

#[derive(Clone, Debug)]
pub struct Take {
    ns: Namespace,
    nick: Name,
    range: TaskRange,
    ttl: Duration,
    /// This client pays a write, at the moment at which the call takes or renews.
    payer: Arc<Client>,
    /// Whether this call, as a long poll, has so far seen a task that was held or blocked.
    has_seen_tasks: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Taken {
    pub task: Option<HeldTask>,
    /// This counts the task that was taken too.
    pub held: usize,
    pub blocked: usize,
    /// With no task, the first few that are blocked.
    pub obstacles: Vec<(Name, Obstacle)>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HeldTask {
    pub key: Name,
    pub note: Note,
    pub held_until: Timestamp,
}

impl Take {
    /// Only the keys that start with `prefix` count.
    pub fn new(
        ns: Namespace,
        nick: Name,
        prefix: Option<Name>,
        ttl: Duration,
        payer: Arc<Client>,
    ) -> Self {
        assert_eq!(ns.policy(), Policy::Open, "the caller checks who may write");
        Self {
            ns,
            nick,
            range: TaskRange(prefix),
            ttl,
            payer,
            has_seen_tasks: false,
        }
    }

    fn id(&self, key: Name) -> NoteId {
        NoteId { ns: self.ns, key }
    }

    /// Makes sure that the task and its hold are cached and whole.
    fn load(&self, view: &mut View<'_>, keys: &[Name; 2]) -> Planned<()> {
        if !view.has_notes(&self.ns, keys) {
            // Every worker wants the same next task, so loading them one by one would be slow.
            let next_tasks = view.latest_board(&self.ns)?.ready(self.range).skip(1);
            let ahead: Vec<_> = next_tasks
                .take(TASKS_LOADED_AHEAD)
                .flat_map(with_hold)
                .collect();
            return Err(view.load_notes(&self.ns, keys, &ahead).into());
        }
        keys.iter()
            .try_for_each(|key| view.check_index_for_damage(&self.id(*key)))
    }

    /// Spends the client's write, and takes a slot under the caps for a hold that is new. It does both or neither.
    fn pay(&self, view: &mut View<'_>, new_hold: Option<NoteId>) -> Planned<()> {
        // A wait is ended only some time after its token has lapsed, and must take nothing meanwhile.
        if let Some(lapse) = self.payer.grant().and_then(Grant::lapse) {
            return Err(Refusal::from(lapse).into());
        }
        let rate = self.payer.rates(&view.shared().rates).write;
        let spent = self.payer.writes.spend(rate, view.now.steady);
        spent.map_err(|wait| Refusal::rate_limited("write", rate.tokens, wait))?;
        reserve_notes(view, new_hold.as_slice()).inspect_err(|_| self.payer.writes.refund(rate))
    }

    /// Writes the hold. Unless that is a renewal, the task also gets a new rev.
    fn hold(
        &self,
        mut view: View<'_>,
        keys: [Name; 2],
        is_renewal: bool,
    ) -> Planned<(HeldTask, Reservation)> {
        let [task_id, hold_id] = keys.map(|key| self.id(key));
        view.check_note_is_thawed(&task_id)?;
        view.check_note_is_thawed(&hold_id)?;
        let stored_task = view.latest_note(&task_id)?;
        let stored_hold = view.latest_note(&hold_id)?;
        let mut note = stored_task
            .present()
            .expect("the index follows the notes")
            .clone();
        let space = view.space_for_value(note.value.len())?;
        // No 503 may follow the write, so the reply's memory is reserved before it.
        let reservation = view
            .shared()
            .budget
            .reserve_page(view.client, note.value.len())?;
        self.pay(
            &mut view,
            stored_hold.present().is_none().then_some(hold_id),
        )?;

        let mut stage = view.stage(space);
        let held_until = stage.now.wall.plus(self.ttl);
        let hold = NoteWrite {
            id: hold_id,
            value: self.nick.as_str(),
            expires_at: Some(held_until),
            nonce: None,
        };
        hold.stage(&mut stage, &stored_hold);
        if !is_renewal {
            let rewrite = NoteWrite {
                id: task_id,
                value: &note.value,
                expires_at: note.expires_at,
                nonce: None,
            };
            // The task's text is still its author's, and not the taker's.
            let written = rewrite.stage_as(note.by.as_deref(), &mut stage, &stored_task);
            note.rev = written.rev;
            note.written_at = written.at;
        }
        Ok((
            HeldTask {
                key: task_id.key,
                note,
                held_until,
            },
            reservation,
        ))
    }
}

fn with_hold(task: &Name) -> [Name; 2] {
    let hold = hold_key(task).expect("a task that can have no hold is blocked");
    [*task, hold]
}

impl Call for Take {
    /// With the memory that the task's value needs in a reply.
    type Reply = (Taken, Reservation);

    fn subject(&self) -> Option<Subject> {
        Some(Subject::Board(self.ns))
    }

    fn run(&self, mut view: View<'_>) -> Planned<CallAnswer<Self::Reply>> {
        view.check_takes_writes()?;
        let may_wait = view.may_wait;
        let board = view.latest_board(&self.ns)?;
        let own = board.held_by(&self.nick, self.range);
        let next = own.or_else(|| board.ready(self.range).next().copied());
        if next.is_none() && may_wait && board.has_unavailable(self.range) {
            // This reply only makes the call wait, and a crowd of workers may be making it in turn.
            let some_held = Taken {
                held: 1,
                ..Taken::default()
            };
            return Ok((some_held, Reservation::default()).into());
        }
        let counts = board.count_unavailable(self.range, TASKS_COUNTED_MAX);
        let (held, blocked) = counts.ok_or_else(Refusal::too_many_tasks)?;
        let mut taken = Taken {
            held,
            blocked,
            ..Taken::default()
        };
        let Some(key) = next else {
            taken
                .obstacles
                .extend(board.blocked(self.range).take(BLOCKED_TASKS_SHOWN));
            return Ok((taken, Reservation::default()).into());
        };

        let keys = with_hold(&key);
        self.load(&mut view, &keys)?;
        taken.held += usize::from(own.is_none());
        let (task, reservation) = self.hold(view, keys, own.is_some())?;
        taken.task = Some(task);
        Ok((taken, reservation).into())
    }

    /// A wait ends with a task, or once the last task that was held or blocked has gone.
    fn finds_nothing_new(&mut self, (taken, _): &Self::Reply) -> bool {
        let has_tasks = taken.held + taken.blocked > 0;
        self.has_seen_tasks |= has_tasks;
        taken.task.is_none() && (has_tasks || !self.has_seen_tasks)
    }
}
