//! Turns the types of a signature into concrete ones, and fills in each generic parameter when it is first met.

mod choice;

use std::collections::BTreeMap;

use super::api::{Api, parts_of};
use super::rustdoc::{
    Argument, Binding, Generics, Impl, Inner, ParameterKind, Path, Predicate, Type, traits,
};
use super::ty::Ty;

/// Types that refer to each other are followed this deep.
const DEEPEST: usize = 6;

/// The generic parameters around one item.
#[derive(Clone, Debug)]
pub struct Scope<'a> {
    api: &'a Api,
    /// The parameters that have been filled in. `Self` is one of them.
    bindings: BTreeMap<String, Ty>,
    declared: BTreeMap<&'a str, &'a ParameterKind>,
    /// The traits that each parameter must implement. The key for the items of an iterator `I` is `I::Item`.
    bounds: BTreeMap<String, Vec<&'a Path>>,
    /// The impl whose associated types `Self::NAME` refers to.
    within: Option<&'a Impl>,
    /// Which of the possible types a parameter gets. The compiler may refuse the first.
    pub attempt: usize,
    /// Whether `impl Trait` is a result, whose type the subject chooses.
    pub is_result: bool,
    depth: usize,
}

impl<'a> Scope<'a> {
    pub fn new(api: &'a Api) -> Self {
        let (bindings, declared, bounds) = Default::default();
        Self {
            api,
            bindings,
            declared,
            bounds,
            within: None,
            attempt: 0,
            is_result: false,
            depth: 0,
        }
    }

    /// Returns a new scope for an item that this one refers to.
    fn inner(&self, generics: &'a Generics) -> Self {
        Self { depth: self.depth + 1, is_result: self.is_result, ..Self::new(self.api) }
            .with(generics)
    }

