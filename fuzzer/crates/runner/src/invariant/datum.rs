//! Reads the values of a run's input and outputs from their `Debug` text.

use std::fmt;

use oraclefuzz_trace::values::{Shape, Value};
use serde::{Deserialize, Serialize};

use super::{UNWRAP, UNWRAP_ERR, Var};

/// Only this many outputs of a run are read.
const OUTPUTS: usize = 256;
/// At most this many leaves of one value are kept.
const LEAVES: usize = 64;
/// Limits how deeply lists may nest, and how long the path to a leaf may grow, in bytes.
const DEPTH: usize = 64;

/// The characters that end a name, and those that may stand around it.
pub(super) const NAME_ENDS: [char; 3] = ['(', ' ', '{'];
pub(super) const QUOTES: [char; 2] = ['"', '\''];

/// Returns the name that a `Debug` text starts with, such as a variant's, or the first word of a string.
pub(super) fn name_in(text: &str) -> &str {
    text.trim_matches(QUOTES).split(NAME_ENDS).next().unwrap_or_default()
}

/// A value that an invariant can speak about.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Datum {
    Bool(bool),
    Int(i128),
    /// A float, as the bits of an `f64`.
    Float(u64),
    Text(String),
    List(Vec<Datum>),
    /// The `Debug` form of anything else.
    Other(String),
}

impl Datum {
    /// Returns whether both values are of the same variant.
    pub fn is_like(&self, other: &Self) -> bool {
        std::mem::discriminant(self) == std::mem::discriminant(other)
    }
}

/// A value is printed as Rust writes it.
impl fmt::Display for Datum {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Bool(value) => write!(f, "{value}"),
            Self::Int(value) => write!(f, "{value}"),
            Self::Float(bits) => write!(f, "{:?}", f64::from_bits(*bits)),
            Self::Text(text) => write!(f, "{text:?}"),
            Self::List(items) => {
                write!(f, "[{}]", Vec::from_iter(items.iter().map(Self::to_string)).join(", "))
            }
            Self::Other(text) => f.write_str(text),
        }
    }
}

/// The *leaves* of a value, each with the path of fields that leads to it. Tuples and structs are
/// taken apart, but a list is one leaf. An Option or a Result is a leaf, and so is what it holds.
type Leaves = Vec<(String, Datum)>;

/// The leaves of a run's input, and of each of its outputs in order.
#[derive(Clone, Debug)]
pub struct Run {
    input: Leaves,
    outputs: Vec<(String, Leaves)>,
    /// For each output, its [name](name_in), and those of its two halves if it is a pair.
    names: Vec<Vec<String>>,
}

/// The values that a run has produced up to and including one of its outputs.
#[derive(Clone, Copy, Debug)]
pub struct Frame<'a> {
    run: &'a Run,
    at: usize,
}

impl Run {
    /// Reads a run from the `Debug` text of its input, and from the name and `Debug` text of each
    /// output in order.
    pub fn new<'a>(decoded: &str, outputs: impl Iterator<Item = (&'a str, &'a str)>) -> Self {
        let (outputs, names) = outputs
            .take(OUTPUTS)
            .map(|(name, text)| ((name.to_owned(), leaves(text)), names(text)))
            .unzip();
        Self { input: leaves(decoded), outputs, names }
    }

    /// Returns a frame for each output that is named `after`.
    pub fn frames<'a>(&'a self, after: &'a str) -> impl Iterator<Item = Frame<'a>> {
        let places = (0..self.outputs.len()).filter(move |&at| self.outputs[at].0 == after);
        places.map(|at| Frame { run: self, at })
    }

    pub fn output_names(&self) -> impl Iterator<Item = &String> {
        self.outputs.iter().map(|(name, _)| name)
    }
}

impl<'a> Frame<'a> {
    /// Returns the value of `var`. If its output has occurred several times, the latest one counts.
    pub fn get(self, var: &Var) -> Option<&'a Datum> {
        let leaves = match &var.output {
            Some(name) => &self.run.outputs[..=self.at].iter().rfind(|it| it.0 == *name)?.1,
            None => &self.run.input,
        };
        leaves.iter().find(|(path, _)| *path == var.path).map(|(_, value)| value)
    }

    /// Returns the name that the `Debug` text of `var` starts with. `var` must be a whole output, or a half of a pair.
    pub(super) fn name(self, var: &Var) -> Option<&'a str> {
        let at = self.run.outputs[..=self.at]
            .iter()
            .rposition(|it| Some(&it.0) == var.output.as_ref())?;
        self.run.names[at]
            .get(["", ".0", ".1"].iter().position(|it| *it == var.path)?)
            .map(String::as_str)
    }

    /// Returns the variables of the input, and then those of the outputs in order. A variable may
    /// occur twice.
    pub fn vars(self) -> impl Iterator<Item = Var> + 'a {
        let outputs =
            self.run.outputs[..=self.at].iter().map(|(name, leaves)| (Some(name), leaves));
        [(None, &self.run.input)].into_iter().chain(outputs).flat_map(|(output, leaves)| {
            leaves.iter().map(move |(path, _)| Var { output: output.cloned(), path: path.clone() })
        })
    }
}

