//! The wire contract, checked over real sockets against the real binary.

#[path = "../support/mod.rs"]
mod support;

mod common;

mod browsers;
mod caching;
mod caps;
mod classes;
mod conditions;
mod cut_replies;
mod duplicates;
mod exactly_once;
mod fairness;
mod filters;
mod framing;
mod http;
mod input;
mod kept_cursors;
mod key_notes;
mod large_notes;
mod leases;
mod listings;
mod loads;
mod note_lines;
mod note_revs;
mod notes;
mod ownership;
mod paging;
mod polls;
mod problems;
mod process;
mod rates;
mod replies;
mod reservations;
mod restarts;
mod retention;
mod rooms;
mod settings;
mod signing;
mod stats;
mod streams;
mod tasks;
mod watch;
mod watch_notes;
mod write_ids;
