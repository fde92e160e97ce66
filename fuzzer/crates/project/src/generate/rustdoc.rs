//! Reads the parts of rustdoc's JSON that describe a crate's public API.
//!
//! Each release of the `rustdoc-types` crate reads one version of the format, and the format changes with most releases of Rust.
//! These types leave out the fields that we do not need, and so read all of [`FORMATS`].

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use serde::de::IgnoredAny;

/// The versions of the format that are known to fit these types. Rust 1.90 writes the first.
const FORMATS: RangeInclusive<u32> = 54..=61;

pub type Id = u32;

#[derive(Debug, Deserialize)]
pub struct Crate {
    pub root: Id,
    /// The crate's own items.
    pub index: BTreeMap<Id, Item>,
    /// Where each item is defined, in this crate or in another.
    pub paths: BTreeMap<Id, Summary>,
}

impl Crate {
    pub fn parse(json: &[u8]) -> Result<Self> {
        #[derive(Deserialize)]
        struct Version {
            format_version: u32,
        }
        let Version { format_version } =
            serde_json::from_slice(json).context("cannot read rustdoc's JSON")?;
        let advice = match format_version < *FORMATS.start() {
            true => "use Rust 1.90 or later",
            false => {
                "update cargo-oraclefuzz, or choose an older Rust, as in `cargo +1.96 oraclefuzz auto`"
            }
        };
        ensure!(
            FORMATS.contains(&format_version),
            "this rustdoc writes version {format_version} of its JSON, and the tool reads versions {} to {}; {advice}",
            FORMATS.start(),
            FORMATS.end()
        );
        serde_json::from_slice(json)
            .with_context(|| format!("cannot read version {format_version} of rustdoc's JSON"))
    }
}

#[derive(Debug, Deserialize)]
pub struct Summary {
    /// The path of the definition, which starts with the crate's name and may lead through private modules.
    pub path: Vec<String>,
    pub kind: String,
}

#[derive(Debug, Deserialize)]
pub struct Item {
    pub name: Option<String>,
    pub docs: Option<String>,
    attrs: Vec<serde_json::Value>,
    pub inner: Inner,
}

impl Item {
    /// Returns whether the item has an attribute that takes no value, such as `non_exhaustive`.
    pub fn has(&self, attribute: &str) -> bool {
        self.attrs.iter().any(|it| it == attribute)
    }

