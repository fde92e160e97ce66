//! Writes the lines of a harness for calls and for the types that they use.

use std::collections::{BTreeMap, BTreeSet};

use oraclefuzz::calls::protocol::ITERATOR_STEPS;

use super::api::Api;
use super::call::{Call, LARGEST_TUPLE, Origin};
use super::rustdoc::Inner;
use super::scope::{Scope, iteration};
use super::ty::Ty;

/// A call takes this many items from an iterator, which may be endless.
const MOST_ITEMS: usize = 100;
/// A value is huge if a function with one of these names gives more than the number beside it.
const HUGE: [(&str, u64); 3] = [("len", 100_000), ("bits", 10_000), ("bit_len", 10_000)];
/// A type has at most this many observers.
const MOST_OBSERVERS: usize = 16;
/// The types of these modules of std print only what is public.
const OPEN_MODULES: [&str; 7] =
    ["time::Duration", "cmp::", "net::", "num::", "path::", "ffi::", "ops::"];

/// One entry of a harness.
#[derive(Clone, Debug)]
pub struct Line {
    /// The macro that makes the entry.
    pub role: &'static str,
    pub title: String,
    pub parameters: Vec<(String, Ty)>,
    pub body: String,
    /// The type of the result, if the entry is a call.
    pub output: Ty,
}

impl Line {
    pub fn text(&self) -> String {
        format!("{}!(\"{}\", |{}),", self.role, self.title, self.code())
    }

    /// Returns the part of the line that the compiler judges: its closure, after the first bar.
    pub fn code(&self) -> String {
        let parameters =
            self.parameters.iter().map(|(name, ty)| format!("{name}: {}", ty.as_parameter()));
        format!("{}| {}", Vec::from_iter(parameters).join(", "), self.body)
    }

    /// Returns the types that the harness must declare for this line.
    pub fn types(&self, api: &Api) -> BTreeSet<Ty> {
        fn add(api: &Api, ty: &Ty, types: &mut BTreeSet<Ty>) {
            if !ty.is_built_in() && !api.is_unsized(ty)
                || matches!(ty, Ty::Reference(_, inner) if api.is_unsized(inner))
            {
                types.insert(ty.clone());
            } else {
                ty.members().iter().for_each(|member| add(api, member, types));
            }
        }
        let mut types = BTreeSet::new();
        self.parameters
            .iter()
            .map(|it| &it.1)
            .chain([&self.output])
            .for_each(|ty| add(api, ty, &mut types));
        types
    }
}

/// Returns the alternatives for the line that declares a type.
pub fn declarations(api: &Api, ty: &Ty) -> Vec<String> {
    let open = is_open(api, ty, 0).then(|| format!("open! {{ {ty} }}"));
    open.into_iter().chain([format!("opaque! {{ {ty} }}")]).collect()
}

/// Returns whether a type's `Debug` text shows nothing private.
pub fn is_open(api: &Api, ty: &Ty, depth: usize) -> bool {
    let Some((definition, mut scope)) = api.definition(ty).zip(Scope::of_type(api, ty)) else {
        let is_of_std = |path: &str| {
            OPEN_MODULES
                .iter()
                .any(|it| path.strip_prefix("std::").is_some_and(|path| path.starts_with(it)))
        };
        return ty.obstacle().is_none()
            && (ty.is_built_in() || ty.path().is_some_and(is_of_std))
            && ty.members().iter().all(|it| is_open(api, it, depth));
    };
    // A `Debug` that is written by hand shows what its author has chosen to.
    if depth > 0 && api.implements_by_hand(ty, "Debug") {
        return true;
    }
    let all_fields = match &definition.inner {
        Inner::Struct { kind, .. } => vec![kind],
        Inner::Enum { variants, has_stripped_variants: false, .. } => api
            .items(variants)
            .filter_map(
                |it| if let Inner::Variant { kind } = &it.inner { Some(kind) } else { None },
            )
            .collect(),
        _ => return false,
    };
    let mut are_open = |fields| {
        let (fields, are_all) = api.fields(fields);
        // A type that holds itself is as open as the rest of it.
        are_all
            && fields
                .iter()
                .all(|(_, field)| depth > 2 || is_open(api, &scope.resolve(field), depth + 1))
    };
    api.implements(ty, "Debug") && all_fields.into_iter().all(&mut are_open)
}

/// Returns whether a harness can take a result of this type as it is.
fn can_be_shown(api: &Api, ty: &Ty) -> bool {
    match ty {
        Ty::Tuple(members) if members.len() > LARGEST_TUPLE => false,
        Ty::Reference(_, inner) if api.is_unsized(inner) => ty.obstacle().is_none(),
        _ if ty.obstacle().is_some() || api.is_unsized(ty) => false,
        _ if ty.is_built_in() => ty.members().iter().all(|it| can_be_shown(api, it)),
        _ => {
            api.is_own(ty)
                || is_open(api, ty, 0)
                || !ty.path().is_some_and(|it| it.starts_with("std::"))
        }
    }
}

/// Returns the code that takes the value out of an `Option` or a `Result`, and gives up the entry if there is none.
pub fn unwrapped<'t>(code: &str, ty: &'t Ty) -> (String, &'t Ty) {
    match (ty.success(), ty.path()) {
        (Some(inner), Some("Result")) => (format!("{code}.ok()?"), inner),
        (Some(inner), _) => (format!("{code}?"), inner),
        (None, _) => (code.to_owned(), ty),
    }
}

