//! Writes the HTML report's section on mutation scores.

use maud::{Markup, html};
use oraclefuzz_analysis::score::{Fate, Score, Verdict};
use oraclefuzz_base::display::{count, counted, escape};

use crate::report::{Report, shown};

/// The most surviving code mutants that are listed for each reason of survival.
const LISTED: usize = 2000;
/// The number of holes that are unfolded when the page loads. A *hole* is a code mutant that
/// changed an `output!` value, and that no oracle noticed.
const OPEN: usize = 3;

pub fn section(report: &Report<'_>, prefix: &str) -> Markup {
    html! {
        @if !report.scores.is_empty() {
            section id={ (prefix) "score" } { @for score in &report.scores { (package(report, score)) } }
        }
    }
}

fn package(report: &Report<'_>, score: &Score) -> Markup {
    let (header, totals) = (&score.header, score.totals());
    html! {
        h2 { "Mutation score of " (escape(&header.package)) ": " (totals.percent(totals.killed)) }
        p.faint {
            (count(totals.killed as u64)) " of " (counted(totals.mutants as u64, "mutant")) " killed, by "
            (counted(header.inputs as u64, "input")) ". Left out: " (score.with(Fate::Unbuilt).len()) " that do not build"
            @if let others @ 1.. = header.listed.saturating_sub(score.verdicts.len() + score.left()) {
                ", and " (others) " that were not chosen"
            }
            "."
        }
        @if Some(&header.build) != report.build {
            p.doubt { "The harness or the subject has changed since this was measured." }
        }
        @if score.left() > 0 { p.doubt { "It is unfinished, with " (counted(score.left() as u64, "mutant")) " left." } }
        .scroll.card { table {
            thead { tr { th { "Killed by" } th.number { "Mutants" } th.number { "Score" } th.number { "Only by it" } } }
            tbody { @for kills in [&totals.crashes].into_iter().chain(&totals.oracles) {
                tr {
                    td { (escape(&kills.name)) }
                    td.number { (kills.killed) } td.number { (totals.percent(kills.killed)) } td.number { (kills.only) }
                }
            } }
        } }
        @for fate in [Fate::Hole, Fate::Unchanged, Fate::Unreached] {
            @let survivors = score.with(fate);
            @if !survivors.is_empty() {
                details.finding open[fate == Fate::Hole] {
                    summary { span.badge.caution[fate == Fate::Hole] { (survivors.len()) } b { (fate.meaning()) } }
                    @if survivors.len() > LISTED { p.faint { "The first " (count(LISTED as u64)) " are shown." } }
                    @for (nth, verdict) in survivors.into_iter().take(LISTED).enumerate() {
                        (survivor(verdict, fate == Fate::Hole && nth < OPEN))
                    }
                }
            }
        }
    }
}

fn survivor(verdict: &Verdict, is_open: bool) -> Markup {
    html! {
        details.cause open[is_open] {
            summary { code { (escape(&verdict.name)) } }
            .body {
                @for line in verdict.diff.lines() {
                    pre.passes[line.starts_with('+')].fails[line.starts_with('-')] { (shown(&line.replace('\t', "    "))) }
                }
                dl { @for (label, text) in verdict.witness.iter().flat_map(|it| it.fields(&verdict.changed)) {
                    dt { (label) } dd { pre { (shown(&text)) } }
                } }
            }
        }
    }
}
