//! Measures a model after its subject has changed, against one that is trained anew, and measures its calibration.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use oraclefuzz_trace::Label;
use oraclefuzz_trace::dataset::Reader;

use crate::blind::{Blind, learn, on_cases, rows};
use crate::support::case::Case;
use crate::support::variants::Variant;
use crate::support::{list, number};
use crate::{Options, evaluate};

/// The number of functions that get a new branch.
const EDITED: usize = 3;
const BRANCH: &str =
    "\n    { extern crate core as c; if c::hint::black_box(false) { c::hint::black_box(()); } }";

/// The F1 of a model that was trained in another build, and of one that was trained in the build that it is tested in.
type Pair = [f64; 2];

struct Measured {
    is_tuned_on: bool,
    edit: Pair,
    release: Option<Pair>,
    /// In the model's own build, the number of failing runs among those that got a probability of 0.1 to 0.9, and among all. Each comes after the sum of
    /// those probabilities, and that of the scores.
    calibration: [[f64; 3]; 2],
}

fn f1(train: &Path, test: &Path) -> Result<f64> {
    number(&evaluate(train, test, &["--model", "boost"])?["results"][0]["f1"])
}

/// Returns the case with its subject edited: in the file that has the most edges, all lines move down, and the functions with
/// the most edges that are not at fault get a new branch.
fn edited(blind: &Blind<'_>) -> Result<Variant> {
    let (case, places) = (blind.case, Reader::open(&blind.work(0).join("data"))?.places()?);
    let folder = format!("/{}-{}/", case.subject()?, case.pinned()?);
    let mut files = BTreeMap::<&str, Vec<u32>>::new();
    places
        .edges
        .values()
        .filter(|it| it.file.contains(&folder))
        .for_each(|it| files.entry(&it.file).or_default().push(it.line));
    let (file, taken) =
        files.into_iter().max_by_key(|it| it.1.len()).context("the subject has no edge")?;
    let (text, faults) = (fs::read_to_string(file)?, case.faults()?);
    let mut lines = Vec::from_iter(text.lines().map(str::to_owned));
    let mut functions = BTreeMap::<usize, usize>::new();
    for line in taken {
        let head = lines
            .iter()
            .take(line as usize)
            .rposition(|it| it.contains("fn ") && !it.trim_start().starts_with("//"));
        head.into_iter().for_each(|head| *functions.entry(head).or_default() += 1);
    }
    let is_at_fault = |head: &str| {
        faults.iter().any(|it| {
            head.contains(&format!("fn {}", it.function.rsplit("::").next().unwrap_or_default()))
                && !it.function.is_empty()
        })
    };
    let mut functions = Vec::from_iter(
        functions
            .into_iter()
            .filter(|(head, _)| !lines[*head].contains("const ") && !is_at_fault(&lines[*head])),
    );
    functions.sort_by_key(|(_, edges)| usize::MAX - edges);
    for (head, _) in functions.into_iter().take(EDITED) {
        let end = lines[head..].iter_mut().find(|it| it.ends_with(['{', '}', ';']));
        end.filter(|it| it.ends_with('{')).into_iter().for_each(|it| *it += BRANCH);
    }
    let name = file.split_once(&folder).map_or(file, |it| it.1);
    case.buggy()?.with_change(
        case.subject()?,
        name,
        [&text, &format!("// Edited.\n\n\n{}\n", lines.join("\n"))],
    )
}

/// Trains on the release before the case's own, if that builds and has a bug too. Returns its version and the F1.
fn from_earlier_release(blind: &Blind<'_>, test: &Path) -> Result<(String, f64)> {
    let (case, subject) = (blind.case, blind.case.subject()?);
    let package = case.buggy()?.before_version(subject, case.pinned()?).lay_out()?;
    let earlier = blind.export(&package, 0, "earlier", true)?;
    blind.check_enough(&earlier)?;
    let metadata = cargo_metadata::MetadataCommand::new().current_dir(&package).exec()?;
    let version = metadata
        .packages
        .iter()
        .find(|it| it.name == subject)
        .context("it has no subject")?
        .version
        .to_string();
    Ok((version, f1(&earlier, test)?))
}

