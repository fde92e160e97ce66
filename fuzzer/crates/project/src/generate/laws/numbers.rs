//! Guesses that a number type which prints its digits does exact arithmetic, and that functions of floats act as std's do.

use std::collections::BTreeSet;

use super::operand::{Form, Operand};
use super::writer::{GUESS, LIKELY, Laws};
use crate::generate::call::Call;
use crate::generate::ty::Ty;

pub const AGREES_EXACTLY: &str = "agrees with exact arithmetic";
/// The names of each operation, and the law of its result `$r` on the exact operands `$0`, `$1` and `$2`.
const OPERATIONS: [(&str, &str); 21] = [
    ("add", "rounds($r, $0 + $1)"),
    ("sub", "rounds($r, $0 - $1)"),
    ("mul", "rounds($r, $0 * $1)"),
    ("div", "rounds($r, ($0 / $1)?)"),
    ("div_floor", "rounds($r, ($0 / $1)?.floor())"),
    ("div_ceil", "rounds($r, -(-$0 / $1)?.floor())"),
    ("rem", "rounds($r, ($0 % $1)?)"),
    ("mod_floor", "rounds($r, $0.modulo($1)?)"),
    ("rem_euclid", "rounds($r, $0.modulo($1.abs())?)"),
    ("mul_add", "rounds($r, $0 * $1 + $2)"),
    ("pow powi powu", "rounds($r, $0.pow($1)?)"),
    ("modpow pow_mod mod_pow", "rounds($r, $0.pow($1)?.modulo($2)?)"),
    ("neg", "rounds($r, -$0)"),
    ("abs unsigned_abs", "rounds($r, $0.abs())"),
    ("trunc", "rounds($r, $0.trunc())"),
    ("floor", "rounds($r, $0.floor())"),
    ("ceil", "rounds($r, -(-$0).floor())"),
    ("normalize normalized reduced", "rounds($r, $0)"),
    ("sqrt isqrt", "root($r, $0, 2)"),
    ("cbrt", "root($r, $0, 3)"),
    ("from_str parse", "nearest($r, $0)"),
];
/// The names of each question about numbers, and its answer.
const QUESTIONS: [(&str, &str); 7] = [
    ("is_integer", "$0.is_whole()"),
    ("is_zero", "$0 == laws::exact(0)?"),
    ("is_one", "$0 == laws::exact(1)?"),
    ("is_even", "($0 / laws::exact(2)?)?.is_whole()"),
    ("is_multiple_of", "($0 / $1)?.is_whole()"),
    ("eq", "$0 == $1"),
    ("cmp", "$0.partial_cmp(&$1)?"),
];
/// A type with one of these in its path or its docs is a number in a ring of its own.
const WRAPPING: [&str; 7] =
    ["::Mod", "modulo", "modular", "::Wrapping", "::Saturating", "finite field", "residue"];
/// The methods of `f64` that a free function may be named for, each with its other names.
const OF_FLOATS: &str = "sin cos tan asin acos atan atan2 sinh cosh tanh exp exp2 exp_m1=expm1 ln=log ln_1p=log1p log2 log10 \
    sqrt cbrt hypot powf=pow floor ceil trunc round abs=fabs";

pub fn write(laws: &mut Laws<'_>) {
    let numbers = BTreeSet::from_iter(
        laws.pure.iter().map(|it| it.result()).filter(|it| prints_its_digits(laws, it)),
    );
    for call in laws.pure.clone() {
        let (inputs, result) = (call.inputs(), call.result());
        let is_operand = |ty: &Ty| numbers.contains(ty) || ty.is_integer() || *ty == Ty::text();
        if inputs.iter().all(is_operand)
            && inputs.iter().chain([&result]).any(|it| numbers.contains(it))
        {
            exactly(laws, call, numbers.contains(&result));
        } else if result.is_float() && inputs.iter().all(|it| *it == result) {
            like_a_float(laws, call);
        }
    }
    for call in laws.calls.clone() {
        with_a_precision(laws, call);
    }
}

/// Returns whether a type is a number that prints. One whose name or docs say that it wraps around is none.
fn is_number(laws: &Laws<'_>, ty: &Ty) -> bool {
    let summary = laws.api.definition(ty).and_then(|it| it.docs.as_deref()?.split("\n\n").next());
    let words =
        format!("{} {}", ty.path().unwrap_or_default(), summary.unwrap_or_default().to_lowercase());
    ["Display", "Add", "Mul"].iter().all(|it| laws.api.implements(ty, it))
        && !WRAPPING.iter().any(|it| words.contains(it))
}

/// Returns whether a type is a number that prints in full. One that is stored as a binary fraction prints rounded.
fn prints_its_digits(laws: &Laws<'_>, ty: &Ty) -> bool {
    is_number(laws, ty)
        && !ty.all().iter().any(|it| it.is_float())
        && !laws.methods(ty).iter().any(|it| it.has_name("is_nan to_bits"))
}

