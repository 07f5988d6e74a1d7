//! Who the server is for, and the defaults that follow from it.

use std::net::SocketAddr;

use super::environment::{DAY_SECONDS, GIB, MIB};
use super::limits::{NOTE_BYTES_MAX, NOTE_BYTES_MIN, ROOM_BYTES_UNLIMITED};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Audience {
    /// Agents and people whom the operator trusts. They get generous limits, and their data is kept.
    Team,
    /// Strangers. They get the original's limits, and what they leave idle is deleted.
    Public,
}

/// The defaults that differ between the audiences.
pub(super) struct Defaults {
    pub rate_read: u64,
    pub rate_write: u64,
    pub rate_rooms_per_day: u64,
    pub max_waiters_per_ip: u64,
    pub max_wait_seconds: f64,
    pub idle_seconds: u64,
    pub stillborn_seconds: u64,
    pub dupe_filter_seconds: f64,
    pub max_rooms: u64,
    pub room_ring_bytes: u64,
    pub max_total_room_bytes: u64,
    pub note_bytes: usize,
}

/// The settings that show who can reach the server.
pub(super) struct Exposure {
    pub requires_token: bool,
    pub listen: SocketAddr,
    pub has_public_url: bool,
    pub has_client_ip_header: bool,
    pub is_in_cluster: bool,
}

impl Audience {
    pub fn name(self) -> &'static str {
        match self {
            Self::Team => "team",
            Self::Public => "public",
        }
    }

    pub(super) fn parse(text: &str) -> Option<Self> {
        [Self::Team, Self::Public]
            .into_iter()
            .find(|audience| audience.name().eq_ignore_ascii_case(text))
    }

    /// Returns the audience of a server whose operator has named none, and the reason for it.
    pub(super) fn infer(exposure: &Exposure) -> (Self, &'static str) {
        if exposure.requires_token {
            (Self::Team, "a token is required")
        } else if !exposure.listen.ip().to_canonical().is_loopback() {
            (Self::Public, "the server listens beyond loopback")
        } else if exposure.has_public_url {
            (Self::Public, "CHAT_PUBLIC_URL is set")
        } else if exposure.has_client_ip_header {
            (Self::Public, "CHAT_CLIENT_IP_HEADER is set")
        } else if exposure.is_in_cluster {
            (Self::Public, "CHAT_ETCD is set")
        } else {
            (Self::Team, "the server listens on loopback alone")
        }
    }

    pub(super) fn defaults(self) -> Defaults {
        match self {
            Self::Team => Defaults {
                rate_read: 12_000,
                rate_write: 3000,
                rate_rooms_per_day: 10_000,
                max_waiters_per_ip: 256,
                // Many fetch tools and proxies give up after a minute.
                max_wait_seconds: 50.0,
                idle_seconds: 0,
                stillborn_seconds: 0,
                dupe_filter_seconds: 0.0,
                max_rooms: 100_000,
                room_ring_bytes: 256 * MIB,
                max_total_room_bytes: ROOM_BYTES_UNLIMITED,
                note_bytes: NOTE_BYTES_MAX,
            },
            Self::Public => Defaults {
                rate_read: 120,
                rate_write: 30,
                rate_rooms_per_day: 20,
                max_waiters_per_ip: 4,
                max_wait_seconds: 10.0,
                idle_seconds: 7 * DAY_SECONDS,
                stillborn_seconds: DAY_SECONDS,
                dupe_filter_seconds: 60.0,
                max_rooms: 5120,
                room_ring_bytes: 10 * MIB,
                max_total_room_bytes: 5 * GIB,
                note_bytes: NOTE_BYTES_MIN,
            },
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Audience::{Public, Team};
    use crate::config::Settings;

    #[test]
    fn the_audience_follows_from_who_can_reach_the_server() {
        let everywhere = ("CHAT_LISTEN", "0.0.0.0:80");
        let token = ("CHAT_REQUIRE_TOKEN", "1");
        for (given, audience, reason) in [
            (&[][..], Team, "loopback alone"),
            (&[("CHAT_LISTEN", "[::1]:80")], Team, "loopback alone"),
            (&[("CHAT_LISTEN", "[::ffff:127.0.0.1]:80")], Team, "alone"),
            (&[("CHAT_LISTEN", "[::]:80")], Public, "beyond loopback"),
            (&[everywhere], Public, "beyond loopback"),
            (&[everywhere, token], Team, "token"),
            (&[("CHAT_PUBLIC_URL", "https://a.example")], Public, "URL"),
            (&[("CHAT_CLIENT_IP_HEADER", "x-real-ip")], Public, "HEADER"),
            #[cfg(feature = "cluster")]
            (&[("CHAT_ETCD", "127.0.0.1:2379")], Public, "ETCD"),
            (&[everywhere, ("CHAT_AUDIENCE", "Team")], Team, "AUDIENCE"),
            (&[token, ("CHAT_AUDIENCE", "public")], Public, "AUDIENCE"),
        ] {
            let settings = Settings::from_variables(given.iter().copied()).unwrap();
            assert_eq!(settings.audience, audience, "{given:?}");
            assert!(settings.audience_reason.contains(reason), "{given:?}");
        }
    }

    #[test]
    fn a_total_that_is_given_leaves_a_teams_rooms_their_share_of_it() {
        let settings =
            Settings::from_variables([("CHAT_MAX_TOTAL_ROOM_BYTES", "5368709120")]).unwrap();
        assert_eq!(settings.audience, Team);
        assert_eq!(settings.squeezed_ring_bytes(), 1 << 20);
    }

    #[test]
    fn a_setting_that_is_given_wins_and_is_known_as_given() {
        let given = [
            ("CHAT_IDLE_SECONDS", "60"),
            ("CHAT_STILLBORN_SECONDS", ""),
            ("CHAT_MAX_NOTES_PER_NS", "6000"),
            ("CHAT_MAX_NOTES_TOTAL", "30000"),
        ];
        let settings = Settings::from_variables(given).unwrap();
        assert_eq!(settings.idle_seconds, 60);
        assert_eq!(settings.max_notes_per_ns, 6000);
        assert_eq!(settings.max_notes_total, 30_000);
        assert!(settings.is_given("CHAT_IDLE_SECONDS"));
        assert!(!settings.is_given("CHAT_STILLBORN_SECONDS"));
        assert!(!settings.is_given("CHAT_REQUIRE_TOKEN"));
    }
}
