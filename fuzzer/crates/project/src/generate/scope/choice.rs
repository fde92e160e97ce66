//! Chooses a type for a generic parameter, from the names of the traits that the type must implement.
//!
//! A choice is only a guess. The compiler checks it, and the next attempt makes another.

use super::Scope;
use crate::generate::api::parts_of;
use crate::generate::rustdoc::{
    Argument, Arguments, Binding, Item, ParameterKind, Path, Type, traits,
};
use crate::generate::ty::Ty;

/// The value of a const parameter. A small capacity is soon full.
const SIZE: &str = "4";
/// A bound with one of these traits says what a parameter is for.
const TELLING: [&str; 7] = ["Iterator", "Index", "Fn", "FnMut", "Read", "BufRead", "Write"];
/// Among the implementors of a trait, these come first.
const PREFERRED: [&str; 9] = ["i32", "i64", "u32", "u64", "u8", "f64", "&'a str", "String", "str"];

impl<'a> Scope<'a> {
    pub(super) fn choose_for(&mut self, name: &str) -> Ty {
        match self.declared.get(name) {
            Some(ParameterKind::Const { r#type, default }) => {
                let usual = match r#type {
                    Type::Primitive(it) if it == "bool" => "true",
                    Type::Primitive(it) if it == "char" => "'*'",
                    _ => SIZE,
                };
                default
                    .as_ref()
                    .map(|it| self.constant(it))
                    .filter(|it| it.obstacle().is_none())
                    .unwrap_or(Ty::Constant(usual.into()))
            }
            Some(ParameterKind::Type { default: Some(default), .. }) => {
                let ty = self.resolve(default);
                let is_known = ty.is_built_in()
                    || self.api.is_own(&ty)
                    || ty.path().is_some_and(|it| it.starts_with("std::"));
                if is_known && ty.obstacle().is_none() { ty } else { Ty::Default }
            }
            _ => {
                let bounds = self.bounds.get(name).cloned().unwrap_or_default();
                self.choose(name, &bounds)
            }
        }
    }

