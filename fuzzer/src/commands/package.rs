//! `init`, `add`, `list` and `build`: the commands about the fuzz package itself.

use std::path::Path;

use anyhow::{Result, ensure};
use oraclefuzz_base::display::{quote, show_path};
use oraclefuzz_base::formats::settings::SetupSettings;
use oraclefuzz_base::run_setup::Setup;
use oraclefuzz_project::fuzz_package::{Project, SETTINGS, Target, bundle_manifest};
use oraclefuzz_project::{build, scaffold};

use super::Answer;
use super::suite::is_harness;
use crate::cli::{self, Language};
use crate::console::{say, wants_json};
use crate::json::package::{Build, BuildAll, Created, List};
use crate::json::path_text;

pub fn init(folder: Option<&Path>, name: &str, language: Language) -> Result<Answer> {
    if language != Language::Rust {
        return add_native(folder.unwrap_or("fuzz".as_ref()), name, language);
    }
    if let Some(folder) = scaffold::adopt(folder)? {
        say(format_args!(
            "Added the library to {}/Cargo.toml. Its targets run as before, here and under cargo-fuzz, and can now \
             use `oraclefuzz::check!` and `oraclefuzz::subject`.",
            show_path(&folder)
        ));
        return Ok(Answer::clean(&Created {
            target: None,
            fuzz_dir: path_text(&folder),
            harness: None,
        }));
    }
    let folder = scaffold::init(folder, name)?;
    announce_target(&folder, name, &scaffold::harness_path(&folder, name))
}

pub fn init_for_release(folder: Option<&Path>, name: &str, release: &str) -> Result<Answer> {
    let folder = scaffold::init_for_release(folder, name, release)?;
    let answer = announce_target(&folder, name, &scaffold::harness_path(&folder, name))?;
    say("Or write nothing, and run `cargo oraclefuzz auto`.");
    Ok(answer)
}

pub fn add(project: &Project, name: &str, language: Option<Language>) -> Result<Answer> {
    ensure!(!project.is_bundle, "a bundle has no sources to add a target to");
    match language.unwrap_or(if project.has_manifest() { Language::Rust } else { Language::C }) {
        Language::Rust => scaffold::add(project, name)?,
        language => return add_native(&project.folder, name, language),
    }
    announce_target(&project.folder, name, &scaffold::harness_path(&project.folder, name))
}

/// Adds a harness in C or C++.
fn add_native(folder: &Path, name: &str, language: Language) -> Result<Answer> {
    let harness = scaffold::native::add(folder, name, language == Language::Cpp)?.canonicalize()?;
    let folder = folder.canonicalize()?;
    say(format_args!("Name the code under test in {}.", show_path(folder.join(SETTINGS))));
    announce_target(&folder, name, &harness)
}

/// Tells the user of a new target, and what to do next.
fn announce_target(folder: &Path, name: &str, harness: &Path) -> Result<Answer> {
    let target = Project::open(Some(folder))?.target(name, None)?;
    say(format_args!(
        "Added {}. Write your checks there, and then:\n  {}",
        show_path(harness),
        target.command("run", &[])
    ));
    Ok(Answer::clean(&Created {
        target: Some(name),
        fuzz_dir: path_text(folder),
        harness: Some(path_text(harness)),
    }))
}

pub fn list(project: &Project) -> Answer {
    if !wants_json() {
        project.targets.iter().for_each(say);
    }
    Answer::clean(&List { targets: &project.targets })
}

pub fn build(project: Project, options: &cli::Build) -> Result<Answer> {
    let work = options.work_dir.as_deref();
    if let Some(name) = &options.name {
        let built =
            build_one(&project.target(name, work)?, &options.setup, options.out.as_deref())?;
        return Ok(Answer::clean(&built));
    }
    let project = build::with_scripted_targets(project, &options.setup)?;
    let harnesses = project.all_targets(work)?.into_iter().filter(is_harness);
    let built =
        harnesses.map(|it| build_one(&it, &options.setup, None)).collect::<Result<Vec<_>>>()?;
    ensure!(!built.is_empty(), "{} has no harness to build", show_path(&project.folder));
    Ok(Answer::clean(&BuildAll { targets: built }))
}

/// Builds one target. With `out`, it also writes a bundle there: a fuzz folder that holds the build
/// and this tool.
fn build_one(target: &Target, flags: &SetupSettings, out: Option<&Path>) -> Result<Build> {
    ensure!(
        out.is_none() || target.test().is_none(),
        "a bundle needs a harness, and {} is a property test",
        target.name
    );
    let built = build::build(target, Setup::default().with(&target.settings.setup).with(flags))?;
    let library = &built.library;
    match out {
        None => say(show_path(&library.path)),
        Some(folder) => {
            build::bundle::write(target, &built, &std::path::absolute(folder)?)?;
            let word = |path: &Path| quote(&path.to_string_lossy());
            say(format_args!(
                "Wrote a bundle to {}. On any machine with as new a C library:\n  {} run {} --fuzz-dir {} --work-dir LOCAL --shared PLACE",
                show_path(folder),
                word(&folder.join(bundle_manifest::TOOL)),
                quote(&target.name),
                word(folder)
            ));
        }
    }
    Ok(Build {
        target: target.name.clone(),
        library: path_text(&library.path),
        build_id: library.id.clone(),
        bundle: out.map(path_text),
    })
}
