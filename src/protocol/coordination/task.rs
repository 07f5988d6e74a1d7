//! Tasks. A task is a listed note whose value starts with the word `todo`. It waits for the notes
//! that its `needs:` word names, and is held while the note `<key>-held` exists.

use crate::config::limits::{NAME_BYTES_MAX, TASK_NEEDS_BYTES_MAX};
use crate::protocol::{Name, is_swept};

const HOLD_SUFFIX: &str = "-held";
/// A longer key leaves no room for the suffix of its hold.
pub const TASK_KEY_BYTES_MAX: usize = NAME_BYTES_MAX - HOLD_SUFFIX.len();
const NEEDS_MARK: &str = "needs:";

/// What the first word of a note's value says.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TaskState {
    Todo,
    Done,
}

impl TaskState {
    /// The word may be in any case, and punctuation may follow it, as in `TODO: …`.
    pub fn of(value: &str) -> Option<Self> {
        let value = value.trim_start_matches(is_separator);
        let (word, rest) = value.split_at_checked("todo".len())?;
        if rest.starts_with(|c: char| c.is_alphanumeric() || matches!(c, '_' | '-')) {
            None
        } else if word.eq_ignore_ascii_case("todo") {
            Some(Self::Todo)
        } else if word.eq_ignore_ascii_case("done") {
            Some(Self::Done)
        } else {
            None
        }
    }

    /// Returns a task's value with `done` in place of its first word, or `None` if it is no task.
    pub fn finished(value: &str) -> Option<String> {
        let task = value.trim_start_matches(is_separator);
        (Self::of(task) == Some(Self::Todo)).then(|| format!("done{}", &task["todo".len()..]))
    }
}

fn is_separator(c: char) -> bool {
    c.is_whitespace() || is_swept(c)
}

/// What a task needs, as its writer spelt it, with commas between. A need that is no key is never met.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Needs(Box<str>);

impl Needs {
    /// Gathers the value's `needs:` words.
    pub fn of(value: &str) -> Result<Self, Obstacle> {
        let mut list = String::new();
        for colon in memchr::memchr_iter(b':', value.as_bytes()) {
            let (start, rest) = value.split_at(colon + 1);
            let before_mark = start.strip_suffix(NEEDS_MARK);
            if !before_mark.is_some_and(|text| text.ends_with(is_separator)) {
                continue;
            }
            let word = rest.split(is_separator).next().unwrap_or_default();
            list.push_str(word.trim_end_matches(['.', ';']));
            list.push(',');
            if list.len() > TASK_NEEDS_BYTES_MAX {
                return Err(Obstacle::TooManyNeeds);
            }
        }
        Ok(Self(list.into()))
    }

    pub fn iter(&self) -> impl Iterator<Item = &str> {
        self.0.split(',').filter(|need| !need.is_empty())
    }

    pub fn bytes(&self) -> usize {
        self.0.len()
    }
}

/// Why a task is blocked.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Obstacle {
    /// These are the first of its needs that are not done.
    Needs(Vec<String>),
    TooManyNeeds,
    /// Its key cannot have a hold.
    UnusableKey,
    /// Its note is damaged, and so may be no task at all.
    Unreadable,
}

/// The key of the task's hold. There is none if it would be too long, or unlisted as `p-held` is.
pub fn hold_key(task: &Name) -> Option<Name> {
    task.with_suffix(HOLD_SUFFIX).filter(Name::is_listed)
}

/// The key of the task that a note of this key holds.
pub fn task_of_hold(key: &Name) -> Option<Name> {
    Name::parse(key.as_str().strip_suffix(HOLD_SUFFIX)?.as_bytes())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_whole_first_word_counts() {
        for value in ["todo", "todo it", "TODO: it", "\u{feff}\n todo\nit"] {
            assert_eq!(TaskState::of(value), Some(TaskState::Todo), "{value}");
        }
        for value in ["done", "Done.", "done by bob"] {
            assert_eq!(TaskState::of(value), Some(TaskState::Done), "{value}");
        }
        for value in ["todos", "todo-list", "not done", "done2", "tod", "abcé"] {
            assert_eq!(TaskState::of(value), None, "{value}");
        }
    }

    #[test]
    fn needs_come_from_every_word_that_starts_with_the_mark() {
        let needs = Needs::of("todo needs:a,b, it\nneeds:C. unneeds:x needs: y").unwrap();
        assert_eq!(Vec::from_iter(needs.iter()), ["a", "b", "C"]);
        let long = format!("todo needs:{}", "a,".repeat(TASK_NEEDS_BYTES_MAX));
        assert_eq!(Needs::of(&long), Err(Obstacle::TooManyNeeds));
    }

    #[test]
    fn a_hold_needs_a_listed_key() {
        let hold = |task: &str| hold_key(&Name::constant(task));
        assert_eq!(
            task_of_hold(&hold("t7").unwrap()),
            Some(Name::constant("t7"))
        );
        assert!(hold(&"x".repeat(43)).is_some());
        assert_eq!(hold(&"x".repeat(44)), None);
        assert_eq!(hold("p"), None);
    }
}
