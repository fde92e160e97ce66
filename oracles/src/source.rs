//! This package's own files, which the command copies into projects because the package is on no
//! registry.

macro_rules! files {
    ($($path:literal,)+) => { &[$(($path, include_str!(concat!("../", $path))),)+] };
}

/// Each file's path in the package, and its text.
pub const FILES: &[(&str, &str)] = files![
    "Cargo.toml",
    "src/abi.rs",
    "src/as_test.rs",
    "src/calls.rs",
    "src/calls/argument.rs",
    "src/calls/invocation.rs",
    "src/calls/kind.rs",
    "src/calls/lessons.rs",
    "src/calls/macros.rs",
    "src/calls/outcome.rs",
    "src/calls/pool.rs",
    "src/calls/protocol.rs",
    "src/calls/source.rs",
    "src/calls/statement.rs",
    "src/calls/step.rs",
    "src/calls/step/arguments.rs",
    "src/calls/step/results.rs",
    "src/calls/table.rs",
    "src/calls/tests.rs",
    "src/changes.rs",
    "src/engine.rs",
    "src/evidence.rs",
    "src/judgement.rs",
    "src/kinds/bound.rs",
    "src/kinds/budget.rs",
    "src/kinds/contract.rs",
    "src/kinds/diff.rs",
    "src/kinds/heuristic.rs",
    "src/kinds/log.rs",
    "src/kinds/model.rs",
    "src/kinds/program.rs",
    "src/kinds/relation.rs",
    "src/kinds/tolerance.rs",
    "src/kinds/vote.rs",
    "src/laws.rs",
    "src/laws/arithmetic.rs",
    "src/laws/equality.rs",
    "src/laws/iterators.rs",
    "src/laws/methods.rs",
    "src/laws/numbers.rs",
    "src/laws/streams.rs",
    "src/laws/tests.rs",
    "src/lib.rs",
    "src/libfuzzer.rs",
    "src/macros.rs",
    "src/server.rs",
    "src/server/pipes.rs",
    "src/site.rs",
    "src/source.rs",
    "src/standalone.rs",
    "src/steering.rs",
    "src/target.rs",
    "src/value.rs",
    "src/value/capture.rs",
    "src/verdict.rs",
    "src/window.rs",
];

#[cfg(test)]
mod tests {
    use std::path::{Path, PathBuf};

    fn files_under(path: PathBuf) -> Vec<PathBuf> {
        match path.read_dir() {
            Ok(entries) => entries.flat_map(|entry| files_under(entry.unwrap().path())).collect(),
            Err(_) => vec![path],
        }
    }

    #[test]
    fn every_source_file_is_listed() {
        let package = Path::new(env!("CARGO_MANIFEST_DIR"));
        for file in files_under(package.join("src")) {
            assert!(super::FILES.iter().any(|(path, _)| package.join(path) == file), "{file:?}");
        }
    }
}
