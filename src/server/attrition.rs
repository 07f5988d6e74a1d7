//! Tells the operator what the server has deleted by itself: at once in the metrics, and summed up in the log.

use std::time::Duration;

use super::hub::Hub;
use crate::config::limits::ATTRITION_LOG_INTERVAL;
use crate::protocol::Now;
use crate::storage::Attrition;

#[derive(Default)]
pub struct AttritionLog {
    unlogged: Attrition,
    /// The earliest time for the next line, on the steady clock.
    due_at: Duration,
}

impl Hub {
    /// Counts what checkpoints have saved, and writes a line if one is due.
    pub(super) fn report_attrition(&self, news: Attrition) {
        let metrics = &self.service.metrics;
        for (kind, count) in [
            ("idle_room", news.idle_rooms),
            ("stillborn_room", news.stillborn_rooms),
            ("note", news.notes),
            ("name", news.names),
        ] {
            metrics.reaped.with_label_values(&[kind]).inc_by(count);
        }
        metrics.trims.inc_by(news.trims);
        metrics.trimmed_bytes.inc_by(news.trimmed_bytes);

        let mut log = self.attrition_log.lock().expect("no holder panics");
        log.unlogged.add(&news);
        if Now::steady() >= log.due_at {
            log.flush();
        }
    }
}

impl AttritionLog {
    pub fn flush(&mut self) {
        let sum = std::mem::take(&mut self.unlogged);
        if sum == Attrition::default() {
            return;
        }
        self.due_at = Now::steady() + ATTRITION_LOG_INTERVAL;
        tracing::info!(
            idle_rooms = sum.idle_rooms,
            stillborn_rooms = sum.stillborn_rooms,
            notes = sum.notes,
            names = sum.names,
            trims = sum.trims,
            trimmed_bytes = sum.trimmed_bytes,
            "reaped and trimmed"
        );
    }
}
