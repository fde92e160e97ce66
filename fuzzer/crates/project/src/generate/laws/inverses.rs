//! Guesses which functions undo each other.

use std::collections::BTreeSet;

use super::operand::{Form, Operand};
use super::writer::{GUESS, LIKELY, Laws};
use crate::generate::call::Call;
use crate::generate::ty::Ty;

/// The words that say in which direction a function converts. Each word of a pair is undone by the other.
const OPPOSITES: [[&str; 2]; 13] = [
    ["encode", "decode"],
    ["escape", "unescape"],
    ["compress", "decompress"],
    ["deflate", "inflate"],
    ["serialize", "deserialize"],
    ["pack", "unpack"],
    ["quote", "unquote"],
    ["quote", "split"],
    ["join", "split"],
    ["format", "parse"],
    ["encrypt", "decrypt"],
    ["write", "read"],
    ["to", "from"],
];
/// These words say nothing about what a function converts to or from.
const FILLERS: [&str; 14] = [
    "to", "as", "into", "from", "try", "checked", "new", "parse", "str", "string", "bytes",
    "slice", "vec", "build",
];
/// Each operation on two values is undone by the next one in its pair.
const OPERATIONS: [[&str; 2]; 3] =
    [["add", "sub"], ["sub", "add"], ["rotate_left", "rotate_right"]];
/// A conversion with one of these words in its name should lose nothing.
const LOSSLESS: &str = "encode escape compress deflate serialize pack encrypt";
/// A function with one of the first words tells how two values differ, and one with one of the second words applies that.
const CHANGES: [&str; 2] = ["diff patch delta until since", "apply patch add"];

pub fn write(laws: &mut Laws<'_>) {
    let of_codecs = Vec::from_iter(laws.pure.iter().filter_map(|it| with_codec_last(laws, it)));
    let mut calls = Vec::from_iter(
        laws.pure.iter().copied().chain(&of_codecs).filter(|it| !it.parameters.is_empty()),
    );
    calls.sort_by_key(|it| !it.has_name("fmt from_str"));
    let (calls, mut seen) = (
        Vec::from_iter(calls.into_iter().map(|it| (it, it.inputs(), it.result()))),
        BTreeSet::new(),
    );
    for (there, inputs, result) in &calls {
        let may_be_undone = matches!(result, Ty::Tuple(_)) || there.has_any(CHANGES[0]);
        for (back, taken, start) in &calls {
            let is_opposite = can_stand_for(start, &inputs[0])
                && can_stand_for(result, &taken[0])
                && taken[1..] == inputs[1..];
            // A type often has several ways to print and to parse, which would all fail for one cause.
            let is_new = |seen: &mut BTreeSet<_>| {
                !laws.api.is_own(start)
                    || seen.insert((start, &taken[..], topic(there, result, start)))
            };
            if is_opposite && undoes(laws, back, there) && is_new(&mut seen) {
                round_trip(laws, there, back);
                settles(laws, there, back);
            } else if may_be_undone && *start == inputs[0] && laws.can_compare(start) {
                from_parts(laws, there, back);
                applies(laws, there, back);
            }
        }
    }
}

/// Returns the words of a call's name that tell what form it converts to or from, such as `be` in `to_be_bytes`.
fn topic(call: &Call, one: &Ty, other: &Ty) -> String {
    let types = [one.to_string(), other.to_string()];
    let is_telling = |word: &&str| {
        !FILLERS.contains(word)
            && !OPPOSITES.as_flattened().contains(word)
            && !types.iter().any(|it| it == word)
    };
    Vec::from_iter(call.words().into_iter().filter(is_telling)).join("_").replace("float", "")
}

/// For a method such as `codec.encode(bytes)`, returns the same call with the value that it converts as the first parameter.
fn with_codec_last(laws: &Laws<'_>, call: &Call) -> Option<Call> {
    let [codec, value] = &call.parameters[..] else { return None };
    let converts = call
        .words()
        .iter()
        .any(|word| !FILLERS.contains(word) && OPPOSITES.as_flattened().contains(word));
    let swapped = Call {
        parameters: vec![value.clone(), codec.clone()],
        template: call.template.replace("$0;", "$2;").replace("$1;", "$0;").replace("$2;", "$1;"),
        ..call.clone()
    };
    Some(swapped).filter(|_| converts && !value.1.is_scalar() && laws.api.is_own(&codec.1.owned()))
}

/// Returns whether a result of type `given` can be an argument of type `wanted`. An encoder often gives text to a decoder of bytes.
fn can_stand_for(given: &Ty, wanted: &Ty) -> bool {
    given == wanted || (given, wanted) == (&Ty::text(), &Ty::bytes())
}

/// Returns `value` as one of the type `wanted`, which it can stand for.
fn as_type(value: Operand, wanted: &Ty) -> Operand {
    if value.ty == *wanted {
        value
    } else {
        Operand::new(value.owned() + ".into_bytes()", wanted, Form::Temporary)
    }
}