    pub fn name(&self) -> &str {
        self.name.as_deref().unwrap_or_default()
    }
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Inner {
    Module { items: Vec<Id> },
    Use { name: String, id: Option<Id>, is_glob: bool },
    Struct { kind: Fields, generics: Generics, impls: Vec<Id> },
    Enum { variants: Vec<Id>, has_stripped_variants: bool, generics: Generics, impls: Vec<Id> },
    Variant { kind: Fields },
    StructField(Type),
    Function(Function),
    Trait { items: Vec<Id>, generics: Generics },
    Impl(Impl),
    TypeAlias { r#type: Type, generics: Generics },
    Constant { r#type: Type },
    AssocConst { r#type: Type },
    AssocType { r#type: Option<Type> },
    Static { r#type: Type, is_mutable: bool, is_unsafe: bool },
    ExternCrate(IgnoredAny),
    Union(IgnoredAny),
    TraitAlias(IgnoredAny),
    ExternType,
    Macro(IgnoredAny),
    ProcMacro(IgnoredAny),
    Primitive(IgnoredAny),
}

/// The fields of a struct or of a variant.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Fields {
    /// A private field is `None`.
    Tuple(Vec<Option<Id>>),
    #[serde(rename = "struct", alias = "plain")]
    Named { fields: Vec<Id>, has_stripped_fields: bool },
    /// Rustdoc gives only a word if there are no fields.
    #[serde(untagged)]
    Unit(IgnoredAny),
}

#[derive(Debug, Deserialize)]
pub struct Function {
    pub sig: Signature,
    pub generics: Generics,
    pub header: Header,
}

#[derive(Debug, Deserialize)]
pub struct Signature {
    pub inputs: Vec<(String, Type)>,
    pub output: Option<Type>,
}

#[derive(Debug, Deserialize)]
pub struct Header {
    pub is_unsafe: bool,
    pub is_async: bool,
}

#[derive(Debug, Deserialize)]
pub struct Impl {
    pub generics: Generics,
    pub r#trait: Option<Path>,
    pub r#for: Type,
    pub items: Vec<Id>,
    pub is_negative: bool,
    /// Whether the compiler made the impl, for a trait such as `Send`.
    pub is_synthetic: bool,
    /// This is set if the impl only repeats a generic one for a type that it covers.
    pub blanket_impl: Option<IgnoredAny>,
}

#[derive(Debug, Deserialize)]
pub struct Generics {
    pub params: Vec<Parameter>,
    pub where_predicates: Vec<Predicate>,
}

impl Generics {
    /// Returns the parameters that are types or constants.
    pub fn values(&self) -> impl Iterator<Item = &Parameter> {
        self.params.iter().filter(|it| !matches!(it.kind, ParameterKind::Lifetime(_)))
    }
}

#[derive(Debug, Deserialize)]
pub struct Parameter {
    pub name: String,
    pub kind: ParameterKind,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ParameterKind {
    Lifetime(IgnoredAny),
    /// A synthetic parameter stands for an `impl Trait` argument.
    Type {
        bounds: Vec<Bound>,
        default: Option<Type>,
        is_synthetic: bool,
    },
    Const {
        r#type: Type,
        default: Option<String>,
    },
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "snake_case")]
#[expect(clippy::enum_variant_names, reason = "the names are rustdoc's")]
pub enum Predicate {
    BoundPredicate { r#type: Type, bounds: Vec<Bound> },
    LifetimePredicate(IgnoredAny),
    EqPredicate(IgnoredAny),
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Bound {
    #[serde(rename = "trait_bound")]
    Trait(OfTrait),
    Outlives(IgnoredAny),
    Use(IgnoredAny),
}

#[derive(Debug, Deserialize)]
pub struct OfTrait {
    pub r#trait: Path,
}

/// Returns the traits among `bounds`.
pub fn traits(bounds: &[Bound]) -> impl Iterator<Item = &Path> {
    bounds.iter().filter_map(
        |bound| {
            if let Bound::Trait(it) = bound { Some(&it.r#trait) } else { None }
        },
    )
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Type {
    ResolvedPath(Path),
    DynTrait { traits: Vec<OfTrait> },
    Generic(String),
    Primitive(String),
    FunctionPointer { sig: Box<Signature> },
    Tuple(Vec<Type>),
    Slice(Box<Type>),
    Array { r#type: Box<Type>, len: String },
    ImplTrait(Vec<Bound>),
    BorrowedRef { lifetime: Option<String>, is_mutable: bool, r#type: Box<Type> },
    QualifiedPath { name: String, self_type: Box<Type>, r#trait: Option<Path> },
    RawPointer(IgnoredAny),
    Pat(IgnoredAny),
    Infer,
}

#[derive(Debug, Deserialize)]
pub struct Path {
    path: String,
    pub id: Id,
    pub args: Option<Box<Arguments>>,
}

impl Path {
    /// Returns the last name of the path, as the source spells it.
    pub fn name(&self) -> &str {
        self.path.rsplit("::").next().unwrap_or_default()
    }

    /// Returns the arguments between angle brackets, lifetimes included.
    pub fn arguments(&self) -> &[Argument] {
        if let Some(Arguments::AngleBracketed { args, .. }) = self.args.as_deref() {
            args
        } else {
            &[]
        }
    }

    /// Returns the arguments that are types or constants.
    pub fn values(&self) -> impl Iterator<Item = &Argument> {
        self.arguments().iter().filter(|it| !matches!(it, Argument::Lifetime(_)))
    }

    /// Returns what the path says of an associated type, as in `Item = u8`.
    pub fn constraint(&self, name: &str) -> Option<&Binding> {
        let Arguments::AngleBracketed { constraints, .. } = self.args.as_deref()? else {
            return None;
        };
        constraints.iter().find(|it| it.name == name).map(|it| &it.binding)
    }
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Arguments {
    AngleBracketed { args: Vec<Argument>, constraints: Vec<Constraint> },
    Parenthesized { inputs: Vec<Type>, output: Option<Type> },
    ReturnTypeNotation,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Argument {
    Lifetime(IgnoredAny),
    Type(Type),
    #[serde(alias = "constant")]
    Const {
        expr: String,
        value: Option<String>,
    },
    Infer,
}

#[derive(Debug, Deserialize)]
pub struct Constraint {
    name: String,
    binding: Binding,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Binding {
    Equality(Argument),
    Constraint(Vec<Bound>),
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_format_that_is_not_known_is_refused_with_advice() {
        let refusal = |version: u32| {
            Crate::parse(format!(r#"{{"format_version":{version}}}"#).as_bytes())
                .unwrap_err()
                .to_string()
        };
        assert!(refusal(53).ends_with("reads versions 54 to 61; use Rust 1.90 or later"));
        assert!(
            refusal(62).contains("writes version 62")
                && refusal(62).contains("update cargo-oraclefuzz")
        );
    }
}
