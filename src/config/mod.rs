//! What an operator can set, and the bounds that nobody can.

mod audience;
mod cluster;
mod environment;
pub mod limits;
mod settings;
mod variables;

pub use audience::Audience;
pub use cluster::{Certificates, ClusterSettings};
pub use settings::{IoDriver, Settings};
pub use variables::{Setting, SettingError, Visibility};

pub const SERVICE: &str = env!("CARGO_PKG_NAME");
pub const VERSION: &str = env!("CARGO_PKG_VERSION");
