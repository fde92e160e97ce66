//! Rewrites a call as one that takes values and gives a value, so that a law can compare it with others.

use crate::generate::api::Api;
use crate::generate::call::Call;
use crate::generate::scope::iteration;
use crate::generate::ty::Ty;

/// Returns the call with bytes in place of a reader, a result in place of a buffer that it fills, and text in place of
/// characters that it gives. Returns `None` if the call has none of these.
pub fn on_plain_values(api: &Api, call: &Call) -> Option<Call> {
    let is_buffer =
        |ty: &Ty| matches!(ty, Ty::Reference(true, it) if [Ty::bytes(), Ty::text()].contains(it));
    let has_no_answer =
        call.result() == Ty::UNIT || call.is_fallible() && call.result().is_integer();
    let buffer = call
        .parameters
        .iter()
        .rposition(|it| is_buffer(&it.1))
        .filter(|_| has_no_answer && call.parameters.len() > 1);
    let (mut plain, mut arguments) = (Call { parameters: Vec::new(), ..call.clone() }, Vec::new());
    for (at, (name, ty)) in call.parameters.iter().enumerate() {
        let place = format!("${};", plain.parameters.len());
        if buffer == Some(at) {
            arguments.push("&mut filled".to_owned());
        } else if ty.owned() == Ty::reader() {
            let mark = if ty.is_mutable_reference() { "&mut " } else { "" };
            arguments.push(format!("{mark}std::io::Cursor::new({place})"));
            plain.parameters.push((name.clone(), Ty::bytes()));
        } else {
            arguments.push(place);
            plain.parameters.push((name.clone(), ty.clone()));
        }
    }
    plain.template = call.code(&arguments);
    if let Some(filled) = buffer.map(|at| call.parameters[at].1.owned()) {
        let start = format!("let mut filled = {}::new(); {}", filled.as_prefix(), plain.template);
        (plain.template, plain.output) = match call.output.path() {
            Some("Result") => (
                format!("({{ {start}.is_ok().then_some(filled) }})"),
                Ty::named("Option", [filled]),
            ),
            _ => (format!("({{ {start}; filled }})"), filled),
        };
    } else if iteration(api, &call.output).is_some_and(|it| it.0.is("char")) {
        plain.template += ".take(10_000).collect::<String>()";
        plain.output = Ty::text();
    }
    Some(plain).filter(|it| it.template != call.template)
}

/// Returns the call as one that changes a copy of its first argument and gives that, or that gives `None` for an overflow. A
/// call that is pure already stays as it is.
pub fn as_pure(call: &Call) -> Option<Call> {
    let mut pure = call.clone();
    match (&call.parameters[..], &call.output) {
        ([(name, Ty::Reference(true, changed)), ..], unit) if *unit == Ty::UNIT => {
            let places = (0..call.parameters.len())
                .map(|at| if at == 0 { "&mut changed".to_owned() } else { format!("${at};") });
            pure.template = format!(
                "({{ let mut changed = $0;; {}; changed }})",
                call.code(&Vec::from_iter(places))
            );
            (pure.parameters[0], pure.output) =
                ((name.clone(), (**changed).clone()), (**changed).clone());
        }
        (_, Ty::Tuple(members)) if call.name().starts_with("overflowing_") => {
            pure.template = format!("Some({}).filter(|it| !it.1).map(|it| it.0)", call.template);
            pure.output = Ty::named("Option", [members.first()?.clone()]);
        }
        _ => {}
    }
    Some(pure).filter(Call::is_pure)
}
