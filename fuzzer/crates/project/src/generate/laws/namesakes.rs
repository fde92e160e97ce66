//! Guesses that a number behaves as a primitive does, and a collection as its namesake in std.

use std::collections::BTreeMap;

use super::operand::{Form, Laws, Operand};
use crate::generate::call::Call;
use crate::generate::scope::iteration;
use crate::generate::ty::Ty;

/// A number is compared with the first of these primitives that it converts from.
const PRIMITIVES: [&str; 6] = ["i128", "i64", "u128", "u64", "i32", "u32"];
const SHARED_METHODS: &str = "len is_empty clear ";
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
        "push_back push_front pop_back pop_front front back get swap truncate insert remove rotate_left rotate_right swap_remove_back swap_remove_front range drain",
    ),
    (
        "Vec",
        "push",
        "push pop insert remove swap_remove truncate resize dedup extend_from_slice drain get",
    ),
    (
        "std::collections::BTreeSet",
        "contains",
        "insert remove contains take replace pop_first pop_last",
    ),
];

pub fn write(laws: &mut Laws<'_>) {
    let (calls, mut conversions) = (laws.pure(), BTreeMap::new());
    for primitive in PRIMITIVES.map(Ty::primitive) {
        for call in calls.iter().filter(|it| {
            it.name() == "from" && it.inputs() == [primitive.clone()] && laws.api.is_own(&it.output)
        }) {
            conversions.entry(call.result()).or_insert((*call, primitive.clone()));
        }
    }
    // A type that only holds numbers among other things, such as a JSON value, does no arithmetic.
    conversions.retain(|ty, _| laws.api.implements(ty, "Add") || laws.api.implements(ty, "Mul"));
    for call in &calls {
        let inputs = call.inputs();
        let number = inputs.iter().find_map(|it| conversions.get_key_value(it));
        if let Some((ty, (from, primitive))) =
            number.filter(|(ty, _)| inputs.iter().all(|it| it == *ty || it.is_integer()))
        {
            like_a_primitive(laws, call, ty, from, primitive);
        }
    }
    for call in calls.iter().filter(|it| it.name() == "iter" && it.parameters.len() == 1) {
        like_a_collection(laws, call);
    }
}

/// Writes the law for a `call` on the number type `ty`, whose values are made by `from` out of a `primitive`.
fn like_a_primitive(laws: &mut Laws<'_>, call: &Call, ty: &Ty, from: &Call, primitive: &Ty) {
    let (mut arguments, mut operands) = (call.arguments(), Vec::new());
    for argument in &mut arguments {
        let is_converted = argument.ty == *ty;
        if is_converted {
            *argument = Operand::argument(&argument.code, primitive);
        }
        operands.push(if is_converted {
            from.value(std::slice::from_ref(argument))
        } else {
            argument.clone()
        });
    }
    let as_type = |at: usize, wanted: &Ty| match arguments.get(at) {
        Some(it) if it.ty != *wanted => format!("{wanted}::try_from({}).ok()?", it.code),
        it => it.map(|it| it.code.clone()).unwrap_or_default(),
    };
    let (a, b, count, result) = (
        as_type(0, primitive),
        as_type(1, primitive),
        as_type(1, &Ty::primitive("u32")),
        call.result(),
    );
    let name = call.words().join("_");
    let stem = ["checked_", "wrapping_", "saturating_"]
        .iter()
        .find_map(|it| name.strip_prefix(it))
        .unwrap_or(&name);
    let converts = [format!("to_{result}"), "from".into(), "try_from".into(), "try_into".into()]
        .contains(&name);
    let expected = match (stem, arguments.len(), result == *ty) {
        ("add" | "sub" | "mul" | "div" | "rem" | "div_euclid" | "rem_euclid", 2, true) => {
            format!("{a}.checked_{stem}({b})?")
        }
        ("pow" | "shr", 2, true) => format!("{a}.checked_{stem}({count})?"),
        ("neg" | "abs", 1, true) => format!("{a}.checked_{stem}()?"),
        ("bitand" | "bitor" | "bitxor", 2, true) => format!(
            "{a} {} {b}",
            if stem == "bitand" {
                '&'
            } else if stem == "bitor" {
                '|'
            } else {
                '^'
            }
        ),
        ("signum", 1, true) | ("to_string" | "is_positive" | "is_negative", 1, false) => {
            format!("{a}.{stem}()")
        }
        ("cmp" | "eq", 2, false) => format!("{a}.{stem}(&{b})"),
        (_, 1, false) if converts && result.is_float() => {
            format!("Some({a} as {result}).filter(|it| it.is_finite())?")
        }
        (_, 1, false) if converts && result.is_integer() && call.is_fallible() => {
            let body = format!("same!({}, {result}::try_from({a}).ok())", call.optional(&operands));
            return laws.guess(call, &format!("agrees with {primitive}"), &arguments, body);
        }
        _ => return,
    };
    let expected =
        Operand::new(expected, if result == *ty { primitive } else { &result }, Form::Temporary);
    let (statement, expected) =
        if result == *ty { from.value(&[expected]) } else { expected }.bound("expected");
    laws.guess(
        call,
        &format!("agrees with {primitive}"),
        &arguments,
        format!("{{ {statement} {} }}", call.gives(&operands, &expected)),
    );
}

