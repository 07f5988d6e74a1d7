//! `pin`, `unpin`, `freeze` and `thaw`, and the lists `pins` and `freezes`.

use anyhow::ensure;
use serde::Serialize;

use super::command::Layout;
use super::listing::ListedRow;
use super::{Admin, AdminOutput, loggable};
use crate::config::limits::TARGETS_MAX;
use crate::coordinator::{Rules, Target, Targets};
use crate::shard::TargetExists;
use crate::storage::journal::RuleKind;

/// What the operator can put on a target.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mark {
    Pin,
    Freeze,
}

/// How the commands of one mark are named, and how they report.
struct Words {
    set: &'static str,
    was_set: &'static str,
    state: &'static str,
    lift: &'static str,
    was_lifted: &'static str,
    list: &'static str,
}

impl Mark {
    fn kind(self) -> RuleKind {
        match self {
            Self::Pin => RuleKind::Pin,
            Self::Freeze => RuleKind::Freeze,
        }
    }

    fn targets(self, rules: &Rules) -> &Targets {
        match self {
            Self::Pin => &rules.pins,
            Self::Freeze => &rules.freezes,
        }
    }

    fn words(self) -> Words {
        match self {
            Self::Pin => Words {
                set: "pin",
                was_set: "pinned",
                state: "pinned",
                lift: "unpin",
                was_lifted: "unpinned",
                list: "pins",
            },
            Self::Freeze => Words {
                set: "freeze",
                was_set: "froze",
                state: "frozen",
                lift: "thaw",
                was_lifted: "thawed",
                list: "freezes",
            },
        }
    }
}

#[derive(Serialize)]
struct MarkRow {
    target: String,
}

impl ListedRow for MarkRow {
    fn line(&self) -> String {
        self.target.clone()
    }
}

impl Admin {
    pub(super) fn mark(&self, mark: Mark, target: Target, force: bool) -> anyhow::Result<String> {
        let Words {
            set, was_set, list, ..
        } = mark.words();
        ensure!(
            mark == Mark::Freeze || target != Target::NewRooms,
            "{target} can only be frozen; pin r/<room>, kv/<ns> or kv/<ns>/<key>"
        );
        let marked = self.marked(mark);
        if !marked.contains(&target) {
            ensure!(
                marked.len() < TARGETS_MAX,
                "there are {TARGETS_MAX} {list} already, which is the most; lift one first"
            );
            let exists = TargetExists(target);
            ensure!(
                force || self.call(&exists.home(), exists)?,
                "there is no {target}; check the name, or add --force to {set} it before it exists"
            );
            self.set_rule(
                mark.kind(),
                &target.to_string(),
                Some(Targets::TERMS.into()),
            )?;
            log(set, &target);
        }
        Ok(format!("{was_set} {target}"))
    }

    pub(super) fn unmark(&self, mark: Mark, target: Target) -> anyhow::Result<String> {
        let Words {
            state,
            lift,
            was_lifted,
            list,
            ..
        } = mark.words();
        ensure!(
            self.marked(mark).contains(&target),
            "{target} is not {state} by that name; `admin {list}` lists what is"
        );
        self.set_rule(mark.kind(), &target.to_string(), None)?;
        log(lift, &target);
        Ok(format!("{was_lifted} {target}"))
    }

    pub(super) fn list_marks(
        &self,
        mark: Mark,
        layout: Layout,
        output: AdminOutput<'_>,
    ) -> anyhow::Result<String> {
        let targets = self.marked(mark);
        if targets.is_empty() && !layout.json {
            return Ok(format!("no {}", mark.words().list));
        }
        let row = |target: &Target| MarkRow {
            target: target.to_string(),
        };
        output.list(layout, targets.iter().map(row).collect())
    }

    fn marked(&self, mark: Mark) -> Vec<Target> {
        mark.targets(&self.hub.service.shared.rules.current())
            .list()
    }
}

/// The log never names a namespace.
fn log(act: &str, target: &Target) {
    match target {
        Target::Room(room) => tracing::info!(act, room = loggable(room), "admin"),
        Target::NewRooms => tracing::info!(act, %target, "admin"),
        Target::Namespace(_) | Target::Note(_) => tracing::info!(act, "admin"),
    }
}
