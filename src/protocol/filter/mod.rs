//! A filter picks a room's messages by their text, by their author, and by whom they mention.

mod fold;

use std::sync::Arc;

use memchr::memmem::Finder;

use self::fold::{fold, fold_record, squeeze_spaces};
use super::{Did, Name, Record, Refusal, Scope};
use crate::config::limits::SEARCH_CHARS_MAX;

/// Cloning one is cheap.
#[derive(Clone, Debug)]
pub struct Filter(Arc<FilterTerms>);

#[derive(Clone, Debug, Default)]
struct FilterTerms {
    phrase: Option<Phrase>,
    author: Option<String>,
    /// The nick that a message must mention.
    addressee: Option<Name>,
    /// The reader's scope. In the events room, it hides the announcements of all other rooms.
    scope: Option<Arc<Scope>>,
}

/// The text to search for.
#[derive(Clone, Debug)]
struct Phrase {
    given: String,
    folded: Finder<'static>,
    /// The longest part of the folded text that JSON spells with no escape.
    unescaped_part: Finder<'static>,
    /// The longest word of that part.
    word: Finder<'static>,
}

impl Phrase {
    fn new(given: &str) -> Self {
        let folded = Filter::fold(given);
        let longest = |text: &str, separators: &[char]| {
            let parts = text.split(separators);
            parts
                .max_by_key(|part| part.len())
                .unwrap_or_default()
                .to_owned()
        };
        let unescaped_part = longest(&folded, &['"', '\\']);
        let word = longest(&unescaped_part, &[' ']);
        Self {
            given: given.to_owned(),
            folded: Finder::new(&folded).into_owned(),
            unescaped_part: Finder::new(&unescaped_part).into_owned(),
            word: Finder::new(&word).into_owned(),
        }
    }

    /// Turns down most records that lack the phrase, and none that has it.
    fn may_be_in_record(&self, json: &[u8], scratch: &mut Vec<u8>) -> bool {
        fold_record(json, scratch);
        if self.word.find(scratch).is_none() {
            return false;
        }
        squeeze_spaces(scratch);
        self.unescaped_part.find(scratch).is_some()
    }
}

