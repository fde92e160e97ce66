//! Compares the lines that `coverage` calls covered with those of llvm-cov, for the same corpus.
//!
//! It needs `llvm-profdata-22` and `llvm-cov-22`, and a Rust with that LLVM.

use std::collections::BTreeMap;
use std::fs;
use std::process::Command;

use anyhow::Result;
use oraclefuzz_base::input_files::files_in;

use crate::support::case::Case;
use crate::support::{answer, on_cores, target_folder};
use crate::{Options, empty_folder, print_row, printed, tool};

const CASES: &str = "textwrap_long_words url_reparse_double_slash yaml_deep_block_scalar";

pub fn lines(options: &Options) -> Result<()> {
    println!(
        "| Case | Lines in both | Agreeing | Only ours | Only llvm-cov's | Of those, covered |\n|---|---|---|---|---|---|"
    );
    let cases = Case::select_for_triage(&options.names(CASES))?;
    on_cores(options.cores, cases, |case| print_row(&case.id, compare(&case, options.seconds)))
        .map(drop)
}

fn compare(case: &Case, seconds: u32) -> Result<String> {
    let (id, package, work) = (&case.id, case.fixed()?.lay_out()?, empty_folder(&case.id)?);
    let call = |words: String| {
        answer(
            tool(&work, &format!("{words} --work-dir ."))
                .arg("--fuzz-dir")
                .arg(&package)
                .output()?,
        )
    };
    call(format!("run {id} --seed 1 --time {seconds}s"))?;
    // The store holds inputs that the corpus lacks.
    fs::remove_dir_all(work.join("store"))?;
    call(format!("coverage {id} --out ours.info --package {}", case.subject()?))?;

    let (folder, mut cargo) = (target_folder().join("llvm-cov"), Command::new("cargo"));
    cargo
        .current_dir(&package)
        .env("LLVM_PROFILE_FILE", "/dev/null")
        .env("RUSTFLAGS", "-Cinstrument-coverage --cfg fuzzing");
    printed(cargo.args(["build", "--target-dir"]).arg(&folder))?;
    let program = folder.join("debug").join(id);
    for input in files_in(&work.join("corpus"))? {
        Command::new(&program)
            .arg(input)
            .env("LLVM_PROFILE_FILE", work.join("raw/%m.profraw"))
            .output()?;
    }
    printed(
        Command::new("llvm-profdata-22")
            .current_dir(&work)
            .args(["merge", "-o", "merged"])
            .args(files_in(&work.join("raw"))?),
    )?;
    let theirs = printed(
        Command::new("llvm-cov-22")
            .current_dir(&work)
            .args(["export", "-format=lcov", "-instr-profile=merged"])
            .arg(&program),
    )?;
    fs::write(work.join("theirs.info"), &theirs)?;

    let (ours, subject) = (
        covered(&fs::read_to_string(work.join("ours.info"))?),
        format!("/{}-{}/", case.subject()?, case.releases()?[1]),
    );
    let mut theirs = covered(&theirs);
    theirs.retain(|(file, _), _| file.contains(&subject));
    let both = Vec::from_iter(ours.iter().filter_map(|(line, own)| Some(own == theirs.get(line)?)));
    let share = 100.0 * both.iter().filter(|it| **it).count() as f64 / both.len() as f64;
    let unlisted =
        theirs.iter().filter(|(line, has_run)| **has_run && !ours.contains_key(*line)).count();
    Ok(format!(
        "{} | {share:.1}% | {} | {} | {unlisted}",
        both.len(),
        ours.len() - both.len(),
        theirs.len() - both.len()
    ))
}

/// Returns whether each line of a tracefile has run, by its file and its number.
fn covered(lcov: &str) -> BTreeMap<(String, String), bool> {
    let mut file = "";
    let line = |text| {
        file = str::strip_prefix(text, "SF:").unwrap_or(file);
        let (number, count) = text.strip_prefix("DA:")?.split_once(',')?;
        Some(((file.to_owned(), number.to_owned()), count != "0"))
    };
    lcov.lines().filter_map(line).collect()
}
