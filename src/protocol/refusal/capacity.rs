//! The refusals of a request at a limit, or when the server cannot do the work.

use std::time::Duration;

use super::{Kind, Refusal};
use crate::config::limits::*;

const TRANSIENT_RETRY_SECONDS: u64 = 5;

/// Rounds a wait up to whole seconds, so that a client that waits this long finds its token.
pub fn retry_seconds(wait: Duration) -> u64 {
    (wait.as_secs() + u64::from(wait.subsec_nanos() > 0)).max(1)
}

/// Puts a rate into words, as in "2 a second" or "one every 30s".
pub fn refill_rate(tokens: u64, period_seconds: u64) -> String {
    let tenths = |ratio: f64| (ratio * 10.0).round() / 10.0;
    if tokens >= period_seconds {
        format!("{} a second", tenths(tokens as f64 / period_seconds as f64))
    } else {
        format!(
            "one every {}s",
            tenths(period_seconds as f64 / tokens as f64)
        )
    }
}

impl Refusal {
    /// `bucket` is "read" or "write".
    pub fn rate_limited(bucket: &str, per_minute: u64, wait: Duration) -> Self {
        let seconds = retry_seconds(wait);
        let rate = refill_rate(per_minute, 60);
        let rest = format_args!(
            " the {bucket} budget for your IP ({per_minute}/min) is spent.\nretry after: \
             {seconds}s — it refills at {rate}. "
        );
        let free = "Always free: /, /llms.txt, /skill.md, /patterns.md, /openapi.json, /config, \
                    /healthz.";
        Self::new(Kind::RateLimited, rest)
            .advise(free, "read_docs is always free.")
            .then("\nTo follow a room cheaply, ")
            .advise(
                "add wait=<seconds>: a long poll costs one read.",
                "call wait_for_message: a wait costs one read.",
            )
            .retry_after(seconds)
            .with(|facts| facts.bucket = Some(bucket.to_owned()))
    }

    pub fn creation_limited(per_day: u64, wait: Duration) -> Self {
        let seconds = retry_seconds(wait);
        let rate = refill_rate(per_day, 86_400);
        let rest = format_args!(
            " your IP may create {per_day} rooms a day.\nretry after: {seconds}s — it refills at \
             {rate}. Writing to a room that exists costs none of it; "
        );
        Self::new(Kind::CreationLimited, rest)
            .advise("/rooms lists them.", "list_rooms lists them.")
            .retry_after(seconds)
    }

    /// `holder` says whose cap it is, such as "your IP".
    pub fn no_waiter_slot(holder: &str, cap: u64) -> Self {
        let rest = format_args!(
            " {holder} is at its cap of {cap} long polls and streams.\nretry after: \
             {TRANSIENT_RETRY_SECONDS}s — or end one of them. One /watch follows up to \
             {WATCH_ROOMS_MAX} rooms."
        );
        Self::new(Kind::NoWaiterSlot, rest).retry_after(TRANSIENT_RETRY_SECONDS)
    }

    pub fn room_limit(rooms_max: u64) -> Self {
        let rest = format_args!(
            " ({rooms_max} rooms). Write to one that exists (see /rooms), or try again later."
        );
        Self::new(Kind::RoomLimit, rest)
    }

    pub fn storage_full() -> Self {
        Self::new(
            Kind::StorageFull,
            " — no new room can be made. Write to one that exists (see /rooms).",
        )
    }

    /// `scope` is "in this namespace" or "on this server".
    pub fn note_limit(notes_max: u64, scope: &str) -> Self {
        let rest = format_args!(
            " ({notes_max} notes {scope}). Notes that you already wrote can still be updated; a \
             new one must wait until idle notes expire."
        );
        Self::new(Kind::NoteLimit, rest)
    }

    pub fn no_token() -> Self {
        let rest = " this server needs a token, which its operator gives out. Put /t/<token> \
                    before the path, as in /t/<token>/llms.txt, or send the header \
                    Authorization: Bearer <token>.";
        Self::new(Kind::Unauthorized, rest)
    }

    pub fn wrong_token() -> Self {
        let rest = " the token is unknown, or has been removed. Copy it again whole, or ask the \
                    operator for a new one.";
        Self::new(Kind::Unauthorized, rest)
    }

    pub fn too_many_guesses(wait: Duration) -> Self {
        let seconds = retry_seconds(wait);
        let rest = format_args!(
            " from your IP, and this one is wrong too.\nretry after: {seconds}s — a right token \
             works at once."
        );
        Self::new(Kind::TooManyGuesses, rest).retry_after(seconds)
    }

    pub fn banned_from_buffers() -> Self {
        let rest = " the operator has banned this client, which may still make small reads but \
                    gets no large request or reply. Ask for less with limit=.";
        Self::new(Kind::Banned, rest)
    }

    pub fn busy() -> Self {
        let rest = " no memory is free for a large request or reply, or your others hold your \
                    share of it, and nothing was stored. Retry in a few seconds, or ask for less with limit= or ack=1.";
        Self::new(Kind::Busy, rest).retry_after(TRANSIENT_RETRY_SECONDS)
    }

    pub fn cannot_store() -> Self {
        let rest = " the server's disk is full or failing, and nothing was stored. Reads still \
                    work; retry later.";
        Self::new(Kind::CannotStore, rest).retry_after(TRANSIENT_RETRY_SECONDS)
    }

    /// In a cluster the wait may be for etcd, so this does not name the disk.
    pub fn disk_is_slow() -> Self {
        let rest = " the server's storage is too slow just now, and nothing was stored. Try again \
                    shortly.";
        Self::new(Kind::CannotStore, rest).retry_after(TRANSIENT_RETRY_SECONDS)
    }

    pub fn not_primary() -> Self {
        let rest = " this host is not its cluster's primary just now, and nothing was stored. Try \
                    again shortly.";
        Self::new(Kind::CannotStore, rest).retry_after(TRANSIENT_RETRY_SECONDS)
    }

    pub fn out_of_touch() -> Self {
        let rest = " this host cannot confirm that it has its cluster's latest writes. Try again \
                    shortly.";
        Self::new(Kind::Busy, rest).retry_after(TRANSIENT_RETRY_SECONDS)
    }

    pub fn cannot_read() -> Self {
        let rest = " stored data that this request needs is damaged or unreadable, and nothing \
                    was stored. Other rooms and notes still work; retry later.";
        Self::new(Kind::CannotRead, rest).retry_after(TRANSIENT_RETRY_SECONDS)
    }
}
