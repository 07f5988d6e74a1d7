//! Reservations. Under `if_free`, a note's value is a list of paths that no other note may overlap.

use std::borrow::Borrow;
use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use unicode_normalization::UnicodeNormalization;

use crate::config::limits::{PATH_BYTES_MAX, PATH_LIST_BYTES_MAX, RESERVED_PATHS_MAX};
use crate::protocol::{Name, Refusal, Rev, SweptText};

/// A path in its one spelling, with a `/` after each part. So one path is another, or a folder above
/// it, exactly if the other starts with it. The folder above all is empty.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ReservedPath(Box<str>);

/// A path that is wanted, and one that another note has.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Overlap {
    pub wanted: String,
    pub reserved: String,
    /// The key of that note.
    pub key: Name,
    pub rev: Rev,
}

impl ReservedPath {
    /// The paths that a write asks for.
    pub fn wanted(value: &str, has_lines: bool) -> Result<Vec<Self>, Refusal> {
        Self::list(value, has_lines).ok_or_else(Refusal::not_a_path_list)
    }

    /// The paths that a stored note has, or `None` if it is too large to be a list of paths.
    ///
    /// A note does not record whether it was written with `lines=1`. So a single line with spaces
    /// may be one path or several, and counts as both.
    pub fn stored(value: &str) -> Option<Vec<Self>> {
        let by_lines = Self::list(value, true);
        if value.contains(['\n', '\r']) {
            return by_lines;
        }
        let by_words = Self::list(value, false);
        if by_lines.is_none() && by_words.is_none() {
            return None;
        }
        Some(by_lines.into_iter().chain(by_words).flatten().collect())
    }

    fn list(value: &str, has_lines: bool) -> Option<Vec<Self>> {
        if value.len() > PATH_LIST_BYTES_MAX {
            return None;
        }
        let separates = |c: char| matches!(c, '\n' | '\r') || (c == ' ' && !has_lines);
        let mut paths = Vec::new();
        for item in value.split(separates) {
            let item = SweptText::sweep(item.into());
            if item.is_empty() {
                continue;
            }
            if item.len() > PATH_BYTES_MAX || paths.len() == RESERVED_PATHS_MAX {
                return None;
            }
            paths.push(Self::normalize(&item));
        }
        Some(paths)
    }

    fn normalize(given: &str) -> Self {
        let mut parts = Vec::new();
        for part in given.split(['/', '\\']) {
            match part {
                "" | "." => {}
                ".." if parts.last().is_some_and(|last| *last != "..") => _ = parts.pop(),
                _ if part.contains(['*', '?', '[', '{']) => break,
                _ => parts.push(part),
            }
        }
        let path: String = parts.into_iter().flat_map(|part| [part, "/"]).collect();
        if path.is_ascii() {
            return Self(path.into());
        }
        // macOS may spell an accent as a code point of its own.
        Self(path.nfc().collect())
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Each folder above this path, spelt as `as_str` does, from the top.
    pub fn folders(&self) -> impl Iterator<Item = &str> {
        let ends = self.0.match_indices('/').map(|(slash, _)| slash + 1);
        let ends = std::iter::once(0).chain(ends);
        ends.filter(|end| *end < self.0.len())
            .map(|end| &self.0[..end])
    }
}

impl Borrow<str> for ReservedPath {
    fn borrow(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for ReservedPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0.strip_suffix('/').unwrap_or("."))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn spelt(paths: Vec<ReservedPath>) -> Vec<String> {
        paths.iter().map(ToString::to_string).collect()
    }

    #[test]
    fn a_path_has_one_spelling() {
        for (given, expected) in [
            ("./src//net/", "src/net"),
            (r".\src\a.rs", "src/a.rs"),
            ("src/net/../a.rs", "src/a.rs"),
            ("../../a", "../../a"),
            ("src/**/*.rs", "src"),
            ("src/a?.rs", "src"),
            ("*.md", "."),
            ("re\u{301}sume\u{301}", "résumé"),
        ] {
            assert_eq!(
                spelt(ReservedPath::wanted(given, false).unwrap()),
                [expected]
            );
        }
        let path = ReservedPath::normalize("a/b/c");
        assert_eq!(Vec::from_iter(path.folders()), ["", "a/", "a/b/"]);
    }

    #[test]
    fn lines_keep_the_spaces_in_a_path() {
        let listed = ReservedPath::wanted("\u{feff}my docs/a\r\n\r\nb\n", true);
        assert_eq!(spelt(listed.unwrap()), ["my docs/a", "b"]);
        assert_eq!(
            spelt(ReservedPath::stored("my docs/a\n").unwrap()),
            ["my docs/a"]
        );
        let both = ReservedPath::stored("my docs/a").unwrap();
        assert_eq!(spelt(both), ["my docs/a", "my", "docs/a"]);
    }

    #[test]
    fn a_list_is_bounded() {
        assert!(ReservedPath::wanted(&"a ".repeat(RESERVED_PATHS_MAX), false).is_ok());
        assert!(ReservedPath::wanted(&"a ".repeat(RESERVED_PATHS_MAX + 1), false).is_err());
        assert!(ReservedPath::wanted(&"a".repeat(PATH_BYTES_MAX + 1), false).is_err());
        assert_eq!(ReservedPath::stored(&"word ".repeat(300)), None);
    }
}
