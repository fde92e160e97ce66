//! Collects the laws of a harness, and finds the calls that they are written from.

use std::collections::BTreeSet;

use super::operand::{Form, Operand};
use crate::generate::api::Api;
use crate::generate::call::{Call, Origin};
use crate::generate::lines::Line;
use crate::generate::ty::Ty;

/// The macro of a law that a trait promises.
pub const PROMISED: &str = "law";
/// The macro of a law that names suggest. It is dropped only if it fails for most values.
pub const LIKELY: &str = "likely";
/// The macro of a law that only types suggest, or that often has exceptions. It is dropped unless it nearly always holds.
pub const GUESS: &str = "guess";
/// A value is looked at through up to this many of its functions.
const MOST_LOOKS: usize = 12;

/// The laws that have been written, and all that further ones are written from.
pub struct Laws<'a> {
    pub api: &'a Api,
    /// The calls of the crate's functions.
    pub calls: Vec<&'a Call>,
    /// The calls that change nothing. Of those that differ only in borrowing their arguments, there is one.
    pub pure: Vec<&'a Call>,
    pub lines: Vec<Line>,
    titles: BTreeSet<String>,
}

impl<'a> Laws<'a> {
    /// `adapted` has further forms of some `calls`, which count among the pure ones.
    pub fn new(api: &'a Api, calls: &'a [Call], adapted: &'a [Call]) -> Self {
        let is_usable = |it: &&Call| it.origin != Origin::Data && !it.is_unchecked;
        let (mut pure, mut seen) =
            (Vec::from_iter(calls.iter().chain(adapted).filter(is_usable)), BTreeSet::new());
        pure.retain(|it| {
            it.is_pure() && seen.insert((&it.function, it.words(), it.inputs(), it.result()))
        });
        Self {
            api,
            calls: calls.iter().filter(is_usable).collect(),
            pure,
            lines: Vec::new(),
            titles: BTreeSet::new(),
        }
    }

    /// Returns a pure call that takes these `inputs`. The earlier of the `names` are preferred.
    pub fn find(&self, names: &str, inputs: &[Ty]) -> Option<&'a Call> {
        names.split(' ').find_map(|name| {
            self.pure.iter().copied().find(|it| it.name() == name && it.inputs() == inputs)
        })
    }

    /// Returns the calls whose first parameter is a `ty`, owned or borrowed.
    pub fn methods(&self, ty: &Ty) -> Vec<&'a Call> {
        self.calls
            .iter()
            .copied()
            .filter(|it| it.parameters.first().is_some_and(|it| it.1.owned() == *ty))
            .collect()
    }

    /// Returns whether a type is a map that may hold several values for a key, so that its length and its items need not agree.
    pub fn repeats_keys(&self, ty: &Ty) -> bool {
        self.methods(ty).iter().any(|it| it.name() == "get_all")
            || ty.path().is_some_and(|it| it.contains("Multi"))
    }

    /// Returns whether values of a type seem to have both `PartialEq` and `Debug`.
    pub fn can_compare(&self, ty: &Ty) -> bool {
        let has_both = |it: &&Ty| {
            !self.api.is_own(it)
                || ["PartialEq", "Debug"].iter().all(|name| self.api.implements(it, name))
        };
        ty.obstacle().is_none() && *ty != Ty::UNIT && ty.all().iter().all(has_both)
    }

    /// Returns the law's arguments for a call. One that the call uses up, and that cannot be cloned, is given to the law.
    pub fn arguments(&self, call: &Call) -> Vec<Operand> {
        let argument = |(name, ty): &(String, Ty)| match self.api.is_own(ty)
            && !self.api.implements(ty, "Clone")
        {
            true => Operand::new(name, ty, Form::Temporary),
            false => Operand::argument(name, ty),
        };
        call.parameters.iter().map(argument).collect()
    }

    /// Returns the code of a text with what a `value`'s functions say of it, if any says something plain.
    pub fn look(&self, value: &Operand) -> Option<String> {
        let is_plain = |ty: &Ty| {
            *ty != Ty::UNIT && ty.obstacle().is_none() && ty.all().iter().all(|it| it.is_built_in())
        };
        let mut looks = self.pure.clone();
        looks.retain(|it| {
            matches!(&it.parameters[..], [(_, only)] if *only == value.ty.clone().shared())
                && is_plain(&it.result())
                && !it.may_panic
                && !it.tells_of_storage()
        });
        // Text tells more than a number or a flag does.
        looks.sort_by_key(|it| (it.name() != "fmt", it.result().is_scalar()));
        let code = |it: &&Call| {
            it.on(std::slice::from_ref(value))
                + if it.output.path() == Some("Result") { ".ok()" } else { "" }
        };
        let codes = Vec::from_iter(looks.iter().take(MOST_LOOKS).map(code));
        (!codes.is_empty()).then(|| format!("format!(\"{{:?}}\", ({},))", codes.join(", ")))
    }

    /// Returns whether a law with this name has been added.
    pub fn has(&self, about: &str, words: &str) -> bool {
        self.titles.contains(&format!("{about} {words}"))
    }

    /// Adds a law, unless one has its name already. The name starts with `about`, which is a function's path and any detail.
    pub fn add(
        &mut self,
        role: &'static str,
        about: &str,
        words: &str,
        arguments: &[Operand],
        body: String,
    ) {
        let title = format!("{about} {words}");
        if self.titles.insert(title.clone()) {
            let parameters = arguments.iter().map(Operand::parameter).collect();
            self.lines.push(Line { role, title, parameters, body, output: Ty::UNIT });
        }
    }

    pub fn likely(&mut self, call: &Call, words: &str, arguments: &[Operand], body: String) {
        self.add(LIKELY, &call.title(), words, arguments, body);
    }

    pub fn guess(&mut self, call: &Call, words: &str, arguments: &[Operand], body: String) {
        self.add(GUESS, &call.title(), words, arguments, body);
    }
}