/// Returns whether `back` may undo `there`. Their types fit already.
fn undoes(laws: &Laws<'_>, back: &Call, there: &Call) -> bool {
    let (start, middle) = (back.result(), there.result());
    // The text of an error or of an iterator is no form of its value.
    if ["Error", "Iterator"].iter().any(|it| laws.api.implements(&start, it)) {
        return false;
    }
    let rest = |call: &Call| topic(call, &start, &middle);
    let has = |call: &Call, word: &str| call.words().contains(&word);
    let are_opposite =
        |one: &Call, other: &Call| OPPOSITES.iter().any(|[a, b]| has(one, a) && has(other, b));
    if OPERATIONS.iter().any(|[a, b]| (rest(there).as_str(), rest(back).as_str()) == (a, b)) {
        // A number that has fractions rounds its sums, and so does a value that holds floats.
        let may_round = start.is_float()
            || laws.api.is_own(&start) && !laws.api.implements(&start, "Eq")
            || laws.api.implements(&start, "Mul") && !laws.api.implements(&start, "BitAnd");
        return there.is_fallible() == back.is_fallible() && !may_round;
    }
    if rest(there) != rest(back) || there.function == back.function && start == middle {
        return false;
    }
    let is_plain = |ty: &Ty| !ty.all().iter().any(|it| laws.api.is_own(it));
    match (is_plain(&start), is_plain(&middle)) {
        // Text need not be canonical, so only a decoder of bytes, and no parser, is expected to be undone.
        (true, true) => {
            are_opposite(there, back)
                || has(there, "decode") && has(back, "encode") && middle == Ty::bytes()
        }
        // A value may lose something in a number, but a number that is accepted should come back.
        (true, false) => start.is_integer() || start.is_float() && there.is_fallible(),
        (false, true) => {
            !middle.is_scalar()
                && back
                    .words()
                    .iter()
                    .any(|it| ["from", "parse", "decode", "new", "deserialize"].contains(it))
        }
        (false, false) => start != middle && !there.is_fallible() && back.is_fallible(),
    }
}

fn round_trip(laws: &mut Laws<'_>, there: &Call, back: &Call) -> Option<()> {
    let mut arguments = Some(there.arguments()).filter(|_| laws.can_compare(&back.result()))?;
    // If `back` gives text, then only text can come back.
    arguments[0] = Operand::argument(&arguments[0].code, &back.result());
    let with_first =
        |first: Operand| Vec::from_iter([first].into_iter().chain(arguments[1..].iter().cloned()));
    let converted = there.value(&with_first(as_type(arguments[0].clone(), &there.inputs()[0])));
    let (statement, converted) = as_type(converted, &back.inputs()[0]).bound("converted");
    let operands = with_first(converted);
    let body = format!("{{ {statement} {} }}", back.gives(&operands, &arguments[0]));
    let is_printed =
        laws.api.is_own(&back.result()) && [Ty::text(), Ty::bytes()].contains(&there.result());
    let role = if is_printed || there.has_any(LOSSLESS) { LIKELY } else { GUESS };
    laws.add(role, &there.title(), &format!("is undone by {}", back.brief()), &arguments, body);
    Some(())
}

/// Writes the law that a parsed value looks the same after it is printed and parsed again. It is for a type whose `==` is
/// missing, or may not compare all that its functions show.
fn settles(laws: &mut Laws<'_>, print: &Call, parse: &Call) -> Option<()> {
    let (ty, arguments) = (parse.result(), parse.arguments());
    let is_derived = laws.can_compare(&ty) && !laws.api.implements_by_hand(&ty, "PartialEq");
    let [source] = Some(&arguments[..]).filter(|_| laws.api.is_own(&ty) && !is_derived)? else {
        return None;
    };
    [Ty::text(), Ty::bytes()].contains(&source.ty).then_some(())?;
    let (first, once) = parse.value(&arguments).bound("once");
    let (second, printed) =
        as_type(print.value(std::slice::from_ref(&once)), &source.ty).bound("printed");
    let has_only_debug = laws.api.implements(&ty, "Debug") && !laws.api.implements(&ty, "Display");
    let look = if has_only_debug { "format!(\"{once:?}\")".to_owned() } else { laws.look(&once)? };
    let twice = parse.optional(&[printed]);
    let body = format!("{{ {first} {second} same!({twice}.map(|once| {look}), Some({look})) }}");
    laws.likely(parse, &format!("gives the same again after {}", print.brief()), &arguments, body);
    Some(())
}

/// Writes the law for a call that gives a tuple, if `back` takes its members.
fn from_parts(laws: &mut Laws<'_>, there: &Call, back: &Call) -> Option<()> {
    let (Ty::Tuple(members), start) = (there.result(), back.result()) else { return None };
    let parts = Vec::from_iter(
        members
            .iter()
            .enumerate()
            .map(|(at, ty)| Operand::new(format!("parts.{at}"), ty, Form::Variable)),
    );
    let fits = members == back.inputs() && there.parameters.len() == 1 && laws.api.is_own(&start);
    (fits && back.has_any("from") && topic(there, &start, &start) == topic(back, &start, &start))
        .then_some(())?;
    let arguments = there.arguments();
    let body = format!(
        "{{ let parts = {}; {} }}",
        there.value(&arguments).code,
        back.gives(&parts, &arguments[0])
    );
    laws.likely(there, &format!("is undone by {}", back.brief()), &arguments, body);
    Some(())
}

/// Writes the law for a call that tells how two values differ, if `apply` makes one value from the other and that difference.
fn applies(laws: &mut Laws<'_>, differ: &Call, apply: &Call) -> Option<()> {
    let (ty, change, arguments) = (apply.result(), differ.result(), differ.arguments());
    let fits = differ.inputs() == [ty.clone(), ty.clone()]
        && change != ty
        && apply.inputs() == [ty, change];
    (fits
        && differ.has_any(CHANGES[0])
        && apply.has_any(CHANGES[1])
        && !apply.has_any("wrapping saturating"))
    .then_some(())?;
    let (from, to) = if differ.has_any("since") { (1, 0) } else { (0, 1) };
    let (statement, change) = differ.value(&arguments).bound("change");
    let body = format!(
        "{{ {statement} {} }}",
        apply.gives(&[arguments[from].clone(), change], &arguments[to])
    );
    laws.guess(differ, &format!("is applied by {}", apply.brief()), &arguments, body);
    Some(())
}
