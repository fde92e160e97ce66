//! Lists the ways to call each public function of a crate, and says why there is none for the others.

mod docs;
mod signature;

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use self::docs::{documents_panic, documents_trust};
use super::api::{Api, identifier, parts_of};
use super::call::{Call, Origin};
use super::data;
use super::rustdoc::{Argument, Function, Id, Impl, Inner, Item, Path, Type};
use super::scope::Scope;
use super::ty::Ty;

/// A generic type is used with at most this many sets of arguments.
const MOST_INSTANCES: usize = 3;
/// A generic function is tried with this many sets of types, until the compiler accepts one.
const ATTEMPTS: usize = 3;
/// The methods of these traits are not called. They show private fields, need a framework, or have laws instead.
const UNCALLED: [&str; 12] = [
    "Debug",
    "Drop",
    "Hash",
    "Clone",
    "Error",
    "Serialize",
    "Deserialize",
    "Serializer",
    "Deserializer",
    "Future",
    "Arbitrary",
    "Zeroize",
];
/// The formatting traits, each with its letter in a format string.
const FORMATTING: [(&str, &str); 7] = [
    ("Display", ""),
    ("LowerHex", "x"),
    ("UpperHex", "X"),
    ("Octal", "o"),
    ("Binary", "b"),
    ("LowerExp", "e"),
    ("UpperExp", "E"),
];

/// A public function.
#[derive(Clone, Debug)]
pub struct Public {
    pub origin: Origin,
    pub is_unsafe: bool,
    /// Why the function has no call, if it has none.
    pub obstacle: Option<String>,
}

/// A crate's functions and their calls.
#[derive(Debug, Default)]
pub struct Functions {
    pub public: BTreeMap<String, Public>,
    /// Each item holds the alternatives for one call, the best first.
    pub calls: Vec<Vec<Call>>,
}

/// What a function is defined in.
#[derive(Clone)]
struct Place<'a> {
    scope: Scope<'a>,
    block: Option<&'a Impl>,
    /// The start of the function's path.
    prefix: String,
    origin: Origin,
}

/// The crate's impls, by the type of its own that each is about.
type Blocks<'a> = BTreeMap<Option<Id>, Vec<(&'a Item, &'a Impl)>>;

struct Lister<'a> {
    api: &'a Api,
    found: Functions,
    /// The crate's own types with their arguments filled in, by their paths.
    instances: BTreeMap<String, Vec<Ty>>,
    /// The instances whose methods are still to be listed.
    waiting: VecDeque<Ty>,
}

