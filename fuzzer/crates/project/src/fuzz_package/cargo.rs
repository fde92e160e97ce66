//! Calls cargo and rustc as they would be called in a package's own folder.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, bail};
use cargo_metadata::{Metadata, Package};

/// Returns a command that runs cargo in `folder`, so that the configuration and the toolchain file
/// there apply.
pub fn cargo(folder: &Path) -> Command {
    // `CARGO` names the cargo of the toolchain that started this command. Another toolchain is
    // reached through the cargo in PATH, which is rustup's proxy.
    let changes_toolchain = has_own_toolchain(folder);
    let program = env::var_os("CARGO").filter(|_| !changes_toolchain);
    let mut cargo = in_folder(Command::new(program.unwrap_or("cargo".into())), folder);
    if changes_toolchain {
        cargo.env_remove("CARGO");
    }
    if let Some(Ok(target)) = env::var_os("CARGO_TARGET_DIR").map(std::path::absolute) {
        cargo.env("CARGO_TARGET_DIR", target);
    }
    cargo
}

/// Returns a command that runs the compiler that [`cargo()`] uses in `folder`.
pub fn rustc(folder: &Path) -> Command {
    let program = env::var_os("RUSTC").map(Into::into);
    let program = program.or_else(|| super::configured_program(folder, "build", "rustc"));
    in_folder(Command::new(program.unwrap_or("rustc".into())), folder)
}

/// Makes `command` run in `folder`, with the toolchain that applies there.
fn in_folder(mut command: Command, folder: &Path) -> Command {
    command.current_dir(folder);
    if has_own_toolchain(folder) {
        command.env_remove("RUSTUP_TOOLCHAIN").env_remove("RUSTUP_TOOLCHAIN_SOURCE");
    }
    command
}

/// Returns whether a toolchain file for `folder` should override the toolchain that started this
/// command.
///
/// Under `cargo oraclefuzz`, rustup has fixed the toolchain of the current folder in `RUSTUP_TOOLCHAIN`. That choice
/// stands only if it was the user's own, as in `cargo +nightly oraclefuzz`.
fn has_own_toolchain(folder: &Path) -> bool {
    let Ok(chosen) = env::var("RUSTUP_TOOLCHAIN") else { return false };
    let has_file = |folder: &Path| {
        ["rust-toolchain.toml", "rust-toolchain"].iter().any(|name| folder.join(name).is_file())
    };
    if !folder.ancestors().any(has_file) {
        return false;
    }
    match env::var("RUSTUP_TOOLCHAIN_SOURCE") {
        Ok(source) => source != "cli" && source != "env",
        // A rustup before 1.29 does not say why it chose the toolchain. The choice was not the
        // user's if rustup makes the same one by default.
        Err(_) => {
            let mut rustup = Command::new("rustup");
            rustup.args(["show", "active-toolchain"]).env_remove("RUSTUP_TOOLCHAIN");
            let default = rustup.output().map(|it| it.stdout).unwrap_or_default();
            String::from_utf8_lossy(&default).split_whitespace().next() == Some(&chosen)
        }
    }
}

/// Returns the workspace of the manifest in `folder`, and the manifest's package. A virtual
/// manifest has no package.
pub fn read_package(folder: &Path) -> Result<(Metadata, Option<Package>)> {
    let (manifest, metadata) = (folder.join("Cargo.toml"), read_metadata(folder, &["--no-deps"])?);
    let package =
        metadata.packages.iter().find(|package| package.manifest_path == manifest).cloned();
    Ok((metadata, package))
}

/// Runs `cargo metadata` in `folder` with these further `flags`, and returns the result.
pub fn read_metadata(folder: &Path, flags: &[&str]) -> Result<Metadata> {
    let mut command = cargo(folder);
    command.args(["metadata", "--format-version=1", "--color=never"]).args(flags);
    let output = command.output().context("cannot run cargo")?;
    if !output.status.success() {
        bail!(
            "cargo cannot read {}/Cargo.toml:\n{}",
            folder.display(),
            String::from_utf8_lossy(&output.stderr)
        );
    }
    serde_json::from_slice(&output.stdout).context("cannot read cargo's metadata")
}

/// Returns the root folder of the workspace that `package` belongs to.
pub fn workspace_of(package: &Path) -> Option<PathBuf> {
    let mut locate = cargo(package);
    let found = locate.args(["locate-project", "--workspace", "--message-format=plain"]).output();
    let manifest = String::from_utf8(found.ok().filter(|it| it.status.success())?.stdout).ok()?;
    Path::new(manifest.trim_end_matches('\n')).parent().map(Path::to_owned)
}
