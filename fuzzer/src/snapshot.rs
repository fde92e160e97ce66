//! Capture and assert: what each input of the corpus gives today is what it must give tomorrow.

mod file;

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use oraclefuzz_feedback::Kind;

pub use self::file::{read, write};
use crate::build::Built;
use crate::output::distinct_names;
use crate::replayer::Replayer;

/// The further runs in which a value must repeat before it is recorded, and before it is called a
/// change. An output that is unstable for any input is recorded for none, so the first can be few.
const REPEATS_TO_RECORD: usize = 3;
const REPEATS_TO_ACCUSE: usize = 20;

/// The name under which a panic or a fault is recorded among the outputs.
const ENDING: &str = "(ends in)";

/// The value of an output that does not repeat.
const UNSTABLE: &str = "(differs from run to run)";

/// What one input gave.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Case {
    pub input: Vec<u8>,
    /// For the reviewer. It is not compared.
    pub decoded: String,
    pub outputs: BTreeMap<String, String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Snapshot {
    /// The outputs that differ from run to run, and are not recorded.
    pub unstable: BTreeSet<String>,
    /// Shortest input first.
    pub cases: Vec<Case>,
}

/// An output that is not what was recorded.
#[derive(Debug)]
pub struct Change {
    /// The input.
    pub decoded: String,
    pub name: String,
    pub recorded: Option<String>,
    pub now: Option<String>,
}

/// Runs the inputs of `recorded` and the `further` ones. Returns the snapshot of today, and how
/// that differs for the recorded inputs.
pub fn take(
    built: &Built,
    recorded: &Snapshot,
    further: Vec<Vec<u8>>,
) -> Result<(Snapshot, Vec<Change>)> {
    let before: BTreeMap<&[u8], &Case> =
        recorded.cases.iter().map(|case| (&case.input[..], case)).collect();
    let inputs = before.keys().map(|input| input.to_vec()).chain(further);
    let inputs: BTreeSet<(usize, Vec<u8>)> = inputs.map(|input| (input.len(), input)).collect();
    // Two processes, since some things are chosen only once in each.
    let (mut first, mut second) = (Replayer::start(built)?, Replayer::start(built)?);
    let (mut today, mut changes) = (Snapshot::default(), Vec::new());
    for (_, input) in inputs {
        let (mut outputs, is_fatal) = observe(&mut first, &input)?;
        let changed = |outputs: &BTreeMap<String, String>| -> Vec<String> {
            let names = before
                .get(&input[..])
                .into_iter()
                .flat_map(|case| differing(&case.outputs, outputs));
            names.filter(|name| !recorded.unstable.contains(base(name))).cloned().collect()
        };
        let repeats =
            if changed(&outputs).is_empty() { REPEATS_TO_RECORD } else { REPEATS_TO_ACCUSE };
        let mut unstable = BTreeSet::new();
        for _ in 0..if is_fatal { 1 } else { repeats } {
            unstable.extend(differing(&outputs, &observe(&mut second, &input)?.0).cloned());
        }
        // A recorded output that has become unstable has changed.
        outputs.extend(unstable.iter().map(|name| (name.clone(), UNSTABLE.to_owned())));
        today.unstable.extend(
            unstable.iter().filter(|name| *name != ENDING).map(|name| base(name).to_owned()),
        );
        let (changed, decoded) = (changed(&outputs), first.describe(&input)?);
        changes.extend(changed.into_iter().map(|name| Change {
            decoded: decoded.clone(),
            recorded: before[&input[..]].outputs.get(&name).cloned(),
            now: outputs.get(&name).cloned(),
            name,
        }));
        today.cases.push(Case { input, decoded, outputs });
    }
    for case in &mut today.cases {
        case.outputs.retain(|name, _| !today.unstable.contains(base(name)));
    }
    Ok((today, changes))
}

/// An input's outputs by name, and whether it kills its process.
fn observe(replayer: &mut Replayer, input: &[u8]) -> Result<(BTreeMap<String, String>, bool)> {
    let run = replayer.run(input)?;
    let names = distinct_names(run.outputs.iter().map(|output| output.name.as_str()));
    let mut outputs: BTreeMap<_, _> =
        names.into_iter().zip(run.outputs.into_iter().map(|it| it.text)).collect();
    let ending =
        run.failures.iter().find(|failure| failure.kind == Kind::Panic || failure.kind.is_fault());
    // With no place, which moves with every edit.
    let words = ending
        .map(|it| format!("{}: {}", it.kind, it.evidence.first().map_or("", |(_, text)| text)));
    outputs.extend(words.map(|words| (ENDING.to_owned(), words)));
    Ok((outputs, ending.is_some_and(|failure| failure.kind.is_fault())))
}

/// An output's name, without the number that it has when it comes again.
fn base(name: &str) -> &str {
    name.rsplit_once(" #")
        .filter(|(_, nth)| nth.parse::<u32>().is_ok())
        .map_or(name, |(base, _)| base)
}

fn differing<'a>(
    one: &'a BTreeMap<String, String>,
    other: &'a BTreeMap<String, String>,
) -> impl Iterator<Item = &'a String> {
    let names: BTreeSet<&String> = one.keys().chain(other.keys()).collect();
    names.into_iter().filter(|name| one.get(*name) != other.get(*name))
}
