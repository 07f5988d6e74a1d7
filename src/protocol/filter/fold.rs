//! The folding under which a search compares texts.
//!
//! Two texts fold alike if they differ only in Unicode's compatibility forms, in case, or in the
//! spaces between their words. `fold_slowly` defines that for letters, and the rest makes it fast.

use std::iter::once;
use std::sync::{LazyLock, OnceLock};

use caseless::Caseless;
use memchr::memmem::Finder;
use unicode_normalization::char::canonical_combining_class;
use unicode_normalization::{IsNormalized, UnicodeNormalization, is_nfc_quick};

use crate::protocol::is_swept;

const DOT_ABOVE: char = '\u{307}';
const BLOCK_CHARS: usize = 256;
const BLOCK_COUNT: usize = char::MAX as usize / BLOCK_CHARS + 1;

/// Each block of code points is folded once, when a text first uses it. A search of text that is
/// not ASCII would otherwise spend nearly all its time in the libraries' tables.
static BLOCKS: [OnceLock<Box<FoldedBlock>>; BLOCK_COUNT] = [const { OnceLock::new() }; BLOCK_COUNT];

static TWO_SPACES: LazyLock<Finder<'static>> = LazyLock::new(|| Finder::new("  "));

struct FoldedBlock {
    /// The folding of each code point, one after the other.
    folded: Vec<u8>,
    /// Where each of those starts, and where the last one ends.
    offsets: [u16; BLOCK_CHARS + 1],
    /// Whether the code point, like an accent, may change how the one before it folds.
    joins_previous: [bool; BLOCK_CHARS],
}

impl FoldedBlock {
    fn new(number: usize) -> Box<Self> {
        let mut block = Box::new(Self {
            folded: Vec::new(),
            offsets: [0; BLOCK_CHARS + 1],
            joins_previous: [false; BLOCK_CHARS],
        });
        for index in 0..BLOCK_CHARS {
            if let Some(c) = char::from_u32((number * BLOCK_CHARS + index) as u32) {
                fold_slowly(once(c), &mut block.folded);
                let first = once(c)
                    .nfkd()
                    .next()
                    .expect("nothing decomposes to nothing");
                block.joins_previous[index] = canonical_combining_class(first) != 0
                    || is_nfc_quick(once(first)) == IsNormalized::Maybe;
            }
            block.offsets[index + 1] = block.folded.len() as u16;
        }
        block
    }

    /// Returns how `c` folds by itself, and whether it joins the code point before it.
    fn look_up(c: char) -> (&'static [u8], bool) {
        let number = c as usize / BLOCK_CHARS;
        let index = c as usize % BLOCK_CHARS;
        let block = BLOCKS[number].get_or_init(|| Self::new(number));
        let start = usize::from(block.offsets[index]);
        let end = usize::from(block.offsets[index + 1]);
        (&block.folded[start..end], block.joins_previous[index])
    }
}

/// Appends the form in which Unicode's "compatibility caseless match" (D146) compares `text`.
///
/// Turkish pairs İ with i, and I with ı, so all four fold to i. The result is composed again, so
/// that a search for `e` does not find `é`.
fn fold_slowly(text: impl Iterator<Item = char>, out: &mut Vec<u8>) {
    let mut decomposed = String::new();
    let folded_once = text.nfd().default_case_fold().nfkd();
    for c in folded_once.default_case_fold().nfkd() {
        match c {
            'ı' => decomposed.push('i'),
            DOT_ABOVE if decomposed.ends_with('i') => {}
            // Stored text has been swept, so a word that is typed with a joiner has a space there.
            _ if c.is_whitespace() || is_swept(c) => decomposed.push(' '),
            _ => decomposed.push(c),
        }
    }
    for c in decomposed.nfc() {
        out.extend_from_slice(c.encode_utf8(&mut [0; 4]).as_bytes());
    }
}

/// Replaces `out` with the folding of `text`.
pub fn fold(text: &str, out: &mut Vec<u8>) {
    out.clear();
    // The letter whose folding ends `out` starts at these offsets of `text` and of `out`.
    let mut letter_start = (0, 0);
    let mut chars = text.char_indices();
    while let Some((offset, c)) = chars.next() {
        if matches!(c, ' '..='~') {
            letter_start = (offset, out.len());
            out.push(c.to_ascii_lowercase() as u8);
            continue;
        }
        let (folded, joins_previous) = FoldedBlock::look_up(c);
        if !joins_previous {
            letter_start = (offset, out.len());
            // Pushing a few bytes is quicker than a call that copies them.
            for byte in folded {
                out.push(*byte);
            }
            continue;
        }
        // A letter and all its accents are folded together.
        while chars
            .clone()
            .next()
            .is_some_and(|(_, next)| FoldedBlock::look_up(next).1)
        {
            chars.next();
        }
        out.truncate(letter_start.1);
        fold_slowly(text[letter_start.0..chars.offset()].chars(), out);
    }
    squeeze_spaces(out);
}

/// Does what `fold` does, for a stored record. An ASCII one needs no table, as it holds no control
/// character. Such a record's runs of spaces are left for `squeeze_spaces`, which few records need.
pub fn fold_record(json: &[u8], out: &mut Vec<u8>) {
    if json.is_ascii() {
        out.clear();
        out.extend(json.iter().map(u8::to_ascii_lowercase));
    } else {
        fold(str::from_utf8(json).unwrap_or_default(), out);
    }
}

/// Leaves one space of each run.
pub fn squeeze_spaces(text: &mut Vec<u8>) {
    if TWO_SPACES.find(text).is_some() {
        text.dedup_by(|byte, previous| *byte == b' ' && *previous == b' ');
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn folding_by_the_table_equals_folding_the_whole_text() {
        // Accents, Hangul's letters, halfwidth kana, Indic vowels, and what folds to any of those.
        let alphabet: Vec<char> =
            "aEiI İıß\n\u{301}\u{307}\u{323}\u{345}ᾳΑ´ᄀ\u{1161}\u{11a8}가ㅏｶﾞ\
                                   \u{9c7}\u{9be}\u{f73}\u{200d}\u{a0}ﬁﷺ😀𐐀=\u{338}"
                .chars()
                .collect();
        let mut random = fastrand::Rng::with_seed(1);
        let mut by_table = Vec::new();
        for _ in 0..20_000 {
            let text: String = (0..6).map(|_| *random.choice(&alphabet).unwrap()).collect();
            let mut whole = Vec::new();
            fold_slowly(text.chars(), &mut whole);
            squeeze_spaces(&mut whole);
            fold(&text, &mut by_table);
            assert_eq!(by_table, whole, "{text:?}");
        }
    }
}
