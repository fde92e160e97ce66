//! Guesses that what a collection says of its items agrees with a list of them.

use super::listing::{Listing, owned_items};
use super::operand::{Form, Operand};
use super::writer::{GUESS, LIKELY, Laws};
use crate::generate::call::Call;
use crate::generate::ty::Ty;

/// The functions that give one item, each with the method of `Iterator` that picks it.
const PICKERS: [(&str, &str); 4] = [
    ("first front", "next"),
    ("last back", "last"),
    ("min peek_min pop_min get_min minimum", "min"),
    ("max peek_max pop_max get_max maximum", "max"),
];

pub fn write(laws: &mut Laws<'_>) {
    for listing in Listing::all(laws) {
        let this = Operand::argument("this", &listing.ty);
        finds(laws, &listing, &this);
        rebuilds(laws, &listing, &this);
        for call in laws.methods(&listing.ty) {
            picks(laws, &listing, call);
            asks(laws, &listing, call);
        }
        if let Some(eq) = laws.find("eq", &[listing.ty.clone(), listing.ty.clone()]) {
            let arguments = eq.arguments();
            let [left, right] = [0, 1].map(|at| texts(&listing.items(laws, &arguments[at])));
            let body =
                format!("{{ {}.then_some(())?; same!({left}, {right}) }}", eq.on(&arguments));
            laws.likely(eq, "holds only for the same items", &arguments, body);
        }
    }
    for call in laws.pure.clone() {
        ranges(laws, call);
    }
}

/// Returns the code of the set of the `Debug` texts of some `items`, which need no order of their own.
fn texts(items: &str) -> String {
    format!("std::collections::BTreeSet::from_iter({items}.iter().map(|it| format!(\"{{it:?}}\")))")
}

/// Returns the operands for the parts of the variable `item`: a key and a value, or the item alone.
fn parts(item: &Ty) -> Vec<Operand> {
    match item {
        Ty::Tuple(members) => members
            .iter()
            .enumerate()
            .map(|(at, ty)| Operand::new(format!("item.{at}"), ty, Form::Variable))
            .collect(),
        _ => vec![Operand::new("item", item, Form::Variable)],
    }
}

/// Writes the law that a lookup finds every item.
fn finds(laws: &mut Laws<'_>, listing: &Listing<'_>, this: &Operand) -> Option<()> {
    let key = parts(&listing.item).into_iter().next()?;
    let lookup = laws.find("contains_key contains get", &[listing.ty.clone(), key.ty.clone()])?;
    let code = lookup.on(&[this.clone(), key.clone()]);
    let is_missing = match lookup.output.is("bool") {
        true => format!("!{code}"),
        false => Some(format!("{code}.is_none()"))
            .filter(|_| key.ty != listing.item && !key.ty.is("usize"))?,
    };
    let body =
        format!("same!({}.into_iter().find(|item| {is_missing}), None)", listing.items(laws, this));
    laws.likely(lookup, "finds each item", std::slice::from_ref(this), body);
    Some(())
}

/// Writes the law that adding the items to an empty collection gives the same items. It fails if the collection has not merged
/// or dropped what it should have.
fn rebuilds(laws: &mut Laws<'_>, listing: &Listing<'_>, this: &Operand) -> Option<()> {
    let parts = parts(&listing.item);
    let is_empty = |it: &&&Call| {
        it.has_name("new default") && it.parameters.is_empty() && it.output == listing.ty
    };
    let adds = |it: &&Call| {
        it.name() == "insert"
            && !it.is_pure()
            && it.inputs()[1..].iter().eq(parts.iter().map(|it| &it.ty))
    };
    let (empty, insert) =
        (laws.pure.iter().find(is_empty)?, laws.methods(&listing.ty).into_iter().find(adds)?);
    let rebuilt = Operand::new("rebuilt", &listing.ty, Form::Variable);
    let (items, addition) =
        (listing.items(laws, this), insert.on(&[std::slice::from_ref(&rebuilt), &parts].concat()));
    let body = format!(
        "{{ let mut rebuilt = {}; for item in {items} {{ {addition}; }} same!({}, {}) }}",
        empty.on(&[]),
        texts(&listing.items(laws, &rebuilt)),
        texts(&items)
    );
    laws.likely(insert, "rebuilds a collection from its items", std::slice::from_ref(this), body);
    Some(())
}

/// Writes the law for a `call` that gives the first, the last, the least or the greatest item. Pairs are ranked by their last member.
fn picks(laws: &mut Laws<'_>, listing: &Listing<'_>, call: &Call) -> Option<()> {
    let is_top = listing.ty.is_ranked() && call.has_name("peek pop");
    let method = if is_top { "max" } else { PICKERS.iter().find(|it| call.has_name(it.0))?.1 };
    let given =
        call.output.arguments_of("Option").filter(|_| call.parameters.len() == 1)?.first()?;
    let member = match given {
        Ty::Tuple(members) if ["min", "max"].contains(&method) => {
            Some(format!(".{}", members.len().checked_sub(1)?))
                .filter(|_| listing.ty.is_ranked())?
        }
        Ty::Tuple(_) => String::new(),
        _ => Some(String::new()).filter(|_| given.owned() == listing.item)?,
    };
    let this = [changeable(call, Operand::argument("this", &listing.ty))];
    let text = "map(|it| format!(\"{:?}\", it";
    let body = format!(
        "{{ let listed = {}; same!({}.{text}{member})), listed.iter().map(|it| &(*it){member}).{method}().{text}))) }}",
        listing.items(laws, &this[0]),
        call.on(&this)
    );
    // A heap may as well have its least item on top.
    let words =
        format!("gives the {} of {}", method.replace("next", "first"), listing.lister.brief());
    laws.add(if is_top { GUESS } else { LIKELY }, &call.title(), &words, &this, body);
    Some(())
}

/// Returns the `receiver` in the form that a `call` needs.
fn changeable(call: &Call, receiver: Operand) -> Operand {
    if call.parameters[0].1.is_mutable_reference() {
        Operand { form: Form::Variable, ..receiver }
    } else {
        receiver
    }
}

/// Writes the law that a question leaves the items as they are, though it takes `&mut self`.
fn asks(laws: &mut Laws<'_>, listing: &Listing<'_>, call: &Call) {
    if call.has_any("contains peek is has len") && call.parameters[0].1.is_mutable_reference() {
        let mut arguments = call.arguments();
        arguments[0].form = Form::Variable;
        let items = listing.items(laws, &arguments[0]);
        let body =
            format!("{{ let listed = {items}; {}; same!({items}, listed) }}", call.on(&arguments));
        laws.likely(call, "changes nothing", &arguments, body);
    }
}

/// Writes the law that none of the ranges which a `call` lists ends before it starts, unless one that it is given does.
fn ranges(laws: &mut Laws<'_>, call: &Call) -> Option<()> {
    let is_backward = |code: &str, ty: &Ty| match ty.path()? {
        "std::ops::Range" => Some(format!("{code}.start > {code}.end")),
        "std::ops::RangeInclusive" => Some(format!("{code}.start() > {code}.end()")),
        _ => None,
    };
    let arguments = call.arguments();
    let (items, item) = owned_items(laws, &call.on(&arguments), &call.output)?;
    let tests = arguments.iter().filter_map(|it| is_backward(&it.code, &it.ty));
    let guards = String::from_iter(tests.map(|it| format!("(!({it})).then_some(())?; ")));
    let body = format!(
        "{{ {guards}same!({items}.into_iter().find(|it| {}), None) }}",
        is_backward("it", &item)?
    );
    laws.guess(call, "gives no backward range", &arguments, body);
    Some(())
}
