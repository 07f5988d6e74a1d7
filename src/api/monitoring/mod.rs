//! What the operator sees: `/stats` and `/metrics`.

pub mod metrics;
pub mod stats;
