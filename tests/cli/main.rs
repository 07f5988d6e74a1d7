//! The binary as a client on the command line, against the binary as a server.

#[path = "../support/mod.rs"]
mod support;

mod hooks;
mod inbox;
mod leases;
mod listings;
mod manual;
mod notes;
mod retries;
mod say;
mod shell;
mod tail;
mod terminal;
mod tokens;
