//! Draws mined state machines, as SVG and in Graphviz's language.

use std::collections::BTreeMap;
use std::f64::consts::{PI, TAU};

use maud::{Markup, html};
use oraclefuzz_base::display::escape;
use oraclefuzz_runner::invariant::Machine;

/// The size of one machine's drawing, and the radius of the circle on which its states lie.
const SIZE: [f64; 2] = [860.0, 620.0];
const RING: f64 = 190.0;
const STATE_RADIUS: f64 = 36.0;
const LINE_HEIGHT: f64 = 15.0;

type Point = [f64; 2];

/// Returns the labels of the arrows between each two states.
fn arrows(machine: &Machine) -> BTreeMap<[usize; 2], Vec<String>> {
    let mut arrows = BTreeMap::<_, Vec<_>>::new();
    machine
        .transitions
        .iter()
        .for_each(|it| arrows.entry([it.from, it.to]).or_default().push(escape(it.label())));
    arrows
}

/// Returns one graph for each machine, which comes with its name.
pub fn dot(machines: &[(String, &Machine)]) -> String {
    let quoted = |text: &str| format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\""));
    let graph = |(name, machine): &(String, &Machine)| {
        let states = machine
            .states
            .iter()
            .enumerate()
            .map(|(nth, it)| format!("  {nth} [label={}];\n", quoted(&escape(it))));
        let arrows = arrows(machine).into_iter().map(|([from, to], it)| {
            format!("  {from} -> {to} [label={}];\n", quoted(&it.join(", ")))
        });
        format!(
            "digraph {} {{\n  rankdir=LR;\n  0 [style=bold];\n{}}}\n",
            quoted(&escape(name)),
            String::from_iter(states.chain(arrows))
        )
    };
    machines.iter().map(graph).collect()
}

/// Returns one picture of all the machines, each under its name.
pub fn svg(machines: &[(String, &Machine)]) -> String {
    let height = SIZE[1] * machines.len() as f64;
    let picture = html! {
        svg xmlns="http://www.w3.org/2000/svg" width=(SIZE[0]) height=(height) font-family="sans-serif" font-size="13" text-anchor="middle" {
            defs { marker id="tip" viewBox="0 0 10 10" refX="10" refY="5" markerWidth="9" markerHeight="9" orient="auto" {
                path d="M0 0L10 5L0 10z" fill="#555" {}
            } }
            rect width="100%" height="100%" fill="white" {}
            @for (nth, (name, machine)) in machines.iter().enumerate() {
                g transform={ "translate(" (SIZE[0] / 2.0) " " (SIZE[1] * (nth as f64 + 0.5)) ")" } {
                    text y=(24.0 - SIZE[1] / 2.0) font-size="16" { (escape(name)) ", from the bold state" }
                    (drawing(machine))
                }
            }
        }
    };
    picture.into_string() + "\n"
}

/// Returns the point at this `distance` from `start`, in the direction `angle`.
fn towards(start: Point, angle: f64, distance: f64) -> Point {
    [start[0] + distance * angle.cos(), start[1] + distance * angle.sin()]
}

/// Draws the states in a circle around the origin, with the first on the left.
fn drawing(machine: &Machine) -> Markup {
    let outwards = |state: usize| PI + TAU * state as f64 / machine.states.len() as f64;
    let centre = |state: usize| towards([0.0; 2], outwards(state), RING);
    let point = |[x, y]: Point| format!("{x:.0} {y:.0}");
    // An arrow is a path and the place of its label. It bends to its left, so that the arrow back lies apart from it.
    let arrow = |[from, to]: [usize; 2]| {
        let (start, end) = (centre(from), centre(to));
        if from == to {
            let at =
                |turn: f64, distance: f64| point(towards(start, outwards(from) + turn, distance));
            let path = format!(
                "M{}C{} {} {}",
                at(-0.4, STATE_RADIUS),
                at(-0.5, 95.0),
                at(0.5, 95.0),
                at(0.4, STATE_RADIUS)
            );
            return (
                path,
                towards(start, outwards(from), 78.0 + 32.0 * outwards(from).cos().abs()),
            );
        }
        let (angle, length) = (
            (end[1] - start[1]).atan2(end[0] - start[0]),
            (end[1] - start[1]).hypot(end[0] - start[0]),
        );
        let ends = [
            towards(start, angle - 0.3, STATE_RADIUS),
            towards(end, angle + PI + 0.3, STATE_RADIUS),
        ];
        let aside = |along: f64, distance| {
            towards(towards(start, angle, along * length), angle - PI / 2.0, distance)
        };
        (
            format!("M{}Q{} {}", point(ends[0]), point(aside(0.5, 44.0)), point(ends[1])),
            aside(0.4, 27.0),
        )
    };
    let arrows =
        Vec::from_iter(arrows(machine).into_iter().map(|(states, labels)| (arrow(states), labels)));
    html! {
        @for ((path, _), _) in &arrows { path d=(path) fill="none" stroke="#555" marker-end="url(#tip)" {} }
        @for (nth, name) in machine.states.iter().enumerate() {
            @let [x, y] = centre(nth).map(f64::round);
            circle cx=(x) cy=(y) r=(STATE_RADIUS) fill="#e8f0fa" stroke="#24527a" stroke-width=(if nth == 0 { 3.5 } else { 1.0 }) {}
            text x=(x) y=(y + 4.0) { (escape(name)) }
        }
        @for ((_, [x, y]), labels) in &arrows { @for (line, label) in labels.iter().enumerate() {
            @let down = LINE_HEIGHT * (line as f64 + 0.8 - labels.len() as f64 / 2.0);
            text x=(x.round()) y=((y + down).round()) stroke="white" stroke-width="5" paint-order="stroke" { (label) }
        } }
    }
}