impl Functions {
    pub fn of(api: &Api) -> Self {
        let mut lister = Lister {
            api,
            found: Self::default(),
            instances: BTreeMap::new(),
            waiting: VecDeque::new(),
        };
        lister.add_first_instances();
        for (path, item) in api.public_items() {
            let prefix = path.rsplit_once("::").unwrap_or_default().0.to_owned();
            lister.add_item(
                item,
                path,
                &Place { scope: Scope::new(api), block: None, prefix, origin: Origin::Own },
            );
        }
        let mut blocks = Blocks::new();
        for (item, block) in api.all_impls() {
            blocks.entry(own_type_of(api, block).map(|it| it.0)).or_default().push((item, block));
        }
        for &(item, block) in blocks.get(&None).into_iter().flatten() {
            lister.add_impl(item, block, None);
        }
        lister.add_methods(&blocks);
        // An inherent impl that fits no instance so far gets one of its own.
        for (_, block) in api.all_impls().filter(|it| it.1.r#trait.is_none()) {
            let ty = Scope::new(api).with(&block.generics).resolve(&block.r#for);
            let Some(known) = ty.path().and_then(|path| lister.instances.get_mut(path)) else {
                continue;
            };
            if ty.obstacle().is_none()
                && known
                    .iter()
                    .all(|it| Scope::of_impl(api, block, Some((&block.r#for, it))).is_none())
            {
                known.push(ty.clone());
                lister.waiting.push_back(ty);
            }
        }
        lister.add_methods(&blocks);
        let mut found = lister.found;
        let foreign = BTreeSet::from_iter(
            found
                .calls
                .iter()
                .flatten()
                .flat_map(|it| &it.parameters)
                .flat_map(|it| it.1.all())
                .cloned(),
        );
        found.calls.extend(
            foreign
                .iter()
                .filter(|it| !api.is_own(it))
                .flat_map(data::of_foreign)
                .map(|it| vec![it]),
        );
        found.calls.sort_by_cached_key(|it| it[0].title());
        found.calls.dedup_by_key(|it| (it[0].template.clone(), it[0].parameters.clone()));
        found
    }
}

impl<'a> Lister<'a> {
    /// Chooses the arguments of each type. The crate's aliases and its impls for particular arguments show the usual ones.
    fn add_first_instances(&mut self) {
        let api = self.api;
        let aliases = api.public_items().into_iter().filter_map(|(_, item)| match &item.inner {
            Inner::TypeAlias { r#type, generics } => {
                Some(Scope::new(api).with(generics).resolve(r#type))
            }
            _ => None,
        });
        let particular = api
            .all_impls()
            .filter(|(_, it)| it.r#trait.is_none() && it.generics.values().next().is_none());
        let mut usual = Vec::from_iter(
            particular.map(|it| Scope::new(api).resolve(&it.1.r#for)).chain(aliases),
        );
        usual.retain(|it| api.is_own(it));
        usual.iter().for_each(|ty| self.add_instance(ty));
        for (path, definition) in
            api.types.iter().filter_map(|(path, &id)| Some((path, api.item(id)?)))
        {
            let scope = Scope::new(api).with_bounds_of_impls(definition).zip(parts_of(definition));
            if let Some((mut scope, (generics, _))) =
                scope.filter(|_| !self.instances.contains_key(path))
            {
                self.add_instance(&scope.instance(path, generics));
            }
            // Every method is counted, even if no instance turns out to fit its impl.
            let inherent = parts_of(definition)
                .into_iter()
                .flat_map(|it| api.impls(it.1))
                .filter(|it| it.1.r#trait.is_none());
            for item in inherent.flat_map(|it| api.items(&it.1.items)) {
                self.count(
                    &format!("{path}::{}", item.name()),
                    item,
                    Origin::Own,
                    "none of the arguments that were tried for its type fits its impl",
                );
            }
        }
    }

    /// Adds the calls of each waiting instance, and of the further instances that those calls take or give.
    fn add_methods(&mut self, blocks: &Blocks<'a>) {
        while let Some(instance) = self.waiting.pop_front() {
            data::of_type(self.api, &instance)
                .into_iter()
                .for_each(|call| self.add_calls(vec![call]));
            let id = instance.path().and_then(|path| self.api.types.get(path)).copied();
            for &(item, block) in blocks.get(&id).into_iter().flatten() {
                self.add_impl(item, block, Some(&instance));
            }
        }
    }

    fn add_instance(&mut self, ty: &Ty) {
        let Some(path) = ty
            .path()
            .filter(|_| self.api.is_own(ty) && ty.obstacle().is_none() && ty.all().len() < 12)
        else {
            return;
        };
        let known = self.instances.entry(path.to_owned()).or_default();
        if known.len() < MOST_INSTANCES && !known.contains(ty) {
            known.push(ty.clone());
            self.waiting.push_back(ty.clone());
        }
    }

    /// Notes a public function, with what keeps it from being called unless a call of it is added.
    fn count(&mut self, path: &str, item: &Item, origin: Origin, obstacle: &str) {
        if let Inner::Function(Function { header, .. }) = &item.inner {
            let obstacle =
                Some(if header.is_unsafe { "it is unsafe" } else { obstacle }.to_owned());
            let public = Public { origin, is_unsafe: header.is_unsafe, obstacle };
            let known = self.found.public.entry(path.replace("r#", "")).or_insert(public.clone());
            if origin <= known.origin {
                *known = public;
            }
        }
    }

    fn add_calls(&mut self, alternatives: Vec<Call>) {
        let Some(best) = alternatives.first() else { return };
        for ty in best.parameters.iter().map(|it| &it.1).chain([&best.output]).flat_map(Ty::all) {
            self.add_instance(ty);
        }
        self.found.calls.push(alternatives);
    }

    fn add_item(&mut self, item: &'a Item, path: &str, place: &Place<'a>) {
        match &item.inner {
            Inner::Function(function) => self.add_function(
                item,
                function,
                path.rsplit("::").next().unwrap_or_default(),
                place,
            ),
            Inner::Trait { items, .. } => {
                for method in self.api.items(items) {
                    self.count(
                        &format!("{path}::{}", method.name()),
                        method,
                        Origin::Own,
                        "the crate has no type that implements its trait",
                    );
                }
            }
            Inner::Constant { r#type }
            | Inner::Static { r#type, is_mutable: false, is_unsafe: false } => {
                let (ty, is_static) = (
                    place.scope.clone().resolve(r#type),
                    matches!(item.inner, Inner::Static { .. }),
                );
                self.add_calls(
                    data::constant(self.api, path, path, ty, is_static).into_iter().collect(),
                );
            }
            _ => {}
        }
    }

    /// Adds the functions of an impl, for one `instance` of the crate's type that the impl is about.
    fn add_impl(&mut self, item: &'a Item, block: &'a Impl, instance: Option<&Ty>) -> Option<()> {
        let (api, bound) = (self.api, block.r#trait.as_ref());
        let mut scope =
            Scope::of_impl(api, block, own_type_of(api, block).map(|it| it.1).zip(instance))?;
        bound.into_iter().flat_map(Path::values).for_each(|it| {
            if let Argument::Type(ty) = it {
                self.prefer_instances(&mut scope, ty)
            }
        });
        let owner = scope.resolve(&block.r#for);
        scope.bind("Self", owner.clone());
        let is_derived = item.has("automatically_derived");
        if bound.is_some_and(|it| {
            UNCALLED.contains(&it.name())
                || is_derived && !["Default", "Display", "From", "FromStr"].contains(&it.name())
        }) {
            return None;
        }
        let own_trait = bound.and_then(|it| Some((api.paths.get(&it.id)?, api.item(it.id)?)));
        let (prefix, origin) = match (bound.map(|it| api.spell(it)), own_trait) {
            (Some(None), _) => return None,
            (_, Some((path, _))) => (path.as_str(), Origin::Own),
            (bound, None) => {
                (instance?.path()?, if bound.is_some() { Origin::TraitImpl } else { Origin::Own })
            }
        };
        let mut place = Place { scope, block: Some(block), prefix: prefix.to_owned(), origin };
        if let Some((_, letter)) =
            FORMATTING.iter().find(|it| bound.is_some_and(|bound| bound.name() == it.0))
        {
            for call in data::formatting(prefix, &owner, letter) {
                self.count(&call.function, api.items(&block.items).next()?, origin, "");
                self.add_calls(vec![call]);
            }
            return None;
        }
        let mut members = Vec::from_iter(api.items(&block.items));
        if let Some((Inner::Trait { items, generics }, bound)) =
            own_trait.map(|it| &it.1.inner).zip(bound)
        {
            // The trait's own functions have the docs, and include those that the impl leaves out.
            members.retain(|it| !matches!(it.inner, Inner::Function(_)));
            members.extend(api.items(items).filter(|it| matches!(it.inner, Inner::Function(_))));
            let arguments = Vec::from_iter(bound.values().map(|it| place.scope.argument(it)));
            place.scope = place.scope.with(generics);
            generics
                .values()
                .zip(arguments)
                .for_each(|(parameter, ty)| place.scope.bind(&parameter.name, ty));
        }
        for member in members {
            let name = identifier(member.name());
            match &member.inner {
                Inner::Function(function) => self.add_function(member, function, &name, &place),
                Inner::AssocConst { r#type } if bound.is_none() => {
                    let (path, code) =
                        (format!("{prefix}::{name}"), format!("{}::{name}", owner.as_prefix()));
                    self.add_calls(
                        data::constant(api, &path, &code, place.scope.resolve(r#type), false)
                            .into_iter()
                            .collect(),
                    );
                }
                _ => {}
            }
        }
        Some(())
    }

    fn add_function(
        &mut self,
        item: &'a Item,
        function: &'a Function,
        name: &str,
        place: &Place<'a>,
    ) {
        let (path, mut alternatives, mut obstacle) =
            (format!("{}::{name}", place.prefix), Vec::<Call>::new(), String::new());
        for attempt in (0..ATTEMPTS).filter(|_| !function.header.is_unsafe) {
            match self.call(&path, function, place, attempt) {
                Ok(call)
                    if alternatives.iter().any(|it| {
                        (&it.template, &it.parameters) == (&call.template, &call.parameters)
                    }) => {}
                Ok(call) => alternatives.push(Call {
                    may_panic: call.may_panic || documents_panic(item),
                    is_unchecked: call.output.success().is_none()
                        && call.output.all().iter().any(|it| self.api.is_own(it))
                        && documents_trust(item),
                    ..call
                }),
                Err(why) => obstacle = why,
            }
        }
        self.count(&path, item, place.origin, &obstacle);
        self.add_calls(alternatives);
    }
}

/// Returns the crate's own type that an impl is about, and the part of the impl that names it. That is the type which the
/// impl is for, or else an argument of its trait.
fn own_type_of<'a>(api: &'a Api, block: &'a Impl) -> Option<(Id, &'a Type)> {
    fn own<'a>(api: &'a Api, ty: &'a Type) -> Option<(Id, &'a Type)> {
        match ty {
            Type::BorrowedRef { r#type, .. } => own(api, r#type),
            Type::ResolvedPath(path) => match &api.item(path.id)?.inner {
                Inner::TypeAlias { r#type, .. } => Some((own(api, r#type)?.0, ty)),
                _ => Some((path.id, ty)).filter(|_| {
                    api.paths.get(&path.id).is_some_and(|it| api.types.contains_key(it))
                }),
            },
            _ => None,
        }
    }
    let arguments = block
        .r#trait
        .iter()
        .flat_map(Path::values)
        .filter_map(|it| if let Argument::Type(ty) = it { Some(ty) } else { None });
    [&block.r#for].into_iter().chain(arguments).find_map(|ty| own(api, ty))
}
