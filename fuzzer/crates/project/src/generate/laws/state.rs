//! Guesses what a value's observers say after it is made or changed, and that they agree with each other.

use super::operand::Form;
use super::writer::Laws;
use crate::generate::call::Call;
use crate::generate::lines::unwrapped;
use crate::generate::scope::iteration;
use crate::generate::ty::Ty;

/// An iterator with this many items is not counted, because it may be endless.
const MOST_COUNTED: usize = 5000;

pub fn write(laws: &mut Laws<'_>) {
    let observers = Vec::from_iter(
        laws.pure
            .iter()
            .copied()
            .filter(|it| it.inputs().first().is_some_and(|it| laws.api.is_own(it))),
    );
    let find = |names: &[&str], inputs: &[Ty]| {
        observers.iter().copied().find(|it| names.contains(&it.name()) && it.inputs() == inputs)
    };
    for call in laws.calls.clone() {
        let (inputs, name) = (call.inputs(), call.name());
        let getter = |field: &str, owner: &Ty, ty: &Ty| {
            find(&[field, &format!("get_{field}")], std::slice::from_ref(owner))
                .filter(|it| it.result() == *ty)
        };
        let field = ["set_", "with_", "replace_"].iter().find_map(|it| name.strip_prefix(it));
        if let (Some(field), [owner, ty]) = (field, &inputs[..]) {
            getter(field, owner, ty).inspect(|getter| _ = read_back(laws, call, getter, 1));
        } else if call.is_pure() && !inputs.contains(&call.result()) {
            for (at, (parameter, ty)) in
                call.parameters.iter().enumerate().filter(|it| it.1.1.is_scalar())
            {
                getter(parameter, &call.result(), &ty.owned())
                    .inspect(|getter| _ = read_back(laws, call, getter, at));
            }
        }
        gives_back(laws, call);
        if let (Some(is_there), [_, _, ..]) =
            (["remove", "insert"].iter().position(|it| *it == name), &inputs[..])
            && let Some(contains) = find(&["contains", "contains_key"], &inputs[..2])
            && find(&["get"], &[inputs[0].clone(), Ty::primitive("usize")]).is_none()
        {
            let mut arguments = call.arguments();
            arguments[0].form = Form::Variable;
            let (change, answer) = (call.on(&arguments), contains.value(&arguments[..2]).place());
            let change =
                if call.output.path() == Some("Result") { change + ".ok()?" } else { change };
            let body = format!("{{ {change}; same!({answer}, {}) }}", is_there == 1);
            laws.guess(call, &format!("is seen by {}", contains.brief()), &arguments, body);
        }
    }
    for call in &observers {
        let (inputs, arguments) = (call.inputs(), call.arguments());
        let listed = match call.name() {
            "len" => Some("iter"),
            name => name
                .strip_suffix("_count")
                .or(name.strip_suffix("_len"))
                .or(name.strip_prefix("len_"))
                .or(name.strip_prefix("count_")),
        };
        let lists = |it: &&Call| iteration(laws.api, &it.output).is_some();
        if let Some(list) = listed
            .and_then(|name| find(&[name], &inputs))
            .filter(lists)
            .filter(|_| call.result().is_integer() && !laws.repeats_keys(&inputs[0]))
        {
            let (items, count) = (list.on(&arguments), call.value(&arguments).place());
            let body = format!(
                "{{ let counted = {items}.take({MOST_COUNTED}).count(); (counted < {MOST_COUNTED}).then_some(())?; same!({count} as usize, counted) }}"
            );
            laws.likely(call, &format!("counts {}", list.brief()), &arguments, body);
        }
        if let Some(len) = find(&["len"], &inputs).filter(|_| call.name() == "is_empty") {
            let body = format!(
                "same!({}, {} == 0)",
                call.value(&arguments).place(),
                len.value(&arguments).place()
            );
            laws.likely(call, &format!("agrees with {}", len.brief()), &arguments, body);
        }
    }
}

/// Writes the law that `getter` gives the argument number `at` of a call that makes or changes a value.
fn read_back(laws: &mut Laws<'_>, call: &Call, getter: &Call, at: usize) -> Option<()> {
    let mut arguments = Some(call.arguments()).filter(|_| laws.can_compare(&getter.result()))?;
    let (statement, made) = if call.is_pure() {
        call.value(&arguments).bound("made")
    } else {
        arguments[0].form = Form::Variable;
        (format!("{};", unwrapped(&call.on(&arguments), &call.output).0), arguments[0].clone())
    };
    let made = Some(made).filter(|it| getter.inputs() == [it.ty.clone()])?;
    let body = format!("{{ {statement} {} }}", getter.gives(&[made], &arguments[at]));
    laws.guess(call, &format!("is read back by {}", getter.brief()), &arguments, body);
    Some(())
}

/// Writes the law that an `insert` which lends a value lends the one that it was given.
fn gives_back(laws: &mut Laws<'_>, call: &Call) -> Option<()> {
    let (mut arguments, lent) =
        (laws.arguments(call), call.output.success().unwrap_or(&call.output));
    let [_, value] = &arguments[..] else { return None };
    let value = Some(value.clone()).filter(|it| {
        call.has_name("insert push") && lent.is_mutable_reference() && it.ty == lent.owned()
    })?;
    if call.parameters[0].1.is_mutable_reference() {
        arguments[0].form = Form::Variable;
    }
    let body = format!("same!({}, {})", call.value(&arguments).place(), value.place());
    laws.likely(call, "lends the value that it was given", &arguments, body);
    Some(())
}
