//! Loads and saves learned models for the commands, and explains why a model's file cannot be used.

mod carrying;
mod dataset;
mod training;

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use oraclefuzz_base::atomic_write::{Durability, prepare_out, write_whole};
use oraclefuzz_base::display::{quote, show_path};
use oraclefuzz_base::formats::settings::PROGRAM_PREFIX;
use oraclefuzz_base::input_files::{read_start, read_up_to};
use oraclefuzz_learned::{Error, SavedModel};

pub use self::carrying::{carry_to_build, carry_to_dataset, check_applies};
pub use self::dataset::{Dataset, lacks, reasons};
pub use self::training::{Trained, failing_rate, train};

/// The size limit of a model's file, in bytes.
const MAX_MODEL: usize = 200 << 20;

/// Returns the model at `path`, and the bytes of its file.
pub fn load_model(path: &Path) -> Result<(SavedModel, Vec<u8>)> {
    ensure!(
        path.is_file(),
        "{} is not a file; name one that `train --out` or `review --out` wrote",
        show_path(path)
    );
    let file = read_up_to(path, MAX_MODEL)?;
    let model = match SavedModel::decode(&file) {
        Err(error @ Error::NotAModel) => {
            let program = quote(&format!("{PROGRAM_PREFIX}{}", path.display()));
            bail!(
                "cannot use {}: {error}. If it is a program that judges runs, name it as {program}",
                show_path(path)
            )
        }
        model => model.with_context(|| format!("cannot use {}", show_path(path)))?,
    };
    Ok((model, file))
}

/// Refuses a path at which saving a model would overwrite something other than a model.
pub fn check_model_path(path: &Path) -> Result<()> {
    ensure!(!path.is_dir(), "{} is a folder, and a model is one file", show_path(path));
    if !prepare_out(path)? {
        return Ok(());
    }
    let start = read_start(path, 64).map(|(start, _)| start).unwrap_or_default();
    let is_other = !start.is_empty() && matches!(SavedModel::decode(&start), Err(Error::NotAModel));
    ensure!(
        !is_other,
        "{} is there already, and is not a model; name another file",
        show_path(path)
    );
    Ok(())
}

pub fn save_model(model: &SavedModel, path: &Path) -> Result<()> {
    let file = model.encode();
    ensure!(
        file.len() <= MAX_MODEL,
        "the model would be over the limit of {} MiB; lower --max-rows",
        MAX_MODEL >> 20
    );
    write_whole(path, &file, Durability::PowerCut)
}
