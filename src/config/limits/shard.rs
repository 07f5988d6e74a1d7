//! The bounds on what a shard keeps in memory, and on the work of one step.

/// Rooms, notes or cache entries that one step of maintenance may touch on a core.
pub const MAINTENANCE_STEP_ITEMS: usize = 256;
