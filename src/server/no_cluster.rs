//! Stands in for the `cluster` module in a binary that is built without that feature.

use super::hub::Hub;
use super::journal_threads::Journals;
use crate::config::Settings;

/// The settings refuse `CHAT_ETCD` in such a binary, so it never has a member.
pub enum Member {}

impl Member {
    pub fn join(_: &Settings) -> anyhow::Result<Option<Self>> {
        Ok(None)
    }

    pub fn start(&self, _: &Hub, _: Journals) -> anyhow::Result<()> {
        match *self {}
    }

    pub fn resign(&self, _: &Hub) {
        match *self {}
    }

    pub fn await_erasure(&self, _: &Hub) -> Option<String> {
        match *self {}
    }
}
