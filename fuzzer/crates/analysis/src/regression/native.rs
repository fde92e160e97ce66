//! Writes a cause of a C or C++ harness as a test: one source file that holds the inputs and `main`.

use std::fs;
use std::path::Path;

use anyhow::{Result, bail, ensure};
use oraclefuzz_base::atomic_write::{Durability, prepare_out, write_whole};
use oraclefuzz_base::display::show_path;
use oraclefuzz_feedback::Kind;
use oraclefuzz_project::build::{Built, PlainProgram, TEST_HEADING};
use oraclefuzz_project::fuzz_package::Target;
use oraclefuzz_store::database::{Cause, Store};

use super::{UNREACHED, expectations};

/// The code of every test. It follows the constants that describe one cause.
const TEMPLATE: &str = include_str!("template.c.txt");
/// The text that the test prints once it has started, and so has built and loaded.
const STARTED: &str = "running input 0";

/// Writes the test of `cause` to `path`, and returns the shell command that builds and runs it, if one can. It
/// is an error if the test does not fail, and a new file is then removed.
pub fn write_if_red(
    target: &Target,
    built: &Built,
    store: &Store,
    cause: &Cause,
    path: &Path,
) -> Result<Option<String>> {
    let (id, kind) = (&cause.id, cause.failure.kind);
    ensure!(
        cause.caveat.is_none(),
        "{id} is flaky or needs earlier inputs, so its test could not be relied on"
    );
    ensure!(kind != Kind::Memory, "{id} passes a memory limit, and a plain program has none");
    let source = source(built, cause, &store.witnesses(cause));
    let exists = prepare_out(path)?;
    ensure!(
        !exists || fs::read(path).is_ok_and(|it| it == source.as_bytes()),
        "{} exists already; remove it, or give this test another --name",
        show_path(path)
    );
    write_whole(path, source.as_bytes(), Durability::Kill)?;
    let check = || {
        let program = PlainProgram::of(target, &built.setup, path, kind == Kind::Sanitizer)?;
        let output = program.run()?;
        let printed = String::from_utf8_lossy(&output.stderr);
        if output.status.success() || printed.contains(UNREACHED) {
            bail!("its inputs pass in a plain program, so no test was written");
        }
        ensure!(printed.contains(STARTED), "the test does not start:\n{printed}");
        Ok(program.command())
    };
    check().inspect_err(|_| _ = (!exists).then(|| fs::remove_file(path)))
}

fn source(built: &Built, cause: &Cause, inputs: &[Vec<u8>]) -> String {
    let Cause { id, failure, .. } = cause;
    let oracle = if failure.kind == Kind::Oracle { &*failure.oracle } else { "" };
    let seconds = expectations::timeout(built, failure).as_secs_f64().ceil() as u32;
    let row = |input: &Vec<u8>| format!("    {{{}, {}}},\n", literal(input), input.len());
    format!(
        "{TEST_HEADING} {id}. Compile it together with the harness and its sources. */\n\
         #include <stdint.h>\n#include <stdio.h>\n#include <stdlib.h>\n#include <string.h>\n#include <unistd.h>\n\n\
         /* The check that must hold. If there is none, each run must only come to its end. */\n\
         #define ORACLE {}\n\
         #define TIMEOUT_SECONDS {seconds}\n\n\
         static const struct {{\n    const char *bytes;\n    size_t size;\n}} INPUTS[] = {{\n{}}};\n\n{TEMPLATE}",
        literal(oracle.as_bytes()),
        String::from_iter(inputs.iter().map(row)),
    )
}

/// Returns `bytes` as a string literal of C.
fn literal(bytes: &[u8]) -> String {
    // A question mark could start a trigraph. An octal escape, unlike a hexadecimal one, has an end.
    let spell = |&byte: &u8| match byte {
        b' '..=b'~' if !b"\"\\?".contains(&byte) => char::from(byte).to_string(),
        _ => format!("\\{byte:03o}"),
    };
    format!("\"{}\"", String::from_iter(bytes.iter().map(spell)))
}

#[cfg(test)]
mod tests {
    #[test]
    fn no_byte_can_end_a_literal_or_join_an_escape() {
        assert_eq!(super::literal(b"a\"\\??/\x001"), r#""a\042\134\077\077/\0001""#);
    }
}