fn measure(blind: &Blind<'_>) -> Result<Measured> {
    let [train, test] = [0, 1].map(|nth| blind.work(nth).join("data"));
    let package = edited(blind)?.lay_out()?;
    let [train_after, test_after] =
        [blind.retrace(&package, 0, "edited")?, blind.retrace(&package, 1, "edited")?];
    let model = blind.folder.join("boost.model");
    learn(&["train", "--out"], &[&model, &train])?;
    let predicted = learn(&["predict"], &[&model, &test_after])?;
    ensure!(!predicted["applies"].is_null(), "the edit did not change the build");
    let (labels, mut calibration) =
        (BTreeMap::from_iter(rows(&test)?.into_iter().map(|it| (it.id, it.label))), [[0.0; 3]; 2]);
    for prediction in list(&learn(&["predict"], &[&model, &test])?["predictions"]) {
        let Some(label) = labels.get(prediction["id"].as_str().unwrap_or_default()) else {
            continue;
        };
        let figures = [
            number(&prediction["probability"])?,
            number(&prediction["score"])?,
            f64::from(*label == Label::Fail),
        ];
        for sums in &mut calibration[usize::from(!(0.1..0.9).contains(&figures[0]))..] {
            *sums = [0, 1, 2].map(|at| sums[at] + figures[at]);
        }
    }
    let edit = [f1(&train, &test_after)?, f1(&train_after, &test_after)?];
    let earlier = from_earlier_release(blind, &test).ok();
    let release = earlier
        .as_ref()
        .map(|(_, carried)| f1(&train, &test).map(|own| [*carried, own]))
        .transpose()?;
    let of_release =
        earlier.zip(release).map_or(" | | ".to_owned(), |((version, _), [carried, own])| {
            format!(
                "{version} to {} | {carried:.2} | {own:.2}",
                blind.case.pinned().unwrap_or_default()
            )
        });
    let found = 100.0 * number(&predicted["applies"]["found"])?;
    println!(
        "| `{}` | {found:.0}% | {:.2} | {:.2} | {of_release} |",
        blind.case.id, edit[0], edit[1]
    );
    Ok(Measured { is_tuned_on: blind.case.has_tuned_review(), edit, release, calibration })
}

pub fn report(cases: Vec<Case>, options: &Options) -> Result<()> {
    println!(
        "| Case | Applies | F1, carried | F1, retrained | Releases | F1, carried | F1, retrained |\n|---|--:|--:|--:|---|--:|--:|"
    );
    let all = on_cases(cases, options, measure)?;
    println!(
        "\n| Change | Bugs | F1, carried | F1, retrained | Bugs within 0.03 |\n|---|--:|--:|--:|--:|"
    );
    let changes =
        [("tuned on", true), ("held out", false)].into_iter().flat_map(|(name, is_tuned_on)| {
            let set = || all.iter().filter(|it| it.is_tuned_on == is_tuned_on);
            [
                (format!("An edit, {name}"), Vec::from_iter(set().map(|it| it.edit))),
                (format!("A release, {name}"), set().filter_map(|it| it.release).collect()),
            ]
        });
    for (name, pairs) in changes {
        let [carried, own] =
            [0, 1].map(|at| pairs.iter().map(|it| it[at]).sum::<f64>() / pairs.len() as f64);
        let within = pairs.iter().filter(|[carried, own]| own - carried <= 0.03).count();
        println!("| {name} | {} | {carried:.3} | {own:.3} | {within} |", pairs.len());
    }
    println!(
        "\n| Runs | Sum of the probabilities | Sum of the scores | Failing |\n|---|--:|--:|--:|"
    );
    for (nth, name) in ["With a probability of 0.1 to 0.9", "All"].into_iter().enumerate() {
        let [probabilities, scores, failing] =
            [0, 1, 2].map(|at| all.iter().map(|it| it.calibration[nth][at]).sum::<f64>());
        println!("| {name} | {probabilities:.0} | {scores:.0} | {failing:.0} |");
    }
    Ok(())
}
