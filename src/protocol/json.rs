//! JSON as clients really send it.

use std::borrow::Cow;

/// This stands in for half of a surrogate pair. It is just as long, is swept like one, and is
/// refused in a value that must be kept exactly.
const NUL: &[u8; 6] = br"\u0000";

/// Skips a byte order mark, and replaces each lone surrogate escape, which no Rust string can hold.
pub fn mend_json(body: &[u8]) -> Cow<'_, [u8]> {
    let body = body.strip_prefix(b"\xef\xbb\xbf").unwrap_or(body);
    let unit = |at: usize| {
        let digits = body.get(at..at + 6)?.strip_prefix(br"\u")?;
        u16::from_str_radix(std::str::from_utf8(digits).ok()?, 16).ok()
    };
    let mut mended = Cow::Borrowed(body);
    let mut at = 0;
    while let Some(offset) = body.get(at..).and_then(|rest| memchr::memchr(b'\\', rest)) {
        at += offset;
        at += match unit(at) {
            Some(0xD800..=0xDBFF) if matches!(unit(at + 6), Some(0xDC00..=0xDFFF)) => 12,
            Some(0xD800..=0xDFFF) => {
                mended.to_mut()[at..at + 6].copy_from_slice(NUL);
                6
            }
            _ => 2,
        };
    }
    mended
}
