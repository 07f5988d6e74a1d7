//! Results as a Markdown table, padded so that it reads in a terminal too.

use crate::results::{Results, Row, Sample, Side, Target, Unit};

const HEADINGS: [&str; 7] = [
    "Scenario",
    "Server",
    "Against",
    "Its figure",
    "Ratio",
    "Target",
    "Result",
];
const LEGEND: &str =
    "Medians. In brackets: the server's CPU time a request, and how busy the load's CPU was.";

pub fn render(results: &Results) -> String {
    let mut lines = vec![HEADINGS.map(String::from)];
    lines.extend(results.rows.iter().map(cells));
    let widths: [usize; 7] = std::array::from_fn(|column| {
        lines
            .iter()
            .map(|line| line[column].chars().count())
            .max()
            .unwrap_or(0)
    });
    lines.insert(1, widths.map(|width| "-".repeat(width)));

    let mut text = String::new();
    for line in lines {
        let padded = Vec::from_iter(
            line.iter()
                .zip(widths)
                .map(|(cell, width)| format!("{cell:<width$}")),
        );
        text += &format!("| {} |\n", padded.join(" | "));
    }
    format!("{text}\n{LEGEND}\n{}", footnotes(results))
}

fn cells(row: &Row) -> [String; 7] {
    let figure = |side: &Option<Side>| side.as_ref().map(|side| describe(&side.median(), row.unit));
    let target = row.target.map(|target| {
        let sign = if matches!(target, Target::AtMost(_)) {
            '≤'
        } else {
            '≥'
        };
        let is_absolute = matches!(row.unit, Unit::Count | Unit::Bytes | Unit::Kib | Unit::Mib);
        let goal = if is_absolute {
            quantity(target.goal(), row.unit)
        } else {
            format!("{:.2}", target.goal())
        };
        format!("{sign} {goal}")
    });
    [
        Some(row.name.clone()),
        figure(&row.ours),
        row.baseline.as_ref().map(|side| side.label.clone()),
        figure(&row.baseline),
        row.ratio().map(|ratio| format!("{ratio:.3}")),
        target,
        row.verdict().map(|verdict| verdict.to_string()),
    ]
    .map(Option::unwrap_or_default)
}

/// Each remark once, with the rows that it is about unless it is about them all.
fn footnotes(results: &Results) -> String {
    let mut remarks: Vec<(&String, Vec<&str>)> = Vec::new();
    for row in &results.rows {
        for remark in [&row.machine]
            .into_iter()
            .chain(&row.notes)
            .chain(&row.void)
        {
            match remarks.iter_mut().find(|(known, _)| *known == remark) {
                Some((_, names)) => names.push(&row.name),
                None => remarks.push((remark, vec![&row.name])),
            }
        }
    }
    let line = |(remark, names): (&String, Vec<&str>)| match names.len() == results.rows.len() {
        true => format!("- {remark}\n"),
        false => format!("- {}: {remark}\n", names.join(", ")),
    };
    remarks.into_iter().map(line).collect()
}

pub fn describe(sample: &Sample, unit: Unit) -> String {
    let server = sample
        .server_us
        .map(|micros| quantity(micros, Unit::Microseconds));
    let load = sample
        .load_share
        .map(|share| format!("load {:.0}%", share * 100.0));
    let costs = Vec::from_iter(server.into_iter().chain(load)).join(", ");
    let value = quantity(sample.value, unit);
    if costs.is_empty() {
        value
    } else {
        format!("{value} ({costs})")
    }
}

pub fn quantity(value: f64, unit: Unit) -> String {
    match unit {
        Unit::PerSecond if value >= 1000.0 => format!("{:.1}k/s", value / 1000.0),
        Unit::PerSecond => format!("{value:.0}/s"),
        Unit::Microseconds => format!("{value:.1} µs"),
        Unit::Milliseconds => format!("{value:.1} ms"),
        Unit::Count => format!("{value:.1}"),
        Unit::Bytes => format!("{value:.0} B"),
        Unit::Kib => format!("{value:.2} KiB"),
        Unit::Mib => format!("{value:.0} MiB"),
    }
}
