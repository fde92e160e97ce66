//! Turns one function's signature into a call with concrete types.

use super::{Lister, Place};
use crate::generate::call::{Call, Origin};
use crate::generate::rustdoc::{Argument, Function, ParameterKind, Type};
use crate::generate::scope::Scope;
use crate::generate::ty::{Ty, briefly};

/// A text from the input does not live for ever, so a `&'static str` is one of these.
const STATIC_TEXTS: [&str; 4] = ["", "a", "1", "/a b"];
/// These methods of `std::ops` are written as their operators.
const OPERATORS: [(&str, &str); 9] = [
    ("add", "+"),
    ("sub", "-"),
    ("mul", "*"),
    ("div", "/"),
    ("rem", "%"),
    ("bitand", "&"),
    ("bitxor", "^"),
    ("shl", "<<"),
    ("shr", ">>"),
];

impl<'a> Lister<'a> {
    /// Where `ty` has one of the crate's generic types, fills in its parameters so that it is a known instance.
    pub(super) fn prefer_instances(&self, scope: &mut Scope<'a>, ty: &'a Type) {
        match ty {
            Type::BorrowedRef { r#type, .. } | Type::Slice(r#type) => {
                self.prefer_instances(scope, r#type)
            }
            Type::ResolvedPath(path) => {
                match self.api.paths.get(&path.id).and_then(|it| self.instances.get(it)) {
                    Some(known) => {
                        let fitting = known
                            .iter()
                            .cycle()
                            .skip(scope.attempt)
                            .take(known.len())
                            .find(|it| scope.clone().fits(ty, it));
                        fitting.inspect(|it| _ = scope.fits(ty, it));
                    }
                    None => path.values().for_each(|it| {
                        if let Argument::Type(ty) = it {
                            self.prefer_instances(scope, ty)
                        }
                    }),
                }
            }
            _ => {}
        }
    }

    /// Returns one attempt at a call. The error says why there is none.
    pub(super) fn call(
        &self,
        path: &str,
        function: &'a Function,
        place: &Place<'a>,
        attempt: usize,
    ) -> Result<Call, String> {
        if function.header.is_async {
            return Err("it is async".into());
        } else if matches!(&function.sig.output, Some(Type::Primitive(name)) if name == "never") {
            return Err("it never returns".into());
        }
        let mut scope = place.scope.clone().with(&function.generics);
        scope.attempt = attempt;
        function.sig.inputs.iter().for_each(|(_, ty)| self.prefer_instances(&mut scope, ty));
        let (mut call, mut arguments) = (Call::new(path, place.origin, Ty::UNIT), Vec::new());
        for (name, ty) in &function.sig.inputs {
            let is_static =
                matches!(ty, Type::BorrowedRef { lifetime: Some(it), .. } if it == "'static");
            let (ty, taken) = (scope.resolve(ty), |what| format!("it takes {what}"));
            arguments.push(
                match [Ty::primitive("str").shared(), Ty::slice_of("u8")]
                    .iter()
                    .position(|it| is_static && *it == ty)
                {
                    Some(at) => {
                        let choice = call.take(name, &Ty::primitive("u8")).map_err(taken)?;
                        format!(
                            "{STATIC_TEXTS:?}[usize::from({choice}) % {}]{}",
                            STATIC_TEXTS.len(),
                            ["", ".as_bytes()"][at]
                        )
                    }
                    None => call.take(name, &ty).map_err(taken)?,
                },
            );
        }
        // The arguments give the parameters that have been met by now, and the call must spell out any others.
        let named = function
            .generics
            .values()
            .filter(|it| !matches!(it.kind, ParameterKind::Type { is_synthetic: true, .. }));
        let named = Vec::from_iter(named.map(|it| (scope.is_bound(&it.name), &it.name)));
        function.sig.output.iter().for_each(|ty| self.prefer_instances(&mut scope, ty));
        let types =
            Vec::from_iter(named.iter().map(|(_, name)| scope.parameter(name).in_expression()));
        let generics = if named.iter().all(|it| it.0) {
            String::new()
        } else {
            format!("::<{}>", types.join(", "))
        };
        scope.is_result = true;
        call.output = function.sig.output.as_ref().map_or(Ty::UNIT, |it| scope.resolve(it));

        let (name, bound) = (
            path.rsplit("::").next().unwrap_or_default(),
            place.block.and_then(|it| it.r#trait.as_ref()),
        );
        let has_receiver =
            function.sig.inputs.first().is_some_and(|it| it.0 == "self") && arguments[0] == "$0;";
        let owner = place.block.map(|_| scope.parameter("Self"));
        if let Some(what) = owner.as_ref().and_then(Ty::obstacle) {
            return Err(format!("it is a function of {what}"));
        }
        let callee = match (owner, bound) {
            (Some(owner), Some(bound)) => {
                let full = self
                    .api
                    .spell_in_full(bound)
                    .filter(|_| attempt == 1 && place.origin == Origin::TraitImpl);
                let path = full.or_else(|| self.api.spell(bound)).unwrap_or_default();
                call.may_panic =
                    path.starts_with("std::ops::") || ["Sum", "Product"].contains(&bound.name());
                let bound = Ty::named(&path, bound.arguments().iter().map(|it| scope.argument(it)))
                    .in_expression();
                call.detail = briefly(&format!("({bound} for {owner})"));
                let is_in = |names: &str| {
                    path.starts_with("std::")
                        && names.split(' ').any(|it| path.rsplit("::").next() == Some(it))
                };
                match (
                    OPERATORS
                        .iter()
                        .find(|it| it.0 == name)
                        .filter(|_| path.starts_with("std::ops::")),
                    &arguments[..],
                ) {
                    (Some((_, sign)), [left, right]) => {
                        return Ok(Call { template: format!("({left} {sign} {right})"), ..call });
                    }
                    _ if is_in("From TryFrom Default FromIterator") && self.api.is_own(&owner) => {
                        format!("{}::{name}", owner.as_prefix())
                    }
                    _ if is_in(
                        "Iterator DoubleEndedIterator ExactSizeIterator Extend PartialEq",
                    ) && has_receiver
                        && self.api.is_own(&owner) =>
                    {
                        format!("{}.{name}", arguments.remove(0))
                    }
                    _ => format!("<{} as {bound}>::{name}", owner.in_expression()),
                }
            }
            (Some(owner), None) => {
                if owner.members().iter().any(|it| *it != Ty::Lifetime) {
                    call.detail = briefly(&format!("(for {owner})"));
                }
                if has_receiver {
                    format!("{}.{name}", arguments.remove(0))
                } else {
                    format!("{}::{name}", owner.as_prefix())
                }
            }
            (None, _) => path.to_owned(),
        };
        call.template = format!("{callee}{generics}({})", arguments.join(", "));
        Ok(call)
    }
}
