//! `export`: writes a campaign as a dataset.

use anyhow::Result;

use super::trace::UNSCOPED;
use super::{Answer, build_as_last_run};
use crate::cli;
use crate::exit::Exit;
use crate::project::Target;
use crate::store::Store;
use crate::terminal::{count, counted, progress, say, show_path, warn};

pub fn export(target: &Target, options: &cli::Export) -> Result<Answer> {
    let store = Store::open_to_read(&target.store_folder())?;
    let manifest = crate::export::export(
        target,
        &build_as_last_run(target, &options.tracing.setup)?,
        store.as_ref(),
        options,
        progress("Tracing input"),
    )?;
    let [pass, fail, unknown] =
        [manifest.counts.pass, manifest.counts.fail, manifest.counts.unknown].map(count);
    let (rows, folder) = (counted(manifest.rows, "trace"), show_path(&options.out));
    say(format_args!("Wrote {rows} to {folder}: {pass} pass, {fail} fail, {unknown} unknown."));
    if let twins @ 1.. = manifest.twins.failing {
        say(format_args!("Failing rows with the very trace of one that passes: {}.", count(twins)));
    }
    if let unstable @ 1.. = manifest.provenance.unstable {
        warn(format_args!(
            "dropped {}, whose outputs differ between two runs of one version",
            counted(unstable, "input")
        ));
    } else if manifest.rows == 0 {
        warn("no row matches the selection");
    }
    if manifest.truncated > 0 {
        warn(format_args!(
            "{} of them are truncated; --max-edges sets that limit",
            count(manifest.truncated)
        ));
    }
    if !manifest.scoped {
        warn(UNSCOPED);
    }
    let mut answer = serde_json::to_value(manifest)?;
    answer["out"] = options.out.to_string_lossy().into();
    Ok((Exit::Clean, answer))
}
