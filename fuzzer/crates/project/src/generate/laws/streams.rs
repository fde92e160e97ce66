//! Guesses that it does not matter how the bytes that a call reads or is fed are cut into chunks.

use super::operand::{Form, Operand};
use super::writer::Laws;
use crate::generate::call::Call;
use crate::generate::scope::iteration;
use crate::generate::ty::Ty;

/// A method with one of these names feeds bytes to a writer or a hasher.
const FEEDERS: &str = "write update input consume feed write_slice";
/// A method with one of these names gives what has come of the bytes. The earlier names are preferred.
const FINISHERS: &str = "finish finalize digest checksum compute into_inner result hash sum";

pub fn write(laws: &mut Laws<'_>) {
    for call in laws.calls.clone() {
        reads(laws, call);
        is_fed(laws, call);
    }
}

/// Writes the law for a function that takes a reader.
fn reads(laws: &mut Laws<'_>, call: &Call) -> Option<()> {
    let cursor = Ty::reader();
    let at = call
        .parameters
        .iter()
        .position(|it| it.1.owned() == cursor && (call.is_pure() || it.1.is_mutable_reference()))?;
    // The reader's type is left to the compiler, since the law has a reader of its own.
    let call = &Call { template: call.template.replace(&cursor.to_string(), "_"), ..call.clone() };
    let (mut arguments, mut operands) = (call.arguments(), call.arguments());
    operands[at] = Operand::new("chunks", &cursor, Form::Temporary);
    arguments.splice(
        at..=at,
        ["all_bytes", "chunk_sizes"].map(|name| Operand::argument(name, &Ty::bytes())),
    );
    let result = call.result();
    let (law, code) = match iteration(laws.api, &result) {
        // An encoder may end a block wherever its input pauses.
        _ if call.function.contains("Encoder") => return None,
        _ if laws.api.implements(&result, "Read") => ("reader", call.optional(&operands)),
        Some((item, _)) if laws.can_compare(&item.success().unwrap_or(&item).owned()) => {
            let items = if item.path() == Some("Result") { ".map(Result::ok)" } else { "" };
            (
                "parser",
                format!(
                    "Some({}{items}.take(100).collect::<Vec<_>>())",
                    call.value(&operands).code
                ),
            )
        }
        _ if laws.can_compare(&result) && !result.all().contains(&&cursor) => {
            ("parser", call.optional(&operands))
        }
        _ => return None,
    };
    let body = format!("laws::{law}(all_bytes, chunk_sizes, |mut chunks| {code})");
    laws.likely(call, "reads chunks as it reads the whole", &arguments, body);
    Some(())
}

/// Writes the law for a method that feeds bytes to a value.
fn is_fed(laws: &mut Laws<'_>, feed: &Call) -> Option<()> {
    let [(_, Ty::Reference(true, ty)), (_, bytes)] = &feed.parameters[..] else { return None };
    (feed.has_name(FEEDERS) && bytes.owned() == Ty::bytes()).then_some(())?;
    let (ty, methods) = (&**ty, laws.methods(ty));
    let finishes = |it: &&&Call| it.parameters.len() == 1 && laws.can_compare(&it.result());
    let finish = FINISHERS
        .split(' ')
        .find_map(|name| methods.iter().filter(finishes).find(|it| it.name() == name))?;
    let new = laws
        .pure
        .iter()
        .filter(|it| it.result() == *ty && !it.inputs().contains(ty))
        .min_by_key(|it| it.name() != "new")?;
    let mut arguments = new.arguments();
    let made = new.value(&arguments).code;
    let fed = |name: &str, part: &str| match feed.output.path() {
        Some("Result") => format!("std::io::Write::write_all(&mut {name}, {part}).ok()?;"),
        _ => {
            feed.on(&[Operand::new(name, ty, Form::Variable), Operand::argument(part, bytes)]) + ";"
        }
    };
    let [parted, whole] =
        ["parted", "whole"].map(|name| finish.optional(&[Operand::new(name, ty, Form::Temporary)]));
    let feeding =
        [fed("parted", "head"), fed("parted", "tail"), fed("whole", "all_bytes")].join(" ");
    let body = format!(
        "{{ let (mut parted, mut whole) = ({made}, {made}); let (head, tail) = all_bytes.split_at(usize::from(cut) % (all_bytes.len() + 1)); {feeding} same!({parted}, {whole}) }}"
    );
    arguments.extend([
        Operand::argument("all_bytes", bytes),
        Operand::argument("cut", &Ty::primitive("u16")),
    ]);
    laws.guess(feed, "takes chunks as it takes the whole", &arguments, body);
    Some(())
}
