//! Compares `run --all` with an even split of twice the time, on 20 targets of which 2 keep growing.

use std::fs;

use anyhow::Result;
use serde_json::Value;

use crate::support::{answer, harnesses, list, on_cores};
use crate::{Options, empty_folder, print_row, tool};

const TARGETS: u32 = 20;
const GROWING: [&str; 2] =
    ["regex_syntax::parse(text).is_ok()", "pulldown_cmark::Parser::new(text).count()"];

pub fn split(options: &Options) -> Result<()> {
    let (folder, library) = (empty_folder("split")?, harnesses().with_file_name("oracles"));
    let sources = folder.join("fuzz/src/bin");
    fs::create_dir_all(&sources)?;
    let manifest = format!(
        "[package]\nname = 'split'\nedition = '2024'\n[workspace]\n[dependencies]\noraclefuzz.path = {library:?}\n\
         regex-syntax = '=0.8.5'\npulldown-cmark = {{ version = '=0.13.0', default-features = false }}"
    );
    fs::write(folder.join("fuzz/Cargo.toml"), manifest)?;
    for nth in 0..TARGETS {
        let flat = format!("text.bytes().filter(|byte| byte % {} == 1).count()", nth + 2);
        let call = GROWING.get(nth as usize).map_or(flat, ToString::to_string);
        fs::write(
            sources.join(format!("t{nth:02}.rs")),
            format!("oraclefuzz::target!(|text: &str| _ = std::hint::black_box({call}));"),
        )?;
    }
    let (all, edges) = (options.seconds, |run: &Value| run["edges"].as_u64().unwrap_or(0));
    println!(
        "| Seed | Edges, even split of {} s | Edges, `--all` in {all} s |\n|---|---|---|",
        2 * all
    );
    let trial = |seed: u32| {
        let even = (0..TARGETS).map(|nth| {
            let words = format!(
                "run t{nth:02} --seed {seed} --time {}ms --work-dir even{seed}",
                2000 * all / TARGETS
            );
            answer(tool(&folder, &words).output()?).map(|it| edges(&it))
        });
        let even = even.sum::<Result<u64>>()?;
        let shared = answer(
            tool(&folder, &format!("run --all --seed {seed} --time {all}s --work-dir all{seed}"))
                .output()?,
        )?;
        Ok(format!("{even} | {}", list(&shared["targets"]).iter().map(edges).sum::<u64>()))
    };
    on_cores(options.cores, vec![1, 2, 3, 4], |seed| print_row(&seed.to_string(), trial(seed)))
        .map(drop)
}
