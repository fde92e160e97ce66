//! Passes values from one call to another inside a law, whether they are owned or borrowed.

use crate::generate::call::Call;
use crate::generate::lines::unwrapped;
use crate::generate::ty::Ty;

/// How an operand's code holds its value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    /// The code gives a reference.
    Borrowed,
    /// The code is a variable that must stay usable.
    Variable,
    /// The code gives a value that may be used up.
    Temporary,
}

/// A value in a law.
#[derive(Clone, Debug)]
pub struct Operand {
    pub code: String,
    /// The [owned](Ty::owned) type of the value.
    pub ty: Ty,
    pub form: Form,
}

impl Operand {
    pub fn new(code: impl Into<String>, ty: &Ty, form: Form) -> Self {
        Self { code: code.into(), ty: ty.owned(), form }
    }

    /// Returns an argument of the law, which is a reference unless it is a number.
    pub fn argument(name: &str, ty: &Ty) -> Self {
        Self::new(name, ty, if ty.owned().is_scalar() { Form::Temporary } else { Form::Borrowed })
    }

    /// Returns the parameter that declares an [argument](Self::argument).
    pub fn parameter(&self) -> (String, Ty) {
        let ty = match (self.form, self.ty.arguments_of("Vec")) {
            (Form::Borrowed, Some([item])) => Ty::Slice(item.clone().into()).shared(),
            (Form::Borrowed, _) if self.ty == Ty::text() => Ty::primitive("str").shared(),
            (Form::Borrowed, _) => self.ty.clone().shared(),
            (Form::Variable, _) => Ty::Reference(true, self.ty.clone().into()),
            (Form::Temporary, _) => self.ty.clone(),
        };
        (self.code.clone(), ty)
    }

    fn is_sequence(&self) -> bool {
        matches!(self.ty.path(), Some("String" | "Vec"))
    }

    pub fn owned(&self) -> String {
        match self.form {
            Form::Temporary => self.code.clone(),
            Form::Borrowed if self.is_sequence() => format!("{}.to_owned()", self.code),
            Form::Borrowed | Form::Variable => format!("{}.clone()", self.code),
        }
    }

    /// Returns the value for a comparison, which only borrows it.
    pub fn place(&self) -> String {
        match self.form {
            Form::Borrowed if self.is_sequence() => self.owned(),
            Form::Borrowed => format!("*{}", self.code),
            Form::Variable | Form::Temporary => self.code.clone(),
        }
    }

    /// Returns the value as an argument of the type `wanted`.
    fn pass(&self, wanted: &Ty) -> String {
        match (wanted, self.form) {
            (Ty::Reference(true, _), Form::Variable) => format!("&mut {}", self.code),
            (Ty::Reference(true, _), _) => format!("&mut {}", self.owned()),
            (Ty::Reference(_, inner), Form::Borrowed)
                if !self.is_sequence() || inner.path().is_none() =>
            {
                self.code.clone()
            }
            (Ty::Reference(..), _) => format!("&{}", self.place()),
            _ => self.owned(),
        }
    }

    /// Returns the statement that puts the value in the variable `name`, and that variable.
    pub fn bound(&self, name: &str) -> (String, Self) {
        let form = if self.form == Form::Temporary && !self.ty.is_scalar() {
            Form::Variable
        } else {
            self.form
        };
        (format!("let {name} = {};", self.code), Self::new(name, &self.ty, form))
    }
}

impl Call {
    /// Returns the owned types of the parameters.
    pub fn inputs(&self) -> Vec<Ty> {
        self.parameters.iter().map(|it| it.1.owned()).collect()
    }

    /// Returns the owned type of what the call gives if it succeeds.
    pub fn result(&self) -> Ty {
        self.output.success().unwrap_or(&self.output).owned()
    }

    pub fn is_fallible(&self) -> bool {
        self.output.success().is_some()
    }

    /// Returns whether the call gives a result and changes no argument.
    pub fn is_pure(&self) -> bool {
        self.result() != Ty::UNIT && !self.parameters.iter().any(|it| it.1.is_mutable_reference())
    }

    /// Returns the words of the function's name. `Display` counts as `to_string`.
    pub fn words(&self) -> Vec<&str> {
        if self.template.ends_with(".to_string()") {
            vec!["to", "string"]
        } else {
            self.name().split('_').collect()
        }
    }

    /// Returns whether the function's name is one of `names`, which spaces part.
    pub fn has_name(&self, names: &str) -> bool {
        names.split(' ').any(|it| it == self.name())
    }

    /// Returns whether the function's name has one of these `words`.
    pub fn has_any(&self, words: &str) -> bool {
        words.split(' ').any(|word| self.words().contains(&word))
    }

    /// Returns the function's name without these `words`.
    pub fn stem(&self, words: &str) -> String {
        Vec::from_iter(
            self.words().into_iter().filter(|word| words.split(' ').all(|it| it != *word)),
        )
        .join("_")
    }

    /// Returns the law's arguments for the call's parameters.
    pub fn arguments(&self) -> Vec<Operand> {
        self.parameters.iter().map(|(name, ty)| Operand::argument(name, ty)).collect()
    }

    pub fn on(&self, operands: &[Operand]) -> String {
        self.code(&Vec::from_iter(
            operands
                .iter()
                .zip(&self.parameters)
                .map(|(operand, (_, wanted))| operand.pass(wanted)),
        ))
    }

    /// Returns the call's result. The law does not apply if the call fails.
    pub fn value(&self, operands: &[Operand]) -> Operand {
        match unwrapped(&self.on(operands), &self.output) {
            (code, ty @ Ty::Reference(..)) if code.starts_with('&') => {
                Operand::new(format!("({code})"), ty, Form::Borrowed)
            }
            (code, ty @ Ty::Reference(..)) => Operand::new(code, ty, Form::Borrowed),
            (code, ty) if ty.path() == Some("std::borrow::Cow") => {
                Operand::new(code + ".into_owned()", ty, Form::Temporary)
            }
            (code, ty) => Operand::new(code, ty, Form::Temporary),
        }
    }

    /// Returns the call's result as an owned `Option`.
    pub fn optional(&self, operands: &[Operand]) -> String {
        let Some(inner) = self.output.success() else {
            return format!("Some({})", self.value(operands).owned());
        };
        let to_option = if self.output.path() == Some("Result") { ".ok()" } else { "" };
        let to_owned = match inner {
            Ty::Reference(..) => ".map(ToOwned::to_owned)",
            _ if inner.path() == Some("std::borrow::Cow") => ".map(std::borrow::Cow::into_owned)",
            _ => "",
        };
        format!("{}{to_option}{to_owned}", self.on(operands))
    }

    /// Returns the code that compares the call's result with `expected`. The call must succeed.
    pub fn gives(&self, operands: &[Operand], expected: &Operand) -> String {
        match self.is_fallible() {
            true => {
                format!("same!({}.as_ref(), Some(&{}))", self.optional(operands), expected.place())
                    .replace("Some(&*", "Some(")
            }
            false => format!("same!({}, {})", self.value(operands).place(), expected.place()),
        }
    }

    /// Returns the last names of the function's path, for the name of a law about another function.
    pub fn brief(&self) -> String {
        let owner =
            self.function.rsplit("::").nth(1).filter(|it| it.starts_with(char::is_uppercase));
        let name =
            if self.name() == "fmt" { self.words().join("_") } else { self.name().to_owned() };
        owner.map_or(name.clone(), |owner| format!("{owner}::{name}"))
    }
}
