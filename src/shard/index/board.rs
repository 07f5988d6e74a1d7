//! A namespace's tasks, sorted into those that are ready, held and blocked.
//!
//! A blocked task waits on the first of its needs that is not done, and is judged again when that
//! one is. So finishing a task costs only as much as the tasks that were waiting on it.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound::{Excluded, Included, Unbounded};

use super::{KeyContent, TREE_KEY_BYTES};
use crate::config::limits::{NAME_BYTES_MAX, NEEDS_SHOWN};
use crate::protocol::Name;
use crate::protocol::coordination::{Needs, Obstacle, TaskState, hold_key, task_of_hold};

/// About how many lookups it takes to move a task from one set to another.
pub(super) const LOOKUPS_A_TASK: usize = 8;
/// No name sorts before this one.
const FIRST_NAME: Name = Name::constant("0");

#[derive(Clone, Copy, PartialEq, Eq)]
enum TaskStatus {
    Ready,
    /// The hold's value is this nick, unless it is no nick.
    Held(Option<Name>),
    /// The task waits on this note, unless no note could unblock it.
    Blocked(Option<Name>),
}

struct Task {
    needs: Result<Needs, Obstacle>,
    status: TaskStatus,
}

/// The keys that start with a prefix, or with none all keys.
#[derive(Clone, Copy, Debug, Default)]
pub struct TaskRange(pub Option<Name>);

impl TaskRange {
    fn within(self, keys: &BTreeSet<Name>) -> impl Iterator<Item = &Name> {
        let Some(prefix) = self.0 else {
            return keys.range::<Name, _>(..);
        };
        let end = format!("{prefix}~");
        keys.range::<str, _>((Included(prefix.as_str()), Excluded(end.as_str())))
    }

    /// Returns `None` if it would have to count past `count_max`.
    fn count(self, keys: &BTreeSet<Name>, count_max: usize) -> Option<usize> {
        if self.0.is_none() {
            return Some(keys.len());
        }
        let count = self.within(keys).take(count_max + 1).count();
        (count <= count_max).then_some(count)
    }
}

#[derive(Default)]
pub struct Board {
    tasks: BTreeMap<Name, Task>,
    /// The notes that are done, each with whether a task has counted on that.
    done: BTreeMap<Name, bool>,
    /// Each hold's nick, by the key that it holds, be that a task or not.
    holds: BTreeMap<Name, Option<Name>>,

    ready: BTreeSet<Name>,
    held: BTreeSet<Name>,
    blocked: BTreeSet<Name>,
    /// Each held task after its holder.
    by_holder: BTreeSet<(Name, Name)>,
    /// Each blocked task after the need that it waits on.
    by_need: BTreeSet<(Name, Name)>,

    /// The needs that are now done, and whose tasks have still to be judged again.
    met_needs: BTreeSet<Name>,
    /// A need is no longer done, so every task from this key on has still to be judged again.
    doubted_from: Option<Name>,
    has_news: bool,
    needs_bytes: usize,
}

/// These answer a take, once `judge_next` has nothing left to do.
impl Board {
    pub fn ready(&self, range: TaskRange) -> impl Iterator<Item = &Name> {
        range.within(&self.ready)
    }

    /// The first task in the range that `nick` holds.
    pub fn held_by(&self, nick: &Name, range: TaskRange) -> Option<Name> {
        let prefix = range.0.as_ref().map_or("", Name::as_str);
        let start = (*nick, range.0.unwrap_or(FIRST_NAME));
        let (holder, key) = self.by_holder.range(start..).next()?;
        (holder == nick && key.as_str().starts_with(prefix)).then_some(*key)
    }

    /// How many tasks are held and how many blocked, unless that takes counting past `count_max`.
    pub fn count_unavailable(&self, range: TaskRange, count_max: usize) -> Option<(usize, usize)> {
        let held = range.count(&self.held, count_max)?;
        let blocked = range.count(&self.blocked, count_max)?;
        Some((held, blocked))
    }

    pub fn has_unavailable(&self, range: TaskRange) -> bool {
        let mut keys = range.within(&self.held).chain(range.within(&self.blocked));
        keys.next().is_some()
    }

    pub fn blocked(&self, range: TaskRange) -> impl Iterator<Item = (Name, Obstacle)> {
        range
            .within(&self.blocked)
            .map(|key| (*key, self.obstacle(key)))
    }

    fn obstacle(&self, key: &Name) -> Obstacle {
        let needs = match &self.tasks[key].needs {
            Ok(needs) => needs,
            Err(obstacle) => return obstacle.clone(),
        };
        let unmet = needs.iter().filter(|need| !self.done.contains_key(*need));
        // A misspelt need can be any text, of which one character more than a key is enough to show.
        let shown = unmet.map(|need| need.chars().take(NAME_BYTES_MAX + 1).collect());
        Obstacle::Needs(shown.take(NEEDS_SHOWN).collect())
    }
}

