//! What the data remembers of how it was last served, so that a forgotten setting cannot harm it.

use serde::{Deserialize, Serialize};

use super::{Error, Result};
use crate::config::Settings;
use crate::config::limits::REMEMBERED_NAMES_PER_ROOM;

/// The settings that decide who may read the data, and when any of it is deleted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Protection {
    require_token: bool,
    idle_seconds: u64,
    stillborn_seconds: u64,
    ephemeral_ttl_seconds: u64,
    room_ring_bytes: u64,
    max_total_room_bytes: u64,
    max_rooms: u64,
}

impl Protection {
    pub fn of(settings: &Settings) -> Self {
        Self {
            require_token: settings.require_token,
            idle_seconds: settings.idle_seconds,
            stillborn_seconds: settings.stillborn_seconds,
            ephemeral_ttl_seconds: settings.ephemeral_ttl_seconds,
            room_ring_bytes: settings.room_ring_bytes,
            max_total_room_bytes: settings.max_total_room_bytes,
            max_rooms: settings.max_rooms,
        }
    }

    /// Refuses settings that protect less than this, unless the operator has given them. A value
    /// that `CHAT_AUDIENCE` picks is still a default, since that variable is set for other reasons too.
    ///
    /// The data holds `remembered_names` names of reaped rooms.
    pub fn check(&self, settings: &Settings, remembered_names: u64) -> Result<()> {
        // The token decides the audience, and so may explain every other difference.
        if self.require_token && !settings.is_given("CHAT_REQUIRE_TOKEN") {
            return Err(Error::Unprotected(
                "its data was last served with a token required, and this start would open it to \
                 anyone; set CHAT_REQUIRE_TOKEN=1 to keep it private, or CHAT_REQUIRE_TOKEN=0 to open it"
                    .into(),
            ));
        }
        let mut keeping = Vec::new();
        let mut changing = Vec::new();
        for (variable, old, new) in self.shortened_limits(&Self::of(settings), remembered_names) {
            if !settings.is_given(variable) {
                keeping.push(format!("{variable}={old}"));
                changing.push(format!("{variable}={new}"));
            }
        }
        if keeping.is_empty() {
            return Ok(());
        }
        Err(Error::Unprotected(format!(
            "the defaults of this start (audience {}, since {}) would delete data sooner than the \
             limits under which it was last served; set {} to keep it as before, or {} to change that",
            settings.audience.name(),
            settings.audience_reason,
            keeping.join(" "),
            changing.join(" "),
        )))
    }

    /// Yields each variable by which `new` deletes something sooner, with its old and new values.
    fn shortened_limits(
        &self,
        new: &Self,
        remembered_names: u64,
    ) -> impl Iterator<Item = (&'static str, u64, u64)> {
        let old = self;
        let reaps_idle_sooner = lifetime(new.idle_seconds) < lifetime(old.idle_seconds);
        // The limit on a lone message matters only where no other limit reaps it first.
        let reaps_lone_sooner = [old.stillborn_seconds, old.idle_seconds, new.idle_seconds]
            .into_iter()
            .all(|other| lifetime(new.stillborn_seconds) < lifetime(other));

        // Once all rooms together fill their budget, each keeps only its share of it.
        let share = |limits: &Self| limits.max_total_room_bytes / limits.max_rooms;
        let squeezes = share(new) < new.room_ring_bytes.min(old.room_ring_bytes);
        let squeezes_sooner = squeezes && new.max_total_room_bytes < old.max_total_room_bytes;
        let squeezes_harder = squeezes && share(new) < share(old) && new.max_rooms > old.max_rooms;
        let forgets_names = new.max_rooms < old.max_rooms
            && remembered_names > new.max_rooms * REMEMBERED_NAMES_PER_ROOM;

        type ReadLimit = fn(&Protection) -> u64;
        let limits: [(_, ReadLimit, _); 6] = [
            ("CHAT_IDLE_SECONDS", |it| it.idle_seconds, reaps_idle_sooner),
            (
                "CHAT_STILLBORN_SECONDS",
                |it| it.stillborn_seconds,
                reaps_lone_sooner,
            ),
            (
                "CHAT_EPHEMERAL_TTL_SECONDS",
                |it| it.ephemeral_ttl_seconds,
                new.ephemeral_ttl_seconds < old.ephemeral_ttl_seconds,
            ),
            (
                "CHAT_ROOM_RING_BYTES",
                |it| it.room_ring_bytes,
                new.room_ring_bytes < old.room_ring_bytes,
            ),
            (
                "CHAT_MAX_TOTAL_ROOM_BYTES",
                |it| it.max_total_room_bytes,
                squeezes_sooner,
            ),
            (
                "CHAT_MAX_ROOMS",
                |it| it.max_rooms,
                squeezes_harder || forgets_names,
            ),
        ];
        limits
            .into_iter()
            .filter(|(_, _, is_shortened)| *is_shortened)
            .map(|(variable, field, _)| (variable, field(old), field(new)))
    }
}

