//! The arguments of `admin find`.
//!
//! A blank condition is refused. It is most likely a shell variable that was not set, and would
//! otherwise widen a removal.

use std::time::Duration;

use clap::Args;

use super::Format;
use super::values::duration;
use crate::config::limits::SEARCH_CHARS_MAX;
use crate::coordinator::BanTarget;
use crate::protocol::{Did, Name};
use crate::server::admin::{Conditions, Find};

#[derive(Args)]
pub struct FindArguments {
    /// The text holds this, in any case
    #[arg(long, value_parser = text)]
    text: Option<String>,
    /// The author is this nick or did:key
    #[arg(long, value_name = "WHO", value_parser = author)]
    from: Option<String>,
    /// It came from this address or range, which is known for recent writes only
    #[arg(long, value_name = "CIDR", value_parser = network)]
    ip: Option<BanTarget>,
    /// It was written within this time, such as 90s, 1h or 7d
    #[arg(long, value_name = "TIME", value_parser = duration)]
    since: Option<Duration>,
    /// The room's name starts with this
    #[arg(long, value_name = "PREFIX", value_parser = room_prefix)]
    room: Option<Name>,
    /// Erase all that is found
    #[arg(long)]
    remove: bool,
    /// Ban the addresses and tokens that wrote it
    #[arg(long)]
    ban: bool,
    /// How long to ban them; until `unban` if left out
    #[arg(long = "for", value_name = "TIME", value_parser = duration, requires = "ban")]
    ban_duration: Option<Duration>,
    #[command(flatten)]
    format: Format,
}

impl From<FindArguments> for Find {
    fn from(arguments: FindArguments) -> Self {
        Self {
            conditions: Conditions {
                text: arguments.text,
                from: arguments.from,
                network: arguments.ip,
                since: arguments.since,
                room_prefix: arguments.room,
            },
            remove: arguments.remove,
            ban: arguments.ban,
            ban_duration: arguments.ban_duration,
            json: arguments.format.json,
        }
    }
}

fn text(text: &str) -> Result<String, String> {
    if text.trim().is_empty() || text.chars().count() > SEARCH_CHARS_MAX {
        return Err(format!(
            "give 1 to {SEARCH_CHARS_MAX} characters, not all of them blank"
        ));
    }
    Ok(text.into())
}

/// A nick may come as the text view shows it, with a tilde.
fn author(text: &str) -> Result<String, &'static str> {
    let nick = text.strip_prefix('~').unwrap_or(text).to_ascii_lowercase();
    if Did::parse(text).is_some() {
        Ok(text.into())
    } else if Name::parse(nick.as_bytes()).is_some() {
        Ok(nick)
    } else {
        Err("give a nick or a whole did:key")
    }
}

fn network(text: &str) -> Result<BanTarget, &'static str> {
    let target = text.parse::<BanTarget>().ok();
    target
        .filter(|target| target.network().is_some())
        .ok_or("give an IP address or a CIDR range")
}

fn room_prefix(text: &str) -> Result<Name, &'static str> {
    let path = text.strip_prefix('/').unwrap_or(text);
    let prefix = path.strip_prefix("r/").unwrap_or(path).to_ascii_lowercase();
    Name::parse(prefix.as_bytes())
        .ok_or("give the start of a room's name: a-z 0-9 _ -, with no wildcard")
}
