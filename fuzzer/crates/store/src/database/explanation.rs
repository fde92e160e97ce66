//! Holds what triage has learned about a cause by comparing its neighbours, which are variants of
//! the cause's minimised inputs.

use std::fmt;

use oraclefuzz_base::display::escape;
use oraclefuzz_project::source_steps::Comparison;
use oraclefuzz_trace::Location;
use serde::{Deserialize, Serialize};

use super::{Change, Condition, Example, Experiments};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Explanation {
    /// The suspect lines, with the likeliest first.
    pub suspects: Vec<Suspect>,
    /// The number of failing neighbours that were compared.
    pub failing: usize,
    /// The number of passing neighbours that were compared.
    pub passing: usize,
    /// The number of failing neighbours that took exactly the same edges as a passing one.
    pub twins: usize,
    /// Whether the lines come from the unoptimised build.
    pub every_line: bool,
    /// Whether some `subject` calls were left out, because they do not feed the failed check.
    #[serde(default)]
    pub skips_calls: bool,
    pub nearest_passing: Option<Example>,
    /// How the smallest input's trace compares with the trace of `nearest_passing`.
    pub comparison: Option<Comparison>,
    #[serde(default)]
    pub condition: Option<Condition>,
    #[serde(default)]
    pub experiments: Option<Experiments>,
    /// How sure triage is of the first suspect line. An earlier release did not store that.
    #[serde(default)]
    pub confidence: Option<Confidence>,
    /// Whether the passing runs are only taken to pass, because no oracle can judge them.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_presumed: bool,
}

/// How sure triage is that the fault is within a few lines of the first suspect line.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Confidence {
    Certain,
    Likely,
    Guess,
}

impl fmt::Display for Confidence {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Certain => "certain",
            Self::Likely => "likely",
            Self::Guess => "only a guess",
        })
    }
}

/// A source line that may hold the bug.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Suspect {
    #[serde(flatten)]
    pub location: Location,
    /// How strongly the line goes with failure, from 0 to 1.
    pub score: f64,
    /// The number of failing neighbours that ran the line at least `times` times.
    pub failing: usize,
    /// The number of passing neighbours that ran the line at least `times` times.
    pub passing: usize,
    pub times: u32,
    /// The number and the score of each nearby line that a failing neighbour ran.
    pub around: Vec<(u32, f64)>,
    /// Whether the line is listed only because the panic or the fault happens there. The counts are
    /// then those of the runs that fail at the line.
    #[serde(default)]
    pub fails_here: bool,
    /// The first bad commit or release, if `bisect` found that it changed the line or one nearby.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub changed_in: Option<String>,
    /// What else speaks for the line, each as a phrase that is safe to print.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
}

impl Explanation {
    /// Returns the reason to doubt the suspect lines, if there is one.
    pub(super) fn doubt(&self) -> Option<String> {
        let Self { failing, twins, .. } = self;
        Some(if self.suspects.iter().all(|it| it.fails_here) {
            "No line of the subject is in its trace. Call the code under test inside `subject`."
                .into()
        } else if self.is_presumed {
            "No oracle can judge other inputs, so the input is not minimised, the runs may have several causes, and the \
             campaign's other runs are taken to pass. A `check!` in the harness gives surer lines."
                .into()
        } else if self.passing == 0 {
            "No input near it passes, so the suspects are only lines that it runs.".into()
        } else if !self.edges_tell() {
            let which = match twins {
                _ if self.has_twin() => {
                    "the nearest passing input takes exactly the same ones".to_owned()
                }
                _ => {
                    format!("{twins} of {failing} failing runs take exactly those of a passing one")
                }
            };
            format!(
                "The edges do not tell pass from fail: {which}. Look for a wrong value or a missing \
                 check in the lines that they share."
            )
        } else {
            return None;
        })
    }

    /// Returns all that speaks for a suspect line, as phrases that are safe to print.
    pub fn reasons(&self, suspect: &Suspect) -> Vec<String> {
        let Suspect { failing, passing, times, .. } = suspect;
        let often = if *times > 1 { format!(" {times} times or more") } else { String::new() };
        let counts = if suspect.fails_here {
            "the failure happens at this line".to_owned()
        } else {
            format!(
                "{failing} of {} failing and {passing} of {} passing runs come here{often}",
                self.failing, self.passing
            )
        };
        let changed =
            |version| format!("{}, the first bad version, changed the code here", escape(version));
        let changed = suspect.changed_in.as_deref().map(changed);
        [counts].into_iter().chain(suspect.notes.clone()).chain(changed).collect()
    }

    pub fn confidence(&self) -> Confidence {
        self.confidence.unwrap_or(if self.edges_tell() {
            Confidence::Likely
        } else {
            Confidence::Guess
        })
    }

    /// Returns a sentence that says how sure triage is, if it has a suspect line.
    pub fn assurance(&self) -> Option<&'static str> {
        self.suspects.first().map(|_| match self.confidence() {
            Confidence::Certain => "Triage is certain of the first line: a change there ends the failure, and no other place comes close.",
            Confidence::Likely => "The first line is likely, but other places may be at fault.",
            Confidence::Guess => "No line stands out, so the order is only a guess.",
        })
    }

    /// Returns whether `suspect` is only a guess. That is never so for the line of the failure
    /// itself, or for one that the first bad version changed.
    pub fn is_guess(&self, suspect: &Suspect) -> bool {
        self.confidence() == Confidence::Guess
            && !suspect.fails_here
            && suspect.changed_in.is_none()
    }

    /// Returns the best few changes with which the cause and the whole corpus pass, one for each line.
    pub fn leads(&self) -> impl Iterator<Item = &Change> {
        self.experiments.iter().flat_map(|it| &it.leads)
    }

    /// Returns a sentence that says which calls were compared, if not all of them were.
    pub fn scope(&self) -> Option<&'static str> {
        self.skips_calls
            .then_some("Some `subject` calls are left out, because they do not feed this check.")
    }

    /// Returns whether the smallest input, and most failing runs, take other edges than the passing
    /// runs do.
    pub fn edges_tell(&self) -> bool {
        self.passing > 0 && 2 * self.twins < self.failing && !self.has_twin()
    }

    /// Returns whether the nearest passing input takes the same edges as the smallest input.
    fn has_twin(&self) -> bool {
        self.comparison.as_ref().is_some_and(|it| it.parting.is_none())
    }

    /// Rescales `score`, so that a line that every run takes gets 0 and the highest possible score
    /// gets 1.
    pub fn heat(&self, score: f64) -> f64 {
        let usual = (self.failing as f64 / (self.failing + self.passing).max(1) as f64).sqrt();
        ((score - usual) / (1.0 - usual).max(0.01)).clamp(0.0, 1.0)
    }
}
