//! Finds the public path of each item of a crate, and the impls of each type.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use super::rustdoc::{Crate, Fields, Generics, Id, Impl, Inner, Item, Path, Type};
use super::ty::{BUILT_IN, Ty};

const STD: [&str; 3] = ["core", "alloc", "std"];

/// A crate's public API.
#[derive(Debug)]
pub struct Api {
    doc: Crate,
    /// The shortest public path of each item that has one.
    pub paths: BTreeMap<Id, String>,
    /// The structs and enums, by those paths.
    pub types: BTreeMap<String, Id>,
    /// The public paths of what is re-exported from other crates, each with its source.
    pub foreign: BTreeMap<String, String>,
    /// For each of those types, its first impl of each trait, by the trait's name.
    traits: BTreeMap<String, BTreeMap<String, Id>>,
    /// The other crates that a harness can name.
    crates: BTreeSet<String>,
    /// The compiler's errors which say that an item is not in the root of its crate.
    pub misplaced: BTreeSet<String>,
}

/// A field of a struct or of a variant. The name of a tuple's field is its number.
pub type Field<'a> = (&'a str, &'a Type);

impl Api {
    /// Finds the paths of the crate that a harness knows as `name`.
    pub fn new(doc: Crate, name: &str, crates: BTreeSet<String>) -> Self {
        let (mut paths, mut foreign, mut seen) =
            (BTreeMap::new(), BTreeMap::new(), BTreeSet::new());
        // Each item of the queue is a module whose items can be named after a prefix.
        let mut queue = VecDeque::from([(doc.root, name.to_owned())]);
        while let Some((module, prefix)) = queue.pop_front() {
            let Some(Inner::Module { items }) = doc.index.get(&module).map(|it| &it.inner) else {
                continue;
            };
            for (&id, item) in items.iter().filter_map(|id| Some((id, doc.index.get(id)?))) {
                let (id, name) = match &item.inner {
                    Inner::Use { id, name, is_glob } => {
                        match id.filter(|id| doc.index.contains_key(id)) {
                            Some(id) if *is_glob => {
                                if seen.insert((id, prefix.clone())) {
                                    queue.push_front((id, prefix.clone()));
                                }
                                continue;
                            }
                            Some(id) => (id, name.as_str()),
                            None => {
                                let origin = id.and_then(|id| doc.paths.get(&id));
                                // What is hidden from the docs is no part of the API, and std needs no test.
                                if origin.is_none_or(|it| {
                                    it.kind.contains("macro")
                                        || it.kind.starts_with("proc_")
                                        || STD.contains(&it.path[0].as_str())
                                }) {
                                    continue;
                                }
                                let origin = origin.map(|it| it.path.join("::"));
                                foreign.insert(
                                    format!("{prefix}::{}", if *is_glob { "*" } else { name }),
                                    origin.unwrap_or_default(),
                                );
                                continue;
                            }
                        }
                    }
                    _ => (id, item.name()),
                };
                if !paths.contains_key(&id) && !matches!(name, "" | "_") {
                    let path = format!("{prefix}::{}", identifier(name));
                    queue.push_back((id, path.clone()));
                    paths.insert(id, path);
                }
            }
        }
        let is_type =
            |id: &Id| matches!(doc.index[id].inner, Inner::Struct { .. } | Inner::Enum { .. });
        let types: BTreeMap<_, _> = paths
            .iter()
            .filter(|(id, _)| is_type(id))
            .map(|(id, path)| (path.clone(), *id))
            .collect();
        let traits_of = |id: &Id| {
            let name = |id: &Id| {
                let (_, block) = written_impl(doc.index.get(id)?)
                    .filter(|it| matches!(it.1.r#for, Type::ResolvedPath(_)))?;
                Some((block.r#trait.as_ref()?.name().to_owned(), *id))
            };
            parts_of(&doc.index[id])
                .into_iter()
                .flat_map(|it| it.1)
                .rev()
                .filter_map(name)
                .collect()
        };
        let traits = types.iter().map(|(path, id)| (path.clone(), traits_of(id))).collect();
        Self { doc, paths, types, traits, foreign, crates, misplaced: BTreeSet::new() }
    }

    pub fn item(&self, id: Id) -> Option<&Item> {
        self.doc.index.get(&id)
    }

    pub fn items<'a>(&'a self, ids: &'a [Id]) -> impl Iterator<Item = &'a Item> {
        ids.iter().filter_map(|&id| self.item(id))
    }

    /// Returns the public items with their paths, in the order of the paths.
    pub fn public_items(&self) -> Vec<(&str, &Item)> {
        let mut items = Vec::from_iter(
            self.paths.iter().map(|(id, path)| (path.as_str(), &self.doc.index[id])),
        );
        items.sort_by_key(|it| it.0);
        items
    }

    /// Returns the impls among `ids` that the crate's source has or derives.
    pub fn impls<'a>(&'a self, ids: &'a [Id]) -> impl Iterator<Item = (&'a Item, &'a Impl)> {
        self.items(ids).filter_map(written_impl)
    }

    pub fn all_impls(&self) -> impl Iterator<Item = (&Item, &Impl)> {
        self.doc.index.values().filter_map(written_impl)
    }

    /// Returns the definition of one of the crate's own structs and enums.
    pub fn definition(&self, ty: &Ty) -> Option<&Item> {
        self.item(*self.types.get(ty.path()?)?)
    }

    pub fn is_own(&self, ty: &Ty) -> bool {
        self.definition(ty).is_some()
    }

    /// Returns the impl of the trait `name` for one of the crate's own types.
    pub fn impl_of(&self, ty: &Ty, name: &str) -> Option<(&Item, &Impl)> {
        written_impl(self.item(*self.traits.get(ty.path()?)?.get(name)?)?)
    }

    pub fn implements(&self, ty: &Ty, name: &str) -> bool {
        self.impl_of(ty, name).is_some()
    }

    /// Returns whether the crate's source spells out the impl of a trait, and does not derive it.
    pub fn implements_by_hand(&self, ty: &Ty, name: &str) -> bool {
        self.impl_of(ty, name).is_some_and(|(item, _)| !item.has("automatically_derived"))
    }

    /// Returns whether values of a type exist only behind a reference.
    pub fn is_unsized(&self, ty: &Ty) -> bool {
        let denies_size = |it: &Item| matches!(&it.inner, Inner::Impl(it) if it.is_negative && it.r#trait.as_ref().is_some_and(|it| it.name() == "Sized"));
        let impls = self.definition(ty).and_then(parts_of).map_or(&[][..], |it| it.1);
        matches!(ty.path(), Some("std::path::Path" | "std::ffi::OsStr" | "std::ffi::CStr"))
            || self.items(impls).any(denies_size)
    }

    /// Returns the public fields, and whether there are no others.
    pub fn fields<'a>(&'a self, fields: &'a Fields) -> (Vec<Field<'a>>, bool) {
        let (ids, are_all) = match fields {
            Fields::Tuple(ids) => {
                (Vec::from_iter(ids.iter().flatten().copied()), ids.iter().all(Option::is_some))
            }
            Fields::Named { fields, has_stripped_fields } => (fields.clone(), !has_stripped_fields),
            Fields::Unit(_) => (Vec::new(), true),
        };
        let field = |item: &'a Item| {
            if let Inner::StructField(ty) = &item.inner { Some((item.name(), ty)) } else { None }
        };
        (ids.into_iter().filter_map(|id| field(self.item(id)?)).collect(), are_all)
    }

    /// Returns whether `path` names a type alias in another crate.
    pub fn is_foreign_alias(&self, path: &Path) -> bool {
        self.item(path.id).is_none()
            && self.doc.paths.get(&path.id).is_some_and(|it| it.kind == "type_alias")
    }

    /// Returns a public path of a type or a trait.
    ///
    /// For another crate, rustdoc gives only the place of the definition, which may be private. Most items can be named
    /// from the crate's root, or in std from a module of the root. If the compiler refuses that guess, the place of the definition is tried.
    pub fn spell(&self, path: &Path) -> Option<String> {
        if let Some(own) = self.paths.get(&path.id) {
            return Some(own.clone());
        }
        match &self.doc.paths.get(&path.id)?.path[..] {
            [krate, module, rest @ ..] if STD.contains(&krate.as_str()) => {
                let name = rest.last()?;
                let built_in = BUILT_IN
                    .iter()
                    .find(|it| it.0 == name && module != "collections" && module != "range");
                Some(
                    built_in.map_or_else(|| format!("std::{module}::{name}"), |it| it.1.to_owned()),
                )
            }
            [krate, .., name] if self.crates.contains(krate) => {
                let is_misplaced = self
                    .misplaced
                    .iter()
                    .any(|it| it.ends_with(&format!("`{name}` in crate `{krate}`")));
                if is_misplaced {
                    self.spell_in_full(path)
                } else {
                    Some(format!("{krate}::{name}"))
                }
            }
            _ => None,
        }
    }

    /// Returns the place at which another crate defines an item, as a second guess at its path.
    pub fn spell_in_full(&self, path: &Path) -> Option<String> {
        let full = &self.doc.paths.get(&path.id)?.path;
        self.crates.contains(full.first()?).then(|| full.join("::"))
    }
}

fn written_impl(item: &Item) -> Option<(&Item, &Impl)> {
    match &item.inner {
        Inner::Impl(it) if !it.is_synthetic && !it.is_negative && it.blanket_impl.is_none() => {
            Some((item, it))
        }
        _ => None,
    }
}

/// Returns the generics and the impls of a struct or an enum.
pub fn parts_of(item: &Item) -> Option<(&Generics, &[Id])> {
    match &item.inner {
        Inner::Struct { generics, impls, .. } | Inner::Enum { generics, impls, .. } => {
            Some((generics, impls))
        }
        _ => None,
    }
}

/// Returns `name` as a harness must spell it. A keyword of any edition needs `r#`.
pub fn identifier(name: &str) -> String {
    let is_keyword = name == "gen"
        || syn::parse_str::<syn::Ident>(name).is_err()
            && !name.starts_with(|c: char| c.is_ascii_digit());
    format!("{}{name}", if is_keyword { "r#" } else { "" })
}
