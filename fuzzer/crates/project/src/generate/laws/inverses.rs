//! Guesses which functions undo each other.

use super::operand::{Form, Laws, Operand};
use crate::generate::call::Call;
use crate::generate::ty::Ty;

/// The words that say in which direction a function converts. Each word of a pair is undone by the other.
const OPPOSITES: [[&str; 2]; 12] = [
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
    ["to", "from"],
];
/// These words say nothing about what a function converts to or from.
const FILLERS: [&str; 13] = [
    "to", "as", "into", "from", "try", "checked", "new", "parse", "str", "string", "bytes",
    "slice", "vec",
];
/// Each operation on two values is undone by the next one in its pair.
const OPERATIONS: [[&str; 2]; 3] =
    [["add", "sub"], ["sub", "add"], ["rotate_left", "rotate_right"]];

pub fn write(laws: &mut Laws<'_>) {
    let pure = laws.pure();
    let of_codecs = Vec::from_iter(pure.iter().filter_map(|it| with_codec_last(laws, it)));
    let calls = pure.into_iter().chain(&of_codecs).filter(|it| !it.parameters.is_empty());
    let calls = Vec::from_iter(calls.map(|it| (it, it.inputs(), it.result())));
    for (there, inputs, result) in &calls {
        let opposite = calls.iter().filter(|(_, back, start)| {
            can_stand_for(start, &inputs[0])
                && can_stand_for(result, &back[0])
                && back[1..] == inputs[1..]
        });
        for (back, ..) in opposite.filter(|_| laws.can_compare(&inputs[0])).collect::<Vec<_>>() {
            if undoes(laws, back, there) {
                round_trip(laws, there, back);
            }
        }
    }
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
    let rest = |call: &Call| {
        let types = [start.to_string(), middle.to_string()];
        let is_telling = |word: &&str| {
            !FILLERS.contains(word)
                && !OPPOSITES.as_flattened().contains(word)
                && !types.iter().any(|it| it == word)
        };
        Vec::from_iter(call.words().into_iter().filter(is_telling)).join("_").replace("float", "")
    };
    let has = |call: &Call, word: &str| call.words().contains(&word);
    let are_opposite =
        |one: &Call, other: &Call| OPPOSITES.iter().any(|[a, b]| has(one, a) && has(other, b));
    if OPERATIONS.iter().any(|[a, b]| (rest(there).as_str(), rest(back).as_str()) == (a, b)) {
        return there.is_fallible() == back.is_fallible() && !start.is_float();
    }
    if rest(there) != rest(back) || there.function == back.function && start == middle {
        return false;
    }
    let is_plain = |ty: &Ty| !ty.all().iter().any(|it| laws.api.is_own(it));
    match (is_plain(&start), is_plain(&middle)) {
        // Text need not be canonical, so only a decoder, and no parser, is expected to be undone.
        (true, true) => are_opposite(there, back) || has(there, "decode") && has(back, "encode"),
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

fn round_trip(laws: &mut Laws<'_>, there: &Call, back: &Call) {
    let mut arguments = there.arguments();
    // If `back` gives text, then only text can come back.
    arguments[0] = Operand::argument(&arguments[0].code, &back.result());
    let with_first =
        |first: Operand| Vec::from_iter([first].into_iter().chain(arguments[1..].iter().cloned()));
    let converted = there.value(&with_first(as_type(arguments[0].clone(), &there.inputs()[0])));
    let (statement, converted) = as_type(converted, &back.inputs()[0]).bound("converted");
    let operands = with_first(converted);
    let body = format!("{{ {statement} {} }}", back.gives(&operands, &arguments[0]));
    laws.guess(there, &format!("is undone by {}", back.brief()), &arguments, body);
}