    /// Adds the parameters and the bounds of `generics`.
    pub fn with(mut self, generics: &'a Generics) -> Self {
        for parameter in generics.values() {
            self.declared.insert(&parameter.name, &parameter.kind);
            if let ParameterKind::Type { bounds, .. } = &parameter.kind {
                self.bounds.entry(parameter.name.clone()).or_default().extend(traits(bounds));
            }
        }
        for predicate in &generics.where_predicates {
            if let Predicate::BoundPredicate { r#type, bounds } = predicate
                && let Some(key) = key_of(r#type)
            {
                self.bounds.entry(key).or_default().extend(traits(bounds));
            }
        }
        self
    }

    pub fn bind(&mut self, name: &str, ty: Ty) {
        self.bindings.insert(name.to_owned(), ty);
    }

    pub fn is_bound(&self, name: &str) -> bool {
        self.bindings.contains_key(name)
    }

    /// Returns the scope inside `block`. If an `instance` is given, the types that the block is about must fit it.
    pub fn of_impl(api: &'a Api, block: &'a Impl, instance: Option<(&Type, &Ty)>) -> Option<Self> {
        let mut scope = Self { within: Some(block), ..Self::new(api) }.with(&block.generics);
        instance.is_none_or(|(pattern, ty)| scope.fits(pattern, ty)).then_some(scope)
    }

    /// Returns the scope inside the definition of one of the crate's own types.
    pub fn of_type(api: &'a Api, ty: &Ty) -> Option<Self> {
        let (generics, _) = parts_of(api.definition(ty)?)?;
        let mut scope = Self::new(api).with(generics);
        generics
            .params
            .iter()
            .zip(ty.members())
            .for_each(|(parameter, ty)| scope.bind(&parameter.name, ty.clone()));
        scope.bind("Self", ty.clone());
        Some(scope)
    }

    /// Returns whether `pattern` can be `ty`, and fills in the parameters that this takes.
    pub fn fits(&mut self, pattern: &Type, ty: &Ty) -> bool {
        match (pattern, ty) {
            (Type::Generic(name), _) => {
                self.bindings.entry(name.clone()).or_insert_with(|| ty.clone()) == ty
            }
            (Type::BorrowedRef { is_mutable, r#type, .. }, Ty::Reference(own, inner)) => {
                is_mutable == own && self.fits(r#type, inner)
            }
            (Type::Slice(pattern), Ty::Slice(item)) => self.fits(pattern, item),
            (Type::ResolvedPath(path), Ty::Named(own, arguments))
                if self.api.spell(path).as_ref() == Some(own) =>
            {
                let values = arguments.iter().filter(|it| **it != Ty::Lifetime);
                path.values().zip(values).all(|(pattern, ty)| match pattern {
                    Argument::Type(pattern) => self.fits(pattern, ty),
                    Argument::Const { expr, .. } if self.declared.contains_key(expr.as_str()) => {
                        self.fits(&Type::Generic(expr.clone()), ty)
                    }
                    Argument::Const { expr, value } => {
                        ty.to_string() == *value.as_ref().unwrap_or(expr)
                    }
                    _ => true,
                })
            }
            (Type::Array { r#type, len }, Ty::Array(item, own)) => {
                self.fits(r#type, item)
                    && (len == own
                        || self.declared.contains_key(len.as_str())
                            && self.fits(&Type::Generic(len.clone()), &Ty::Constant(own.clone())))
            }
            (Type::Tuple(patterns), Ty::Tuple(members)) => {
                patterns.len() == members.len()
                    && patterns.iter().zip(members).all(|(pattern, ty)| self.fits(pattern, ty))
            }
            (Type::Primitive(name), _) => ty.is(name),
            // What is left can fit only if it is an alias.
            (Type::ResolvedPath(path), _) => match self.api.item(path.id).map(|it| &it.inner) {
                Some(Inner::TypeAlias { r#type, generics })
                    if generics.values().next().is_none() =>
                {
                    self.inner(generics).fits(r#type, ty)
                }
                _ => false,
            },
            _ => false,
        }
    }

    pub fn resolve(&mut self, ty: &'a Type) -> Ty {
        if self.depth > DEEPEST {
            return Ty::Unknown("a type that is nested too deeply".into());
        }
        match ty {
            Type::Primitive(name) if ["never", "f16", "f128"].contains(&name.as_str()) => {
                Ty::Unknown(format!("the type {name}"))
            }
            Type::Primitive(name) => Ty::primitive(name),
            Type::Generic(name) => self.parameter(name),
            Type::Tuple(members) => Ty::Tuple(members.iter().map(|it| self.resolve(it)).collect()),
            Type::Slice(item) => Ty::Slice(self.resolve(item).into()),
            Type::Array { r#type, len } => match self.constant(len) {
                Ty::Constant(len) => Ty::Array(self.resolve(r#type).into(), len),
                unknown => unknown,
            },
            Type::BorrowedRef { is_mutable, r#type, .. } => {
                Ty::Reference(*is_mutable, self.resolve(r#type).into())
            }
            Type::ResolvedPath(path) => self.path(path),
            Type::ImplTrait(bounds) => self.some_type(traits(bounds).collect()),
            Type::DynTrait { traits } => {
                self.some_type(traits.iter().map(|it| &it.r#trait).collect())
            }
            Type::FunctionPointer { sig } => {
                self.closure(false, sig.inputs.iter().map(|it| &it.1), sig.output.as_ref())
            }
            Type::QualifiedPath { name, self_type, r#trait } => {
                let own = self
                    .within
                    .filter(|_| matches!(&**self_type, Type::Generic(it) if it == "Self"));
                own.and_then(|block| self.associated_in(block, name)).unwrap_or_else(|| {
                    let owner = self.resolve(self_type);
                    self.associated(
                        &owner,
                        r#trait.as_ref().map(Path::name).filter(|it| !it.is_empty()),
                        name,
                    )
                })
            }
            Type::RawPointer(_) => Ty::Unknown("a raw pointer".into()),
            Type::Pat(_) | Type::Infer => Ty::Unknown("an unstable kind of type".into()),
        }
    }

    /// Returns the type or the constant that the parameter `name` stands for.
    pub fn parameter(&mut self, name: &str) -> Ty {
        if let Some(known) = self.bindings.get(name) {
            return known.clone();
        }
        // A parameter's bounds may refer to the parameter itself.
        self.bind(name, Ty::primitive("i32"));
        let chosen = self.choose_for(name);
        self.bind(name, chosen.clone());
        chosen
    }

    /// Returns the type for an `impl Trait` or a `dyn Trait`.
    fn some_type(&mut self, bounds: Vec<&'a Path>) -> Ty {
        if !self.is_result {
            return self.choose("", &bounds);
        }
        let item = bounds
            .iter()
            .filter(|it| it.name().ends_with("Iterator"))
            .find_map(|it| it.constraint("Item"));
        match item {
            Some(Binding::Equality(item)) => Ty::Iterator {
                item: self.argument(item).into(),
                is_double_ended: bounds.iter().any(|it| it.name() == "DoubleEndedIterator"),
            },
            _ => Ty::Unknown("a type that is known only by its traits".into()),
        }
    }

    fn closure(
        &mut self,
        is_mutable: bool,
        inputs: impl Iterator<Item = &'a Type>,
        output: Option<&'a Type>,
    ) -> Ty {
        let inputs = inputs.map(|it| self.resolve(it)).collect();
        Ty::Closure {
            is_mutable,
            inputs,
            output: output.map_or(Ty::UNIT, |it| self.resolve(it)).into(),
        }
    }

    pub fn argument(&mut self, argument: &'a Argument) -> Ty {
        match argument {
            Argument::Type(ty) => self.resolve(ty),
            Argument::Const { expr, value } => self.constant(value.as_ref().unwrap_or(expr)),
            Argument::Lifetime(_) => Ty::Lifetime,
            Argument::Infer => Ty::Unknown("an inferred type".into()),
        }
    }

    fn constant(&mut self, code: &str) -> Ty {
        match code {
            _ if self.declared.contains_key(code) || self.bindings.contains_key(code) => {
                self.parameter(code)
            }
            _ if code.starts_with(|c: char| c.is_ascii_digit() || c == '-' || c == '\'')
                || code.parse::<bool>().is_ok() =>
            {
                Ty::Constant(code.into())
            }
            _ => Ty::Unknown("a type with a computed size".into()),
        }
    }

    fn path(&mut self, path: &'a Path) -> Ty {
        let own = self.api.item(path.id);
        if let Some(Inner::TypeAlias { r#type, generics }) = own.map(|it| &it.inner) {
            return self.applied(path, generics).resolve(r#type);
        }
        let Some(spelled) = self.api.spell(path) else {
            return Ty::Unknown(format!("`{}`, which has no public path", path.name()));
        };
        if let Some((generics, _)) = own.and_then(parts_of) {
            return self.applied(path, generics).instance(&spelled, generics);
        }
        let mut arguments = Vec::from_iter(path.arguments().iter().map(|it| self.argument(it)));
        match (path.name(), &arguments[..]) {
            ("Result", _) if self.api.is_foreign_alias(path) => Ty::named(
                "Result",
                [
                    arguments.drain(..).next().unwrap_or(Ty::UNIT),
                    Ty::Unknown("another crate's error".into()),
                ],
            ),
            ("Box", [only @ (Ty::Iterator { .. } | Ty::Unknown(_))]) => only.clone(),
            _ => Ty::Named(spelled, arguments),
        }
    }

    /// Returns the scope of a definition with these `generics`, in which the arguments of `path` are filled in.
    fn applied(&mut self, path: &'a Path, generics: &'a Generics) -> Self {
        let mut inner = self.inner(generics);
        for (parameter, argument) in generics.values().zip(path.values()) {
            inner.bind(&parameter.name, self.argument(argument));
        }
        inner
    }

    /// Returns the type at `path`, whose definition has these `generics` and is in this scope.
    pub fn instance(&mut self, path: &str, generics: &'a Generics) -> Ty {
        let arguments = generics.params.iter().map(|it| match it.kind {
            ParameterKind::Lifetime(_) => Ty::Lifetime,
            _ => self.parameter(&it.name),
        });
        Ty::named(path, arguments)
    }

    fn associated_in(&mut self, block: &'a Impl, name: &str) -> Option<Ty> {
        let Inner::AssocType { r#type } =
            &self.api.items(&block.items).find(|it| it.name() == name)?.inner
        else {
            return None;
        };
        self.depth += 1;
        let ty = r#type.as_ref().map(|it| self.resolve(it));
        self.depth -= 1;
        ty
    }

    /// Returns the associated type `name` of `owner`, from the trait with the given name or from any.
    pub fn associated(&self, owner: &Ty, trait_name: Option<&str>, name: &str) -> Ty {
        match (name, owner) {
            ("Item", Ty::Iterator { item, .. }) => return (**item).clone(),
            ("Item", Ty::Named(path, items))
                if ["Vec", "std::vec::IntoIter"].contains(&path.as_str()) =>
            {
                return items[0].clone();
            }
            ("IntoIter", Ty::Named(path, items)) if path == "Vec" => {
                return Ty::named("std::vec::IntoIter", items.clone());
            }
            ("Owned", _) => return owner.owned(),
            _ => {}
        }
        let is_wanted = |it: &Impl| {
            it.r#trait.as_ref().is_some_and(|it| trait_name.is_none_or(|name| name == it.name()))
        };
        let found =
            self.api.all_impls().filter(|(_, it)| is_wanted(it) && self.depth < DEEPEST).find_map(
                |(_, block)| {
                    self.api.items(&block.items).find(|it| it.name() == name)?;
                    let mut scope = Self {
                        depth: self.depth + 1,
                        is_result: true,
                        ..Self::of_impl(self.api, block, Some((&block.r#for, owner)))?
                    };
                    scope.bind("Self", owner.clone());
                    scope.associated_in(block, name)
                },
            );
        found.unwrap_or_else(|| match name {
            "Output" if owner.is_scalar() => owner.clone(),
            _ => Ty::Unknown(format!("the associated type `{name}`")),
        })
    }
}

/// Returns the key in [`Scope::bounds`] of a parameter or of its associated type.
fn key_of(ty: &Type) -> Option<String> {
    match ty {
        Type::Generic(name) => Some(name.clone()),
        Type::BorrowedRef { r#type, .. } => key_of(r#type),
        Type::QualifiedPath { name, self_type, .. } => {
            Some(format!("{}::{name}", key_of(self_type)?))
        }
        _ => None,
    }
}

/// Returns the type of an iterator's items, and whether the iterator runs from both ends.
pub fn iteration(api: &Api, ty: &Ty) -> Option<(Ty, bool)> {
    let is_std = ty.path().is_some_and(|it| {
        it.starts_with("std::iter::")
            || it.starts_with("std::") && (it.ends_with("Iter") || it.ends_with("Chars"))
    });
    match ty {
        Ty::Iterator { item, is_double_ended } => Some(((**item).clone(), *is_double_ended)),
        _ if api.implements(ty, "Iterator") => Some((
            Scope::new(api).associated(ty, Some("Iterator"), "Item"),
            api.implements(ty, "DoubleEndedIterator"),
        )),
        _ => is_std.then(|| match (ty.path(), ty.members().last()) {
            (Some("std::slice::Iter"), Some(item)) => (item.clone().shared(), false),
            _ => (Scope::new(api).associated(ty, Some("Iterator"), "Item"), false),
        }),
    }
}
