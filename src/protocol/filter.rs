//! A filter picks a room's messages by their text and by their author.

use std::iter::once;
use std::sync::{Arc, LazyLock};

use caseless::Caseless;
use memchr::memmem::Finder;

use super::{Did, Name, Record, Refusal, SweptText};
use crate::config::limits::SEARCH_CHARS_MAX;

/// The case folding of each code point below U+10000 that folds to a single one. A search of text
/// that is not ASCII would otherwise spend most of its time in the library's binary search.
static SIMPLE_FOLDS: LazyLock<Vec<Option<char>>> = LazyLock::new(|| {
    let fold = |code| {
        let mut folded = once(char::from_u32(code)?).default_case_fold();
        let first = folded.next();
        if folded.next().is_none() { first } else { None }
    };
    (0..0x10000).map(fold).collect()
});

/// Cloning one is cheap.
#[derive(Clone, Debug)]
pub struct Filter(Arc<Terms>);

#[derive(Debug)]
struct Terms {
    /// The text to search for, as it was given.
    text: Option<String>,
    author: Option<String>,
    folded_text: Vec<u8>,
    /// Finds the folded text, as JSON spells it, in a folded record.
    text_in_json: Finder<'static>,
}

impl Filter {
    /// Takes the values of `q` and `from`. An empty one is absent, and with neither there is no filter.
    pub fn parse(text: &str, author: &str) -> Result<Option<Self>, Refusal> {
        if text.is_empty() && author.is_empty() {
            return Ok(None);
        }
        if text.chars().count() > SEARCH_CHARS_MAX {
            let problem = format_args!("search for {SEARCH_CHARS_MAX} characters at most.");
            return Err(Refusal::bad_field("q", problem));
        }
        let is_author = Name::parse(author.as_bytes()).is_some() || Did::parse(author).is_some();
        if !author.is_empty() && !is_author {
            let problem = "send a nick, in lower case and without its ~, or a whole did:key. \
                           signers=full shows whole DIDs.";
            return Err(Refusal::bad_field("from", problem));
        }

        // Stored text has been swept, so a word that is typed with a joiner has a space there.
        let folded: String = SweptText::spaced(text)
            .chars()
            .default_case_fold()
            .collect();
        let quoted = serde_json::to_vec(&folded).expect("a string is JSON");
        let given = |term: &str| (!term.is_empty()).then(|| term.to_owned());
        Ok(Some(Self(Arc::new(Terms {
            text: given(text),
            author: given(author),
            folded_text: folded.into_bytes(),
            text_in_json: Finder::new(&quoted[1..quoted.len() - 1]).into_owned(),
        }))))
    }

    pub fn text(&self) -> Option<&str> {
        self.0.text.as_deref()
    }

    pub fn author(&self) -> Option<&str> {
        self.0.author.as_deref()
    }

    /// Whether the record that `json` holds passes. `scratch` is overwritten.
    ///
    /// Most records do not pass, and are turned down by their bytes without being parsed. That is
    /// sound because every stored record was spelt by [`Record::write_json`].
    pub fn matches_json(&self, json: &[u8], scratch: &mut Vec<u8>) -> bool {
        let terms = &*self.0;
        if let Some(author) = &terms.author
            && memchr::memmem::find(json, author.as_bytes()).is_none()
        {
            return false;
        }
        if terms.text.is_some() && terms.text_in_json.find(fold(json, scratch)).is_none() {
            return false;
        }
        let Some(record) = Record::parse(json) else {
            return false;
        };
        if self.author().is_some_and(|author| author != record.from) {
            return false;
        }
        self.matches_text(&record.text, scratch)
    }

    /// Whether `text` passes, whoever wrote it. `scratch` is overwritten.
    pub fn matches_text(&self, text: &str, scratch: &mut Vec<u8>) -> bool {
        let terms = &*self.0;
        terms.text.is_none()
            || memchr::memmem::find(fold(text.as_bytes(), scratch), &terms.folded_text).is_some()
    }
}

/// Returns the case folding of `text`, which it makes in `out`.
fn fold<'a>(text: &[u8], out: &'a mut Vec<u8>) -> &'a [u8] {
    out.clear();
    if text.is_ascii() {
        out.extend(text.iter().map(u8::to_ascii_lowercase));
        return out;
    }
    let simple_folds = &*SIMPLE_FOLDS;
    let mut push = |c: char| match u8::try_from(c) {
        Ok(byte) if byte.is_ascii() => out.push(byte),
        _ => out.extend_from_slice(c.encode_utf8(&mut [0; 4]).as_bytes()),
    };
    for c in str::from_utf8(text).unwrap_or_default().chars() {
        match simple_folds.get(c as usize) {
            Some(Some(folded)) => push(*folded),
            _ => once(c).default_case_fold().for_each(&mut push),
        }
    }
    out
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::protocol::{Author, Timestamp};

    fn matches(search: &str, author: &str, text: &str) -> bool {
        let alice = Author::Nick(Name::constant("alice"));
        let text = SweptText::message(text.into()).unwrap();
        let mut json = Vec::new();
        Record::new(7, Timestamp(0), &alice, &text).write_json(&mut json);
        let filter = Filter::parse(search, author).unwrap().unwrap();
        filter.matches_json(&json, &mut Vec::new())
    }

    #[test]
    fn the_text_matches_in_any_case_and_nothing_else_in_the_record_does() {
        for (search, text, expected) in [
            ("TASK 7", "is task 7 done", true),
            ("задача", "ЗАДАЧА 7", true),
            ("strasse", "STRAẞE", true),
            ("ß", "MASSE", true),
            ("οδος", "ΟΔΟΣ", true),
            ("k", "273 \u{212a}", true),
            ("𐐨", "𐐀", true),
            (r#""A" \n"#, r#"say "a" \N"#, true),
            (r"\", r#"only "quotes""#, false),
            ("alice", "hello", false),
            ("1970", "hello", false),
            ("e", "é", false),
        ] {
            assert_eq!(matches(search, "", text), expected, "{search} in {text}");
        }
    }

    #[test]
    fn the_author_matches_whole() {
        assert!(matches("", "alice", "hi"));
        assert!(!matches("", "ali", "hi"));
        assert!(!matches("", "bob", "bob"));
        assert!(!matches("bye", "alice", "hi"));
    }
}
