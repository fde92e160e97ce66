//! Guesses that a collection behaves as its namesake in std does.

use super::adapted::as_pure;
use super::listing::{Listing, owned_items};
use super::operand::{Form, Operand};
use super::writer::{GUESS, LIKELY, Laws};
use crate::generate::call::Call;
use crate::generate::ty::Ty;

const SHARED_METHODS: &str = "len is_empty clear";
/// These methods add items. A collection with a bound or an order of its own may do so in another way.
const ADDING: &str = "insert push push_back push_front resize extend_from_slice replace push_str insert_str replace_range";
/// The collections of std, each with a method that tells it, and with the further methods that are compared.
const COLLECTIONS: [(&str, &str, &str); 4] = [
    (
        "std::collections::BTreeMap",
        "contains_key",
        "insert remove get contains_key remove_entry get_key_value pop_first pop_last first_key_value last_key_value",
    ),
    (
        "std::collections::VecDeque",
        "push_back",
        "push_back push_front pop_back pop_front front back get swap truncate insert remove rotate_left rotate_right swap_remove_back swap_remove_front range drain split_off",
    ),
    (
        "std::collections::BTreeSet",
        "contains",
        "insert remove contains take replace pop_first pop_last",
    ),
    (
        "Vec",
        "push",
        "push pop insert remove swap_remove truncate resize dedup extend_from_slice drain get split_off",
    ),
];
const TEXT_METHODS: &str = "push push_str pop insert insert_str remove truncate replace_range";
/// The operations of `BTreeSet`, each with the names that it goes by.
const SET_OPERATIONS: [(&str, &str); 7] = [
    ("union", "union bitor or"),
    ("intersection", "intersection intersect bitand and"),
    ("difference", "difference sub"),
    ("symmetric_difference", "symmetric_difference bitxor xor"),
    ("is_subset", "is_subset"),
    ("is_superset", "is_superset"),
    ("is_disjoint", "is_disjoint"),
];
/// These words name a form of an operation on sets.
const SET_FORMS: &str = "with assign in place count len size";

pub fn write(laws: &mut Laws<'_>) {
    for listing in Listing::all(laws) {
        let is_set = laws.find("contains", &[listing.ty.clone(), listing.item.clone()]).is_some()
            && laws.find("get", &[listing.ty.clone(), Ty::primitive("usize")]).is_none();
        if is_set {
            for call in Vec::from_iter(laws.methods(&listing.ty).into_iter().filter_map(as_pure)) {
                on_two_sets(laws, &listing, &call);
            }
        }
        let methods = laws.methods(&listing.ty);
        let fits = |(model, telling, _): &&(&str, &str, &str)| {
            methods.iter().any(|it| it.name() == *telling) && (is_set || !model.ends_with("Set"))
        };
        if let Some((model, _, names)) =
            COLLECTIONS.iter().find(fits).filter(|_| !listing.ty.is_ranked())
        {
            let items = listing.items(laws, &Operand::new("this", &listing.ty, Form::Variable));
            like(laws, &listing.ty, (model, names), &format!("{model}::from_iter({items})"));
        }
    }
    for call in laws.calls.clone().into_iter().filter(|it| it.name() == "push_str") {
        if let Some(ty) = call.inputs().first().filter(|it| laws.api.implements(it, "Display")) {
            like(laws, ty, ("String", TEXT_METHODS), "this.to_string()");
        }
    }
}

/// Writes a law for each method of `ty` that its `model` in std has too. The law makes a model by the code `copy`, calls the
/// method on both, and compares the answers and the contents.
fn like(laws: &mut Laws<'_>, ty: &Ty, (model, names): (&str, &str), copy: &str) {
    let is_shared = |it: &&Call| {
        it.template.starts_with("$0;.") && (it.has_name(SHARED_METHODS) || it.has_name(names))
    };
    let has_bound = laws.find("is_full", std::slice::from_ref(ty)).is_some();
    for call in laws.methods(ty).into_iter().filter(is_shared) {
        let mut arguments = call.arguments();
        arguments[0] = Operand::new("this", ty, Form::Variable);
        let code = |receiver: &str| {
            call.on(&[&[Operand::new(receiver, ty, Form::Variable)], &arguments[1..]].concat())
        };
        let answer = |receiver: &str| match owned_items(laws, &code(receiver), &call.output) {
            Some((items, _)) => format!("format!(\"{{:?}}\", {items})"),
            None => format!("format!(\"{{:?}}\", {})", code(receiver)),
        };
        // A collection that can be full may refuse a call, and may answer where std's does not.
        let [ours, theirs] = match call.output.path() {
            Some("Result") => {
                [format!("drop({}.ok()?)", code("this")), format!("drop({})", code("model"))]
            }
            _ if call.output == Ty::UNIT || call.has_name("push push_back push_front") => {
                ["this", "model"].map(|it| format!("drop({})", code(it)))
            }
            _ => ["this", "model"].map(answer),
        };
        let is_adding = call.has_name(ADDING);
        let guard = if is_adding && has_bound { "(!this.is_full()).then_some(())?; " } else { "" };
        let body = format!(
            "{{ {guard}let mut model = {copy}; let (ours, theirs) = ({ours}, {theirs}); same!((ours, {copy}), (theirs, model)) }}"
        );
        let words = format!("agrees with {}", model.rsplit("::").next().unwrap_or(model));
        laws.add(if is_adding { GUESS } else { LIKELY }, &call.title(), &words, &arguments, body);
    }
}

/// Writes the law for a pure `call`, if that is an operation on two sets.
fn on_two_sets(laws: &mut Laws<'_>, listing: &Listing<'_>, call: &Call) -> Option<()> {
    let stem = call.stem(SET_FORMS);
    let (operation, _) =
        SET_OPERATIONS.iter().find(|it| it.1.split(' ').any(|name| name == stem))?;
    let arguments = Some(call.arguments())
        .filter(|_| call.inputs() == [listing.ty.clone(), listing.ty.clone()])?;
    let [left, right] = [0, 1].map(|at| {
        format!("std::collections::BTreeSet::from_iter({})", listing.items(laws, &arguments[at]))
    });
    let (ours, theirs) = (call.value(&arguments), format!("left_set.{operation}(&right_set)"));
    let comparison = match &ours.ty {
        ty if ty.is("bool") => format!("same!({}, {theirs})", ours.code),
        ty if ty.is_integer() => format!("same!({} as usize, {theirs}.count())", ours.code),
        ty => {
            let items = if *ty == listing.ty {
                listing.items(laws, &ours)
            } else {
                owned_items(laws, &ours.code, ty)?.0
            };
            format!(
                "let mut listed = {items}; listed.sort(); same!(listed, Vec::from_iter({theirs}.cloned()))"
            )
        }
    };
    let body = format!("{{ let (left_set, right_set) = ({left}, {right}); {comparison} }}");
    laws.likely(call, "agrees with BTreeSet", &arguments, body);
    Some(())
}
