//! What is true of the whole server and not of one core: clients and their buckets, caps, the buffer budget, bans.
//!
//! The coordinator thread admits and forgets clients. Everything that a request spends is an atomic that the cores
//! hold a handle to, so a known client never waits for that thread.

mod bans;
mod bodies;
mod bucket;
mod budget;
mod caps;
mod clients;
mod grant;
mod pace;
mod rules;
mod standing;
mod table;
mod targets;
mod tokens;

pub use bans::{Ban, BanTarget, Bans};
pub use bodies::{Bodies, Claim, HeldBody};
pub use bucket::Rate;
pub use budget::{Budget, Reservation, Share};
pub use caps::{Caps, Quota};
pub use clients::{Client, ClientId, ConnectionSlot, Rates, WaiterCap, WaiterSlot};
pub use grant::{Grant, Lapse};
pub use rules::{RuleBook, Rules};
pub use standing::{Overview, Standing};
pub use table::ClientTable;
pub use targets::{Target, Targets};
pub use tokens::{Budgets, TOKEN_MARK, Token, TokenTerms, Tokens};
