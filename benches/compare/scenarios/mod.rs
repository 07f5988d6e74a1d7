//! A scenario is one row of the table. The command line chooses among them.

mod rows;

use anyhow::{Result, ensure};

pub use self::rows::all;
use crate::options::Options;
use crate::results::Target;
use crate::trials::{Metric, Trial};

const BASELINE_GROUP: &str = "baseline";
const CLUSTER_GROUP: &str = "cluster";
const CLUSTER_LEFT_OUT: &str = "the cluster rows run only in a build with --features cluster";

/// One number that a trial gives.
#[derive(Clone, Copy)]
pub struct Figure {
    pub label: &'static str,
    pub trial: Trial,
    pub metric: Metric,
}

impl Figure {
    /// Whether it measures another program than the server.
    pub fn is_peer(&self) -> bool {
        self.trial.is_peer() || self.metric == Metric::EtcdPutRate
    }
}

pub struct Scenario {
    pub group: &'static str,
    pub name: &'static str,
    pub title: &'static str,
    pub ours: Figure,
    /// The best of these is the ratio's other side. With none, the target is for the figure itself.
    pub baselines: Vec<Figure>,
    pub target: Option<Target>,
}

impl Scenario {
    fn new(
        group: &'static str,
        name: &'static str,
        title: &'static str,
        trial: Trial,
        metric: Metric,
    ) -> Self {
        let ours = Figure {
            label: "technocore-chat",
            trial,
            metric,
        };
        Self {
            group,
            name,
            title,
            ours,
            baselines: Vec::new(),
            target: None,
        }
    }

    fn against(self, label: &'static str, trial: Trial) -> Self {
        let metric = self.ours.metric;
        self.against_metric(label, trial, metric)
    }

    /// The metric must have the same unit as ours.
    fn against_metric(mut self, label: &'static str, trial: Trial, metric: Metric) -> Self {
        self.baselines.push(Figure {
            label,
            trial,
            metric,
        });
        self
    }

    fn target(self, target: Target) -> Self {
        Self {
            target: Some(target),
            ..self
        }
    }

    pub fn figures(&self) -> impl Iterator<Item = &Figure> {
        [&self.ours].into_iter().chain(&self.baselines)
    }

    pub fn trials(&self) -> impl Iterator<Item = Trial> {
        self.figures().map(|figure| figure.trial)
    }

    /// Whether it works on a server that the benchmark neither starts nor configures.
    fn suits_running_server(&self, options: &Options) -> bool {
        let needs_pid = self.ours.metric == Metric::MemoryPerWaiter;
        self.trials()
            .all(|trial| trial.has_default_settings() || trial.is_peer())
            && (options.pid.is_some() || !needs_pid)
    }
}

pub fn select(options: &Options) -> Result<Vec<Scenario>> {
    let mut scenarios = all();
    let is_named =
        |scenario: &Scenario, word: &String| scenario.name == word || scenario.group == word;
    for word in &options.scenarios {
        let known = scenarios.iter().any(|scenario| is_named(scenario, word));
        ensure!(
            known,
            "no scenario or group is called {word}: --list names them"
        );
    }
    if options.baseline.is_none() && options.report.is_empty() {
        scenarios.retain(|scenario| scenario.group != BASELINE_GROUP);
    }
    if options.url.is_some() {
        scenarios.retain(|scenario| scenario.suits_running_server(options));
    }
    for word in &options.scenarios {
        let possible = scenarios.iter().any(|scenario| is_named(scenario, word));
        ensure!(
            possible,
            "{word} cannot run with these options: the baseline rows need --baseline, and with \
             --url a row cannot start the server itself, and (for memory) needs --pid"
        );
    }
    if !options.scenarios.is_empty() {
        scenarios.retain(|scenario| {
            options
                .scenarios
                .iter()
                .any(|word| is_named(scenario, word))
        });
    }
    let is_cluster = |scenario: &Scenario| scenario.group == CLUSTER_GROUP;
    if !cfg!(feature = "cluster") && options.report.is_empty() && scenarios.iter().any(is_cluster) {
        scenarios.retain(|scenario| !is_cluster(scenario));
        ensure!(!scenarios.is_empty(), CLUSTER_LEFT_OUT);
        eprintln!("{CLUSTER_LEFT_OUT}");
    }
    Ok(scenarios)
}
