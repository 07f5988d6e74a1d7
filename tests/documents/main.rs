//! The served documents say what the server does: their examples run, and their limits and refusals are the real ones.

#[path = "../support/mod.rs"]
mod support;

mod clients;
mod examples;
mod headers;
mod limits;
mod refusals;
mod script;
mod sealed;
mod shapes;
mod survey;
mod team;
