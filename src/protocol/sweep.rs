//! The sweep, which leaves text on one visible line, and the folding under which two texts are
//! copies.

use std::borrow::Cow;

use caseless::Caseless;
use unicode_normalization::UnicodeNormalization;

use super::Refusal;
use crate::config::limits::{MESSAGE_CHARS_MAX, NOTE_CHARS_MAX};

/// Text that is not blank and is within its limit. It has been swept, unless [`Self::lines`] made it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SweptText {
    text: String,
    losses: Losses,
}

/// What the sweep took from a text that its writer is likely to miss.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Losses {
    pub line_break: bool,
    /// U+200C or U+200D, which shape Persian and Indic words and join emoji.
    pub joiner: bool,
}

impl Losses {
    /// Replaces each code point that the sweep takes with a space, except those in `kept`.
    fn replace<'a>(&mut self, raw: Cow<'a, str>, kept: &[char]) -> Cow<'a, str> {
        if is_printable_ascii(&raw) {
            return raw;
        }
        let mut spaced = String::with_capacity(raw.len());
        let mut copied = 0;
        for (offset, c) in raw.char_indices() {
            if !is_swept(c) || kept.contains(&c) {
                continue;
            }
            self.line_break |= matches!(c, '\n'..='\r' | '\u{85}' | '\u{2028}' | '\u{2029}');
            self.joiner |= matches!(c, '\u{200c}' | '\u{200d}');
            spaced.push_str(&raw[copied..offset]);
            spaced.push(' ');
            copied = offset + c.len_utf8();
        }
        spaced.push_str(&raw[copied..]);
        spaced.into()
    }
}

impl SweptText {
    pub fn message(raw: Cow<'_, str>) -> Result<Self, Refusal> {
        Self::within(raw, MESSAGE_CHARS_MAX)
    }

    pub fn note(raw: Cow<'_, str>) -> Result<Self, Refusal> {
        Self::within(raw, NOTE_CHARS_MAX)
    }

    /// A note's value under `lines=1`, which is kept exactly or refused. Its size is the server's to check.
    pub fn lines(raw: Cow<'_, str>) -> Result<Self, Refusal> {
        if looks_like_utf_16(raw.as_bytes()) {
            return Err(Refusal::utf_16("value"));
        }
        if let Some((offset, c)) = first_that_cannot_be_kept(&raw) {
            let line = raw[..offset].matches('\n').count() + 1;
            return Err(Refusal::cannot_keep(c, line));
        }
        // The plain read shows the value swept, and that must never be empty.
        if raw.chars().all(|c| is_swept(c) || c.is_whitespace()) {
            return Err(Refusal::empty_text());
        }
        Ok(Self {
            text: raw.into_owned(),
            losses: Losses::default(),
        })
    }

    /// Replaces each invisible code point with a space and trims the ends, with no limit on the
    /// length. The result is what a client must sign.
    pub fn sweep(raw: Cow<'_, str>) -> String {
        Self::one_line(raw).text
    }

    /// Replaces each invisible code point with a space, and trims nothing.
    pub fn spaced(raw: &str) -> Cow<'_, str> {
        Losses::default().replace(raw.into(), &[])
    }

    /// One line of a stored value as a view of its lines shows it: swept, but with its indentation.
    pub fn as_indented(line: &str) -> Cow<'_, str> {
        if is_printable_ascii(line) {
            return line.into();
        }
        Losses::default().replace(line.replace('\r', "").into(), &['\t'])
    }

    fn one_line(raw: Cow<'_, str>) -> Self {
        let mut losses = Losses::default();
        let spaced = losses.replace(raw, &[]);
        let trimmed = spaced.trim();
        let text = if trimmed.len() == spaced.len() {
            spaced.into_owned()
        } else {
            trimmed.to_owned()
        };
        Self { text, losses }
    }

    fn within(raw: Cow<'_, str>, chars_max: usize) -> Result<Self, Refusal> {
        let swept = Self::one_line(raw);
        let text = swept.as_str();
        if text.is_empty() {
            return Err(Refusal::empty_text());
        }
        // A text has no more code points than bytes, so a short one need not be counted.
        if text.len() > chars_max && text.chars().count() > chars_max {
            return Err(Refusal::text_too_long(text.chars().count(), chars_max));
        }
        Ok(swept)
    }

    pub fn as_str(&self) -> &str {
        &self.text
    }

    pub fn losses(&self) -> Losses {
        self.losses
    }
}

/// A note may be large and is checked on a core, so this decodes only where such a character can start.
fn first_that_cannot_be_kept(text: &str) -> Option<(usize, char)> {
    let starts = memchr::memchr3_iter(0, 0xE2, 0xF3, text.as_bytes());
    let mut candidates = starts.filter_map(|offset| Some((offset, text[offset..].chars().next()?)));
    candidates.find(|(_, c)| cannot_be_kept(*c))
}

