//! Shows what weighs most in a learned model, and which of a dataset's runs the model suspects.

use std::fs;
use std::time::SystemTime;

use oraclefuzz_base::display::{count, counted, escape, shorten};
use oraclefuzz_learned::{Assessment, Reason, SavedModel, Scores, Source, Weight};
use oraclefuzz_project::source_files::{Sources, place};
use oraclefuzz_trace::dataset::Row;

use crate::console::table;

/// The most rows that a table shows. The JSON has the rest.
const SHOWN: usize = 10;
/// Rows flatter a model if they fail this many times as often as the campaign's runs.
const FLATTERING: f64 = 1.5;

/// Returns a table of what weighs most in a model, unless nothing has 0.5% of the weight.
///
/// A source file that has changed since the runs were `traced` is not quoted, because its lines may
/// have moved.
pub fn weights(saved: &SavedModel, traced: SystemTime) -> Option<String> {
    let sources = Sources::default();
    let row = |Weight { source, share, .. }: &Weight| {
        let (what, text) = match source {
            Source::Line(line) => {
                let changed = fs::metadata(&line.file).and_then(|it| it.modified());
                let text = Some(sources.text(line))
                    .filter(|it| !it.is_empty() && changed.is_ok_and(|at| at <= traced));
                (place(line), shorten(&text.unwrap_or_else(|| line.function.clone()), 70, "…"))
            }
            Source::Length => ("the lengths of the calls".to_owned(), String::new()),
            Source::Input => ("the input".to_owned(), String::new()),
            Source::Output(name) => (format!("the output {name:?}"), String::new()),
        };
        vec![format!("{:.0}%", 100.0 * share), what, text]
    };
    let rows =
        Vec::from_iter(saved.weights.iter().take(SHOWN).filter(|it| it.share >= 0.005).map(row));
    (!rows.is_empty())
        .then(|| format!("\n{}", table(&["Weight", "What weighs most", "Source"], &[0], &rows)))
}

/// The runs that a model finds likeliest to fail, collected while a dataset is read.
#[derive(Default)]
pub struct LikeliestRuns {
    /// Each run's probability and its cells in the table, likeliest first.
    rows: Vec<(f64, Vec<String>)>,
}

impl LikeliestRuns {
    /// Adds a run, and keeps only as many runs as the table shows.
    pub fn add(&mut self, row: &Row, probability: f64) {
        let input = shorten(row.run.decoded.as_deref().unwrap_or_default(), 50, "…");
        let cells = vec![row.id.clone(), format!("{probability:.3}"), row.label.to_string(), input];
        let at = self.rows.partition_point(|(other, _)| *other >= probability);
        self.rows.insert(at, (probability, cells));
        self.rows.truncate(SHOWN);
    }

    /// Returns the table, if any run was added. Only a calibrated model's numbers are called probabilities.
    pub fn into_table(self, is_calibrated: bool) -> Option<String> {
        let rows = Vec::from_iter(self.rows.into_iter().map(|(_, cells)| cells));
        let header =
            ["Run", if is_calibrated { "Probability" } else { "Score" }, "Stored label", "Input"];
        (!rows.is_empty()).then(|| format!("{}\n", table(&header, &[1], &rows)))
    }
}

/// Tells how many of a dataset's `runs` a model suspects. If the dataset has failing runs, it also
/// tells how well the model agrees with the dataset's labels.
pub fn predictions(
    suspected: u64,
    runs: u64,
    Assessment { all, by_reason, unknown }: &Assessment,
) -> String {
    let mut text = format!(
        "The model suspects {} of {}; --json lists them all.",
        count(suspected),
        counted(runs, "run")
    );
    text += &unknown_verdicts(*unknown);
    if all.failing() > 0 && *unknown < runs {
        let (precision, recall, f1) = (all.precision(), all.recall(), all.f1());
        let missed = by_reason.iter().filter(|(_, it)| it.recall() < 0.5 * recall);
        let worst = missed.min_by(|a, b| a.1.recall().total_cmp(&b.1.recall()));
        let but = worst.map(|(reason, it)| {
            format!(
                ", but it misses {} of the {} of {}",
                count(it.false_negatives),
                counted(it.failing(), "failure"),
                named(reason)
            )
        });
        text += &format!(
            "\nAgainst the stored labels: precision {precision:.2}, recall {recall:.2}, F1 {f1:.2}{}. Runs that it was \
             trained on flatter it; `evaluate` keeps them apart.",
            but.unwrap_or_default()
        );
    }
    text
}

/// Returns a further sentence on the `runs` that got no verdict, which is empty if there are none.
pub fn unknown_verdicts(runs: u64) -> String {
    if runs == 0 {
        String::new()
    } else {
        format!(" Its verdict on {} is unknown.", counted(runs, "run"))
    }
}

/// Returns a warning if the rows that gave these `scores` fail much more often than the campaign's runs, which fail at `rate`.
/// `model` names the model that was scored.
pub fn flattery(model: &str, scores: &Scores, rate: Option<f64>) -> Option<String> {
    let rate =
        rate.filter(|it| scores.failing_rate() > FLATTERING * it && scores.true_positives > 0)?;
    Some(format!(
        "{} of these rows fail, but only {} of the campaign's runs, which flatters precision and F1. At the campaign's rate, \
         the precision of {model} would be about {:.2}. `export --failing-rate` sets the rows' rate",
        percent(scores.failing_rate()),
        percent(rate),
        scores.precision_at(rate)
    ))
}

/// Returns `share` as a percentage with two significant digits.
fn percent(share: f64) -> String {
    format!("{}%", format!("{:.1e}", 100.0 * share).parse().unwrap_or(100.0 * share))
}

fn named(reason: &Reason) -> String {
    match reason {
        Reason::Oracle(name) => format!("the oracle {:?}", shorten(name, 60, "…")),
        Reason::Cause(id) => format!("the cause {}", escape(id)),
    }
}

/// Returns a table of the recall on each oracle and each cause, with the lowest first, unless no run is known to fail for one.
pub fn recalls(assessment: &Assessment) -> Option<String> {
    let mut all = Vec::from_iter(&assessment.by_reason);
    all.sort_by(|a, b| a.1.recall().total_cmp(&b.1.recall()));
    let row = |(reason, it): (&Reason, &Scores)| {
        vec![
            named(reason),
            count(it.failing()),
            count(it.true_positives),
            format!("{:.2}", it.recall()),
        ]
    };
    let rows = Vec::from_iter(all.into_iter().take(2 * SHOWN).map(row));
    let has_causes = assessment.by_reason.keys().any(|it| matches!(it, Reason::Cause(_)));
    let hint = if has_causes {
        ""
    } else {
        "For each cause too, `triage` the campaign before you export it.\n"
    };
    (!rows.is_empty()).then(|| {
        format!(
            "\n{}\n{hint}",
            table(&["Runs that fail by", "Failing", "Suspected", "Recall"], &[1, 2, 3], &rows)
        )
    })
}

/// Says what the probabilities of a model mean, which supposes this failing `rate` if it is calibrated.
pub fn meaning(rate: Option<f64>) -> String {
    match rate {
        Some(rate) => format!(
            "Its probabilities suppose that {} of runs fail; --failing-rate sets that.",
            percent(rate)
        ),
        None => "It is not calibrated, so its scores only rank the runs.".to_owned(),
    }
}
