//! Guesses the laws of algebra from types alone. Most of these guesses are wrong, and fail so often that they are dropped.

use super::operand::{Form, Operand};
use super::writer::Laws;
use crate::generate::call::Call;
use crate::generate::ty::Ty;

/// An operation with one of these words in its name has two sides that differ.
const ONE_SIDED: &str = "sub div rem mod cmp pow shl shr new from with difference contains starts ends subset superset lt le gt ge since until log set then";
/// A second parameter with one of these names is taken for a peer of the first. So is one like `s2` or `text_b`.
const PEERS: &str = "other rhs right that second y o n v";
/// These operations associate even if the others of their type round.
const ASSOCIATIVE: [&str; 9] =
    ["bitand", "bitor", "bitxor", "union", "intersection", "gcd", "lcm", "min", "max"];
/// An operation with one of these words in its name treats the two signs differently, though not on whole numbers.
const DIRECTED: &str = "floor ceil next prev euclid shr round up down mod";
/// An operation with one of these words in its name has no symmetry of sign, or has it in so many cases that it seems to.
const SIGNLESS: &str = "neg add sub abs wrapping saturating bitand bitor bitxor not bits bytes rotate be le pow min max clamp";
/// An operation that takes further arguments is guessed to be idempotent only if it has one of these words in its name.
const SETTLING: &str = "normalize round trunc truncate clamp floor ceil fill wrap simplify dedent";
/// An operation with one of these words in its name often leaves its own result alone, but need not.
const UNSETTLED: &str = "saturating decode unescape unquote case CASE";
/// Larger numbers are not negated, because a result that saturates has no opposite.
const LARGEST_NEGATED: f64 = 1000.0;
/// A test of two values is taken to be symmetric only if it has one of these names.
const SYMMETRIC_TESTS: [&str; 6] =
    ["eq", "intersects", "overlaps", "is_disjoint", "touches", "eq_ignore_case"];

pub fn write(laws: &mut Laws<'_>) {
    let calls = laws.pure.clone();
    for call in Vec::from_iter(calls.iter().filter(|it| laws.can_compare(&it.result()))) {
        let (inputs, result) = (call.inputs(), call.result());
        if matches!(&inputs[..], [a, b] if a == b) {
            on_two(laws, call, &calls);
        }
        let can_repeat = inputs.len() == 1 && !call.has_any(UNSETTLED)
            || call.has_any(SETTLING) && !call.has_any("div");
        if inputs.first() == Some(&result) && can_repeat {
            repeated(laws, call);
        }
        signs(laws, call, &calls);
    }
}

/// Returns the code that compares two results. The last bits of floats may depend on the order of operations.
fn same(left: &Operand, right: &Operand) -> String {
    let cast = if left.ty.is("f64") { " as f32" } else { "" };
    format!("same!({}{cast}, {}{cast})", left.place(), right.place())
}

