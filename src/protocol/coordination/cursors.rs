//! The cursors of a watch, as a note keeps them: `r=jobs:12,team:40 kv=board:4603599627370496`.

use std::fmt;

use crate::config::limits::{WATCH_NAMESPACES_MAX, WATCH_ROOMS_MAX};
use crate::protocol::{Name, Namespace, Seq};

/// A place in a namespace's changes. It means something only to the process that gave it out, and
/// any other answers it with a reset.
pub type WatchCursor = u64;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Cursors {
    pub rooms: Vec<(Name, Seq)>,
    pub namespaces: Vec<(Namespace, WatchCursor)>,
}

impl Cursors {
    /// Returns `None` if the value holds anything but the cursors of one watch.
    pub fn parse(value: &str) -> Option<Self> {
        let mut cursors = Self::default();
        for word in value.split_whitespace() {
            match word.split_once('=')? {
                ("r", list) => parse_list(list, Name::parse, WATCH_ROOMS_MAX, &mut cursors.rooms)?,
                ("kv", list) => parse_list(
                    list,
                    Namespace::parse,
                    WATCH_NAMESPACES_MAX,
                    &mut cursors.namespaces,
                )?,
                _ => return None,
            }
        }
        let is_watchable = |(ns, _): &(Namespace, _)| ns.policy().room_note().is_none();
        cursors
            .namespaces
            .iter()
            .all(is_watchable)
            .then_some(cursors)
    }

    pub fn room(&self, room: &Name) -> Option<Seq> {
        find(&self.rooms, room)
    }

    pub fn namespace(&self, ns: &Namespace) -> Option<WatchCursor> {
        find(&self.namespaces, ns)
    }

    /// Takes each cursor of `reached` that is new or higher, or that replaces one which is in `void`.
    pub fn advance(&mut self, reached: &Self, void: &Self) {
        advance(&mut self.rooms, &reached.rooms, &void.rooms);
        advance(&mut self.namespaces, &reached.namespaces, &void.namespaces);
    }

    pub fn fit_one_watch(&self) -> bool {
        self.rooms.len() <= WATCH_ROOMS_MAX && self.namespaces.len() <= WATCH_NAMESPACES_MAX
    }
}

fn parse_list<T: PartialEq>(
    list: &str,
    parse_name: fn(&[u8]) -> Option<T>,
    count_max: usize,
    cursors: &mut Vec<(T, u64)>,
) -> Option<()> {
    for item in list.split(',') {
        // A DID has colons of its own.
        let (name, cursor) = item.rsplit_once(':')?;
        let name = parse_name(name.as_bytes())?;
        if cursors.len() == count_max || find(cursors, &name).is_some() {
            return None;
        }
        cursors.push((name, cursor.parse().ok()?));
    }
    Some(())
}

fn find<T: PartialEq>(cursors: &[(T, u64)], name: &T) -> Option<u64> {
    let found = cursors.iter().find(|(other, _)| other == name);
    found.map(|(_, cursor)| *cursor)
}

fn advance<T: PartialEq + Copy>(kept: &mut Vec<(T, u64)>, reached: &[(T, u64)], void: &[(T, u64)]) {
    for &(name, cursor) in reached {
        match kept.iter_mut().find(|(other, _)| *other == name) {
            None => kept.push((name, cursor)),
            Some(old) if old.1 < cursor || void.contains(old) => old.1 = cursor,
            Some(_) => {}
        }
    }
}

impl fmt::Display for Cursors {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, (room, seq)) in self.rooms.iter().enumerate() {
            let opening = if index == 0 { "r=" } else { "," };
            write!(f, "{opening}{room}:{seq}")?;
        }
        if !self.rooms.is_empty() && !self.namespaces.is_empty() {
            f.write_str(" ")?;
        }
        for (index, (ns, cursor)) in self.namespaces.iter().enumerate() {
            let opening = if index == 0 { "kv=" } else { "," };
            write!(f, "{opening}{ns}:{cursor}")?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::protocol::Did;

    #[test]
    fn cursors_come_back_as_they_were_written_and_nothing_else_passes_for_them() {
        let with_did = format!("kv=board:7,{}:9", Did::of([7; 32]));
        for value in ["r=a:0,b:12", "r=a:1 kv=board:7", &with_did] {
            assert_eq!(Cursors::parse(value).unwrap().to_string(), value);
        }
        for value in [
            "a plan",
            "12",
            "a:1",
            "r=a",
            "r=a:x",
            "r=a:1,a:2",
            "r=a:1 more",
            "kv=topic:1",
        ] {
            assert_eq!(Cursors::parse(value), None, "{value}");
        }
    }

    #[test]
    fn a_cursor_falls_only_if_it_is_void() {
        let parse = |value| Cursors::parse(value).unwrap();
        let mut kept = parse("r=rises:1,stays:5,void:9,moved:9,other:3");
        kept.advance(
            &parse("r=rises:2,stays:4,void:1,moved:1 kv=new:7"),
            &parse("r=void:9,moved:8"),
        );
        assert_eq!(
            kept,
            parse("r=rises:2,stays:5,void:1,moved:9,other:3 kv=new:7")
        );
    }
}