impl Filter {
    /// Takes the values of `q`, `from` and `for`. An empty one is absent, and with none there is no filter.
    pub fn parse(text: &str, author: &str, addressee: &str) -> Result<Option<Self>, Refusal> {
        if text.is_empty() && author.is_empty() && addressee.is_empty() {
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
        let nick = Name::parse(addressee.as_bytes());
        if !addressee.is_empty() && nick.is_none() {
            let problem = "send a nick, in lower case and without an @.";
            return Err(Refusal::bad_field("for", problem));
        }
        Ok(Some(Self(Arc::new(FilterTerms {
            phrase: (!text.is_empty()).then(|| Phrase::new(text)),
            author: (!author.is_empty()).then(|| author.to_owned()),
            addressee: nick,
            scope: None,
        }))))
    }

    /// Adds a scope to `filter`, or makes a filter of the scope alone.
    pub fn within(scope: Arc<Scope>, filter: Option<Self>) -> Self {
        let terms = filter.map(|filter| Arc::unwrap_or_clone(filter.0));
        Self(Arc::new(FilterTerms {
            scope: Some(scope),
            ..terms.unwrap_or_default()
        }))
    }

    /// The scope that hides some of this room's messages, if one does.
    pub fn scope_in(&self, room: &Name) -> Option<&Scope> {
        self.0.scope.as_deref().filter(|_| *room == Name::EVENTS)
    }

    /// Whether the reader has asked for a search, as opposed to just having a scope.
    pub fn is_search(&self) -> bool {
        self.text().is_some() || self.author().is_some() || self.addressee().is_some()
    }

    /// Returns `text` in the form in which a search compares it.
    pub fn fold(text: &str) -> String {
        let mut folded = Vec::new();
        fold(text, &mut folded);
        String::from_utf8(folded).expect("folding makes whole code points")
    }

    pub fn text(&self) -> Option<&str> {
        self.0.phrase.as_ref().map(|phrase| &*phrase.given)
    }

    pub fn author(&self) -> Option<&str> {
        self.0.author.as_deref()
    }

    pub fn addressee(&self) -> Option<Name> {
        self.0.addressee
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
        if terms.addressee.is_some() && json.is_ascii() && memchr::memchr(b'@', json).is_none() {
            return false;
        }
        if let Some(phrase) = &terms.phrase
            && !phrase.may_be_in_record(json, scratch)
        {
            return false;
        }
        let Some(record) = Record::parse(json) else {
            return false;
        };
        if self.author().is_some_and(|author| author != record.from) {
            return false;
        }
        if terms
            .addressee
            .is_some_and(|nick| nick.as_str() == record.from)
        {
            return false;
        }
        self.matches_text(&record.text, scratch)
    }

    /// Whether `text` passes, whoever wrote it. `scratch` is overwritten.
    pub fn matches_text(&self, text: &str, scratch: &mut Vec<u8>) -> bool {
        let FilterTerms {
            phrase, addressee, ..
        } = &*self.0;
        if phrase.is_none() && addressee.is_none() {
            return true;
        }
        fold(text, scratch);
        phrase
            .as_ref()
            .is_none_or(|phrase| phrase.folded.find(scratch).is_some())
            && addressee.is_none_or(|nick| mentions(scratch, &nick))
    }
}

/// Whether a folded text holds `@<nick>` or `@all` as a whole name.
fn mentions(folded: &[u8], nick: &Name) -> bool {
    let folded = str::from_utf8(folded).expect("folding makes whole code points");
    folded.match_indices('@').any(|(at, _)| {
        let is_in_address = folded[..at].ends_with(|c: char| c.is_ascii_alphanumeric());
        let name = folded[at + 1..].split(|c| !continues_name(c)).next();
        !is_in_address && (name == Some(nick.as_str()) || name == Some("all"))
    })
}

/// `@josé` is not for jos. Scripts such as Chinese put no space after a name, so only the Latin
/// letters continue one.
fn continues_name(c: char) -> bool {
    let is_latin = matches!(c, '\0'..='\u{24f}' | '\u{1e00}'..='\u{1eff}');
    (is_latin && c.is_alphanumeric()) || matches!(c, '_' | '-')
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::protocol::{Author, SweptText, Timestamp};

    fn matches(search: &str, author: &str, text: &str) -> bool {
        passes(&Filter::parse(search, author, "").unwrap().unwrap(), text)
    }

    fn passes(filter: &Filter, text: &str) -> bool {
        let alice = Author::Nick(Name::constant("alice"));
        let text = SweptText::message(text.into()).unwrap();
        let mut json = Vec::new();
        Record::new(7, Timestamp(0), &alice, &text).write_json(&mut json);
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
    fn texts_that_a_person_would_call_the_same_find_each_other() {
        for (one, other) in [
            ("résumé", "re\u{301}sume\u{301}"),
            ("한글", "\u{1112}\u{1161}\u{11ab}\u{1100}\u{1173}\u{11af}"),
            ("việt", "VIE\u{302}\u{323}T"),
            ("build 41", "ＢＵＩＬＤ\u{a0}４１"),
            ("build 41", "build   41"),
            ("build 41", "build\r\n\u{3000}41"),
            ("ガス", "ｶﾞｽ"),
            ("file", "ﬁle"),
            ("izmir", "İZMİR"),
            ("ısparta", "ISPARTA"),
            (r#"say "yes" \ no"#, "say ＂yes＂ ＼ no"),
        ] {
            assert!(matches(one, "", &format!("x{other}x")), "{one} in {other}");
            assert!(matches(other, "", &format!("x{one}x")), "{other} in {one}");
        }
        assert!(!matches("resume", "", "re\u{301}sume\u{301}"));
        assert!(!matches("e", "", "e\u{301}"));
        assert!(!matches("build 41", "", "build41"));
    }

    #[test]
    fn a_mention_is_a_whole_name_after_an_at_sign() {
        let filter = |nick| Filter::parse("", "", nick).unwrap().unwrap();
        for text in [
            "@bob",
            "hi @Bob, look",
            "(@ALL)",
            "@bobby @bob.",
            "请＠ｂｏｂ看",
            "\"@bob's\"",
        ] {
            assert!(passes(&filter("bob"), text), "{text}");
        }
        for text in [
            "bob",
            "@bobby",
            "@bob-2",
            "@bob_",
            "@bobé",
            "me@bob.example",
            "@allen",
            "@ bob",
        ] {
            assert!(!passes(&filter("bob"), text), "{text}");
        }
        assert!(!passes(&filter("alice"), "@all and @alice, from alice"));
    }

    #[test]
    fn the_author_matches_whole() {
        assert!(matches("", "alice", "hi"));
        assert!(!matches("", "ali", "hi"));
        assert!(!matches("", "bob", "bob"));
        assert!(!matches("bye", "alice", "hi"));
    }
}
