//! `pin`, `unpin`, `freeze` and `thaw`, and the lists `pins` and `freezes`.

use anyhow::ensure;
use serde::{Deserialize, Serialize};

use super::listing::Row;
use super::{Admin, loggable};
use crate::config::limits::TARGETS_MAX;
use crate::coordinator::{Rules, Target, Targets};
use crate::shard::TargetExists;
use crate::storage::journal::RuleKind;

/// What the operator can put on a target.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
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
pub(super) struct PinRow {
    target: String,
}

impl Row for PinRow {
    const IF_NONE: Option<&str> = Some("no pins");

    fn line(&self) -> String {
        self.target.clone()
    }
}

#[derive(Serialize)]
pub(super) struct FreezeRow {
    target: String,
}

impl Row for FreezeRow {
    const IF_NONE: Option<&str> = Some("no freezes");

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

    pub(super) fn pins(&self) -> Vec<PinRow> {
        let targets = self.marked(Mark::Pin).into_iter();
        targets
            .map(|target| PinRow {
                target: target.to_string(),
            })
            .collect()
    }

    pub(super) fn freezes(&self) -> Vec<FreezeRow> {
        let targets = self.marked(Mark::Freeze).into_iter();
        targets
            .map(|target| FreezeRow {
                target: target.to_string(),
            })
            .collect()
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
