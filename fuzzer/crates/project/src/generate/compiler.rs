//! Asks rustdoc for a crate's API, and rustc for the faults in a harness.

use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use oraclefuzz_base::display::show_path;

use super::rustdoc::Crate;
use super::subject::Subject;
use crate::build::{CompileError, host};
use crate::fuzz_package::{Target, cargo};

/// Returns `cargo VERB` for the package in the folder `package`. All of these calls share a target folder and their variables,
/// so that no dependency is checked twice.
fn command(target: &Target, package: &Path, verb: &str) -> Result<Command> {
    let mut command = cargo(&target.project.folder);
    command.args([verb, "--quiet", "--color=never", "--target", &host(&target.project.folder)?]);
    command.arg("--manifest-path").arg(package.join("Cargo.toml"));
    command.arg("--target-dir").arg(target.project.target_folder.join("oraclefuzz-auto"));
    if package != target.project.folder {
        command.env("CARGO_RESOLVER_LOCKFILE_PATH", package.join("Cargo.lock"));
    }
    command
        .args(["--config=profile.dev.debug=false", "--config=profile.dev.incremental=false"])
        .stdin(Stdio::null());
    Ok(command)
}

/// Returns the subject's documentation, and a hash of it.
pub fn document(target: &Target, subject: &Subject) -> Result<(Crate, String)> {
    let (folder, library) = (&target.project.folder, &subject.library);
    let mut rustdoc = command(target, folder, "rustdoc")?;
    // Stable Rust writes JSON only under this variable. Naming one crate keeps build scripts from taking the compiler for a nightly.
    rustdoc.env("RUSTC_BOOTSTRAP", library).args(["--lib", "--package", &subject.id]);
    let output = rustdoc
        .args(["--", "-Zunstable-options", "--output-format=json", "--cap-lints=allow"])
        .output()
        .context("cannot run cargo")?;
    ensure!(
        output.status.success(),
        "rustdoc cannot read {}:\n{}",
        subject.title,
        String::from_utf8_lossy(&output.stderr).trim_end()
    );
    let path = target
        .project
        .target_folder
        .join(format!("oraclefuzz-auto/{}/doc/{library}.json", host(folder)?));
    let json =
        fs::read(&path).with_context(|| format!("rustdoc has left no {}", show_path(&path)))?;
    Ok((Crate::parse(&json)?, format!("{:016x}", xxhash_rust::xxh3::xxh3_64(&json))))
}

/// An error in a harness.
pub struct Error {
    /// The lines of the harness that the error points to, the likeliest first.
    pub lines: Vec<usize>,
    pub message: String,
    pub rendered: String,
}

/// Returns the errors of `cargo VERB` for the harness in the folder `package`.
pub fn errors(target: &Target, package: &Path, verb: &str) -> Result<Vec<Error>> {
    let mut command = command(target, package, verb)?;
    command.arg(format!("--bin={}", target.name));
    let file = target.bin().and_then(|it| it.file.file_name()).unwrap_or_default();
    let error = |error: CompileError| Error {
        lines: error
            .places
            .iter()
            .filter(|(path, _)| path.file_name() == Some(file))
            .map(|it| it.1)
            .collect(),
        message: error.message,
        rendered: error.rendered,
    };
    Ok(CompileError::of(&mut command)?.1.into_iter().map(error).collect())
}
