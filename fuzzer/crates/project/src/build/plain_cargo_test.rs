//! Runs plain `cargo test` on a copy of the user's workspace in which one file differs.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use oraclefuzz_base::atomic_write::EditLock;
use oraclefuzz_base::run_setup::Setup;

use super::PlainTest;
use super::shadow::Shadow;
use crate::fuzz_package::tests::Test;
use crate::fuzz_package::{Target, cargo};

/// Runs the test at `path` in the binary of `test`, as if `file` held `contents`. The file may be a new one.
pub fn run_changed(
    target: &Target,
    setup: &Setup,
    test: &Test,
    (file, contents): (&Path, &[u8]),
    path: &str,
) -> Result<PlainTest> {
    let (binary, parent) =
        (&test.binary, target.project.target_folder.join("oraclefuzz-plain-tests"));
    let _lock = EditLock::on_folder(&parent)?;
    let copies = parent.join("copy");
    let _ = fs::remove_dir_all(&copies);
    // bolero looks for its corpus beside the real file of a test, so that file is copied too.
    let shadow = Shadow::lay_out(&binary.folder, &copies, &[file, &test.file])?;
    let copy = shadow.path_of(file);
    fs::create_dir_all(copy.parent().context("a file has a folder")?)?;
    fs::write(copy, contents)?;
    PlainTest::of(
        || {
            let mut command = cargo(&binary.folder);
            command
                .args(["test", "--quiet", "--color=never", &binary.flag(), "--target-dir"])
                .arg(&parent);
            command.arg("--manifest-path").arg(shadow.path_of(&binary.folder).join("Cargo.toml"));
            command
                .args(target.feature_flags(&setup.features))
                .args(setup.release.then_some("--release"));
            command.env("PROPTEST_DISABLE_FAILURE_PERSISTENCE", "1");
            command
        },
        &["--", "--exact", "--include-ignored", path],
    )
}
