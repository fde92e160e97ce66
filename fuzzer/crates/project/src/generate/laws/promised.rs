//! Writes the laws that std's traits promise.

use std::collections::BTreeSet;

use oraclefuzz::calls::protocol::ITERATOR_STEPS;

use super::operand::Operand;
use super::writer::{Laws, PROMISED};
use crate::generate::call::{Call, Origin, WITH_STATE};
use crate::generate::lines::{is_open, unwrapped};
use crate::generate::scope::iteration;
use crate::generate::ty::{Ty, briefly};

pub fn write(laws: &mut Laws<'_>) {
    let results = laws
        .calls
        .iter()
        .flat_map(|it| it.parameters.iter().map(|it| &it.1).chain([&it.output]))
        .flat_map(Ty::all);
    let types =
        BTreeSet::from_iter(results.filter(|it| laws.api.is_own(it) && it.obstacle().is_none()));
    for ty in types {
        comparisons(laws, ty);
        // The laws of the functions that make an iterator cover it, unless methods of its own can change it.
        let changes = |it: &&Call| {
            it.origin == Origin::Own
                && it
                    .parameters
                    .first()
                    .is_some_and(|it| it.1 == Ty::Reference(true, ty.clone().into()))
        };
        if laws.api.implements(ty, "Clone") && laws.calls.iter().any(changes) {
            let this = Operand::argument("this", ty);
            iterator(
                laws,
                &about(ty, "next"),
                "iterates alike in every way",
                vec![this.clone()],
                &this.owned(),
                ty,
            );
        }
    }
    for call in laws
        .calls
        .clone()
        .into_iter()
        .filter(|it| it.is_pure() && !it.template.contains(WITH_STATE))
    {
        let (arguments, made) = (call.arguments(), call.output.success().unwrap_or(&call.output));
        // The law makes several iterators, so a call that can fail is tried once first.
        let (code, _) = unwrapped(&call.on(&arguments), &call.output);
        let maker = code.strip_suffix('?').map_or(code.clone(), |it| format!("{it}.unwrap()"));
        iterator(laws, &call.title(), "iterates alike in every way", arguments, &maker, made);
    }
}

/// Returns the start of the name of a law about a trait's `method`.
fn about(ty: &Ty, method: &str) -> String {
    let is_generic = ty.members().iter().any(|it| *it != Ty::Lifetime);
    let detail = if is_generic { briefly(&format!(" (for {ty})")) } else { String::new() };
    format!("{}::{method}{detail}", ty.path().unwrap_or_default())
}

/// Writes the laws of equality, hashes and order. They cannot be broken if their traits are derived over public fields.
fn comparisons(laws: &mut Laws<'_>, ty: &Ty) {
    let [a, b, c] = ["a", "b", "c"].map(|name| Operand::argument(name, ty));
    let api = laws.api;
    let applies = |traits: &[&str]| {
        api.implements(ty, "Debug")
            && traits.iter().all(|it| api.implements(ty, it))
            && (!is_open(api, ty, 0)
                || traits.iter().any(|it| *it != "Eq" && api.implements_by_hand(ty, it)))
    };
    if applies(&["PartialEq", "Eq", "Hash"]) {
        laws.add(
            PROMISED,
            &about(ty, "hash"),
            "agrees with ==",
            &[a.clone(), b.clone()],
            "laws::hash(a, b)".into(),
        );
    }
    if applies(&["PartialEq", "Eq"]) && api.implements_by_hand(ty, "Clone") {
        laws.add(
            PROMISED,
            &about(ty, "clone"),
            "gives an equal value",
            std::slice::from_ref(&a),
            "same!(a.clone(), *a)".into(),
        );
    }
    if applies(&["PartialEq", "PartialOrd", "Ord"]) {
        laws.add(
            PROMISED,
            &about(ty, "cmp"),
            "is an order",
            &[a, b, c],
            "laws::order(a, b, c)".into(),
        );
    } else if applies(&["PartialEq", "PartialOrd"]) {
        laws.add(
            PROMISED,
            &about(ty, "partial_cmp"),
            "is an order",
            &[a, b, c],
            "laws::partial_order(a, b, c)".into(),
        );
    }
}

/// Writes the law for the iterators of type `ty` that the code `maker` gives.
fn iterator(
    laws: &mut Laws<'_>,
    about: &str,
    words: &str,
    mut arguments: Vec<Operand>,
    maker: &str,
    ty: &Ty,
) {
    let is_of_std = ty.path().is_some_and(|it| it.starts_with("std::"));
    if let Some((_, is_double_ended)) = iteration(laws.api, ty).filter(|_| !is_of_std) {
        let (law, step) =
            if is_double_ended { ("double_ended", "i32") } else { ("iterator", "u32") };
        arguments.push(Operand::argument(ITERATOR_STEPS, &Ty::slice_of(step)));
        let first =
            maker.strip_suffix(".unwrap()").map(|it| format!("{it}?; ")).unwrap_or_default();
        let body = format!("{first}laws::{law}(|| {maker}, {ITERATOR_STEPS})");
        laws.add(
            PROMISED,
            about,
            words,
            &arguments,
            if first.is_empty() { body } else { format!("{{ {body} }}") },
        );
    }
}
