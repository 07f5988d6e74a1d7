//! How the text views show sizes, times and long values.

/// A size in the largest unit that fits, such as `155B` or `1.5K`.
pub(super) fn size(bytes: u64) -> String {
    for (scale, letter) in [(1 << 30, 'G'), (1 << 20, 'M'), (1 << 10, 'K')] {
        if bytes >= scale {
            return format!("{:.1}{letter}", bytes as f64 / scale as f64);
        }
    }
    format!("{bytes}B")
}

/// A length of time in the largest whole unit that fits, such as `59s` or `2h`.
pub(super) fn period(seconds: u64) -> String {
    for (scale, letter) in [(86_400, 'd'), (3600, 'h'), (60, 'm')] {
        if seconds >= scale {
            return format!("{}{letter}", seconds / scale);
        }
    }
    format!("{seconds}s")
}

/// The first `chars_max` code points of `text`, and an ellipsis if it has more.
pub fn shorten(text: &str, chars_max: usize) -> String {
    match text.char_indices().nth(chars_max) {
        Some((cut, _)) => format!("{}…", &text[..cut]),
        None => text.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_and_periods_take_the_largest_unit_that_fits() {
        assert_eq!(
            [1023, 1024, 1536, 10 << 20, 5 << 30].map(size),
            ["1023B", "1.0K", "1.5K", "10.0M", "5.0G"]
        );
        assert_eq!(
            [0, 59, 60, 7199, 86_400].map(period),
            ["0s", "59s", "1m", "1h", "1d"]
        );
    }
}
