//! Measured rows, their verdicts, and the JSON file that keeps them.

use std::fmt;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use crate::rig::Rig;
use crate::scenarios::{self, Figure, Scenario};
use crate::trials::Trial;

/// One run's figure, with what the run cost where that is known.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Sample {
    pub value: f64,
    /// Microseconds of the server's CPU time a request.
    pub server_us: Option<f64>,
    /// The share of its CPU that the load generator used. Near 1, it may be what limited the rate.
    pub load_share: Option<f64>,
}

impl From<f64> for Sample {
    fn from(value: f64) -> Self {
        Self {
            value,
            ..Self::default()
        }
    }
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Unit {
    PerSecond,
    Microseconds,
    Milliseconds,
    Count,
    Bytes,
    Kib,
    Mib,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Target {
    AtLeast(f64),
    AtMost(f64),
    /// At least `goal`, where a miss down to `least` is acceptable.
    Aim {
        goal: f64,
        least: f64,
    },
}

impl Target {
    pub fn goal(self) -> f64 {
        let (Self::AtLeast(goal) | Self::AtMost(goal) | Self::Aim { goal, .. }) = self;
        goal
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Verdict {
    Met,
    Acceptable,
    Missed,
    /// The baseline came from an unoptimised build, which would flatter the server.
    Unjudged,
    Void,
}

impl fmt::Display for Verdict {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(match self {
            Self::Met => "met",
            Self::Acceptable => "missed, acceptable",
            Self::Missed => "missed",
            Self::Unjudged => "not judged",
            Self::Void => "void",
        })
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Side {
    pub label: String,
    pub runs: Vec<Sample>,
}

impl Side {
    pub fn median(&self) -> Sample {
        Sample {
            value: median(self.runs.iter().map(|run| run.value)).unwrap_or(f64::NAN),
            server_us: median(self.runs.iter().filter_map(|run| run.server_us)),
            load_share: median(self.runs.iter().filter_map(|run| run.load_share)),
        }
    }
}

pub fn median(values: impl IntoIterator<Item = f64>) -> Option<f64> {
    let mut values = Vec::from_iter(values);
    values.sort_by(f64::total_cmp);
    let upper = values.get(values.len() / 2)?;
    Some(upper.midpoint(values[(values.len() - 1) / 2]))
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Row {
    pub name: String,
    pub title: String,
    pub unit: Unit,
    pub target: Option<Target>,
    pub ours: Option<Side>,
    pub baseline: Option<Side>,
    /// Whether the baseline is another program, not the server under other conditions.
    pub has_peer: bool,
    pub unoptimised_baseline: bool,
    pub void: Option<String>,
    pub notes: Vec<String>,
    pub machine: String,
    pub measured_at: String,
}

impl Row {
    /// A row that has no runs yet.
    pub fn new(scenario: &Scenario, rig: &Rig) -> Self {
        let departures = rig.options.departures();
        let mut notes = Vec::from_iter(
            (!departures.is_empty()).then(|| format!("run with {}", departures.join(" "))),
        );
        notes.extend(
            scenario
                .figures()
                .filter_map(|figure| figure.trial.caveat(figure.metric, rig))
                .map(String::from),
        );
        notes.dedup();
        Self {
            name: scenario.name.into(),
            title: scenario.title.into(),
            unit: scenario.ours.metric.unit(),
            target: scenario.target,
            ours: None,
            baseline: None,
            has_peer: scenario.figures().any(Figure::is_peer),
            unoptimised_baseline: cfg!(debug_assertions)
                && scenario.trials().any(|trial| trial == Trial::Verify),
            void: None,
            notes,
            machine: rig.machine.clone(),
            measured_at: format!("{:.0}", jiff::Timestamp::now()),
        }
    }

    /// Ours over the baseline. A time with a least ratio to reach is compared as a speed, so that more is better.
    pub fn ratio(&self) -> Option<f64> {
        let ratio = self.ours.as_ref()?.median().value / self.baseline.as_ref()?.median().value;
        let as_speed = self.unit == Unit::Milliseconds
            && matches!(self.target, Some(Target::AtLeast(_) | Target::Aim { .. }));
        Some(if as_speed { ratio.recip() } else { ratio })
    }

    pub fn verdict(&self) -> Option<Verdict> {
        let Some(ours) = &self.ours else {
            return Some(Verdict::Void);
        };
        let value = self.ratio().unwrap_or(ours.median().value);
        Some(match self.target? {
            _ if self.unoptimised_baseline => Verdict::Unjudged,
            Target::AtLeast(goal) | Target::Aim { goal, .. } if value >= goal => Verdict::Met,
            Target::AtMost(goal) if value <= goal => Verdict::Met,
            Target::Aim { least, .. } if value >= least => Verdict::Acceptable,
            _ => Verdict::Missed,
        })
    }
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Results {
    pub rows: Vec<Row>,
}

impl Results {
    pub fn read(path: &Path) -> Result<Self> {
        let bytes = fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
        serde_json::from_slice(&bytes)
            .with_context(|| format!("{} holds no benchmark results", path.display()))
    }

    pub fn write(&self, path: &Path) -> Result<()> {
        fs::write(path, serde_json::to_string_pretty(self)? + "\n")
            .with_context(|| format!("cannot write {}", path.display()))
    }

    /// Replaces whole rows, so that both sides of a ratio always come from one run.
    pub fn merge(&mut self, newer: Self) {
        self.rows
            .retain(|row| newer.rows.iter().all(|new| new.name != row.name));
        self.rows.extend(newer.rows);
        let order = scenarios::all();
        self.rows
            .sort_by_key(|row| order.iter().position(|scenario| scenario.name == row.name));
    }
}
