//! `cmin`: makes the corpus smaller, keeping all that it covers.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use oraclefuzz_trace::dataset::input_id;
use serde_json::json;

use super::{Answer, build_as_last_run};
use crate::cli;
use crate::corpus_folder::CorpusFolder;
use crate::exit::Exit;
use crate::files::{Durability, write_whole};
use crate::inputs::{files_in, read_file};
use crate::minimise::{Minimised, minimise};
use crate::project::Target;
use crate::replayer::Replayer;
use crate::store::Store;
use crate::terminal::{count, counted, progress, say, show_path};

pub fn cmin(target: &Target, options: &cli::Cmin) -> Result<Answer> {
    let folder = target.corpus_folder();
    // Holding the store keeps a campaign from changing the folder meanwhile.
    let changes = options.out.is_none() && folder.exists();
    let store = changes.then(|| Store::open_to_write(&target.store_folder())).transpose()?;
    let files = if folder.exists() { files_in(&folder)? } else { Vec::new() };
    ensure!(!files.is_empty(), "the corpus is empty; first do `{}`", target.command("run", &[]));
    let (before, built) = (files.len(), build_as_last_run(target, &options.setup)?);
    let Minimised { needed, redundant, features, edges } =
        minimise(files, &mut Replayer::start(&built)?, progress("Running input"))?;

    let all = counted(before as u64, "input");
    say(format_args!(
        "{} of {all} cover all {}.",
        count(needed.len() as u64),
        counted(edges as u64, "edge")
    ));
    let mut removed = 0;
    if let Some(out) = &options.out {
        for path in &needed {
            let input = read_file(path)?;
            write_whole(&out.join(input_id(&input)), &input, Durability::Kill)?;
        }
        say(format_args!("They are copied to {}.", show_path(out)));
    } else if let Some(store) = &store {
        let mut corpus = CorpusFolder::open(folder, store)?;
        // A link may lead to a folder elsewhere, and a needed link to a file here.
        let linked: Vec<_> =
            needed.iter().filter(|it| it.is_symlink()).flat_map(fs::canonicalize).collect();
        for path in
            redundant.iter().filter(|it| !it.canonicalize().is_ok_and(|it| linked.contains(&it)))
        {
            removed += u64::from(remove(&mut corpus, path, options.all)?);
        }
        say(format_args!(
            "Removed {} from {}.",
            counted(removed, "file"),
            show_path(corpus.path())
        ));
        let others = redundant.len() as u64 - removed;
        if others > 0 && !options.all {
            say(format_args!(
                "Left {} that this campaign did not write. To remove those too:\n  {} --all",
                counted(others, "redundant file"),
                target.command("cmin", &[])
            ));
        }
    }
    let answer = json!({
        "inputs": before, "needed": needed.len(), "removed": removed, "edges": edges, "features": features,
    });
    Ok((Exit::Clean, answer))
}

/// Returns whether it removed the file.
fn remove(corpus: &mut CorpusFolder, path: &Path, even_if_users: bool) -> Result<bool> {
    let name = path.strip_prefix(corpus.path()).ok().and_then(Path::to_str);
    if name.map(|name| corpus.remove(name)).transpose()? == Some(true) {
        return Ok(true);
    }
    let home = corpus.path().canonicalize()?;
    let is_inside =
        path.parent().and_then(|it| it.canonicalize().ok()).is_some_and(|it| it.starts_with(home));
    if even_if_users && is_inside {
        fs::remove_file(path).with_context(|| format!("cannot remove {}", path.display()))?;
    }
    Ok(even_if_users && is_inside)
}
