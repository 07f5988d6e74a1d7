//! Talking to an instance over its plain HTTP API.

mod bridge;
mod instance;
pub mod stdio;
mod transport;
