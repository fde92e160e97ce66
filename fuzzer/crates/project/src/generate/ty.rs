//! Holds a type with all of its generic parameters filled in, and spells it.

use std::fmt::{self, Display};

/// The types of std that the harness's library handles itself, by their last names, with the way that we spell each.
pub const BUILT_IN: [(&str, &str); 9] = [
    ("String", "String"),
    ("Vec", "Vec"),
    ("Option", "Option"),
    ("Result", "Result"),
    ("Box", "Box"),
    ("Cow", "std::borrow::Cow"),
    ("Range", "std::ops::Range"),
    ("RangeInclusive", "std::ops::RangeInclusive"),
    ("Bound", "std::ops::Bound"),
];

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Ty {
    /// A number, `bool`, `char` or `str`.
    Primitive(String),
    /// A public path with its generic arguments.
    Named(String, Vec<Ty>),
    /// A reference, and whether it is mutable.
    Reference(bool, Box<Ty>),
    Slice(Box<Ty>),
    Array(Box<Ty>, String),
    Tuple(Vec<Ty>),
    /// A generic argument that is a constant.
    Constant(String),
    /// A generic argument that is a lifetime. All lifetimes are spelled `'a`.
    Lifetime,
    /// A generic argument that is left to its default, because that is a type of another crate whose public path is not known.
    Default,
    Closure {
        is_mutable: bool,
        inputs: Vec<Ty>,
        output: Box<Ty>,
    },
    /// An iterator whose type has no name.
    Iterator {
        item: Box<Ty>,
        is_double_ended: bool,
    },
    /// A type that a harness cannot name or make. The text says what it is.
    Unknown(String),
}

impl Ty {
    pub const UNIT: Self = Self::Tuple(Vec::new());

    pub fn primitive(name: &str) -> Self {
        Self::Primitive(name.to_owned())
    }

    pub fn named(path: &str, arguments: impl IntoIterator<Item = Self>) -> Self {
        Self::Named(path.to_owned(), arguments.into_iter().collect())
    }

    pub fn text() -> Self {
        Self::named("String", [])
    }

    pub fn bytes() -> Self {
        Self::named("Vec", [Self::primitive("u8")])
    }

    /// Returns the type that stands for any reader.
    pub fn reader() -> Self {
        Self::named("std::io::Cursor", [Self::bytes()])
    }

    pub fn slice_of(primitive: &str) -> Self {
        Self::Slice(Self::primitive(primitive).into()).shared()
    }

    pub fn shared(self) -> Self {
        Self::Reference(false, self.into())
    }

    /// Returns the generic arguments, if this is the type at `path`.
    pub fn arguments_of(&self, path: &str) -> Option<&[Self]> {
        match self {
            Self::Named(own, arguments) if own == path => Some(arguments),
            _ => None,
        }
    }

    pub fn path(&self) -> Option<&str> {
        if let Self::Named(path, _) = self { Some(path) } else { None }
    }

    pub fn is_built_in(&self) -> bool {
        self.path().is_none_or(|path| BUILT_IN.iter().any(|it| it.1 == path))
    }

    pub fn is(&self, primitive: &str) -> bool {
        matches!(self, Self::Primitive(name) if name == primitive)
    }

    pub fn is_scalar(&self) -> bool {
        matches!(self, Self::Primitive(name) if name != "str")
    }

    pub fn is_integer(&self) -> bool {
        matches!(self, Self::Primitive(name) if name.starts_with(['i', 'u']))
    }

    pub fn is_float(&self) -> bool {
        self.is("f32") || self.is("f64")
    }

    /// Returns whether the type's name says that it keeps its items by rank.
    pub fn is_ranked(&self) -> bool {
        ["Heap", "Priority", "Sorted"]
            .iter()
            .any(|word| self.path().is_some_and(|it| briefly(it).contains(word)))
    }

    pub fn is_mutable_reference(&self) -> bool {
        matches!(self, Self::Reference(true, _))
    }

    /// Returns the `T` of an `Option<T>` or a `Result<T, E>`.
    pub fn success(&self) -> Option<&Self> {
        self.arguments_of("Option").or(self.arguments_of("Result"))?.first()
    }

    pub fn without_references(&self) -> &Self {
        if let Self::Reference(_, inner) = self { inner.without_references() } else { self }
    }

