//! Plots the bugs found over time, as SVG.

use std::fmt::Write;

use crate::report::{FLOOR, Results};

/// The edges of the plotting area: left, right, top and bottom.
const AREA: [f64; 4] = [50.0, 560.0, 30.0, 330.0];
/// The engines' colours, in the order of `Engine`. They can be told apart with any colour vision.
const COLOURS: [&str; 5] = ["#0072b2", "#d55e00", "#e69f00", "#009e73", "#cc79a7"];

/// Returns a plot that shows, for each engine, how many bugs a trial has found by each time, on
/// average.
pub fn found_over_time(results: &Results<'_>) -> String {
    let ([left, right, top, bottom], cases) = (AREA, results.cases.len());
    let x = |time: f64| left + (right - left) * (time / FLOOR).ln() / (results.limit / FLOOR).ln();
    let y = |found: f64| bottom - (bottom - top) * found / cases as f64;
    let mut svg = String::from(
        "<svg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 600 380' font-family='sans-serif' font-size='12'>\n\
         <rect width='600' height='380' fill='white'/>\n",
    );
    let mut text = |x: f64, y: f64, anchor: &str, colour: &str, words: &str| {
        let _ = writeln!(
            svg,
            "<text x='{x:.0}' y='{y:.0}' text-anchor='{anchor}' fill='{colour}'>{words}</text>"
        );
    };
    let mut grid = String::new();
    text(left, top - 12.0, "start", "black", &format!("Bugs found of {cases}, mean over trials"));
    text((left + right) / 2.0, bottom + 38.0, "middle", "black", "Seconds");
    for time in [0.1, 0.3, 1.0, 3.0, 10.0, 30.0]
        .into_iter()
        .filter(|&it| it < results.limit)
        .chain([results.limit])
    {
        text(x(time), bottom + 18.0, "middle", "black", &time.to_string());
        let _ = write!(grid, "M{:.0} {top}V{bottom}", x(time));
    }
    for found in (0..=cases).step_by(if cases > 12 { 5 } else { 1 }) {
        text(left - 8.0, y(found as f64) + 4.0, "end", "black", &found.to_string());
        let _ = write!(grid, "M{left} {:.0}H{right}", y(found as f64));
    }
    for (nth, &engine) in results.engines.iter().rev().enumerate() {
        text(
            right - 8.0,
            bottom - 10.0 - 18.0 * nth as f64,
            "end",
            COLOURS[engine as usize],
            engine.name(),
        );
    }
    let _ = writeln!(svg, "<path d='{grid}' stroke='black' stroke-opacity='0.1'/>");
    for &engine in results.engines {
        let mut steps = Vec::new();
        for times in results.cases.iter().map(|case| results.times(case, engine)) {
            steps.extend(times.iter().flatten().map(|&time| (time, 1.0 / times.len() as f64)));
        }
        steps.sort_by(|a, b| a.0.total_cmp(&b.0));
        let (mut path, mut found) = (format!("M{left} {bottom}"), 0.0);
        for (time, share) in steps {
            found += share;
            let _ = write!(path, "H{:.1}V{:.1}", x(time), y(found));
        }
        let colour = COLOURS[engine as usize];
        let _ = writeln!(
            svg,
            "<path d='{path}H{right}' fill='none' stroke='{colour}' stroke-width='2'/>"
        );
    }
    svg + "</svg>\n"
}
