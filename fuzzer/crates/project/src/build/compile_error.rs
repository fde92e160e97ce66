//! Runs cargo on generated code, and says where the compiler's errors lie.

use std::iter;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use cargo_metadata::Message;
use cargo_metadata::diagnostic::{Diagnostic, DiagnosticLevel};

#[derive(Debug)]
pub struct CompileError {
    /// The file and the line of each place that the error points to, and of the macro calls around it. The main place is first.
    pub places: Vec<(PathBuf, usize)>,
    pub message: String,
    /// The error as the compiler prints it.
    pub rendered: String,
}

impl CompileError {
    /// Runs `cargo`, and returns the last executable that it built and the compiler's errors. Fails if cargo itself does.
    pub fn of(cargo: &mut Command) -> Result<(Option<PathBuf>, Vec<Self>)> {
        let output = cargo.arg("--message-format=json").output().context("cannot run cargo")?;
        let (mut executable, mut errors) = (None, Vec::new());
        for message in Message::parse_stream(&output.stdout[..]).flatten() {
            match message {
                Message::CompilerArtifact(it) => {
                    executable = it.executable.map(PathBuf::from).or(executable)
                }
                Message::CompilerMessage(it) if it.message.level == DiagnosticLevel::Error => {
                    errors.push(Self::new(it.message))
                }
                _ => {}
            }
        }
        ensure!(
            output.status.success() || !errors.is_empty(),
            "{}",
            String::from_utf8_lossy(&output.stderr).trim_end()
        );
        Ok((executable, errors))
    }

    fn new(error: Diagnostic) -> Self {
        let mut spans = Vec::from_iter(error.spans.iter());
        spans.sort_by_key(|span| !span.is_primary);
        spans.extend(error.children.iter().flat_map(|note| &note.spans));
        let outwards = spans
            .into_iter()
            .flat_map(|span| iter::successors(Some(span), |it| Some(&it.expansion.as_ref()?.span)));
        let places =
            outwards.map(|span| (span.file_name.clone().into(), span.line_start)).collect();
        Self { places, rendered: error.rendered.unwrap_or_default(), message: error.message }
    }
}
