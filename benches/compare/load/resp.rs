//! As much of Redis's protocol, RESP 2, as a load needs.

use std::fmt::Write;

use anyhow::{Result, bail, ensure};

pub fn command(words: &[&str]) -> String {
    let mut command = String::with_capacity(256);
    // Writing to a string cannot fail.
    let _ = write!(command, "*{}\r\n", words.len());
    for word in words {
        let _ = write!(command, "${}\r\n{word}\r\n", word.len());
    }
    command
}

/// Whether `received` holds a whole reply. An error fails, and so does a reply that found nothing, which would be
/// fast and wrong.
pub fn is_whole(mut received: &[u8]) -> Result<bool> {
    let mut values_left = 1;
    while values_left > 0 {
        let Some(line_end) = memchr::memchr(b'\n', received) else {
            return Ok(false);
        };
        let line = received[..line_end].trim_ascii_end();
        let mut length = line_end + 1;
        match line {
            [b'+' | b':', ..] => {}
            [b'$', digits @ ..] => length += count(digits)? + "\r\n".len(),
            [b'*', digits @ ..] => values_left += count(digits)?,
            _ => bail!("Redis answered {}", String::from_utf8_lossy(line)),
        }
        let Some(rest) = received.get(length..) else {
            return Ok(false);
        };
        received = rest;
        values_left -= 1;
    }
    Ok(true)
}

fn count(digits: &[u8]) -> Result<usize> {
    let count: isize = str::from_utf8(digits)?.parse()?;
    ensure!(count > 0, "Redis found nothing");
    Ok(count as usize)
}