/// Returns the ways in which an entry can give a call's result, each with a word for the entry's name. Every way has
/// alternatives, the best first.
fn results(api: &Api, call: &Call, compares: bool) -> Vec<(&'static str, Vec<(String, Ty)>)> {
    let (code, ty) = (call.plain_code(), &call.output);
    if call.is_unchecked && !compares {
        return vec![("", vec![(format!("drop({code})"), Ty::UNIT)])];
    }
    let as_option = ty.success().map(|inner| {
        (code.clone() + if ty.path() == Some("Result") { ".ok()" } else { "" }, inner)
    });
    let whole = [
        Some((code.clone(), ty.clone())),
        as_option
            .as_ref()
            .map(|(code, inner)| (code.clone(), Ty::named("Option", [(*inner).clone()]))),
        as_option.as_ref().map(|(code, _)| (format!("{code}.is_some()"), Ty::primitive("bool"))),
        Some((format!("drop({code})"), Ty::UNIT)),
    ];
    let mut whole = Vec::from_iter(whole.into_iter().flatten().filter(|it| {
        call.origin == Origin::Data && it.1 == *ty && ty.obstacle().is_none()
            || can_be_shown(api, &it.1)
    }));
    whole.dedup();
    let (iterator, iterator_type) = unwrapped(&code, ty);
    // No observer looks at all the items of a list, so those with private fields are compared as they print.
    let printed = |item: &Ty| {
        let item = item.without_references();
        let code = format!(
            "{iterator}.into_iter().take({MOST_ITEMS}).map(|it| it.to_string()).collect::<Vec<_>>()"
        );
        (compares && !is_open(api, item, 0) && api.implements(item, "Display"))
            .then(|| (" printed", vec![(code, Ty::named("Vec", [Ty::text()]))]))
    };
    let Some((item, is_double_ended)) =
        iteration(api, iterator_type).filter(|_| call.origin != Origin::Data)
    else {
        let printed = iterator_type.owned().arguments_of("Vec").and_then(|it| printed(it.first()?));
        return [("", whole)].into_iter().chain(printed).collect();
    };
    let printed = printed(&item);
    let listed = Some(Ty::named("Vec", [item])).filter(|it| can_be_shown(api, it));
    let collected = listed
        .iter()
        .map(|ty| (format!("{iterator}.take({MOST_ITEMS}).collect::<Vec<_>>()"), ty.clone()));
    let counted = (format!("{iterator}.take({MOST_ITEMS}).count()"), Ty::primitive("usize"));
    let mut ways = vec![("", collected.chain([counted]).chain(whole.clone()).collect())];
    // A harness that checks has a law for the two ends instead.
    let walked = listed
        .filter(|_| compares && is_double_ended)
        .map(|ty| (format!("laws::walk({iterator}, {ITERATOR_STEPS})"), ty));
    ways.extend(walked.map(|it| (" from both ends", vec![it])));
    ways.extend(printed);
    whole.retain(|it| it.1.all().iter().any(|it| api.is_own(it)));
    ways.push((" kept", whole));
    ways
}

/// Returns the line that tells a huge value, if the `call` gives a value's size.
pub fn guard(api: &Api, call: &Call) -> Option<Line> {
    let (_, most) = HUGE.iter().find(|it| it.0 == call.name())?;
    let is_of_one =
        matches!(&call.parameters[..], [(_, Ty::Reference(false, ty))] if api.is_own(ty));
    (is_of_one
        && (call.output.is("usize") || call.output.is("u64"))
        && !api.implements(&call.parameters[0].1.owned(), "Copy"))
    .then(|| Line {
        role: "huge",
        title: format!("{} is huge", call.title()),
        parameters: call.parameters.clone(),
        body: format!("{} as u64 > {most}", call.plain_code()),
        output: Ty::UNIT,
    })
}

/// Makes the lines for calls, and picks the observers among them.
pub struct Writer<'a> {
    pub api: &'a Api,
    /// Whether the harness is for comparing versions.
    pub compares: bool,
    /// The number of observers that each type has so far.
    pub observers: BTreeMap<Ty, usize>,
}

impl Writer<'_> {
    /// Returns the entries for a call. Each has alternatives, the best first.
    pub fn lines(&self, call: &Call) -> Vec<Vec<Line>> {
        let role = match (call.may_panic, call.output.success()) {
            (true, _) => "may_panic",
            (false, Some(_)) => "fallible",
            (false, None) => "call",
        };
        let line = |word: &str, (body, output): (String, Ty)| {
            let steps = body
                .contains(ITERATOR_STEPS)
                .then(|| (ITERATOR_STEPS.to_owned(), Ty::slice_of("i32")));
            Line {
                role,
                title: call.title() + word,
                parameters: call.parameters.iter().cloned().chain(steps).collect(),
                body,
                output,
            }
        };
        let ways = results(self.api, call, self.compares).into_iter();
        ways.map(|(word, alternatives)| alternatives.into_iter().map(|it| line(word, it)).collect())
            .collect()
    }

    /// Makes `line` an observer if it shows something of one of the crate's types, and that type has room for another.
    pub fn promote(&mut self, line: &mut Line, call: &Call) {
        let [(_, Ty::Reference(false, observed))] = &line.parameters[..] else { return };
        let shows = line.output.all().iter().any(|it| {
            matches!(it, Ty::Primitive(_))
                || it.path().is_some() && it.success().is_none() && is_open(self.api, it, 0)
        });
        if shows
            && !call.tells_of_storage()
            && !call.may_panic
            && self.api.is_own(observed)
            && !is_open(self.api, observed, 0)
        {
            let count = self.observers.entry((**observed).clone()).or_default();
            *count += 1;
            if *count <= MOST_OBSERVERS {
                line.role = "observer";
            }
        }
    }
}
