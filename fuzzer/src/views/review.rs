//! Shows a run to a person who is to label it, on the screen or as a row of a spreadsheet.

use std::path::Path;

use oraclefuzz_analysis::review::{Card, Entry, Oddity, Plateau};
use oraclefuzz_base::display::{count, counted, short_path, shorten};
use oraclefuzz_feedback::Failure;
use oraclefuzz_learned::OddFact;
use oraclefuzz_project::fuzz_package::Target;
use oraclefuzz_project::source_files::{Sources, brief_place};
use oraclefuzz_store::database::Finding;
use oraclefuzz_trace::dataset::input_id;
use oraclefuzz_trace::{Label, PerLabel};

use super::fields::{field, fields, outputs};
use crate::console::{CAUTION, STRONG};

/// The headings of the cells that [`cells`] returns.
pub const COLUMNS: [&str; 5] = ["input", "outputs", "oracles", "model", "unusual"];

/// Returns the screen for one run. `counts` are the numbers of runs with each label so far, and `file` holds
/// the run's input.
pub fn screen(
    card: &Card,
    entry: &Entry,
    counts: PerLabel<u64>,
    sources: &Sources,
    file: Option<&Path>,
) -> String {
    let mut all = vec![field("input", card.run.decoded.clone().unwrap_or_default())];
    all.extend(outputs(&card.replayed.outputs));
    if card.replayed.outputs.is_empty() {
        all.push(field(
            "output",
            "none: `output!` in the harness shows the subject's results here",
        ));
    }
    all.extend(oracles_verdict(card).map(|verdict| field("oracles", verdict)));
    all.extend(card.odd_facts.iter().map(|it| field("odd", odd_fact(it))));
    for oddity in &card.oddities {
        let source = shorten(&sources.text(&oddity.line), 100, "…");
        all.push(field("unusual", format!("{}\n  {source}", unusual_line(oddity)).trim_end()));
    }
    all.extend(
        (card.oddities.is_empty() && card.odd_facts.is_empty()).then(|| field("odd", "nothing")),
    );
    all.extend(
        card.probability
            .map(|it| field("model", format!("{:.0}% that it fails, as a guess", 100.0 * it))),
    );
    all.extend(stale_label(entry).map(|text| field("before", text)));
    all.extend(
        card.original.as_ref().map(|it| field("shrunk", format!("from {}", shorten(it, 100, "…")))),
    );
    all.extend(file.map(|it| field("file", short_path(it).to_string_lossy())));
    format!(
        "{STRONG}Run {}{STRONG:#}  (so far {} pass and {} fail, of {}){}",
        &input_id(&entry.record.input)[..8],
        count(counts.pass),
        count(counts.fail),
        count(counts.total()),
        fields(&all, "  ")
    )
}

/// Returns a spreadsheet's cells for one run, under the [`COLUMNS`].
pub fn cells(card: &Card, entry: &Entry) -> Vec<String> {
    let outputs = card.replayed.outputs.iter().map(|it| format!("{} = {}", it.name, it.text));
    let unusual = stale_label(entry)
        .into_iter()
        .chain(card.odd_facts.iter().map(odd_fact))
        .chain(card.oddities.iter().map(unusual_line));
    vec![
        card.run.decoded.clone().unwrap_or_default(),
        Vec::from_iter(outputs).join(" | "),
        oracles_verdict(card).unwrap_or_default(),
        card.probability.map(|it| format!("{:.0}%", 100.0 * it)).unwrap_or_default(),
        Vec::from_iter(unusual).join(" | "),
    ]
}

/// Returns a few `cards` of the family of the run on the screen, which has this many `others`, and asks for their label.
pub fn family(cards: &[Card], others: usize) -> String {
    let inputs =
        cards.iter().map(|card| field("input", card.run.decoded.clone().unwrap_or_default()));
    let all = inputs
        .zip(cards)
        .flat_map(|(input, card)| [input].into_iter().chain(outputs(&card.replayed.outputs)));
    format!(
        "\nLike it: {}, with the same edges and odd in the same ways. Such runs may still differ in being right. Here are {}:{}\n\
         [p]ass all  [f]ail all  any other key goes back",
        counted(others as u64, "other run"),
        cards.len(),
        fields(&Vec::from_iter(all), "  ")
    )
}

/// Says why further labels are unlikely to help.
pub fn plateau(plateau: Plateau) -> String {
    let reason = match plateau {
        Plateau::Settled(answers) => format!("the last {answers} answers have hardly changed which runs the model suspects"),
        Plateau::NothingOdd => "the runs that are left are odd only in ways that you have passed. Fuzz longer, or add an `output!`".to_owned(),
    };
    format!("{CAUTION}More labels are unlikely to help:{CAUTION:#} {reason}.")
}

/// Tells of the `finding` that the confirmed runs make. `has_failed` says whether a run has just been labelled as failing.
pub fn finding(target: &Target, finding: Option<&Finding>, has_failed: bool) -> Option<String> {
    Some(match finding {
        Some(it) if it.fixed => format!("\nThe finding {} is fixed, since you have passed its new outputs.", it.id),
        Some(it) => format!("\nThe runs that you confirmed are the finding {}. For its suspect lines: {}", it.id, target.command_on("show", &it.id)),
        None if has_failed => "\nNo new finding was made: a run makes one only if it has a stable `output!`, and no oracle fails it.".to_owned(),
        None => return None,
    })
}

fn percent(share: f64) -> String {
    if share < 0.001 { "under 0.1%".to_owned() } else { format!("{:.1}%", 100.0 * share) }
}

fn odd_fact(OddFact { words, share }: &OddFact) -> String {
    format!("{words}, as in {} of runs", percent(*share))
}

/// Says how often a run takes a line, and how few other runs do likewise.
fn unusual_line(Oddity { line, times, share }: &Oddity) -> String {
    let share = percent(*share);
    let how = match times {
        0 => format!("has a branch that this run does not take, as in {share} of runs"),
        1 => format!("has a branch that this run takes, as in {share} of runs"),
        _ => format!(
            "has a branch that this run takes {} times; {share} of runs take it that often",
            count((*times).into())
        ),
    };
    format!("{} {how}", brief_place(line))
}

/// Returns the verdict of the harness's own oracles, if they gave one.
fn oracles_verdict(Card { replayed, .. }: &Card) -> Option<String> {
    match replayed.label {
        Label::Unknown => None,
        Label::Pass => Some("pass".to_owned()),
        Label::Fail => Some(format!("fail: {}", Failure::names(&replayed.failures).join(", "))),
    }
}

/// Mentions the run's earlier label, if the run's outputs have changed since it got that label.
fn stale_label(entry: &Entry) -> Option<String> {
    let label = entry.record.label.filter(|_| entry.is_stale)?;
    Some(format!("labelled {label}, when its outputs were different"))
}
