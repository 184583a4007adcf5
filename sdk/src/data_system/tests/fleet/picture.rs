//! Draws what a fleet did, one row for each scenario.

use super::{ENDPOINTS, Outcome};

const COLOURS: [&str; 4] = ["#0072b2", "#d55e00", "#cc79a7", "#009e73"];
const LEFT: usize = 50;
const TOP: usize = 84;
const ROW: usize = 96;
/// The height at which an endpoint hears from a tenth of the fleet in one second.
const BOUND: usize = 60;
const PLOT: usize = 720;

pub(super) fn draw(outcomes: &[Outcome]) -> String {
    let (width, height) = (LEFT + PLOT + 30, TOP + ROW * outcomes.len() - 10);
    let clients = outcomes[0].clients;
    let mut svg = vec![
        format!(
            r#"<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" viewBox="0 0 {width} {height}" font-family="sans-serif" font-size="11">"#
        ),
        format!(r#"<rect width="{width}" height="{height}" fill="white"/>"#),
        format!(
            r#"<text x="{LEFT}" y="20" font-size="14" font-weight="bold">Requests per second from {clients} clients</text>"#
        ),
        text(
            LEFT,
            38,
            "start",
            "#555",
            "Each point is the busiest second that it covers. The fault is shaded. Peaks above the dashed bound are cut off.",
        ),
    ];
    for (place, (endpoint, colour)) in ENDPOINTS.iter().zip(COLOURS).enumerate() {
        svg.push(text(LEFT + 400 + place * 85, 20, "start", colour, endpoint));
    }
    svg.extend(
        outcomes
            .iter()
            .enumerate()
            .flat_map(|(place, outcome)| row(outcome, TOP + place * ROW - 14)),
    );
    svg.push("</svg>\n".into());
    svg.join("\n")
}

fn row(outcome: &Outcome, top: usize) -> Vec<String> {
    let fault = outcome.scenario.length.as_secs() as usize;
    let minutes = if fault > 1800 { 120 } else { 48 };
    let seconds_per_point = minutes * 60 / PLOT;
    let (base, right) = (top + BOUND, LEFT + PLOT);
    let last = outcome.catch_ups.last().unwrap().as_secs_f64();
    let mut svg = vec![
        format!(
            r##"<rect x="{LEFT}" y="{top}" width="{}" height="{BOUND}" fill="#f0f0f0"/>"##,
            fault / seconds_per_point
        ),
        format!(r##"<path d="M{LEFT} {top}H{right}" stroke="#999" stroke-dasharray="3 3"/>"##),
        format!(r##"<path d="M{LEFT} {base}H{right}" stroke="#999"/>"##),
        text(LEFT, top - 5, "start", "#000", outcome.scenario.title),
        text(
            right,
            top - 5,
            "end",
            "#555",
            &format!("all current {last:.0} s after the fault ends"),
        ),
        text(
            LEFT - 5,
            top + 4,
            "end",
            "#555",
            &(outcome.clients / 10).to_string(),
        ),
        text(LEFT - 5, base + 3, "end", "#555", "0"),
    ];
    for minute in (0..=minutes).step_by(minutes / 8).skip(1) {
        let x = LEFT + minute * 60 / seconds_per_point;
        svg.push(text(
            x,
            base + 12,
            "middle",
            "#999",
            &format!("{minute} min"),
        ));
    }
    for (endpoint, colour) in COLOURS
        .iter()
        .enumerate()
        .filter(|(endpoint, _)| outcome.peaks()[*endpoint] > 0)
    {
        let heights = outcome
            .requests
            .chunks(seconds_per_point)
            .take(PLOT)
            .map(|seconds| {
                let peak = seconds
                    .iter()
                    .map(|second| second[endpoint])
                    .max()
                    .unwrap_or(0) as usize;
                (peak * BOUND * 10)
                    .div_ceil(outcome.clients as usize)
                    .min(BOUND)
            });
        let points = line(
            &heights
                .chain([0])
                .map(|height| base - height)
                .collect::<Vec<_>>(),
        );
        svg.push(format!(
            r#"<polyline points="{points}" fill="none" stroke="{colour}"/>"#
        ));
    }
    svg
}

/// Leaves out the points inside a level stretch.
fn line(ys: &[usize]) -> String {
    let is_level = |x: usize| x > 0 && ys[x - 1] == ys[x] && ys.get(x + 1) == Some(&ys[x]);
    let points = (0..ys.len())
        .filter(|x| !is_level(*x))
        .map(|x| format!("{},{}", LEFT + x, ys[x]));
    points.collect::<Vec<_>>().join(" ")
}

fn text(x: usize, y: usize, anchor: &str, colour: &str, words: &str) -> String {
    format!(r#"<text x="{x}" y="{y}" text-anchor="{anchor}" fill="{colour}">{words}</text>"#)
}
