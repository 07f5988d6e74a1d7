//! Chooses between plain text and Markdown (RFC 9110 §12.5.1).

/// Whether the `Accept` lines name `text/markdown`, and like it at least as much as `text/plain`.
pub fn wants_markdown<'a>(accept_lines: impl Iterator<Item = &'a [u8]>) -> bool {
    let lines = accept_lines.filter_map(|line| std::str::from_utf8(line).ok());
    let items = lines.flat_map(|line| line.split(','));
    let ranges: Vec<_> = items.map(range_and_weight).collect();
    let weight = |wanted: &str| {
        let found = ranges
            .iter()
            .find(|(range, _)| range.eq_ignore_ascii_case(wanted));
        found.map(|(_, weight)| *weight)
    };
    // The most specific range decides.
    let plain = ["text/plain", "text/*", "*/*"]
        .into_iter()
        .find_map(weight)
        .unwrap_or(0.0);
    weight("text/markdown").is_some_and(|markdown| markdown > 0.0 && markdown >= plain)
}

/// A range without a weight has 1. One whose weight is no number from 0 to 1 has 0.
fn range_and_weight(item: &str) -> (&str, f32) {
    let mut parts = item.split(';').map(str::trim);
    let range = parts.next().unwrap_or_default();
    for part in parts {
        let (name, value) = part.split_once('=').unwrap_or((part, ""));
        if name.trim().eq_ignore_ascii_case("q") {
            let weight = value.trim().parse().ok();
            let weight = weight.filter(|weight| (0.0..=1.0).contains(weight));
            return (range, weight.unwrap_or(0.0));
        }
    }
    (range, 1.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn markdown_must_be_named_and_not_outranked() {
        for (accept, markdown) in [
            ("", false),
            ("*/*", false),
            ("text/*", false),
            ("text/markdown", true),
            ("TEXT/Markdown; charset=utf-8", true),
            ("text/markdown, text/html, */*", true),
            ("text/plain, text/markdown", true),
            ("text/plain;q=0.5\ntext/markdown ; q=0.6", true),
            ("text/markdown;q=0.5, text/plain;q=0.1, */*", true),
            ("text/markdown;q=0.2, text/plain", false),
            ("text/markdown;Q=0.9, */*", false),
            ("text/markdown;q=0", false),
            ("text/markdown;q=NaN", false),
            ("text/markdown;q=high", false),
            ("text/markdown;q=", false),
            ("text/markdown;q=7", false),
            ("text/markdown;q=0.1, text/plain;q=high", true),
            ("text/markdownish", false),
        ] {
            assert_eq!(
                wants_markdown(accept.lines().map(str::as_bytes)),
                markdown,
                "{accept}"
            );
        }
    }
}