/// These keep the board up to date.
impl Board {
    pub(super) fn set(&mut self, key: &Name, content: KeyContent<'_>) {
        let state = match content {
            KeyContent::Note(note) => TaskState::of(&note.value),
            KeyContent::Nothing | KeyContent::Damaged(_) => None,
        };
        self.set_done(key, state == Some(TaskState::Done));

        let held_task = task_of_hold(key);
        let needs = match content {
            KeyContent::Note(note) if state == Some(TaskState::Todo) => match hold_key(key) {
                Some(_) => Some(Needs::of(&note.value)),
                None => Some(Err(Obstacle::UnusableKey)),
            },
            KeyContent::Damaged(_) if held_task.is_none() => Some(Err(Obstacle::Unreadable)),
            KeyContent::Note(_) | KeyContent::Damaged(_) | KeyContent::Nothing => None,
        };
        self.set_task(key, needs);

        if let Some(task) = held_task {
            match content {
                KeyContent::Nothing => self.holds.remove(&task),
                KeyContent::Damaged(_) => self.holds.insert(task, None),
                KeyContent::Note(note) => self
                    .holds
                    .insert(task, Name::parse(note.value.trim().as_bytes())),
            };
            self.judge_again(&task);
        }
    }

    fn set_done(&mut self, key: &Name, is_done: bool) {
        if !is_done {
            self.met_needs.remove(key);
            if self.done.remove(key) == Some(true) {
                self.doubted_from = Some(FIRST_NAME);
                self.has_news = true;
            }
            return;
        }
        self.done.entry(*key).or_insert(false);
        if self.first_waiting_on(key).is_some() {
            self.met_needs.insert(*key);
            self.has_news = true;
        }
    }

    fn set_task(&mut self, key: &Name, needs: Option<Result<Needs, Obstacle>>) {
        if self.tasks.get(key).map(|task| &task.needs) == needs.as_ref() {
            return;
        }
        if let Some(old) = self.tasks.remove(key) {
            self.needs_bytes -= old.needs.as_ref().map_or(0, Needs::bytes);
            self.unfile(key, old.status);
        }
        if let Some(needs) = needs {
            self.needs_bytes += needs.as_ref().map_or(0, Needs::bytes);
            let status = judge(&needs, self.holds.get(key), &mut self.done);
            self.tasks.insert(*key, Task { needs, status });
            self.file(key, status);
        }
    }

    /// Judges one task that is in doubt, if there is any. Returns about how many lookups that took.
    pub(super) fn judge_next(&mut self) -> Option<usize> {
        if let Some(need) = self.met_needs.first().copied() {
            let Some(key) = self.first_waiting_on(&need) else {
                self.met_needs.remove(&need);
                return Some(1);
            };
            return Some(self.judge_again(&key));
        }
        let key = self.doubted_from?;
        let next = self
            .tasks
            .range::<Name, _>((Excluded(key), Unbounded))
            .next();
        self.doubted_from = next.map(|(next, _)| *next);
        Some(self.judge_again(&key))
    }

    /// Returns about how many lookups it took.
    fn judge_again(&mut self, key: &Name) -> usize {
        let Some(task) = self.tasks.get_mut(key) else {
            return 1;
        };
        let status = judge(&task.needs, self.holds.get(key), &mut self.done);
        let need_count = task.needs.as_ref().map_or(0, |needs| needs.iter().count());
        let old_status = std::mem::replace(&mut task.status, status);
        if old_status != status {
            self.unfile(key, old_status);
            self.file(key, status);
        }
        LOOKUPS_A_TASK + need_count
    }

    fn first_waiting_on(&self, need: &Name) -> Option<Name> {
        let (first_need, key) = self.by_need.range((*need, FIRST_NAME)..).next()?;
        (first_need == need).then_some(*key)
    }

    fn file(&mut self, key: &Name, status: TaskStatus) {
        self.has_news = true;
        match status {
            TaskStatus::Ready => _ = self.ready.insert(*key),
            TaskStatus::Held(holder) => {
                self.held.insert(*key);
                self.by_holder.extend(holder.map(|holder| (holder, *key)));
            }
            TaskStatus::Blocked(need) => {
                self.blocked.insert(*key);
                self.by_need.extend(need.map(|need| (need, *key)));
            }
        }
    }

    fn unfile(&mut self, key: &Name, status: TaskStatus) {
        self.has_news = true;
        match status {
            TaskStatus::Ready => _ = self.ready.remove(key),
            TaskStatus::Held(holder) => {
                self.held.remove(key);
                if let Some(holder) = holder {
                    self.by_holder.remove(&(holder, *key));
                }
            }
            TaskStatus::Blocked(need) => {
                self.blocked.remove(key);
                if let Some(need) = need {
                    self.by_need.remove(&(need, *key));
                }
            }
        }
    }

    /// Whether any task's status may have changed since this was last asked.
    pub(super) fn take_news(&mut self) -> bool {
        std::mem::take(&mut self.has_news)
    }

    pub(super) fn bytes(&self) -> usize {
        let pairs = self.holds.len() + self.by_holder.len() + self.by_need.len();
        let keys = 4 * self.tasks.len() + self.done.len() + 2 * pairs;
        keys * TREE_KEY_BYTES + self.needs_bytes
    }
}

/// Also marks each need that it finds done as counted on.
fn judge(
    needs: &Result<Needs, Obstacle>,
    hold: Option<&Option<Name>>,
    done: &mut BTreeMap<Name, bool>,
) -> TaskStatus {
    let needs = match (needs, hold) {
        (Err(Obstacle::Unreadable), _) | (Err(_), None) => return TaskStatus::Blocked(None),
        (_, Some(holder)) => return TaskStatus::Held(*holder),
        (Ok(needs), None) => needs,
    };
    for need in needs.iter() {
        match done.get_mut(need) {
            Some(is_counted_on) => *is_counted_on = true,
            None => return TaskStatus::Blocked(Name::parse(need.as_bytes())),
        }
    }
    TaskStatus::Ready
}
