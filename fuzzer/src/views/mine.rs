//! Shows the invariants that `mine` proposes. A survivor here is a code mutant that changed an
//! output in the last `score` without failing any oracle.

use std::collections::BTreeMap;

use oraclefuzz_analysis::mine::{HarnessSource, Mined, Pasted, Reason};
use oraclefuzz_base::display::{count, counted, escape, show_path};
use oraclefuzz_project::fuzz_package::Target;

use crate::console::{CAUTION, FAINT, STRONG};

/// Returns the lines to paste into the harness. `kills` has, for each invariant, the number of
/// survivors that it kills.
pub fn lines_to_paste(
    source: &HarnessSource,
    mined: &Mined,
    pasted: &Pasted,
    kills: &[Option<usize>],
) -> Vec<String> {
    let mut parts = Vec::new();
    if !mined.lines.is_empty() {
        let file = show_path(&source.path);
        parts.push(format!(
            "\n{STRONG}To adopt an invariant, paste its line into {file}, or have --out FILE paste them all:{STRONG:#}\n"
        ));
    }
    for copy in &pasted.copies {
        let (code, number) = (escape(&copy.code), copy.after_line);
        parts.push(format!("    {code} {FAINT}// after line {number}{FAINT:#}"));
    }
    for ((line, checks), kills) in mined.lines.iter().zip(&pasted.checks).zip(kills) {
        let gain = match kills {
            Some(kills @ 1..) => format!("; kills {}", counted(*kills as u64, "survivor")),
            _ => String::new(),
        };
        for check in checks {
            let (code, output, number) =
                (escape(&check.code), &line.invariant.after, check.after_line);
            parts.push(format!(
                "    {code} {FAINT}// after output!({output:?}), line {number}{gain}{FAINT:#}"
            ));
        }
    }
    parts
}

/// Draws each state machine in text, with a line for each arrow.
pub fn machines(source: &HarnessSource, mined: &Mined) -> Vec<String> {
    let drawn = mined.lines.iter().filter_map(|line| {
        let machine = line.invariant.claim.machine()?;
        let [state, event] = [
            machine.states.iter().map(|it| it.chars().count()).max()?,
            machine.transitions.iter().map(|it| it.label().chars().count()).max()?,
        ];
        let arrows = machine.transitions.iter().map(|it| {
            let [from, to] = [it.from, it.to].map(|it| escape(&machine.states[it]));
            format!("\n    {from:>state$} ──{:─<event$}──▶ {to}", escape(it.label()))
        });
        Some(format!(
            "\n{}, from the state {}:{}",
            escape(&source.name_of(&line.invariant)),
            escape(&machine.states[0]),
            String::from_iter(arrows)
        ))
    });
    drawn.collect()
}

/// Tells how many invariants held, and in how many runs.
pub fn summary(mined: &Mined) -> String {
    let passing = counted(mined.observed as u64, "passing run");
    match mined.lines.len() {
        0 => format!("\nNo new invariant stands out in {passing}."),
        all => format!(
            "\n{} held in {passing}, and {} tried to break them. They tell what the code does; adopt those that it \
             should do.",
            counted(all as u64, "invariant"),
            counted(mined.attacks, "further run")
        ),
    }
}

/// Tells how many invariants were dropped for each reason, if any were.
pub fn dropped(mined: &Mined) -> Option<String> {
    let mut reasons = BTreeMap::<Reason, u64>::new();
    mined.dropped.values().for_each(|reason| *reasons.entry(*reason).or_default() += 1);
    let phrase = |(reason, all): (Reason, u64)| {
        let why = match reason {
            Reason::Fell => "that fell",
            Reason::Chance => "that chance explains",
            Reason::Implied => "that others imply",
            Reason::Type => "that a type explains",
            Reason::Unwritable => "that would not compile there",
            Reason::Adopted => "that the harness has",
            Reason::Untested => "that there was no time to fuzz",
        };
        format!("{} {why}", count(all))
    };
    let phrases = Vec::from_iter(reasons.into_iter().map(phrase));
    (!phrases.is_empty()).then(|| format!("Dropped {}.", phrases.join(", ")))
}

/// Says that no check draws on an output. `changed_by` is the number of survivors that changed it.
pub fn unconstrained(output: &str, changed_by: usize) -> String {
    let proof = match changed_by {
        0 => String::new(),
        _ => format!(": {} changed it", counted(changed_by as u64, "surviving mutant")),
    };
    format!("{CAUTION}No oracle constrains the output {output:?}{CAUTION:#}{proof}.")
}

/// Tells how many of the `survivors` the invariants kill together. `kills` is `None` if the target
/// has never been scored.
pub fn kills(target: &Target, kills: Option<usize>, survivors: usize) -> String {
    match kills {
        Some(0) => "None of them is known to kill a surviving mutant.".to_owned(),
        Some(kills) => format!(
            "Together they kill at least {} of the {} that changed an output.",
            count(kills as u64),
            counted(survivors as u64, "survivor")
        ),
        None => format!(
            "To rank them by the mutants that they kill, first do: {}",
            target.command("score", &[])
        ),
    }
}
