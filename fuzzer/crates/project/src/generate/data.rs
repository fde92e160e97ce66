//! Makes the calls that are no functions of the crate: variants, fields, constants, formatting, and the values of other crates.

use super::api::{Api, identifier};
use super::call::{Call, LARGEST_TUPLE, Origin};
use super::lines::is_open;
use super::rustdoc::{Fields, Inner};
use super::scope::Scope;
use super::ty::{Ty, briefly};

/// An enum with more variants than this gets calls for only the first ones.
const MOST_VARIANTS: usize = 40;

/// Returns a call with these `parameters`, or `None` if one of them cannot be made. `code` is given the code of each.
fn call(
    function: &str,
    output: Ty,
    parameters: &[(&str, Ty)],
    code: impl FnOnce(&[String]) -> String,
) -> Option<Call> {
    let mut call = Call::new(function, Origin::Data, output);
    let arguments =
        parameters.iter().map(|(name, ty)| call.take(name, ty).ok()).collect::<Option<Vec<_>>>()?;
    Some(Call { template: code(&arguments), ..call })
}

/// Returns the calls that build one of the crate's types from its public parts, and those that read and set its public fields.
pub fn of_type(api: &Api, ty: &Ty) -> Vec<Call> {
    let (Some(definition), Some(mut scope), Some(path)) =
        (api.definition(ty), Scope::of_type(api, ty), ty.path())
    else {
        return Vec::new();
    };
    let mut typed = |fields| {
        let (fields, are_all) = api.fields(fields);
        (Vec::from_iter(fields.into_iter().map(|(name, ty)| (name, scope.resolve(ty)))), are_all)
    };
    let build = |function: &str, start: String, shape: &Fields, fields: &[(&str, Ty)]| {
        call(function, ty.clone(), fields, |values| match shape {
            Fields::Unit(_) => start,
            Fields::Tuple(_) => format!("{start}({})", values.join(", ")),
            Fields::Named { .. } => {
                let pairs = fields
                    .iter()
                    .zip(values)
                    .map(|((name, _), value)| format!("{}: {value}", identifier(name)));
                format!("{start} {{ {} }}", Vec::from_iter(pairs).join(", "))
            }
        })
    };
    let mut calls = Vec::new();
    match &definition.inner {
        Inner::Struct { kind, .. } => {
            let (fields, are_all) = typed(kind);
            calls.extend(
                build(path, ty.as_prefix(), kind, &fields)
                    .filter(|_| are_all && !definition.has("non_exhaustive")),
            );
            for (name, field) in fields {
                let (function, name) = (format!("{path}::{name}"), identifier(name));
                let read = call(
                    &function,
                    field.clone().shared(),
                    &[("this", ty.clone().shared())],
                    |it| format!("&{}.{name}", it[0]),
                );
                calls.extend(read.map(|call| Call { detail: "(field)".into(), ..call }));
                // Setting a field may break what the other fields rely on, unless all are public anyway.
                let parameters =
                    [("this", Ty::Reference(true, ty.clone().into())), ("value", field)];
                let set = call(&function, Ty::UNIT, &parameters, |it| {
                    format!("{}.{name} = {}", it[0], it[1])
                });
                calls.extend(
                    set.filter(|_| are_all && definition.has("non_exhaustive"))
                        .map(|call| Call { detail: "(field, set)".into(), ..call }),
                );
            }
        }
        Inner::Enum { variants, .. } => {
            for variant in
                api.items(variants).take(MOST_VARIANTS).filter(|it| !it.has("non_exhaustive"))
            {
                let Inner::Variant { kind } = &variant.inner else { continue };
                let ((fields, are_all), name) = (typed(kind), identifier(variant.name()));
                calls.extend(
                    build(
                        &format!("{path}::{name}"),
                        ty.as_prefix().replacen(path, &format!("{path}::{name}"), 1),
                        kind,
                        &fields,
                    )
                    .filter(|_| are_all),
                );
                let variant = format!("{path}::{name}");
                calls.extend(payload(&variant, ty, &fields).filter(|_| !is_open(api, ty, 0)));
            }
        }
        _ => {}
    }
    if ty.members().iter().any(|it| *it != Ty::Lifetime) {
        calls.iter_mut().for_each(|call| call.detail += &briefly(&format!("(for {ty})")));
    }
    calls
}

/// Returns the call that reads the `fields` of one `variant` of the enum `ty`.
fn payload(variant: &str, ty: &Ty, fields: &[(&str, Ty)]) -> Option<Call> {
    let fields = fields.get(..fields.len().min(LARGEST_TUPLE)).filter(|it| !it.is_empty())?;
    let pattern = String::from_iter(
        fields.iter().enumerate().map(|(at, it)| format!("{}: field_{at}, ", identifier(it.0))),
    );
    let values = String::from_iter((0..fields.len()).map(|at| format!("field_{at},")));
    let output =
        Ty::named("Option", [Ty::Tuple(fields.iter().map(|it| it.1.clone().shared()).collect())]);
    let read = call(variant, output, &[("this", ty.clone().shared())], |it| {
        format!(
            "(match {} {{ {variant} {{ {pattern}.. }} => Some(({values})), _ => None }})",
            it[0]
        )
    })?;
    Some(Call { detail: "(fields)".into(), ..read })
}