/// A period of 0 never ends.
fn lifetime(seconds: u64) -> u64 {
    if seconds == 0 { u64::MAX } else { seconds }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn settings(line: &str) -> Settings {
        let pairs = line
            .split_whitespace()
            .map(|pair| pair.split_once('=').unwrap());
        let variables = pairs.map(|(name, value)| (format!("CHAT_{name}"), value));
        Settings::from_variables(variables).unwrap()
    }

    /// Returns the settings that the refusal says would keep things as they were.
    fn advice(before: &str, after: &str, remembered_names: u64) -> String {
        let outcome = Protection::of(&settings(before)).check(&settings(after), remembered_names);
        let Err(error) = outcome else {
            return String::new();
        };
        let text = error.to_string();
        let (_, advice) = text.split_once("; set ").unwrap();
        advice
            .split_once(" to keep")
            .unwrap()
            .0
            .replace("CHAT_", "")
    }

    #[test]
    fn only_a_default_that_protects_less_is_refused() {
        for (before, after, expected) in [
            ("REQUIRE_TOKEN=1", "", "REQUIRE_TOKEN=1"),
            ("REQUIRE_TOKEN=1", "REQUIRE_TOKEN=", "REQUIRE_TOKEN=1"),
            ("REQUIRE_TOKEN=1", "AUDIENCE=public", "REQUIRE_TOKEN=1"),
            ("REQUIRE_TOKEN=1", "REQUIRE_TOKEN=0", ""),
            ("", "REQUIRE_TOKEN=1", ""),
            ("EPHEMERAL_TTL_SECONDS=901", "", "EPHEMERAL_TTL_SECONDS=901"),
            ("EPHEMERAL_TTL_SECONDS=899", "", ""),
            ("ROOM_RING_BYTES=300000000", "", "ROOM_RING_BYTES=300000000"),
            ("ROOM_RING_BYTES=300000000", "ROOM_RING_BYTES=65536", ""),
        ] {
            assert_eq!(advice(before, after, 0), expected, "{before} to {after}");
        }
    }

    #[test]
    fn limits_are_judged_by_what_they_delete_together() {
        for (before, after, expected) in [
            ("IDLE_SECONDS=0", "", "IDLE_SECONDS=0"),
            ("IDLE_SECONDS=60", "", ""),
            ("STILLBORN_SECONDS=0", "", "STILLBORN_SECONDS=0"),
            ("IDLE_SECONDS=60 STILLBORN_SECONDS=0", "", ""),
            ("STILLBORN_SECONDS=0", "IDLE_SECONDS=60", ""),
            (
                "MAX_TOTAL_ROOM_BYTES=9000000000",
                "",
                "MAX_TOTAL_ROOM_BYTES=9000000000",
            ),
            (
                "MAX_TOTAL_ROOM_BYTES=9000000000 MAX_ROOMS=9",
                "MAX_ROOMS=9",
                "",
            ),
            ("MAX_ROOMS=1000", "", "MAX_ROOMS=1000"),
            ("MAX_ROOMS=9000", "", ""),
        ] {
            let [before, after] = [before, after].map(|line| format!("AUDIENCE=public {line}"));
            assert_eq!(advice(&before, &after, 0), expected, "{before} to {after}");
        }
        let many_rooms = "AUDIENCE=public MAX_ROOMS=9000";
        assert_eq!(
            advice(many_rooms, "AUDIENCE=public", 200_000),
            "MAX_ROOMS=9000"
        );
    }

    #[test]
    fn a_team_becomes_public_only_with_each_limit_given() {
        for after in ["AUDIENCE=public", "LISTEN=0.0.0.0:80"] {
            let keeping = advice("", after, 0);
            assert!(keeping.starts_with("IDLE_SECONDS=0 STILLBORN_SECONDS=0 ROOM_RING_BYTES="));
            assert_eq!(advice("", &format!("{after} {keeping}"), 0), "");
            assert_eq!(advice(after, "", 0), "");
        }
    }
}
