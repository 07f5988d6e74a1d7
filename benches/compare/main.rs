//! Runs the server beside nginx, Redis, Nchan and etcd, and prints ratios. `README.md` in this folder
//! gives the method.

mod chart;
mod load;
mod options;
mod process;
mod results;
mod rig;
mod scenarios;
mod servers;
mod table;
mod trials;

use std::collections::HashMap;
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use clap::Parser;

use crate::options::Options;
use crate::results::{Results, Row, Side};
use crate::rig::Rig;
use crate::scenarios::{Figure, Scenario};
use crate::trials::{Metric, Samples, Trial};

/// What each trial measured in each round, or why it is void.
type Outcomes = HashMap<Trial, Result<Vec<Samples>, String>>;

fn main() -> ExitCode {
    let outcome = run(&Options::parse()).inspect_err(|error| eprintln!("error: {error:#}"));
    if outcome.is_ok() {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    }
}

fn run(options: &Options) -> Result<()> {
    let selected = scenarios::select(options)?;
    if options.list {
        for scenario in &selected {
            println!(
                "{:<8} {:<22} {}",
                scenario.group, scenario.name, scenario.title
            );
        }
        return Ok(());
    }

    let mut results = Results::default();
    if options.report.is_empty() {
        results = measure(options, &selected)?;
    }
    for path in &options.report {
        results.merge(Results::read(path)?);
    }
    results
        .rows
        .retain(|row| selected.iter().any(|scenario| scenario.name == row.name));

    print!("{}", table::render(&results));
    if let Some(path) = &options.chart {
        std::fs::write(path, chart::render(&results)?)
            .with_context(|| format!("cannot write {}", path.display()))?;
    }
    ensure!(
        results.rows.iter().all(|row| row.void.is_none()),
        "some runs were void"
    );
    Ok(())
}

fn measure(options: &Options, selected: &[Scenario]) -> Result<Results> {
    let mut rig = Rig::new(options, selected.iter().flat_map(Scenario::trials))?;
    let path = options
        .save
        .clone()
        .unwrap_or_else(|| options.dir.join("results.json"));
    let mut saved = if path.exists() {
        Results::read(&path)?
    } else {
        Results::default()
    };
    let mut results = Results::default();
    for batch in batches(selected) {
        let outcomes = run_rounds(&mut rig, &batch);
        let rows = batch
            .iter()
            .map(|scenario| summarize(&rig, scenario, &outcomes))
            .collect();
        results.merge(Results { rows });
        // Saved as it goes, so that an interrupted suite keeps the rows that it finished.
        saved.merge(results.clone());
        saved.write(&path)?;
    }
    eprintln!("saved to {}\n", path.display());
    Ok(results)
}

/// Scenarios that share a trial form one batch, so that the trial runs once and close in time to all of its peers.
fn batches(selected: &[Scenario]) -> Vec<Vec<&Scenario>> {
    let mut batches: Vec<Vec<&Scenario>> = Vec::new();
    for scenario in selected {
        let shares_trial = |other: &&Scenario| {
            other
                .trials()
                .any(|trial| scenario.trials().any(|own| own == trial))
        };
        match batches
            .iter_mut()
            .find(|batch| batch.iter().any(shares_trial))
        {
            Some(batch) => batch.push(scenario),
            None => batches.push(vec![scenario]),
        }
    }
    batches
}

/// Runs each trial of a batch in turn, round after round, so that a drift in the machine's speed reaches all alike.
fn run_rounds(rig: &mut Rig, batch: &[&Scenario]) -> Outcomes {
    let mut plan: Vec<(Trial, Vec<Metric>)> = Vec::new();
    for figure in batch.iter().flat_map(|scenario| scenario.figures()) {
        match plan.iter_mut().find(|(trial, _)| *trial == figure.trial) {
            Some((_, wanted)) => wanted.push(figure.metric),
            None => plan.push((figure.trial, vec![figure.metric])),
        }
    }
    // The server goes first: nginx serves the bytes that it answered, and the epoll trials check its default driver.
    plan.sort_by_key(|(trial, _)| !trial.has_default_settings());

    let mut outcomes = Outcomes::new();
    for round in 1..=rig.options.rounds {
        for (trial, wanted) in &plan {
            let outcome = outcomes.entry(*trial).or_insert_with(|| Ok(Vec::new()));
            let Ok(rounds) = outcome else { continue };
            eprintln!("round {round} of {}: {trial}", rig.options.rounds);
            match trial.run(rig, wanted) {
                Ok(samples) => {
                    for (metric, sample) in
                        samples.iter().filter(|(metric, _)| wanted.contains(metric))
                    {
                        eprintln!("  {metric}: {}", table::describe(sample, metric.unit()));
                    }
                    rounds.push(samples);
                }
                Err(error) => {
                    eprintln!("  void: {error:#}");
                    *outcome = Err(format!("{trial}: {error:#}"));
                }
            }
        }
    }
    outcomes
}

fn summarize(rig: &Rig, scenario: &Scenario, outcomes: &Outcomes) -> Row {
    let side = |figure: &Figure| -> Result<Side, String> {
        let rounds = outcomes[&figure.trial].as_ref()?;
        let runs = rounds
            .iter()
            .flatten()
            .filter(|(metric, _)| *metric == figure.metric);
        Ok(Side {
            label: figure.label.into(),
            runs: runs.map(|(_, sample)| *sample).collect(),
        })
    };
    let mut row = Row::new(scenario, rig);
    match (
        side(&scenario.ours),
        scenario
            .baselines
            .iter()
            .map(side)
            .collect::<Result<Vec<_>, _>>(),
    ) {
        (Ok(ours), Ok(baselines)) => {
            row.ours = Some(ours);
            // Only rates have several baselines, so the largest is the best.
            row.baseline = baselines
                .into_iter()
                .max_by(|a, b| a.median().value.total_cmp(&b.median().value));
        }
        (Err(reason), _) | (_, Err(reason)) => row.void = Some(reason),
    }
    row
}
