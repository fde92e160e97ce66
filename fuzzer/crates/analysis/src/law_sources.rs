//! Copies the library's laws into a test file, which then needs only std.

use std::collections::BTreeSet;

use syn::spanned::Spanned;

/// The library's files of laws, which use only std.
const LAWS: [&str; 5] = [
    "src/laws/equality.rs",
    "src/laws/arithmetic.rs",
    "src/laws/iterators.rs",
    "src/laws/numbers.rs",
    "src/laws/streams.rs",
];

fn words(code: &str) -> impl Iterator<Item = &str> {
    let lines = code.lines().filter(|line| !line.trim_start().starts_with("//"));
    lines.flat_map(|line| line.split(|c: char| !c.is_alphanumeric() && c != '_'))
}

/// Returns a module with the library's laws that `code` uses and all that they need, or nothing if it uses none.
pub fn laws_in(code: &str) -> String {
    let (mut imports, mut items) = (BTreeSet::new(), Vec::new());
    for (_, text) in oraclefuzz::source::FILES.iter().filter(|(path, _)| LAWS.contains(path)) {
        for (module, names) in
            text.lines().filter_map(|it| it.strip_prefix("use std::")?.split_once("::"))
        {
            imports.extend(words(names).filter(|it| !it.is_empty()).map(|name| (module, name)));
        }
        for item in syn::parse_file(text).map(|it| it.items).unwrap_or_default() {
            let name = match &item {
                syn::Item::Fn(it) => it.sig.ident.to_string(),
                syn::Item::Const(it) => it.ident.to_string(),
                syn::Item::Struct(it) => it.ident.to_string(),
                syn::Item::Impl(it) => words(&text[it.self_ty.span().byte_range()])
                    .next()
                    .unwrap_or_default()
                    .to_owned(),
                _ => continue,
            };
            items.push((name, &text[item.span().byte_range()]));
        }
    }
    let mut needed =
        BTreeSet::from_iter(code.split("laws::").skip(1).filter_map(|it| words(it).next()));
    for _ in 0..items.len() {
        let uses = |text: &'static str| {
            let is_use = move |word: &&str| {
                word.starts_with(char::is_uppercase)
                    || [format!(" {word}("), format!("({word}("), format!(", {word})")]
                        .iter()
                        .any(|it| text.contains(it))
            };
            words(text).filter(is_use)
        };
        needed.extend(Vec::from_iter(
            items
                .iter()
                .filter(|(name, _)| needed.contains(name.as_str()))
                .flat_map(|it| uses(it.1)),
        ));
    }
    let texts = Vec::from_iter(
        items.iter().filter(|(name, _)| needed.contains(name.as_str())).map(|it| it.1),
    )
    .join("\n\n");
    if texts.is_empty() {
        return texts;
    }
    let is_used = |(module, name): &&(&str, &str)| {
        // A trait must be in scope for its methods, even where no code names it.
        needed.contains(name)
            || *module == "io" && needed.contains("Chunks")
            || *module == "hash" && needed.contains("Hash")
    };
    let imports = String::from_iter(
        imports
            .iter()
            .filter(is_used)
            .map(|(module, name)| format!("use std::{module}::{{{name}}};\n")),
    );
    let module = format!(
        "use std::prelude::rust_2021::*;\n{imports}\ntype Law = Option<Result<(), String>>;\n\nfn subject<T>(call: impl FnOnce() -> T) -> T {{\n    call()\n}}\n\n{texts}"
    );
    format!(
        "\nmod laws {{\n{}}}\n",
        String::from_iter(
            module.lines().map(|line| format!("    {line}").trim_end().to_owned() + "\n")
        )
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_copy_of_each_law_compiles_alone_in_an_old_edition() {
        let files = oraclefuzz::source::FILES.iter().filter(|(path, _)| LAWS.contains(path));
        let names = Vec::from_iter(
            files
                .flat_map(|it| it.1.lines())
                .filter_map(|line| words(line.strip_prefix("pub fn ")?).next()),
        );
        let modules = names.iter().map(|name| {
            format!(
                "mod {name} {{ use self::laws::{name}; {} }}",
                laws_in(&format!("laws::{name}()"))
            )
        });
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("all.rs"), String::from_iter(modules)).unwrap();
        let flags =
            ["all.rs", "--edition=2018", "--crate-type=lib", "--emit=metadata", "-Awarnings"];
        let output =
            std::process::Command::new("rustc").args(flags).current_dir(&folder).output().unwrap();
        assert!(
            names.len() > 20 && output.status.success(),
            "{}",
            String::from_utf8_lossy(&output.stderr)
        );
    }

    #[test]
    fn a_law_comes_with_what_it_needs_and_no_more() {
        let module = laws_in("laws::order(a, b, c)");
        assert!(
            ["fn order<", "fn partial_order<", "fn all_of(", "use std::cmp::{Ordering};"]
                .iter()
                .all(|it| module.contains(it))
        );
        assert!(!module.contains("fn hash<") && laws_in("order(a)").is_empty());
    }
}
