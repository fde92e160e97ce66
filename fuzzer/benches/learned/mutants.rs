//! Whether a model that has seen only mutants fail finds a real bug.

use anyhow::Result;

use crate::support::case::Case;
use crate::support::engines::Engine;
use crate::support::{answer, list, number, on_cores, tool};
use crate::{Options, data, evaluate};

pub fn report(cases: Vec<Case>, options: &Options) -> Result<()> {
    println!(
        "| Case | Mutants | Recall | Precision | F1 | F1, trained on the bug |\n|---|--:|--:|--:|--:|--:|"
    );
    on_cores(options.cores, cases, |case| {
        match measure(&case, options) {
            Ok(row) => println!("| `{}` | {row} |", case.id),
            Err(error) => eprintln!("{}: {error:#}", case.id),
        }
        Ok(())
    })
    .map(drop)
}

fn measure(case: &Case, options: &Options) -> Result<String> {
    let [train, test] = data::sides(case, options.seed, options.reuse)?;
    let package = Engine::Ours.build(&case.buggy()?, &case.id)?.path;
    let (work, folder) = (train.folder.with_file_name(""), train.folder.with_file_name("mutants"));
    let mut export = tool("export", &package, &case.id);
    export.arg("--work-dir").arg(work).arg("--out").arg(&folder);
    export.args(["--origin", "sample", "--label", "pass", "--mutants", case.subject()?]);
    let mutants = list(&answer(export.output()?)?["selection"]["mutants"]).len();
    let result = |train| {
        Ok::<_, anyhow::Error>(
            evaluate(train, &test.folder, &["--model", "boost"])?["results"][0].take(),
        )
    };
    let (theirs, real) = (result(&folder)?, result(&train.folder)?);
    let figures = [&theirs["recall"], &theirs["precision"], &theirs["f1"], &real["f1"]];
    let figures = figures.map(|it| format!("{:.2}", number(it).unwrap_or_default()));
    Ok(format!("{mutants} | {}", figures.join(" | ")))
}
