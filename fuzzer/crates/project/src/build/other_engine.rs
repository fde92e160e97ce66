//! Recognises a target that was written for another fuzzing engine, before any time goes into
//! building it.

use std::fs;

use anyhow::{Result, bail};
use oraclefuzz_base::display::show_path;
use syn::Item;

use crate::fuzz_package::Target;

/// The crates of other engines, each with its engine's name.
const ENGINES: [(&str, &str); 4] =
    [("afl", "afl.rs"), ("honggfuzz", "honggfuzz-rs"), ("bolero", "bolero"), ("ziggy", "ziggy")];

/// Fails with advice if `target` is plainly not a harness that this tool can load.
pub fn check_engine(target: &Target) -> Result<()> {
    let Some(bin) = target.bin() else { return Ok(()) };
    let depends_on = |name: &str| bin.dependencies.iter().any(|own| own == name);
    // The compiler will explain a file that cannot be read or parsed.
    let text = fs::read_to_string(&bin.file).unwrap_or_default();
    let file = show_path(&bin.file);
    if depends_on("libafl_libfuzzer")
        && !depends_on("libfuzzer-sys")
        && text.contains("fuzz_target!")
    {
        bail!(
            "{file} gets `fuzz_target!` from libafl_libfuzzer, which brings an engine of its own; depend on \
             libfuzzer-sys = \"0.4\" in its place, and the target runs unedited"
        );
    }
    if has_own_main(&text) && !is_of_other_fuzzer(target) {
        let engine = ENGINES.iter().find(|(name, _)| depends_on(name) && text.contains(name));
        let kind = engine.map_or("a program".to_owned(), |(_, name)| format!("a target of {name}"));
        bail!(
            "{file} is {kind}, with a `main` of its own, and a harness here is `oraclefuzz::target!(|data: &[u8]| …)` \
             or libfuzzer-sys's `fuzz_target!`, or the macro `fuzz!` of afl.rs or honggfuzz-rs; `cargo oraclefuzz add NAME` writes one, into which you can move \
             what is done with each input"
        );
    }
    Ok(())
}

/// Returns whether `target` is a program that calls a macro of afl.rs or honggfuzz-rs.
pub fn is_of_other_fuzzer(target: &Target) -> bool {
    let Some(bin) = target.bin() else { return false };
    let text = fs::read_to_string(&bin.file).unwrap_or_default();
    let macros = ["fuzz!", "fuzz_nohook!", "fuzz_with_reset!", "fuzz_with_reset_nohook!"];
    ["afl", "honggfuzz"].iter().any(|name| bin.dependencies.iter().any(|own| own == name))
        && macros.iter().any(|name| text.contains(name))
}

/// Returns whether `source` has a `main` in every configuration, and no macro that could make it a
/// harness.
fn has_own_main(source: &str) -> bool {
    let Ok(file) = syn::parse_file(source) else { return false };
    let is_main = |item: &Item| {
        matches!(item, Item::Fn(function) if function.sig.ident == "main"
            && !function.attrs.iter().any(|attribute| attribute.path().is_ident("cfg")))
    };
    let mut code = source.lines().filter(|line| !line.trim_start().starts_with("//"));
    file.items.iter().any(is_main)
        && !code.any(|line| line.contains("target!") || line.contains("no_main"))
}

#[cfg(test)]
mod tests {
    use super::has_own_main;

    #[test]
    fn only_a_main_that_is_always_there_marks_another_engine() {
        assert!(has_own_main("// Not a fuzz_target!\nfn main() { afl::fuzz!(|data: &[u8]| {}); }"));
        assert!(!has_own_main("#[cfg(not(fuzzing))] fn main() {}\nhelper::harness!(parse);"));
        assert!(!has_own_main("fn main() { libfuzzer_sys::fuzz_target!(|data| {}); }"));
    }
}
