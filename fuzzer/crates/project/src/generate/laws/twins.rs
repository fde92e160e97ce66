//! Guesses which functions are forms of one operation, such as `add`, `checked_add` and `add_assign`.

use std::collections::BTreeMap;

use super::adapted::as_pure;
use super::writer::{GUESS, LIKELY, Laws};
use crate::generate::call::Call;

/// The words that name a form of an operation which always gives the same result.
const FORMS: &str = "const ref fast slow try checked strict overflowing into to as owned assign mut inplace make opt buf";
/// The words that name a form which gives the same result as a checked form, if that succeeds.
const PARTIAL_FORMS: &str = "wrapping saturating";
/// Each operation has at most this many laws.
const MOST_TWINS: usize = 5;

pub fn write(laws: &mut Laws<'_>) {
    let mut groups: BTreeMap<_, Vec<Call>> = BTreeMap::new();
    let is_adapted = |it: &&Call| !laws.calls.iter().any(|call| std::ptr::eq(*call, *it));
    let calls = laws.calls.iter().copied().chain(laws.pure.iter().copied().filter(is_adapted));
    for call in
        calls.filter_map(as_pure).filter(|it| !it.parameters.is_empty() && it.name() != "fmt")
    {
        let stem = call.stem(&format!("{FORMS} {PARTIAL_FORMS}")).replace("_in_place", "");
        let is_of_a_type = call.inputs().iter().any(|it| laws.api.is_own(it));
        // The same method of two types that implement one trait is two operations.
        let module = call
            .function
            .rsplit_once("::")
            .filter(|_| !is_of_a_type)
            .map(|it| format!("{} {}", it.0, call.detail));
        groups.entry((module, stem, call.inputs(), call.result())).or_default().push(call);
    }
    for ((_, _, inputs, result), mut group) in groups {
        group.sort_by_key(|it| (!it.is_fallible(), it.has_any(PARTIAL_FORMS)));
        let (reference, mut others) = (group.remove(0), group);
        others.retain(|it| {
            !reference.has_any(PARTIAL_FORMS)
                && (reference.is_fallible() || !it.has_any(PARTIAL_FORMS))
        });
        others.sort_by_key(|it| it.name() == reference.name());
        // An operator with a primitive on one side has many forms, which a macro has usually written.
        let most = if inputs.len() == 2 && inputs[0] != inputs[1] { 2 } else { MOST_TWINS };
        let arguments = reference.arguments();
        for other in others.iter().take(if laws.can_compare(&result) { most } else { 0 }) {
            let body = if other.is_fallible() && !other.has_any(PARTIAL_FORMS) {
                format!("same!({}, {})", other.optional(&arguments), reference.optional(&arguments))
            } else {
                let (statement, expected) = reference.value(&arguments).bound("expected");
                format!("{{ {statement} {} }}", other.gives(&arguments, &expected))
            };
            // A form that is called fast may trade precision for speed.
            let role =
                if other.has_any("fast") || reference.has_any("fast") { GUESS } else { LIKELY };
            laws.add(
                role,
                &other.title(),
                &format!("agrees with {}", reference.brief()),
                &arguments,
                body,
            );
        }
    }
}
