//! Measures the Python package's Transformer beside the built-in models.

use std::path::Path;

use anyhow::Result;
use oraclefuzz_base::display::quote;

use crate::blind::on_cases;
use crate::support::case::Case;
use crate::support::{list, number};
use crate::{Options, evaluate};

const MODELS: [&str; 4] = ["`gru`", "`lstm`", "`boost`", "Transformer"];

pub fn report(cases: Vec<Case>, python: &Path, options: &Options) -> Result<()> {
    let script = Path::new(env!("CARGO_MANIFEST_DIR"))
        .with_file_name("python")
        .join("examples/transformer.py");
    let program = format!(
        "program:{} {}",
        quote(&python.to_string_lossy()),
        quote(&script.to_string_lossy())
    );
    println!("| Case | {} |\n|---|--:|--:|--:|--:|", MODELS.join(" | "));
    let all = on_cases(cases, options, |blind| {
        let [train, test] = [0, 1].map(|nth| blind.work(nth).join("data"));
        let answer = evaluate(&train, &test, &["--model", "gru,lstm,boost", "--model", &program])?;
        anyhow::ensure!(
            answer["results"][3]["unknown"] == 0,
            "the Transformer failed: {}",
            answer["warnings"]
        );
        let figures = list(&answer["results"])
            .iter()
            .map(|it| Ok([number(&it["f1"])?, number(&it["train_seconds"])?]));
        let figures = figures.collect::<Result<Vec<_>>>()?;
        println!(
            "| `{}` | {} |",
            blind.case.id,
            Vec::from_iter(figures.iter().map(|it| format!("{:.2}", it[0]))).join(" | ")
        );
        Ok(figures)
    })?;
    for (nth, name) in ["F1", "Training, s"].into_iter().enumerate() {
        let mean = |model: usize| {
            format!("{:.2}", all.iter().map(|it| it[model][nth]).sum::<f64>() / all.len() as f64)
        };
        println!(
            "| {name}, mean of {} | {} |",
            all.len(),
            Vec::from_iter((0..MODELS.len()).map(mean)).join(" | ")
        );
    }
    Ok(())
}