/// Returns the call that gives a constant or a static, if that is of one of the crate's own types.
pub fn constant(api: &Api, path: &str, code: &str, ty: Ty, is_static: bool) -> Option<Call> {
    let is_own = api.is_own(ty.without_references());
    let (ty, mark) =
        if is_static && !matches!(ty, Ty::Reference(..)) { (ty.shared(), "&") } else { (ty, "") };
    call(path, ty, &[], |_| format!("{mark}{code}")).filter(|_| is_own)
}

/// Returns the calls of a formatting trait of `owner`, which has this `letter` in a format string.
pub fn formatting(prefix: &str, owner: &Ty, letter: &str) -> Vec<Call> {
    let (this, size) = (("this", owner.clone().shared()), Ty::primitive("u8"));
    let (function, detail) =
        (format!("{prefix}::fmt"), |how: &str| briefly(&format!("(as {{:{how}}} for {owner})")));
    let plain = call(&function, Ty::text(), std::slice::from_ref(&this), |it| match letter {
        "" => format!("{}.to_string()", it[0]),
        _ => format!("format!(\"{{:{letter}}}\", {})", it[0]),
    });
    let padded =
        call(&function, Ty::text(), &[this, ("width", size.clone()), ("precision", size)], |it| {
            format!(
                "format!(\"{{:+1$.2${letter}}}\", {}, usize::from({}), usize::from({}))",
                it[0], it[1], it[2]
            )
        });
    let calls = [(plain, detail(letter)), (padded, detail(&format!("+w.p{letter}")))];
    calls
        .into_iter()
        .filter_map(|(call, detail)| Some(Call { detail, origin: Origin::TraitImpl, ..call? }))
        .collect()
}

/// Returns the calls that make a value of another crate's type. For a type that is not known here, the compiler picks among
/// the usual traits.
pub fn of_foreign(ty: &Ty) -> Vec<Call> {
    let Some(path) = ty.path().filter(|_| !ty.is_built_in()) else { return Vec::new() };
    let (primitive, text) = (Ty::primitive, || Ty::primitive("str").shared());
    let list = |members: &[Ty]| {
        Ty::named(
            "Vec",
            [if let [only] = members { only.clone() } else { Ty::Tuple(members.to_vec()) }],
        )
    };
    let array = |item, len: &str| Ty::Array(primitive(item).into(), len.into());
    // In each recipe, `@` stands for the type.
    let recipes: Vec<(&str, Vec<Ty>)> = match (
        path.strip_prefix("std::").unwrap_or_default(),
        ty.members(),
    ) {
        ("time::Duration", _) => {
            vec![("@::new($0;, $1; % 1_000_000_000)", vec![primitive("u64"), primitive("u32")])]
        }
        ("time::SystemTime", _) => {
            let sum =
                "@::UNIX_EPOCH.checked_add(std::time::Duration::new($0;, $1; % 1_000_000_000))?";
            vec![(sum, vec![primitive("u64"), primitive("u32")])]
        }
        ("cmp::Ordering", _) => vec![("$0;.cmp(&0)", vec![primitive("i8")])],
        ("net::Ipv4Addr", _) => vec![("@::from($0;)", vec![primitive("u32")])],
        ("net::Ipv6Addr", _) => vec![("@::from($0;)", vec![array("u16", "8")])],
        ("net::IpAddr", _) => vec![
            ("@::from($0;)", vec![array("u8", "4")]),
            ("@::from($0;)", vec![array("u16", "8")]),
        ],
        ("vec::IntoIter", [item]) => {
            vec![("$0;.into_iter()", vec![list(std::slice::from_ref(item))])]
        }
        (
            "io::Cursor" | "sync::Arc" | "rc::Rc" | "cell::Cell" | "cell::RefCell" | "sync::Mutex",
            [inner],
        ) => vec![("@::new($0;)", vec![inner.clone()])],
        ("ops::RangeFrom", [start]) => vec![("$0;.clone()..", vec![start.clone()])],
        ("ops::RangeTo", [end]) => vec![("..$0;", vec![end.clone()])],
        ("ops::RangeToInclusive", [end]) => vec![("..=$0;", vec![end.clone()])],
        ("num::NonZero", [number]) => vec![("@::new($0;)?", vec![number.clone()])],
        (name, _) if name.starts_with("num::NonZero") => {
            vec![("@::new($0;)?", vec![primitive(&name["num::NonZero".len()..].to_lowercase())])]
        }
        ("path::Path" | "ffi::OsStr", _) => {
            return Vec::from_iter(call(path, ty.clone().shared(), &[("text", text())], |it| {
                format!("{path}::new({})", it[0])
            }));
        }
        (name, members) if name.starts_with("collections::") && !members.is_empty() => {
            vec![(
                "@::from_iter($0;)",
                vec![list(
                    &members[..members.len().min(if name.ends_with("Map") { 2 } else { 1 })],
                )],
            )]
        }
        _ => vec![
            ("<#>::default()", vec![]),
            ("$0;.parse::<#>().ok()?", vec![text()]),
            ("<#>::from($0;)", vec![primitive("i64")]),
        ],
    };
    let make = |(number, (code, types)): (usize, (&str, Vec<Ty>))| {
        let parameters = Vec::from_iter(types.into_iter().map(|ty| ("value", ty)));
        let code = code.replace('@', &ty.as_prefix()).replace('#', &ty.in_expression());
        let made = call(path, ty.clone(), &parameters, |_| code)
            .filter(|it| it.parameters.len() == parameters.len())?;
        Some(Call { detail: briefly(&format!("(way {} to make {ty})", number + 1)), ..made })
    };
    recipes.into_iter().enumerate().filter_map(make).collect()
}
