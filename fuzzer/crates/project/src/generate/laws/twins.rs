//! Guesses which functions are forms of one operation, such as `add`, `checked_add` and `add_assign`.

use std::collections::BTreeMap;

use super::operand::Laws;
use crate::generate::call::Call;
use crate::generate::ty::Ty;

/// The words that name a form of an operation which always gives the same result.
const FORMS: [&str; 19] = [
    "const",
    "ref",
    "fast",
    "slow",
    "try",
    "checked",
    "strict",
    "overflowing",
    "into",
    "to",
    "as",
    "owned",
    "assign",
    "mut",
    "in",
    "place",
    "inplace",
    "make",
    "opt",
];
/// The words that name a form which gives the same result as a checked form, if that succeeds.
const PARTIAL_FORMS: [&str; 2] = ["wrapping", "saturating"];
/// Each operation has at most this many laws.
const MOST_TWINS: usize = 5;

pub fn write(laws: &mut Laws<'_>) {
    let mut groups: BTreeMap<_, Vec<Call>> = BTreeMap::new();
    for call in laws
        .calls
        .iter()
        .filter_map(|it| as_pure(it))
        .filter(|it| !it.parameters.is_empty() && it.name() != "fmt")
    {
        let stem = Vec::from_iter(
            call.words()
                .into_iter()
                .filter(|it| !FORMS.contains(it) && !PARTIAL_FORMS.contains(it)),
        )
        .join("_");
        let is_of_a_type = call.inputs().iter().any(|it| laws.api.is_own(it));
        let module =
            call.function.rsplit_once("::").filter(|_| !is_of_a_type).map(|it| it.0.to_owned());
        groups.entry((module, stem, call.inputs(), call.result())).or_default().push(call);
    }
    for ((_, _, inputs, result), mut group) in groups {
        group.sort_by_key(|it| !it.is_fallible());
        let (reference, mut others) = (group.remove(0), group);
        others.retain(|it| {
            reference.is_fallible()
                || [it, &reference]
                    .iter()
                    .all(|it| !it.words().iter().any(|it| PARTIAL_FORMS.contains(it)))
        });
        others.sort_by_key(|it| it.name() == reference.name());
        // An operator with a primitive on one side has many forms, which a macro has usually written.
        let most = if inputs.len() == 2 && inputs[0] != inputs[1] { 2 } else { MOST_TWINS };
        let arguments = reference.arguments();
        for other in others.iter().take(if laws.can_compare(&result) { most } else { 0 }) {
            let body = if other.is_fallible() {
                format!("same!({}, {})", other.optional(&arguments), reference.optional(&arguments))
            } else {
                let (statement, expected) = reference.value(&arguments).bound("expected");
                format!("{{ {statement} {} }}", other.gives(&arguments, &expected))
            };
            laws.guess(other, &format!("agrees with {}", reference.brief()), &arguments, body);
        }
    }
}

/// Returns the call as one that changes nothing, and that gives `None` for an overflow.
fn as_pure(call: &Call) -> Option<Call> {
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