    /// Chooses a type with these `bounds` for the parameter `name`, which is empty for an `impl Trait`.
    pub(super) fn choose(&mut self, name: &str, bounds: &[&'a Path]) -> Ty {
        let has = |names: &[&str]| bounds.iter().any(|it| names.contains(&it.name()));
        let chosen = (bounds.iter().find_map(|bound| self.by_std_trait(name, bound)))
            .or_else(|| self.by_own_traits(bounds))
            .or_else(|| bounds.iter().find_map(|bound| self.by_conversion(bound)));
        // A format is tried on a value with several kinds of data.
        let chosen = chosen.or_else(|| {
            let (list, of) = (|item| Ty::named("Vec", [item]), Ty::primitive);
            let pair = Ty::Tuple(vec![of("char"), Ty::named("Option", [of("u64")])]);
            let varied = Ty::Tuple(vec![of("i64"), Ty::text(), list(pair), list(of("bool"))]);
            Some(varied).filter(|_| {
                self.attempt == 0 && has(&["Serialize", "Deserialize", "DeserializeOwned"])
            })
        });
        let usual: &[&str] = match () {
            () if has(&["Float", "FloatCore", "Real"]) => &["f64"],
            () if has(&["Unsigned"]) => &["u32", "u64", "u8"],
            () if has(&["Error"]) => &["std::fmt::Error"],
            () => &["i32", "String", "u8"],
        };
        chosen.unwrap_or_else(|| match usual[self.attempt % usual.len()] {
            primitive if primitive.len() <= 3 => Ty::primitive(primitive),
            path => Ty::named(path, []),
        })
    }

    fn first_argument(&mut self, bound: &'a Path) -> Option<Ty> {
        bound.values().next().map(|it| self.argument(it))
    }

    fn by_std_trait(&mut self, name: &str, bound: &'a Path) -> Option<Ty> {
        if let Some(Arguments::Parenthesized { inputs, output }) = bound.args.as_deref() {
            return Some(self.closure(bound.name() == "FnMut", inputs.iter(), output.as_ref()));
        }
        let hasher = || Ty::named("std::hash::DefaultHasher", []);
        Some(match self.api.spell(bound)?.strip_prefix("std::")? {
            "iter::IntoIterator" => Ty::named("Vec", [self.item(name, bound)]),
            "iter::Iterator" | "iter::DoubleEndedIterator" | "iter::ExactSizeIterator" => {
                Ty::named("std::vec::IntoIter", [self.item(name, bound)])
            }
            "iter::FromIterator" | "iter::Extend" => {
                Ty::named("Vec", [self.first_argument(bound)?])
            }
            "io::Read" | "io::BufRead" | "io::Seek" => Ty::reader(),
            "ops::Index" | "ops::IndexMut" => Ty::named("Vec", [Ty::primitive("i32")]),
            "borrow::ToOwned" if self.attempt == 0 => Ty::primitive("str"),
            "io::Write" => Ty::bytes(),
            "fmt::Write" => Ty::text(),
            "ops::RangeBounds" => {
                Ty::Tuple(vec![Ty::named("std::ops::Bound", [self.first_argument(bound)?]); 2])
            }
            "hash::Hasher" => hasher(),
            "hash::BuildHasher" => Ty::named("std::hash::BuildHasherDefault", [hasher()]),
            _ => return None,
        })
    }

    /// Chooses the type of the items of the iterator `name`.
    fn item(&mut self, name: &str, bound: &'a Path) -> Ty {
        let others = self.bounds.get(name).into_iter().flatten().copied();
        match [bound].into_iter().chain(others).find_map(|it| it.constraint("Item")) {
            Some(Binding::Equality(item)) => self.argument(item),
            Some(Binding::Constraint(bounds)) => self.choose("", &Vec::from_iter(traits(bounds))),
            None => self.parameter(&format!("{name}::Item")),
        }
    }

    /// Chooses among the types that implement the traits among `bounds`, by the crate's own impls.
    fn by_own_traits(&mut self, bounds: &[&'a Path]) -> Option<Ty> {
        let own = Vec::from_iter(
            bounds.iter().filter_map(|bound| Some((bound, self.implementors(bound)?))),
        );
        let (bound, first) = own.first()?;
        let mut shared = first.clone();
        shared.retain(|ty| own.iter().all(|(_, all)| all.contains(ty)));
        let options = if shared.is_empty() { first } else { &shared };
        let lacking = || {
            Ty::Unknown(format!(
                "a type that implements `{}`, and the crate has none",
                bound.name()
            ))
        };
        Some(self.attempt.checked_rem(options.len()).map_or_else(lacking, |at| options[at].clone()))
    }

    fn implementors(&self, bound: &'a Path) -> Option<Vec<Ty>> {
        if self.depth >= 2 || self.api.spell(bound).is_some_and(|it| it.starts_with("std::")) {
            return None;
        }
        let blocks = self
            .api
            .all_impls()
            .filter(|(_, it)| it.r#trait.as_ref().is_some_and(|it| it.id == bound.id));
        let mut types = Vec::from_iter(blocks.map(|(_, block)| {
            Self { is_result: false, ..self.inner(&block.generics) }.resolve(&block.r#for)
        }));
        types.retain(|it| it.obstacle().is_none() || matches!(it, Ty::Closure { .. }));
        types.sort_by_cached_key(|ty| {
            let text = ty.to_string();
            (
                PREFERRED.iter().position(|it| *it == text).unwrap_or(PREFERRED.len()),
                ty.all().len(),
                !self.api.is_own(ty),
                text,
            )
        });
        // Another crate's trait may well be implemented for the usual types.
        let is_own = self.api.item(bound.id).is_some();
        Some(types).filter(|it| is_own || !it.is_empty() && self.attempt > 0)
    }

    fn by_conversion(&mut self, bound: &'a Path) -> Option<Ty> {
        let target = match bound.name() {
            "Into" | "TryInto" | "From" => {
                return self
                    .first_argument(bound)
                    .map(|it| if it.path() == Some("std::borrow::Cow") { it.owned() } else { it });
            }
            "AsRef" | "AsMut" | "Borrow" | "BorrowMut" => self.first_argument(bound)?,
            "Deref" => match bound.constraint("Target")? {
                Binding::Equality(target) => self.argument(target),
                Binding::Constraint(_) => return None,
            },
            _ => return None,
        };
        Some(match target.path() {
            Some("std::path::Path" | "std::ffi::OsStr") => Ty::text(),
            _ if self.api.is_unsized(&target) => target.shared(),
            _ => target.owned(),
        })
    }

    /// Returns the scope of a type's definition, with the bounds that its impls put on each parameter. Most impls of traits
    /// only pass a trait on, so few of their bounds count.
    pub fn with_bounds_of_impls(mut self, definition: &'a Item) -> Option<Self> {
        let (generics, impls) = parts_of(definition)?;
        self = self.with(generics);
        for (_, block) in self.api.impls(impls) {
            let (Type::ResolvedPath(path), inner) = (&block.r#for, self.inner(&block.generics))
            else {
                continue;
            };
            for (parameter, argument) in generics.values().zip(path.values()) {
                // A bound may name the impl's other parameters, which mean the same here only if they have the same names.
                if matches!(argument, Argument::Type(Type::Generic(name)) if *name == parameter.name)
                {
                    let bounds = inner.bounds.get(&parameter.name).into_iter().flatten();
                    let bounds =
                        bounds.filter(|it| block.r#trait.is_none() || TELLING.contains(&it.name()));
                    self.bounds.entry(parameter.name.clone()).or_default().extend(bounds);
                }
            }
        }
        Some(self)
    }
}
