//! Writes the value that a property failed for as Rust source, one expression for each of the property's arguments.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use oraclefuzz_base::input_files::files_in;
use oraclefuzz_project::fuzz_package::tests::{Test, TestedCrate};
use oraclefuzz_trace::values::{Shape, Value};
use syn::spanned::Spanned;
use syn::{GenericArgument, Item, PathArguments, Type};

use crate::harness_file;
use crate::standalone::literal::Literals;

/// The value that proptest's macros wrap their arguments in. It prints them as `a = 1, b = 2`.
const NAMED: &str = "NamedArguments";

/// One argument of a property.
#[derive(Debug)]
pub struct Argument {
    pub type_name: String,
    pub literal: String,
}

/// The arguments of one failing case.
#[derive(Debug)]
pub struct Values {
    pub arguments: Vec<Argument>,
    /// The `use` declarations for the types that are not of std. The test's module may not need them.
    pub imports: String,
}

impl Values {
    /// Reads `decoded`, which is a value of the type `type_name`. With `is_spread`, a tuple stands for several arguments.
    pub fn of(test: &Test, type_name: &str, decoded: &str, is_spread: bool) -> Result<Self> {
        let (text, imports) = shortened(type_name, test);
        let whole: Type = syn::parse_str(&text)
            .with_context(|| format!("its type {type_name:?} cannot be written"))?;
        let (types, texts) = match (named(&whole), &whole) {
            (Some(types), _) => {
                let values = items(decoded)
                    .into_iter()
                    .map(|it| it.split_once(" = ").map(|it| it.1.to_owned()));
                (types, values.collect::<Option<_>>().context("its value is cut off")?)
            }
            (None, Type::Tuple(tuple)) if is_spread => {
                let inner = decoded
                    .strip_prefix('(')
                    .and_then(|it| it.strip_suffix(')'))
                    .unwrap_or_default();
                (tuple.elems.iter().collect(), items(inner.trim_end_matches(',')))
            }
            _ => (vec![&whole], vec![decoded.to_owned()]),
        };
        ensure!(
            types.len() == texts.len(),
            "its value is not printed as a derived `Debug` prints it"
        );
        let literals = Literals { text: &text, items: &definitions(test) };
        let argument = |(of_type, value): (&Type, String)| {
            let type_name = text[of_type.span().byte_range()].to_owned();
            anyhow::Ok(Argument { type_name, literal: literals.write(&value, of_type)? })
        };
        Ok(Self {
            arguments: types.into_iter().zip(texts).map(argument).collect::<Result<_>>()?,
            imports,
        })
    }
}

/// Splits `text` at its outermost commas.
fn items(text: &str) -> Vec<String> {
    match Value::new(&format!("[{text}]")).shape() {
        Shape::List(items) => items.iter().map(|it| it.text().to_owned()).collect(),
        _ => Vec::new(),
    }
}

/// Returns the types of the arguments, if `whole` is proptest's wrapper. Its names are nested as its values are.
fn named(whole: &Type) -> Option<Vec<&Type>> {
    fn flatten<'a>(names: &Type, values: &'a Type) -> Vec<&'a Type> {
        match (names, values) {
            (Type::Tuple(names), Type::Tuple(values)) => names
                .elems
                .iter()
                .zip(&values.elems)
                .flat_map(|(name, value)| flatten(name, value))
                .collect(),
            _ => vec![values],
        }
    }
    let Type::Path(path) = whole else { return None };
    let PathArguments::AngleBracketed(list) =
        &path.path.segments.last().filter(|it| it.ident == NAMED)?.arguments
    else {
        return None;
    };
    let (GenericArgument::Type(names), GenericArgument::Type(values)) =
        (list.args.first()?, list.args.last()?)
    else {
        return None;
    };
    Some(flatten(names, values))
}

/// Returns `type_name` as a person would write it, and the `use` declarations that this may need.
fn shortened(type_name: &str, test: &Test) -> (String, String) {
    let is_in_path = |it: char| it.is_alphanumeric() || "_:".contains(it);
    let own_crate = test.path.split("::").next().unwrap_or_default();
    let (mut text, mut imports) = (String::new(), BTreeSet::new());
    for piece in type_name.split_inclusive(|it| !is_in_path(it)) {
        let path = piece.trim_end_matches(|it| !is_in_path(it));
        let (first, name) = (
            path.split("::").next().unwrap_or_default(),
            path.rsplit("::").next().unwrap_or_default(),
        );
        if ["std", "core", "alloc"].contains(&first) {
            let module = ["collections", "ops", "rc", "sync"]
                .into_iter()
                .find(|it| path.split("::").nth(1) == Some(it));
            text.extend(module.map(|module| format!("std::{module}::")));
        } else if path.contains("::") && name != NAMED {
            let rest = &path[first.len()..];
            imports.insert(format!(
                "use {}{rest}; ",
                if first == own_crate { "crate" } else { first }
            ));
        }
        text += &piece[path.len() - name.len()..];
    }
    (text, imports.into_iter().collect())
}

/// Returns the items of the test's own file, and then those of its package.
fn definitions(test: &Test) -> Vec<Item> {
    fn add(items: Vec<Item>, all: &mut Vec<Item>) {
        for item in items {
            match item {
                Item::Mod(module) => add(module.content.map(|it| it.1).unwrap_or_default(), all),
                other => all.push(other),
            }
        }
    }
    let is_integration = matches!(test.binary.which, TestedCrate::Integration(_));
    let folders = is_integration.then_some("tests").into_iter().chain(["src"]);
    let files =
        folders.flat_map(|name| files_in(&test.binary.folder.join(name)).unwrap_or_default());
    let parse = |file: &Path| syn::parse_file(&harness_file::read(file).ok()?).ok();
    let mut all = Vec::new();
    for file in [test.file.clone()]
        .into_iter()
        .chain(files.filter(|it| it.extension().is_some_and(|it| it == "rs")))
    {
        add(parse(&file).map(|it| it.items).unwrap_or_default(), &mut all);
    }
    all
}
