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

pub use environment::{Identity, anonymous_nick, random_nick};
pub use events::Event;
pub use failure::Failure;
pub use instance::Instance;
pub use session::{Repeat, Session};