fn names(text: &str) -> Vec<String> {
    let halves = match text.starts_with('(').then(|| Value::new(text).shape()) {
        Some(Shape::Tuple { fields, .. }) if fields.len() == 2 => fields,
        _ => Vec::new(),
    };
    [text]
        .into_iter()
        .chain(halves.into_iter().map(Value::text))
        .map(|it| name_in(it).to_owned())
        .collect()
}

/// Splits `Debug` text into leaves. A value that was too long to be kept whole has no leaves.
fn leaves(text: &str) -> Leaves {
    let mut leaves = Vec::new();
    if !(text.ends_with("… (cut)") || text.contains(" bytes, with the hash ")) {
        take_apart(Value::new(text), String::new(), &mut leaves);
    }
    leaves
}

fn take_apart(value: Value<'_>, path: String, leaves: &mut Leaves) {
    if leaves.len() == LEAVES {
        return;
    }
    let may_descend = path.len() < DEPTH;
    match value.shape() {
        Shape::Tuple { name: name @ ("Some" | "Ok" | "Err"), fields } => {
            leaves.push((path.clone(), Datum::Other(value.text().to_owned())));
            if let ([inner], true) = (&fields[..], may_descend) {
                take_apart(*inner, path + if name == "Err" { UNWRAP_ERR } else { UNWRAP }, leaves);
            }
        }
        Shape::Tuple { fields, .. } if may_descend => {
            for (nth, field) in fields.into_iter().enumerate() {
                take_apart(field, format!("{path}.{nth}"), leaves);
            }
        }
        Shape::Struct { fields, .. } if may_descend => {
            for (name, field) in fields {
                take_apart(field, format!("{path}.{name}"), leaves);
            }
        }
        shape => leaves.push((path, datum(value, shape, 0))),
    }
}

/// Converts a `value` whose `shape` has been parsed, and which lies inside `depth` lists.
fn datum(value: Value<'_>, shape: Shape<'_>, depth: usize) -> Datum {
    match shape {
        Shape::Bool(flag) => Datum::Bool(flag),
        Shape::Int(number) => Datum::Int(number),
        Shape::Float(number) => Datum::Float(number.to_bits()),
        Shape::Text(text) => Datum::Text(text),
        Shape::ByteString(bytes) => {
            Datum::List(bytes.chars().map(|byte| Datum::Int(u32::from(byte).into())).collect())
        }
        Shape::List(items) if depth < DEPTH => {
            Datum::List(items.into_iter().map(|it| datum(it, it.shape(), depth + 1)).collect())
        }
        _ => Datum::Other(value.text().to_owned()),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::Datum::*;
    use super::*;

    #[test]
    fn tuples_and_structs_are_taken_apart() {
        let found =
            leaves(r#"(-1, Size { of: Some((1, ',')), by: Id(1e21) }, b"a\xff", [(1, 2)])"#);
        let expected = [
            (".0", Int(-1)),
            (".1.of", Other("Some((1, ','))".into())),
            (".1.of.unwrap().0", Int(1)),
            (".1.of.unwrap().1", Text(",".into())),
            (".1.by.0", Float(1e21_f64.to_bits())),
            (".2", List(vec![Int(97), Int(255)])),
            (".3", List(vec![Other("(1, 2)".into())])),
        ];
        assert_eq!(found, expected.map(|(path, value)| (path.to_owned(), value)));
    }

    proptest! {
        #![proptest_config(oraclefuzz_base::corrupt_for_tests::config(500))]

        #[test]
        fn a_value_reads_back_from_its_debug_form(texts: Vec<String>, letter: char, number: i128, noise in r#"[\[\](){}"',\\uxbé: 1]*"#) {
            let found = leaves(&format!("{:?}", (&texts, letter, number))).into_iter().map(|it| it.1);
            let expected = [List(texts.into_iter().map(Text).collect()), Text(letter.into()), Int(number)];
            prop_assert_eq!(Vec::from_iter(found), expected);
            prop_assert!(leaves(&noise).len() <= LEAVES);
        }
    }
}
