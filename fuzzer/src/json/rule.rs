//! The JSON of `rule`, and of the short rules that other commands print.

use oraclefuzz_analysis::rule;
use oraclefuzz_learned::ShortRule;
use serde::Serialize;

use super::mine::Statement;

/// What `rule` prints.
#[derive(Serialize)]
pub struct Learned<'a> {
    target: &'a str,
    /// The number of the campaign's runs that the model judged.
    runs: usize,
    /// The number of those that it suspects.
    suspected: usize,
    /// It is null if no short rule comes near to the model.
    rule: Option<Rule<'a>>,
    /// It is null if the model's verdicts cannot be written as checks.
    checks: Option<Checks<'a>>,
    /// The reason why `checks` is null.
    no_checks: Option<&'a str>,
}

/// A rule picks a run if all the statements of any one of its clauses are true.
#[derive(Serialize)]
pub struct Rule<'a> {
    clauses: &'a [Vec<String>],
    /// The share of the runs that the model suspects which the rule picks too.
    recall: f64,
    /// The share of the runs that the rule picks which the model suspects too.
    precision: f64,
}

#[derive(Serialize)]
struct Checks<'a> {
    /// The statements to paste into the harness.
    statements: Vec<Statement<'a>>,
    /// These are measured against the model, as those of a rule are.
    recall: f64,
    precision: f64,
    /// The number of runs that the statements reject, although a person or the harness's oracles have passed them.
    passing_rejected: usize,
}

impl<'a> Rule<'a> {
    pub fn new(rule: &'a ShortRule<String>) -> Self {
        Self { clauses: &rule.clauses, recall: rule.recall, precision: rule.precision }
    }
}

impl<'a> Learned<'a> {
    pub fn new(target: &'a str, learned: &'a rule::Learned) -> Self {
        let checks = learned.checks.as_ref().ok().map(|it| Checks {
            statements: it
                .pasted
                .statements()
                .map(|it| Statement { code: &it.code, after_line: it.after_line })
                .collect(),
            recall: it.recall,
            precision: it.precision,
            passing_rejected: it.passing_rejected,
        });
        let no_checks = learned.checks.as_ref().err().map(String::as_str);
        Self {
            target,
            runs: learned.runs,
            suspected: learned.suspected,
            rule: learned.rule.as_ref().map(Rule::new),
            checks,
            no_checks,
        }
    }
}
