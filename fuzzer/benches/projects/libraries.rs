//! Fuzzes C libraries from Debian's source packages, each through its own build.
//!
//! It needs `apt-get source`, and so a `deb-src` line among apt's sources.

use std::fs;
use std::process::Command;

use anyhow::{Context, Result};

use crate::support::{answer, list, on_cores};
use crate::{Options, empty_folder, print_row, printed, tool};

/// Each package, with `oraclefuzz.toml` and with a header and the statements of a harness. A script has its own harness.
const LIBRARIES: [(&str, &str, &str, &str); 4] = [
    ("cjson", "build = '../fuzzing/ossfuzz.sh'", "", ""),
    (
        "jansson",
        "build-flags = '-DJANSSON_BUILD_DOCS=OFF -DJANSSON_WITHOUT_TESTS=ON'",
        "jansson.h",
        "json_decref(json_loadb((const char *)data, size, 0, NULL));",
    ),
    (
        "fribidi",
        "build-flags = '-Ddocs=false'",
        "fribidi.h",
        "FriBidiChar text[256] = {0}, visual[256]; FriBidiParType base = FRIBIDI_PAR_ON; int len = size > 512 ? 256 : size / 2; \
         for (int i = 0; i < len; i++) text[i] = data[2 * i] | data[2 * i + 1] << 8; \
         (void)!fribidi_log2vis(text, len, &base, visual, NULL, NULL, NULL);",
    ),
    (
        "libyaml",
        "build = 'autotools'",
        "yaml.h",
        "yaml_parser_t parser; yaml_document_t document; yaml_parser_initialize(&parser); yaml_parser_set_input_string(&parser, data, size); \
         if (yaml_parser_load(&parser, &document)) yaml_document_delete(&document); yaml_parser_delete(&parser);",
    ),
];

pub fn libraries(options: &Options) -> Result<()> {
    println!("| Library | Runs | Edges | Lines run | Findings |\n|---|---|---|---|---|");
    let chosen = LIBRARIES
        .into_iter()
        .filter(|it| options.only.is_empty() || options.only.iter().any(|name| name == it.0));
    on_cores(options.cores, chosen.collect(), |library| {
        print_row(library.0, fuzz(library, options.seconds))
    })
    .map(drop)
}

fn fuzz(
    (name, settings, header, statements): (&str, &str, &str, &str),
    seconds: u32,
) -> Result<String> {
    let folder = empty_folder(name)?;
    printed(Command::new("apt-get").current_dir(&folder).args(["source", name]))?;
    let unpacked = fs::read_dir(&folder)?
        .flatten()
        .map(|it| it.path())
        .find(|it| it.is_dir())
        .context("nothing is unpacked")?;
    let root = folder.join(name);
    fs::rename(unpacked, &root)?;
    fs::create_dir_all(root.join("fuzz"))?;
    fs::write(root.join("fuzz/oraclefuzz.toml"), settings)?;
    if !header.is_empty() {
        let entry = "int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)";
        let source = format!(
            "#include <stddef.h>\n#include <stdint.h>\n#include <{header}>\n{entry} {{ {statements} return 0; }}\n"
        );
        fs::write(root.join(format!("fuzz/{name}.c")), source)?;
    }
    let ran = &answer(tool(&root, &format!("run --all --seed 1 --time {seconds}s")).output()?)?["targets"]
        [0];
    let lines = answer(tool(&root, "coverage --out ../lcov.info").output()?)?;
    Ok(format!(
        "{} | {} | {} of {} | {}",
        ran["executions"],
        ran["edges"],
        lines["covered"],
        lines["lines"],
        list(&ran["findings"]).len()
    ))
}
