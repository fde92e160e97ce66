//! Measures what a user gets who has no oracle: the first runs that are shown, and the model after 30 answers.

use std::collections::{HashMap, HashSet};
use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::Stdio;

use anyhow::{Context, Result};
use oraclefuzz_learned::Scores;
use oraclefuzz_trace::Label;
use oraclefuzz_trace::dataset::Row;
use serde_json::Value;

use crate::Options;
use crate::blind::{Blind, learn, on_cases, rows};
use crate::support::case::Case;
use crate::support::{answer, list, number};

const ANSWERS: usize = 30;
/// A ranking succeeds if a failing run is among this many first ones.
const FIRST: usize = 10;

struct Measured {
    is_tuned_on: bool,
    /// The rank of the first failing run in `review`, under `novelty` and under `cluster`, and under `novelty` at the campaign's
    /// own failing rate.
    ranks: [Option<usize>; 4],
    own_rate: f64,
    f1: f64,
}

/// Returns each row's prediction, by the row's id.
fn predictions(model: &Path, dataset: &Path) -> Result<HashMap<String, Value>> {
    let all = learn(&["predict"], &[model, dataset])?;
    Ok(list(&all["predictions"])
        .iter()
        .map(|it| (it["id"].as_str().unwrap_or_default().to_owned(), it.clone()))
        .collect())
}

/// Returns the rank of the first failing row under a model that takes no labels. Rows are in a shuffled order, which breaks ties.
fn first_failing(kind: &str, dataset: &Path) -> Result<Option<usize>> {
    let (model, mut rows) = (dataset.with_extension(kind), rows(dataset)?);
    learn(&["train", "--model", kind, "--out"], &[&model, dataset])?;
    let all = predictions(&model, dataset)?;
    let score = |row: &Row| all[&row.id]["probability"].as_f64().unwrap_or_default();
    rows.sort_by(|a, b| score(b).total_cmp(&score(a)));
    Ok(rows.iter().position(|it| it.label == Label::Fail).map(|it| it + 1))
}

/// Answers `review` as the harness's checks would, on a campaign that holds exactly the inputs of `pool`. Returns each decoded
/// input that was shown, with whether it fails.
fn review(
    blind: &Blind<'_>,
    pool: &[Row],
    model: &Path,
    options: &Options,
) -> Result<Vec<(String, bool)>> {
    let (work, elsewhere) = (blind.folder.join("review"), blind.folder.join("replay"));
    let corpus = work.join("corpus").join(&blind.case.id);
    let _ = (fs::remove_dir_all(&work), fs::remove_file(model));
    fs::create_dir_all(&corpus)?;
    pool.iter().try_for_each(|row| fs::write(corpus.join(&row.id), &row.run.input))?;
    answer(
        blind
            .command("run", &blind.unjudged, &work)
            .args(["--runs=0", "--without=examples"])
            .output()?,
    )?;
    let mut command = blind.command("review", &blind.unjudged, &work);
    command.arg("--out").arg(model).args(&options.review_flag);
    let mut child =
        command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::piped()).spawn()?;
    let (mut keys, screen) =
        child.stdin.take().zip(child.stderr.take()).context("there are no pipes")?;
    let (mut shown, mut file, mut decoded) = (Vec::new(), String::new(), String::new());
    for line in BufReader::new(screen).lines() {
        let line = line?;
        match line.trim().split_once(' ') {
            Some(("input", text)) => text.trim().clone_into(&mut decoded),
            Some(("file", path)) => path.trim().clone_into(&mut file),
            Some(("[p]ass", _)) if shown.len() < ANSWERS => {
                let input = fs::read(&file)?;
                let fails = match pool.iter().find(|it| it.run.input == input) {
                    Some(row) => row.label == Label::Fail,
                    None => {
                        answer(
                            blind
                                .command("replay", &blind.judged, &elsewhere)
                                .arg(&file)
                                .output()?,
                        )?["runs"][0]["label"]
                            == "fail"
                    }
                };
                shown.push((decoded.clone(), fails));
                keys.write_all(if fails { b"f" } else { b"p" })?;
            }
            Some(("[p]ass" | "[u]ndo", _)) => keys.write_all(b"q")?,
            _ => {}
        }
    }
    child.wait()?;
    anyhow::ensure!(!shown.is_empty(), "`review` showed no run");
    Ok(shown)
}

