//! Holds one way to call a function, with concrete types, and writes its code.

use super::ty::Ty;

/// A longer array is not made.
const LONGEST_ARRAY: usize = 1024;
/// These words in a function's name say that it tells how a value is stored.
const OF_STORAGE: [&str; 9] =
    ["capacity", "ptr", "memory", "heap", "allocated", "hint", "spilled", "statistics", "hasher"];
/// The code of a closure whose answer depends on how often it has been called has this in it.
pub const WITH_STATE: &str = "let mut bits";
/// The harness's library makes and shows tuples up to this size.
pub const LARGEST_TUPLE: usize = 4;

/// Where a function comes from, which decides how it is counted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Origin {
    /// The crate defines the function: it is free, inherent, or a method of one of the crate's traits.
    Own,
    /// The crate implements the function for another crate's trait, such as `Display`.
    TraitImpl,
    /// It is no function of the crate, but makes or reads a value: a variant, a field, a constant or a value of std.
    Data,
}

#[derive(Clone, Debug)]
pub struct Call {
    /// The function's public path.
    pub function: String,
    /// The words that tell this call from others of the function.
    pub detail: String,
    pub origin: Origin,
    pub parameters: Vec<(String, Ty)>,
    pub output: Ty,
    /// The code, with `$0;` for the first parameter, and so on.
    pub template: String,
    pub may_panic: bool,
    /// Whether the function trusts its arguments, so that its result may break what other functions rely on.
    pub is_unchecked: bool,
}

impl Call {
    /// Returns a call that has no parameter yet.
    pub fn new(function: &str, origin: Origin, output: Ty) -> Self {
        let (detail, parameters, template) = Default::default();
        Self {
            function: function.to_owned(),
            detail,
            origin,
            parameters,
            output,
            template,
            may_panic: false,
            is_unchecked: false,
        }
    }

    /// Returns the function's last name.
    pub fn name(&self) -> &str {
        self.function.rsplit("::").next().unwrap_or_default().trim_start_matches("r#")
    }

    /// Returns whether the function tells how a value is stored, and not what it holds.
    pub fn tells_of_storage(&self) -> bool {
        self.name().split('_').any(|word| OF_STORAGE.contains(&word))
    }

    /// Returns the name of the call's entry in the harness.
    pub fn title(&self) -> String {
        format!("{} {}", self.function, self.detail).trim_end().replace("r#", "")
    }

    /// Returns the call's code with these `arguments`.
    pub fn code(&self, arguments: &[String]) -> String {
        arguments.iter().enumerate().fold(self.template.clone(), |code, (number, argument)| {
            let receiver =
                argument.strip_prefix("&mut ").or(argument.strip_prefix('&')).unwrap_or(argument);
            let receiver = if receiver.starts_with(['*', '-', '{']) {
                format!("({receiver})")
            } else {
                receiver.to_owned()
            };
            code.replace(&format!("${number};."), &format!("{receiver}."))
                .replace(&format!("${number};"), argument)
        })
    }

    /// Returns the call's code with its own parameters.
    pub fn plain_code(&self) -> String {
        self.code(&Vec::from_iter(self.parameters.iter().map(|it| it.0.clone())))
    }

    /// Adds the parameter that an argument of type `ty` is made from, and returns the argument's code. The error says what cannot be made.
    pub fn take(&mut self, name: &str, ty: &Ty) -> Result<String, String> {
        match (ty, ty.members()) {
            (Ty::Closure { is_mutable, inputs, output }, _) => {
                self.closure(name, *is_mutable, inputs, output)
            }
            (Ty::Reference(is_mutable, inner), [Ty::Closure { .. }]) => {
                Ok(format!("&{}{}", if *is_mutable { "mut " } else { "" }, self.take(name, inner)?))
            }
            (_, [.., inner]) if ty.path() == Some("std::borrow::Cow") => Ok(format!(
                "std::borrow::Cow::Borrowed({})",
                self.take(name, &inner.clone().shared())?
            )),
            (_, [inner]) if ty.path() == Some("Box") && !is_sized(inner) => {
                Ok(format!("Box::from({})", self.take(name, &inner.owned())?))
            }
            (Ty::Reference(true, inner), _) if inner.is("str") => Ok(format!(
                "{}.as_mut_str()",
                self.take(name, &Ty::Reference(true, Ty::text().into()))?
            )),
            _ => {
                can_be_made(ty)?;
                self.parameters.push((self.free_name(name), ty.clone()));
                Ok(format!("${};", self.parameters.len() - 1))
            }
        }
    }

