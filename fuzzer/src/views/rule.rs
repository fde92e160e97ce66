//! Shows what a model has learned, as a short rule and as checks.

use oraclefuzz_analysis::rule::Learned;
use oraclefuzz_base::display::{count, counted, escape, show_path};
use oraclefuzz_learned::ShortRule;

use crate::console::{CAUTION, FAINT, STRONG};

fn agreement(subject: &str, recall: f64, precision: f64) -> String {
    // Rounding down keeps 100% for a rule that is never wrong.
    let [recall, precision] = [recall, precision].map(|it| (100.0 * it).floor());
    format!(
        "{subject} {recall}% of the runs that the model suspects, and the model suspects {precision}% of those."
    )
}

pub fn in_words(rule: &ShortRule<String>) -> String {
    let clause = |statements: &Vec<String>| {
        Vec::from_iter(statements.iter().map(|it| escape(it))).join(",\n      and ")
    };
    format!(
        "\nIn short, the model suspects a run\n  if {}.\n{}",
        Vec::from_iter(rule.clauses.iter().map(clause)).join(";\n  or if "),
        agreement("This rule picks", rule.recall, rule.precision)
    )
}

pub fn learned(Learned { runs, suspected, rule, checks }: &Learned) -> String {
    let mut parts = vec![format!(
        "The model suspects {} of {}.",
        count(*suspected as u64),
        counted(*runs as u64, "run")
    )];
    parts.push(
        rule.as_ref()
            .map_or("No short rule over its features comes near to it.".to_owned(), in_words),
    );
    match checks {
        Err(reason) => parts.push(format!("\nThere is no `check!` for it: {}.", escape(reason))),
        Ok(checks) => {
            parts.push(format!(
                "\n{STRONG}If this should always hold, paste it into {}:{STRONG:#}\n",
                show_path(&checks.source.path)
            ));
            let statements = checks.pasted.statements();
            parts.extend(statements.map(|it| {
                format!("    {} {FAINT}// after line {}{FAINT:#}", escape(&it.code), it.after_line)
            }));
            parts.push(format!(
                "\n{}",
                agreement("These lines reject", checks.recall, checks.precision)
            ));
            if checks.passing_rejected > 0 {
                let runs = counted(checks.passing_rejected as u64, "run");
                parts.push(format!("{CAUTION}They also reject {runs} that you or the oracles have passed,{CAUTION:#} so they are probably too strict."));
            }
        }
    }
    parts.join("\n")
}
