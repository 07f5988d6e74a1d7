//! Decides whether a request may run.

pub mod browsers;