/// NUL ends a string in many programs. The others make a reviewer see other code than runs.
fn cannot_be_kept(c: char) -> bool {
    matches!(u32::from(c), 0 | 0x202A..=0x202E | 0x2066..=0x2069 | 0xE0000..=0xE007F)
}

/// Whether `bytes` start with UTF-16's byte order mark, or with two ASCII characters in UTF-16.
pub fn looks_like_utf_16(bytes: &[u8]) -> bool {
    matches!(
        bytes,
        [0xFF, 0xFE, ..]
            | [0xFE, 0xFF, ..]
            | [1..=127, 0, 1..=127, 0, ..]
            | [0, 1..=127, 0, 1..=127, ..]
    )
}

/// This does not stop at the first miss, which lets the compiler test many bytes at once.
fn is_printable_ascii(text: &str) -> bool {
    text.bytes().fold(true, |printable, byte| {
        printable & matches!(byte, b' '..=b'~')
    })
}

/// The sweep replaces the categories Cc, Cf, Co, Zl and Zp of Unicode 15.0 (a `char` is never Cs).
/// Signatures cover swept text, so this table must never follow a later version of Unicode.
pub fn is_swept(c: char) -> bool {
    matches!(u32::from(c),
        0..=0x1F | 0x7F..=0x9F | 0xAD | 0x600..=0x605 | 0x61C | 0x6DD | 0x70F | 0x890..=0x891
        | 0x8E2 | 0x180E | 0x200B..=0x200F | 0x2028..=0x202E | 0x2060..=0x2064 | 0x2066..=0x206F
        | 0xE000..=0xF8FF | 0xFEFF | 0xFFF9..=0xFFFB | 0x110BD | 0x110CD | 0x13430..=0x1343F
        | 0x1BCA0..=0x1BCA3 | 0x1D173..=0x1D17A | 0xE0001 | 0xE0020..=0xE007F | 0xF0000..=0xFFFFD
        | 0x100000..=0x10FFFD)
}

/// Applies NFKC and case folding, and leaves one space for each run of whitespace.
pub fn fold_for_comparison(text: &SweptText) -> String {
    let text = text.as_str();
    if text.is_ascii() && !text.contains("  ") {
        return text.to_ascii_lowercase();
    }
    let folded: String = text.nfkc().default_case_fold().collect();
    folded.split_whitespace().collect::<Vec<_>>().join(" ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn invisible_code_points_become_one_space_each() {
        for (raw, swept) in [
            ("plain", "plain"),
            ("  padded ", "padded"),
            ("a\r\nb", "a  b"),
            ("\u{a0}x\u{3000}", "x"),
            ("a\u{200b}\u{202e}b\u{e0041}c", "a  b c"),
            ("a\u{2065}b", "a\u{2065}b"),
            ("a\u{a0}b", "a\u{a0}b"),
            ("\u{feff}x\u{10fffd}", "x"),
        ] {
            assert_eq!(SweptText::message(raw.into()).unwrap().as_str(), swept);
        }
    }

    #[test]
    fn the_table_has_unicode_15s_number_of_code_points() {
        let cc = 65;
        let cf = 170;
        let co = 137_468;
        let zl_zp = 2;
        assert_eq!(
            (char::MIN..=char::MAX).filter(|c| is_swept(*c)).count(),
            cc + cf + co + zl_zp
        );
    }

    #[test]
    fn length_is_counted_in_code_points_after_the_sweep() {
        assert!(SweptText::message(format!(" {}\n", "😀".repeat(4096)).into()).is_ok());
        assert!(
            SweptText::message("x".repeat(4097).into())
                .unwrap_err()
                .body()
                .starts_with("400 text too long:")
        );
        assert!(
            SweptText::note("\u{200b} ".into())
                .unwrap_err()
                .body()
                .starts_with("400 empty text:")
        );
    }

    #[test]
    fn the_quick_search_finds_every_character_that_cannot_be_kept() {
        for c in (char::MIN..=char::MAX).filter(|c| cannot_be_kept(*c)) {
            assert_eq!(first_that_cannot_be_kept(&format!("—{c}")), Some((3, c)));
        }
    }

    #[test]
    fn copies_fold_alike() {
        let fold = |text: &str| fold_for_comparison(&SweptText::message(text.into()).unwrap());
        for copy in [
            "Strasse am see",
            "STRAßE  am see",
            "ｓtrasse\u{a0}am\u{3000} SEE",
            "strasse   am see",
        ] {
            assert_eq!(fold(copy), "strasse am see");
        }
    }
}
