//! The README's chart: a pair of bars for each row that has an outside peer.

use anyhow::{Result, ensure};

use crate::results::{Results, Row, Target, Verdict};
use crate::table::quantity;

/// The chart paints its own background, so it reads on any page even where the colour scheme's query is not passed on.
const STYLE: &str = include_str!("chart.css");
const WIDTH: f64 = 860.0;
const MARGIN: f64 = 20.0;
const BARS_LEFT: f64 = 250.0;
const BAR_LENGTH_MAX: f64 = 370.0;
const BAR_HEIGHT: f64 = 15.0;
const ROW_HEIGHT: f64 = 48.0;
const ROWS_TOP: f64 = 70.0;

pub fn render(results: &Results) -> Result<String> {
    let is_drawn = |row: &&Row| {
        row.has_peer && !matches!(row.verdict(), Some(Verdict::Void | Verdict::Unjudged))
    };
    let rows = Vec::from_iter(results.rows.iter().filter(is_drawn));
    ensure!(
        !rows.is_empty(),
        "nothing to draw: the chart shows the rows that have an outside peer"
    );

    let longest = rows.iter().filter_map(|row| speed(row)).fold(1.0, f64::max);
    let bars = rows
        .iter()
        .enumerate()
        .filter_map(|(index, row)| pair(row, index, BAR_LENGTH_MAX / longest));
    let bars = String::from_iter(bars);
    let height = ROWS_TOP + ROW_HEIGHT * rows.len() as f64 + 28.0;
    let machine = escape(&rows[0].machine);
    let footer_y = height - 16.0;
    Ok(format!(
        r#"<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" viewBox="0 0 {WIDTH} {height}" role="img">
<title>The speed of technocore-chat relative to its peers</title>
<style>
{STYLE}</style>
<rect class="card" width="{WIDTH}" height="{height}" rx="8"/>
<text class="heading" x="{MARGIN}" y="30">technocore-chat beside its peers</text>
<text class="quiet" x="{MARGIN}" y="50">Speed relative to the peer in the same run. Longer is faster.</text>
{bars}<text class="quiet" x="{MARGIN}" y="{footer_y}">{machine}</text>
</svg>
"#
    ))
}

/// The chart shows speeds, so a ratio of times whose target is an upper bound is turned over.
fn speed(row: &Row) -> Option<f64> {
    let ratio = row.ratio()?;
    match row.target {
        Some(Target::AtMost(_)) => Some(ratio.recip()),
        _ => Some(ratio),
    }
}

fn pair(row: &Row, index: usize, peer_length: f64) -> Option<String> {
    let ours = row.ours.as_ref()?;
    let peer = row.baseline.as_ref()?;
    let ratio = speed(row)?;
    let top = ROWS_TOP + ROW_HEIGHT * index as f64;
    let our_caption = format!("{ratio:.2}× · {}", quantity(ours.median().value, row.unit));
    let peer_caption = format!(
        "{} · {}",
        peer.label,
        quantity(peer.median().value, row.unit)
    );
    Some(format!(
        "<text x=\"{MARGIN}\" y=\"{}\">{}</text>\n{}{}",
        top + BAR_HEIGHT + 5.0,
        escape(&row.title),
        bar(("ours", "strong"), top, peer_length * ratio, &our_caption),
        bar(
            ("peer", "quiet"),
            top + BAR_HEIGHT + 2.0,
            peer_length,
            &peer_caption
        ),
    ))
}

fn bar((bar_class, text_class): (&str, &str), top: f64, length: f64, caption: &str) -> String {
    let x = BARS_LEFT + length + 8.0;
    let y = top + BAR_HEIGHT - 3.0;
    let caption = escape(caption);
    format!(
        r#"<rect class="{bar_class}" x="{BARS_LEFT}" y="{top}" width="{length:.1}" height="{BAR_HEIGHT}" rx="2"/>
<text class="{text_class}" x="{x:.1}" y="{y}">{caption}</text>
"#
    )
}

fn escape(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;")
}
