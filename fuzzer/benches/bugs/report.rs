//! Writes the tables of the times to find each bug.

use std::fmt::Write;

use crate::Row;
use crate::support::case::Case;
use crate::support::engines::{Engine, Measured};
use crate::support::{geometric_mean, median};

/// A shorter time counts as this many seconds, for every engine.
pub const FLOOR: f64 = 0.1;

pub struct Results<'a> {
    pub cases: &'a [Case],
    pub engines: &'a [Engine],
    pub rows: &'a [Row],
    /// The seconds that a trial has. A trial that misses the bug counts as taking this long.
    pub limit: f64,
}

impl Results<'_> {
    fn trials(&self, case: &Case, engine: Engine, is_fixed: bool) -> Vec<Measured> {
        let wanted = (&case.id, engine, is_fixed);
        let rows = self
            .rows
            .iter()
            .filter(|Row { job, .. }| (&job.case, job.engine, job.is_fixed) == wanted);
        rows.map(|row| row.measured).collect()
    }

    /// Returns each trial's time to find the bug, or `None` for a trial that missed it.
    pub fn times(&self, case: &Case, engine: Engine) -> Vec<Option<f64>> {
        let time = |it: &Measured| {
            it.found_after.filter(|&time| time <= self.limit).map(|time| time.max(FLOOR))
        };
        self.trials(case, engine, false).iter().map(time).collect()
    }

    fn median_time(&self, case: &Case, engine: Engine) -> f64 {
        median(self.times(case, engine).into_iter().map(|time| time.unwrap_or(self.limit)))
    }

    /// Returns our time divided by that of whichever other engine is best for this case.
    fn ratio(&self, case: &Case) -> Option<f64> {
        let peers = self.engines.iter().filter(|it| **it != Engine::Ours);
        let best = peers.map(|&it| self.median_time(case, it)).reduce(f64::min)?;
        Some(self.median_time(case, Engine::Ours) / best).filter(|ratio| ratio.is_finite())
    }

    pub fn tables(&self) -> String {
        let mut text = String::new();
        let names: Vec<&str> = self.engines.iter().map(|engine| engine.name()).collect();
        for set in ["structured", "structured-held-out", "hard", "held-out", "easy"] {
            let cases: Vec<&Case> = self.cases.iter().filter(|case| case.set() == set).collect();
            if cases.is_empty() {
                continue;
            }
            let _ = writeln!(text, "### The {set} cases\n");
            let _ = writeln!(
                text,
                "| Case | {} | Ratio | Thousand runs a second | Edges |",
                names.join(" | ")
            );
            let _ = writeln!(text, "{}|", "|---".repeat(names.len() + 4));
            cases.iter().for_each(|case| _ = writeln!(text, "{}", self.row(case)));
            let mean = |&engine: &Engine| {
                let times = Vec::from_iter(cases.iter().map(|case| self.median_time(case, engine)));
                format!("{:.2}", geometric_mean(&times))
            };
            let ratios: Vec<f64> = cases.iter().filter_map(|case| self.ratio(case)).collect();
            let (means, ratio) =
                (Vec::from_iter(self.engines.iter().map(mean)), geometric_mean(&ratios));
            let _ = writeln!(
                text,
                "| Geometric mean | {} | {} | | |\n",
                means.join(" | "),
                shown(ratio, 2)
            );
        }
        let fixed = self.rows.iter().filter(|row| row.job.is_fixed);
        let silent = fixed.clone().filter(|row| row.measured.found_after.is_none()).count();
        if let Some(seconds) = fixed.clone().next().map(|row| row.job.trial.seconds) {
            let _ = writeln!(
                text,
                "No oracle failed on {silent} of {} fixed versions, in {seconds} s each.",
                fixed.count()
            );
        }
        text
    }

    fn row(&self, case: &Case) -> String {
        let time = |&engine: &Engine| {
            let times = self.times(case, engine);
            let (found, time) = (times.iter().flatten().count(), self.median_time(case, engine));
            let misses = (found < times.len()).then(|| format!(" ({found} of {})", times.len()));
            let refuted =
                self.trials(case, engine, false).iter().filter(|it| it.is_refuted).count();
            format!("{time:.1}{}{}", misses.unwrap_or_default(), "†".repeat(refuted))
        };
        let each = |field: fn(&Measured) -> Option<f64>| {
            let median =
                |&engine| median(self.trials(case, engine, false).iter().filter_map(field));
            Vec::from_iter(self.engines.iter().map(|engine| shown(median(engine), 0))).join(" / ")
        };
        format!(
            "| {}{} | {} | {} | {} | {} |",
            case.id,
            if case.is_planted { " (planted)" } else { "" },
            Vec::from_iter(self.engines.iter().map(time)).join(" | "),
            shown(self.ratio(case).unwrap_or(f64::NAN), 2),
            each(|it| Some(it.rate / 1e3)),
            each(|it| it.edges),
        )
    }

    /// Returns a message for each case that we miss in half of the trials or more, and for each
    /// case whose fixed version fails.
    pub fn our_faults(&self) -> Vec<String> {
        let mut faults = Vec::new();
        for case in self.cases {
            let times = self.times(case, Engine::Ours);
            if !times.is_empty() && 2 * times.iter().flatten().count() <= times.len() {
                faults.push(format!("{} was not found in most trials", case.id));
            }
            if self.trials(case, Engine::Ours, true).iter().any(|it| it.found_after.is_some()) {
                faults.push(format!("an oracle failed on the fixed version of {}", case.id));
            }
        }
        faults
    }
}

fn shown(number: f64, decimals: usize) -> String {
    if number.is_finite() { format!("{number:.decimals$}") } else { "–".to_owned() }
}