    /// Returns a name like the one in the source, which no other parameter and no variable of a program has.
    fn free_name(&self, name: &str) -> String {
        let name = if name == "self" { "this" } else { name.trim_start_matches('_') };
        let is_variable = name.strip_prefix('v').is_some_and(|it| it.parse::<u32>().is_ok());
        let is_usable = name != "gen"
            && name.is_ascii()
            && !is_variable
            && syn::parse_str::<syn::Ident>(name).is_ok();
        let stem = if is_usable && !name.contains(['#', ' ']) {
            name.to_lowercase()
        } else {
            "value".to_owned()
        };
        let numbered = (2..).map(|number| format!("{stem}_{number}"));
        [stem.clone()]
            .into_iter()
            .chain(numbered)
            .find(|name| self.parameters.iter().all(|it| it.0 != *name))
            .unwrap_or(stem)
    }

    /// Returns a closure whose answers the input decides.
    fn closure(
        &mut self,
        name: &str,
        is_mutable: bool,
        inputs: &[Ty],
        output: &Ty,
    ) -> Result<String, String> {
        let ignoring = format!("move |{}|", vec!["_"; inputs.len()].join(", "));
        Ok(match inputs {
            _ if *output == Ty::UNIT => format!("{ignoring} ()"),
            [one, other] if one == other && output.path() == Some("std::cmp::Ordering") => {
                "|one, other| Ord::cmp(&one, &other)".to_owned()
            }
            [input] if input.is_integer() && output.is_integer() => {
                format!("move |it| {}.wrapping_add(it as {output})", self.take(name, output)?)
            }
            [input] if input == output => "|it| it".to_owned(),
            [Ty::Reference(_, input)] if **input == *output => "|it| it.clone()".to_owned(),
            _ if output.is("bool") && is_mutable => {
                let answers = self.take(name, &Ty::primitive("u16"))?;
                format!(
                    "{{ {WITH_STATE} = {answers}; {ignoring} {{ bits = bits.rotate_right(1); bits >> 15 == 1 }} }}"
                )
            }
            _ if output.path() == Some("Result") => {
                let (success, result) =
                    (self.take(name, &output.members()[0])?, output.as_prefix());
                format!("{ignoring} {result}::Ok({success}.clone())")
            }
            _ => format!("{ignoring} {}.clone()", self.take(name, output)?),
        })
    }
}

fn is_sized(ty: &Ty) -> bool {
    !ty.is("str") && !matches!(ty, Ty::Slice(_))
}

/// Fails with the part of `ty` for which a harness has no values.
fn can_be_made(ty: &Ty) -> Result<(), String> {
    let is_too_long = |len: &str| len.parse().is_ok_and(|len: usize| len > LONGEST_ARRAY);
    match ty {
        _ if ty.obstacle().is_some() => Err(ty.obstacle().unwrap_or_default().to_owned()),
        Ty::Default => Err("a type of another crate".into()),
        Ty::Tuple(members) if members.len() > LARGEST_TUPLE => Err("a long tuple".into()),
        Ty::Array(_, len) if is_too_long(len) => Err("a long array".into()),
        Ty::Named(path, _)
            if ["Result", "std::borrow::Cow", "std::fmt::Formatter", "std::fmt::Arguments"]
                .contains(&path.as_str()) =>
        {
            Err(format!("a `{path}`"))
        }
        Ty::Named(..) if !ty.is_built_in() => Ok(()),
        _ => ty.members().iter().try_for_each(can_be_made),
    }
}