/// Writes the law that a `call` agrees with exact arithmetic, if its name is known.
fn exactly(laws: &mut Laws<'_>, call: &Call, gives_a_number: bool) -> Option<()> {
    let (arguments, stem, result) = (call.arguments(), call.stem("checked try"), call.result());
    let formula = |table: &[(&str, &'static str)]| {
        Some(table.iter().find(|it| it.0.split(' ').any(|name| name == stem))?.1)
    };
    let converts = |direction: &str, ty: &Ty| {
        arguments.len() == 1
            && ["from", "into", &format!("{direction}_{ty}")].contains(&stem.as_str())
    };
    let ours = call.value(&arguments).place();
    let body = match formula(&OPERATIONS) {
        Some(law) if gives_a_number => format!("laws::{law}"),
        _ if gives_a_number
            && arguments.first()?.ty.is_integer()
            && converts("from", &arguments[0].ty) =>
        {
            "laws::rounds($r, $0)".to_owned()
        }
        // Types differ in how they round a fraction, so only whole numbers are judged.
        _ if result.is_integer() && call.is_fallible() && converts("to", &result) => {
            format!(
                "same!({}, Some($0).filter(|it| it.is_whole())?.to_string().parse::<{result}>().ok())",
                call.optional(&arguments)
            )
        }
        _ if result.is_float() && converts("to", &result) => {
            let body = format!(
                "same!({ours}, {}.to_string().parse::<{result}>().ok().filter(|it| it.is_finite())?)",
                arguments[0].code
            );
            laws.guess(call, "gives the float nearest to its digits", &arguments, body);
            return Some(());
        }
        _ => format!("same!($r, {})", formula(&QUESTIONS)?),
    };
    // Parsing shows whether a value has printed all of its digits. Without that, the law is less sure.
    let can_parse = |ty: &Ty| {
        laws.api.implements(ty, "FromStr")
            && laws.can_compare(ty)
            && !call.has_name("from_str parse")
    };
    let text = |value: &Operand| match can_parse(&value.ty) {
        true => format!("laws::in_full(&{})?", value.place()).replace("(&*", "("),
        false => value.code.clone(),
    };
    let mut body = body.replace("$r", &text(&call.value(&arguments)));
    for (at, argument) in arguments.iter().enumerate() {
        // An overload with more operands than the formula is another operation.
        body.contains(&format!("${at}")).then_some(())?;
        body = body.replace(&format!("${at}"), &format!("laws::exact({})?", text(argument)));
    }
    let is_sure = call
        .inputs()
        .iter()
        .all(|it| !laws.api.is_own(it) || can_parse(it) || laws.api.implements(it, "BitAnd"));
    let body = Some(body).filter(|it| !it.contains('$'))?;
    laws.add(if is_sure { LIKELY } else { GUESS }, &call.title(), AGREES_EXACTLY, &arguments, body);
    Some(())
}

/// Writes the law that a number which is printed with few digits is rounded from what it prints with many.
fn with_a_precision(laws: &mut Laws<'_>, call: &Call) -> Option<()> {
    let letter =
        ["", "e"].into_iter().find(|it| call.template.contains(&format!("{{:+1$.2${it}}}")))?;
    let this = call.arguments().into_iter().next().filter(|it| is_number(laws, &it.ty))?;
    let arguments = [this, Operand::argument("precision", &Ty::primitive("u8"))];
    let body = format!(
        "{{ let full = laws::exact(format!(\"{{this:.150}}\"))?; (full.clone().abs() > laws::exact(\"1e-100\")?).then_some(())?; laws::rounds(format!(\"{{this:.0${letter}}}\", usize::from(precision % 20)), full) }}"
    );
    laws.likely(call, "rounds what it prints in full", &arguments, body);
    Some(())
}

/// Writes the law for a free function of floats that has a namesake among the methods of `f64`.
fn like_a_float(laws: &mut Laws<'_>, call: &Call) -> Option<()> {
    let name = call.name();
    let is_named =
        |names: &&str| names.split('=').any(|it| it == name || Some(it) == name.strip_suffix('f'));
    let method = OF_FLOATS.split_whitespace().find(is_named)?.split('=').next()?;
    let arguments = Some(call.arguments())
        .filter(|it| !it.is_empty() && it.iter().all(|it| it.form == Form::Temporary))?;
    let wide =
        Vec::from_iter(arguments.iter().map(|it| format!("f64::from({})", it.code))).join(", ");
    let (ours, ty) = (call.value(&arguments).place(), call.result());
    let body = format!("laws::near({ours}.into(), (f64::{method}({wide}) as {ty}).into())");
    laws.guess(call, &format!("agrees with f64::{method}"), &arguments, body);
    Some(())
}
