//! Shows how varied the runs were that reached each oracle, and whether more time is likely to help.

use oraclefuzz_base::display::{count, counted, escape, shorten};
use oraclefuzz_campaign::supervisor::{Depths, Outlook};
use oraclefuzz_feedback::SiteRole;
use oraclefuzz_runner::worker_link::protocol::Depth;
use oraclefuzz_store::database::OracleCounts;

/// At most this many groups of oracles are shown, and at most this many names of one group.
const MOST_GROUPS: usize = 8;
const MOST_NAMES: usize = 4;
/// The most characters that are shown of an input or a name.
const WIDEST: usize = 100;

/// Rounds an estimate to two significant digits.
fn roughly(number: f64) -> String {
    let unit = 10_f64.powi((number.max(1.0).log10().floor() as i32 - 1).max(0));
    count(((number / unit).round() * unit) as u64)
}

/// Describes the runs that reached `oracles`, with the shallowest first. Oracles with equal figures share a paragraph.
pub fn paragraphs(oracles: &[OracleCounts], depths: &Depths) -> Option<String> {
    let figures = |it: &Depth| (it.paths.paths(), it.paths.runs(), it.examples.clone());
    let mut reached = Vec::from_iter(oracles.iter().filter_map(|it| depths.of(&it.name)));
    reached.sort_by_cached_key(|it| figures(it));
    let groups = Vec::from_iter(reached.chunk_by(|one, other| figures(one) == figures(other)));
    let mut text =
        String::from_iter(groups.iter().take(MOST_GROUPS).map(|group| paragraph(group, depths)));
    let hidden: usize = groups.iter().skip(MOST_GROUPS).map(|group| group.len()).sum();
    if hidden > 0 {
        text += &format!(
            "\n--json has the same for {} with more paths.",
            counted(hidden as u64, "oracle")
        );
    }
    let is_missed = |it: &&OracleCounts| {
        it.role == SiteRole::Oracle && it.verdicts.passed > 0 && depths.of(&it.name).is_none()
    };
    if let missed @ 1.. = oracles.iter().filter(is_missed).count() {
        text += &format!(
            "\nNo run was measured for {}, so it is not known how varied the inputs were.",
            counted(missed as u64, "oracle")
        );
    }
    (!text.is_empty()).then_some(text)
}

fn paragraph(group: &[&Depth], depths: &Depths) -> String {
    let Depth { paths, examples, .. } = group[0];
    let names =
        group.iter().take(MOST_NAMES).map(|it| format!("{:?}", shorten(&it.oracle, WIDEST, "…")));
    let more = (group.len() > MOST_NAMES).then(|| format!("{} more", group.len() - MOST_NAMES));
    let names = Vec::from_iter(names.chain(more)).join(", ");
    let taken = if paths.is_exact() {
        counted(paths.paths(), "path")
    } else {
        format!("about {} paths", roughly(paths.paths() as f64))
    };
    let runs = counted(paths.runs(), "measured run");
    let odds = |chance: f64| format!(", and about 1 in {} takes a new one", roughly(1.0 / chance));
    let odds = depths.chance_of_new_path(group[0]).map(odds).unwrap_or_default();
    let shown = String::from_iter(
        examples.iter().map(|it| format!("\n    {}", escape(&shorten(it, WIDEST, "…")))),
    );
    let such_as = if examples.is_empty() { "" } else { " Some inputs:" };
    format!("\n{names}: {runs} took {taken}{odds}.{such_as}{shown}")
}

/// Says whether more time is likely to help a call of `run` that has made so many `runs`.
pub fn outlook(depths: &Depths, runs: u64) -> String {
    let quiet = counted(runs.saturating_sub(depths.last_edge_run), "run");
    match depths.outlook(runs) {
        Outlook::Growing => format!(
            "More time is likely to help: the last new edge came only {quiet} before the end."
        ),
        Outlook::Unknown => {
            "There were too few runs to tell whether more time would help.".to_owned()
        }
        Outlook::Combining => format!(
            "More time may help: the last {quiet} found no new edge, but runs still combine edges in new ways."
        ),
        Outlook::Flat => format!(
            "More time is unlikely to reach new code: the last {quiet} found no new edge. \
             If a kind of input is missing, give --seeds, --dict or --grammar."
        ),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_estimate_keeps_two_digits() {
        assert_eq!([1.2, 17.6, 1449.0, 327_180.0].map(roughly), ["1", "18", "1,400", "330,000"]);
    }
}