/// Writes a law for each method that a collection shares with one of std's. The law copies the collection's items into a
/// model, calls the method on both, and compares the answers and the items.
fn like_a_collection(laws: &mut Laws<'_>, iter: &Call) -> Option<()> {
    let (ty, (item, _)) = (iter.inputs().remove(0), iteration(laws.api, &iter.output)?);
    let is_method =
        |it: &&Call| it.template.starts_with("$0;.") && it.inputs().first() == Some(&ty);
    let methods = Vec::from_iter(laws.calls.iter().copied().filter(is_method));
    let (model, _, names) = COLLECTIONS
        .iter()
        .find(|(_, telling, _)| methods.iter().any(|it| it.name() == *telling))?;
    let is_map = model.ends_with("Map");
    let own = match item {
        Ty::Tuple(_) if is_map => ".map(|(key, value)| (key.clone(), value.clone()))",
        Ty::Reference(..) => ".cloned()",
        _ => "",
    };
    let items = format!(
        "this.iter().take(1000){own}.collect::<{model}<{}>>()",
        if is_map { "_, _" } else { "_" }
    );
    for call in methods
        .iter()
        .filter(|it| [SHARED_METHODS, names].concat().split(' ').any(|name| name == it.name()))
    {
        let mut arguments = call.arguments();
        arguments[0] = Operand::new("this", &ty, Form::Variable);
        let answer = |receiver: &str| {
            let code = call
                .on(&[&[Operand::new(receiver, &ty, Form::Variable)], &arguments[1..]].concat());
            if iteration(laws.api, &call.output).is_some() {
                format!("{code}.collect::<Vec<_>>()")
            } else {
                code
            }
        };
        // A collection that can be full may refuse a call, and may answer where std's does not.
        let [ours, theirs] = match (&call.output, call.output.path()) {
            (Ty::Tuple(none), _) if none.is_empty() => {
                ["this", "model"].map(|it| format!("drop({})", answer(it)))
            }
            (_, Some("Result")) => {
                [format!("drop({}.ok()?)", answer("this")), format!("drop({})", answer("model"))]
            }
            _ => ["this", "model"].map(|it| format!("format!(\"{{:?}}\", {})", answer(it))),
        };
        let body = format!(
            "{{ let mut model = {items}; (model.len() < 999).then_some(())?; let (ours, theirs) = ({ours}, {theirs}); same!((ours, {items}), (theirs, model)) }}"
        );
        laws.guess(call, &format!("agrees with {}", model.rsplit("::").next()?), &arguments, body);
    }
    Some(())
}
