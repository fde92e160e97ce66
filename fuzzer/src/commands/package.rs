//! `init`, `add`, `list` and `build`: the commands about the fuzz package itself.

use std::path::Path;

use anyhow::Result;
use serde_json::json;

use super::Answer;
use crate::exit::Exit;
use crate::project::{Project, Target};
use crate::setup::Setup;
use crate::terminal::{say, show_path, wants_json};
use crate::{build, scaffold};

pub fn init(folder: Option<&Path>, name: &str) -> Result<Answer> {
    created(&scaffold::init(folder, name)?, name)
}

pub fn add(project: &Project, name: &str) -> Result<Answer> {
    scaffold::add(project, name)?;
    created(&project.folder, name)
}

fn created(folder: &Path, name: &str) -> Result<Answer> {
    let target = Project::open(Some(folder))?.target(name, None)?;
    let harness = scaffold::harness_path(folder, name);
    say(format_args!(
        "Added {}. Write your checks there, and then:\n  {}",
        show_path(&harness),
        target.command("run", &[])
    ));
    Ok((
        Exit::Clean,
        json!({ "target": name, "fuzz_dir": folder.to_string_lossy(), "harness": harness.to_string_lossy() }),
    ))
}

pub fn list(project: &Project) -> Answer {
    if !wants_json() {
        project.targets.iter().for_each(say);
    }
    (Exit::Clean, json!({ "targets": project.targets }))
}

pub fn build(target: &Target) -> Result<Answer> {
    let library = build::build(target, Setup::default())?.library;
    say(show_path(&library.path));
    Ok((
        Exit::Clean,
        json!({ "target": target.name, "library": library.path.to_string_lossy(), "build_id": library.id }),
    ))
}
