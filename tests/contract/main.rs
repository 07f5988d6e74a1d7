//! The wire contract, checked over real sockets against the real binary.

#[path = "../support/mod.rs"]
mod support;
