//! What the original server, version 0.14, says when it refuses.
//!
//! It has no problem details, so this is the one place where a client reads a refusal's prose.

use crate::protocol::refusal::{Facts, Kind, Problem};

/// Returns `None` for any other text, such as a proxy's page.
pub fn problem_in(status: u16, text: &str) -> Option<Problem> {
    let cause = text
        .strip_prefix(&format!("{status} "))?
        .lines()
        .next()
        .unwrap_or_default();
    let mut problem = Problem {
        status,
        code: String::new(),
        detail: text.to_owned(),
        facts: Facts::default(),
    };
    if status == 404 && cause.starts_with("no note ") {
        problem.code = Kind::NoNote.code().to_owned();
    }
    if let Some(rest) = cause.strip_prefix("nonce ") {
        let before_last = if status == 400 {
            " is not greater than "
        } else {
            " (last "
        };
        let last = rest
            .split_once(before_last)
            .and_then(|(_, rest)| rest.split([',', ')']).next());
        problem.facts.last_nonce = last.map(str::to_owned);
    }
    Some(problem)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_last_nonce_is_read_from_the_first_line_alone() {
        for (status, text, last) in [
            (
                400,
                "400 nonce 5 is not greater than 17, the last one\n",
                Some("17"),
            ),
            (
                403,
                "403 nonce 5 was already used for /r/d-a (last 18). Sign\n",
                Some("18"),
            ),
            (
                409,
                "409 note a/b already exists\n400 nonce 1 is not greater than 2,\n",
                None,
            ),
        ] {
            assert_eq!(
                problem_in(status, text)
                    .unwrap()
                    .facts
                    .last_nonce
                    .as_deref(),
                last
            );
        }
        assert!(problem_in(404, "<h1>404 no note </h1>").is_none());
    }
}
