//! Talking to an instance over its plain HTTP API: for MCP over stdio, and for the command line.

mod bridge;
mod environment;
mod events;
mod failure;
mod instance;
mod retries;
mod session;
pub mod stdio;
mod transport;

pub use events::Event;
pub use failure::Failure;
pub use session::{Repeat, Session};