    /// Returns the type that owns what this one holds or refers to, such as `String` for `&str`.
    pub fn owned(&self) -> Self {
        match self.without_references() {
            Self::Slice(item) => Self::named("Vec", [(**item).clone()]),
            text if text.is("str") => Self::text(),
            other => other
                .arguments_of("std::borrow::Cow")
                .and_then(<[_]>::last)
                .map_or_else(|| other.clone(), Self::owned),
        }
    }

    /// Returns the types directly inside this one.
    pub fn members(&self) -> &[Self] {
        match self {
            Self::Named(_, members) | Self::Tuple(members) => members,
            Self::Reference(_, it) | Self::Slice(it) | Self::Array(it, _) => {
                std::slice::from_ref(it)
            }
            _ => &[],
        }
    }

    /// Returns this type and all those inside it.
    pub fn all(&self) -> Vec<&Self> {
        [self].into_iter().chain(self.members().iter().flat_map(Self::all)).collect()
    }

    /// Returns what keeps a harness from spelling this type, if anything does.
    pub fn obstacle(&self) -> Option<&str> {
        self.all().into_iter().find_map(|it| match it {
            Self::Unknown(what) => Some(what.as_str()),
            Self::Closure { .. } => Some("a value that holds a closure"),
            Self::Iterator { .. } => Some("an iterator whose type has no name"),
            _ => None,
        })
    }

    /// Spells the type of a parameter, whose outermost lifetime is left to the compiler.
    pub fn as_parameter(&self) -> String {
        let text = self.to_string();
        text.strip_prefix("&'a ").map_or_else(|| text.clone(), |rest| format!("&{rest}"))
    }

    /// Spells the type inside an expression, where every lifetime is left to the compiler.
    pub fn in_expression(&self) -> String {
        self.to_string().replace("&'a ", "&").replace("'a", "'_")
    }

    /// Spells the type before `::`.
    pub fn as_prefix(&self) -> String {
        match self {
            Self::Named(path, arguments) => {
                let values = arguments
                    .iter()
                    .filter(|it| !matches!(it, Self::Lifetime | Self::Default))
                    .map(Self::in_expression);
                match Vec::from_iter(values).join(", ") {
                    none if none.is_empty() => path.clone(),
                    values => format!("{path}::<{values}>"),
                }
            }
            _ => format!("<{}>", self.in_expression()),
        }
    }
}

/// Returns code with only the last name of each path, and no lifetime.
pub fn briefly(code: &str) -> String {
    let mut brief = String::new();
    for piece in code.split("::") {
        brief.truncate(brief.trim_end_matches(|c: char| c.is_alphanumeric() || c == '_').len());
        brief.push_str(piece);
    }
    ["<'a>", "<'_>", "'a, ", "'_, ", "'a "]
        .iter()
        .fold(brief, |brief, lifetime| brief.replace(lifetime, ""))
}

/// A part that has no name is spelled `_`.
impl Display for Ty {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let list = |members: &[Self]| {
            Vec::from_iter(members.iter().filter(|it| **it != Self::Default).map(Self::to_string))
                .join(", ")
        };
        match self {
            Self::Primitive(text) | Self::Constant(text) => f.write_str(text),
            Self::Named(path, arguments) if list(arguments).is_empty() => f.write_str(path),
            Self::Named(path, arguments) => write!(f, "{path}<{}>", list(arguments)),
            Self::Reference(is_mutable, inner) => {
                write!(f, "&'a {}{inner}", if *is_mutable { "mut " } else { "" })
            }
            Self::Slice(item) => write!(f, "[{item}]"),
            Self::Array(item, len) => write!(f, "[{item}; {len}]"),
            Self::Tuple(members) => {
                write!(f, "({}{})", list(members), if members.len() == 1 { "," } else { "" })
            }
            Self::Lifetime => f.write_str("'a"),
            Self::Default => f.write_str("_"),
            Self::Closure { .. } | Self::Iterator { .. } | Self::Unknown(_) => f.write_str("_"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_type_is_spelled_for_each_place() {
        let patch = Ty::named("diff::text::Patch", [Ty::Lifetime, Ty::primitive("str").shared()]);
        assert_eq!(patch.as_prefix(), "diff::text::Patch::<&str>");
        assert_eq!(patch.clone().shared().as_parameter(), "&diff::text::Patch<'a, &'a str>");
        let map = Ty::named("Map", [Ty::primitive("u8"), Ty::Default]);
        assert_eq!([map.to_string(), map.as_prefix()], ["Map<u8>", "Map::<u8>"]);
        assert_eq!(briefly(&patch.to_string()), "Patch<&str>");
    }
}