fn measure(blind: &Blind<'_>, options: &Options) -> Result<Measured> {
    let (data, model) = (blind.work(0).join("data"), blind.folder.join("review.model"));
    let shown = review(blind, &rows(&data)?, &model, options)?;
    let mut scores = Scores::default();
    if model.exists() {
        let test = blind.retrace(&blind.unjudged, 1, "unjudged")?;
        let (all, seen) = (
            predictions(&model, &test)?,
            HashSet::<&String>::from_iter(shown.iter().map(|it| &it.0)),
        );
        for row in rows(&test)?
            .iter()
            .filter(|row| !row.run.decoded.as_ref().is_some_and(|it| seen.contains(it)))
        {
            scores.add(row.label, number(&all[&row.id]["score"])?);
        }
    }
    let own = blind.export(&blind.judged, 0, "own", false)?;
    let labels = Vec::from_iter(rows(&own)?.into_iter().map(|it| it.label));
    let measured = Measured {
        is_tuned_on: blind.case.has_tuned_review(),
        ranks: [
            shown.iter().position(|it| it.1).map(|it| it + 1),
            first_failing("novelty", &data)?,
            first_failing("cluster", &data)?,
            first_failing("novelty", &own)?,
        ],
        own_rate: labels.iter().filter(|it| **it == Label::Fail).count() as f64
            / labels.len() as f64,
        f1: scores.f1(),
    };
    let [review, novelty, cluster, own] =
        measured.ranks.map(|it| it.map_or("-".to_owned(), |rank| rank.to_string()));
    let half = if measured.is_tuned_on { "tuned on" } else { "held out" };
    println!(
        "| `{}` | {half} | {review} | {novelty} | {cluster} | {:.2}% | {own} | {:.2} |",
        blind.case.id,
        100.0 * measured.own_rate,
        measured.f1
    );
    Ok(measured)
}

pub fn report(cases: Vec<Case>, options: &Options) -> Result<()> {
    println!(
        "| Case | Set | `review` | `novelty` | `cluster` | Own rate | `novelty` there | F1 |\n|---|---|--:|--:|--:|--:|--:|--:|"
    );
    let all = on_cases(cases, options, |blind| measure(blind, options))?;
    println!(
        "\n| Bugs | `review` | `novelty` | `cluster` | Chance | `novelty` at the own rate | Chance there | F1 after {ANSWERS} answers |"
    );
    println!("|---|--:|--:|--:|--:|--:|--:|--:|");
    for (name, is_tuned_on) in [("tuned on", true), ("held out", false)] {
        let set = Vec::from_iter(all.iter().filter(|it| it.is_tuned_on == is_tuned_on));
        let [review, novelty, cluster, own] = [0, 1, 2, 3].map(|at| {
            set.iter().filter(|it| it.ranks[at].is_some_and(|rank| rank <= FIRST)).count()
        });
        let by_chance = |rate: f64| 1.0 - (1.0 - rate).powi(FIRST as i32);
        let (chance, own_chance) = (
            set.len() as f64 * by_chance(0.02),
            set.iter().map(|it| by_chance(it.own_rate)).sum::<f64>(),
        );
        let f1 = set.iter().map(|it| it.f1).sum::<f64>() / set.len() as f64;
        println!(
            "| {}, {name} | {review} | {novelty} | {cluster} | {chance:.1} | {own} | {own_chance:.1} | {f1:.2} |",
            set.len()
        );
    }
    Ok(())
}