/// Writes the laws of an operation on two values of one type.
fn on_two(laws: &mut Laws<'_>, call: &Call, calls: &[&Call]) {
    let (arguments, result) = (call.arguments(), call.result());
    let [a, b] = &arguments[..] else { return };
    let op = |a: &Operand, b: &Operand| call.value(&[a.clone(), b.clone()]);
    let is_test = result.is("bool") || result.path() == Some("std::cmp::Ordering");
    // A value that is not equal to itself holds a NaN.
    let may_hold_nan =
        laws.api.is_own(&a.ty) && laws.can_compare(&a.ty) && !laws.api.implements(&a.ty, "Eq");
    let same = |left: &Operand, right: &Operand| match may_hold_nan {
        true => format!(
            "{{ ({0} == {0} && {1} == {1}).then_some(())?; {2} }}",
            a.code,
            b.code,
            same(left, right)
        ),
        false => same(left, right),
    };
    let are_peers = PEERS.split(' ').any(|it| it == b.code) || b.code.ends_with(['2', 'b']);
    if are_peers && !call.has_any(ONE_SIDED) && (!is_test || SYMMETRIC_TESTS.contains(&call.name()))
    {
        laws.guess(call, "is symmetric", &arguments, same(&op(a, b), &op(b, a)));
        let is_measure = !laws.api.is_own(&a.ty) || call.has_any("distance similarity");
        if result.is_scalar() && result != a.ty && !is_test && is_measure {
            laws.likely(
                call,
                "gives one answer for all equal arguments",
                &arguments,
                same(&op(a, a), &op(b, b)),
            );
        }
    }
    let is_exact = laws.api.implements(&result, "BitAnd");
    if result == a.ty
        && (ASSOCIATIVE.contains(&call.name()) || is_exact && ["add", "mul"].contains(&call.name()))
    {
        let c = Operand::argument("third", &result);
        laws.guess(
            call,
            "associates",
            &[a.clone(), b.clone(), c.clone()],
            same(&op(&op(a, b), &c), &op(a, &op(b, &c))),
        );
    }
    let find = |name: &str| {
        calls
            .iter()
            .find(|it| it.name() == name && it.inputs() == call.inputs() && it.result() == result)
    };
    if let ("rem", true, Some(div), Some(mul), Some(add)) =
        (call.name(), is_exact, find("div"), find("mul"), find("add"))
    {
        let product = mul.value(&[div.value(&arguments), b.clone()]);
        laws.guess(call, "is what division leaves", &arguments, add.gives(&[product, op(a, b)], a));
    }
}

/// Writes the laws of applying an operation to its own result. A value that the operation leaves alone would obey both.
fn repeated(laws: &mut Laws<'_>, call: &Call) {
    let arguments = call.arguments();
    let (statement, once) = call.value(&arguments).bound("once");
    let again = [std::slice::from_ref(&once), &arguments[1..]].concat();
    let start =
        format!("{statement} ({} != {}).then_some(())?;", once.place(), arguments[0].place());
    let (words, expected) = match call
        .has_any("neg not reverse rev invert inverse inv recip swap flip transpose complement conj")
    {
        true => ("undoes itself", &arguments[0]),
        false => ("is idempotent", &once),
    };
    laws.guess(call, words, &arguments, format!("{{ {start} {} }}", call.gives(&again, expected)));
}

/// Writes the law that negating the first argument negates the result.
fn signs(laws: &mut Laws<'_>, call: &Call, calls: &[&Call]) -> Option<()> {
    let negated = |value: &Operand| match &value.ty {
        ty if ty.is_float() => {
            Some(Operand::new(format!("(-{})", value.place()), ty, Form::Temporary))
        }
        Ty::Primitive(name) if name.starts_with('i') => Some(Operand::new(
            format!("({}).checked_neg()?", value.place()),
            &value.ty,
            Form::Temporary,
        )),
        ty => Some(
            calls
                .iter()
                .find(|it| it.name() == "neg" && it.inputs() == [ty.clone()])?
                .value(std::slice::from_ref(value)),
        ),
    };
    let is_operator =
        call.detail.contains(" for ") && call.inputs().windows(2).any(|it| it[0] != it[1]);
    let arguments = Some(call.arguments())
        .filter(|_| !call.has_any(DIRECTED) && !call.has_any(SIGNLESS) && !is_operator)?;
    let opposite = [&[negated(arguments.first()?)?], &arguments[1..]].concat();
    // A value that is not equal to itself holds a NaN, which has no opposite.
    let (statement, positive) = call.value(&arguments).bound("positive");
    let body = format!(
        "{statement} ({0} == {0}).then_some(())?; {1}",
        positive.place(),
        same(&call.value(&opposite), &negated(&positive)?)
    );
    let body = match &arguments[0] {
        first if first.ty.is_scalar() => format!(
            "{{ (({} as f64).abs() < {LARGEST_NEGATED:?}).then_some(())?; {body} }}",
            first.code
        ),
        _ => format!("{{ {body} }}"),
    };
    laws.guess(call, "keeps the sign's symmetry", &arguments, body);
    Some(())
}
