//! The typed client of an instance's HTTP API. The command line and MCP over stdio both call it.

mod environment;
mod events;
mod failure;
mod instance;
mod original;
mod retries;
mod session;
mod transport;
mod wire;

pub use environment::{Identity, nick_for_retries, random_nick, with_random_suffix};
pub use events::Event;
pub use failure::Failure;
pub use instance::Instance;
pub use session::{Repeat, Session};
