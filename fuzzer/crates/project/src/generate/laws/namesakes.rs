//! Guesses that a number behaves as a primitive does.

use std::collections::BTreeMap;

use super::numbers::AGREES_EXACTLY;
use super::operand::{Form, Operand};
use super::writer::Laws;
use crate::generate::call::Call;
use crate::generate::ty::Ty;

/// A number is compared with the first of these primitives that it converts from.
const PRIMITIVES: [&str; 6] = ["i128", "i64", "u128", "u64", "i32", "u32"];

pub fn write(laws: &mut Laws<'_>) {
    let (calls, mut conversions) = (laws.pure.clone(), BTreeMap::new());
    for primitive in PRIMITIVES.map(Ty::primitive) {
        for call in calls.iter().filter(|it| {
            it.name() == "from" && it.inputs() == [primitive.clone()] && laws.api.is_own(&it.output)
        }) {
            conversions.entry(call.result()).or_insert((*call, primitive.clone()));
        }
    }
    // A type that only holds numbers among other things, such as a JSON value, does no arithmetic.
    conversions.retain(|ty, _| laws.api.implements(ty, "Add") || laws.api.implements(ty, "Mul"));
    // Exact arithmetic says all that a primitive would.
    let is_judged = |laws: &Laws<'_>, call: &Call| laws.has(&call.title(), AGREES_EXACTLY);
    for call in Vec::from_iter(calls.iter().filter(|it| !is_judged(laws, it))) {
        let inputs = call.inputs();
        let number = inputs.iter().find_map(|it| conversions.get_key_value(it));
        if let Some((ty, (from, primitive))) =
            number.filter(|(ty, _)| inputs.iter().all(|it| it == *ty || it.is_integer()))
        {
            like_a_primitive(laws, call, ty, from, primitive);
        }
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
            return laws.likely(call, &format!("agrees with {primitive}"), &arguments, body);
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
