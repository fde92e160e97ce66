//! The feedback that keeps a passing run with a new kind of output, and collects outputs to run as inputs.

use std::collections::VecDeque;
use std::hash::{DefaultHasher, Hash, Hasher};

use ahash::AHashSet;
use libafl::corpus::Testcase;
use libafl::executors::ExitKind;
use libafl::feedbacks::{Feedback, StateInitializer};
use libafl::inputs::HasTargetBytes;
use libafl::{Error, HasMetadata};
use libafl_bolts::tuples::MatchName;
use oraclefuzz::Value;
use oraclefuzz_trace::Label;
use oraclefuzz_trace::values::{self, Shape, atoms};
use serde::{Deserialize, Serialize};

use super::steering::SteeringMetadata;
use crate::harness::Harness;

/// One passing run in this many is looked at, because reading its outputs takes a second run.
const EVERY: u64 = 257;
/// At most this many kinds of output are told apart, and so at most this many entries are kept for them.
const MOST_KINDS: usize = 256;
/// At most this many outputs wait to be run. A new one pushes out the oldest.
const MOST_WAITING: usize = 64;
/// At most this many outputs of one run are read.
const OUTPUTS_A_RUN: usize = 16;
/// A longer text is not searched for names or for strings.
const LONGEST_TEXT: usize = 16 * 1024;

/// What a search has seen of the subject's outputs.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct OutputMetadata {
    /// Whether any run has had an output.
    has_outputs: bool,
    /// The texts and bytes that were output, and that a [`SuggestionStage`](crate::SuggestionStage) has yet to run.
    pub(crate) waiting: VecDeque<Vec<u8>>,
}

libafl_bolts::impl_serdeany!(OutputMetadata);

impl OutputMetadata {
    /// Takes in the `outputs` of a run of `input`.
    pub(crate) fn add(&mut self, input: &[u8], outputs: &[(String, Value)]) {
        self.has_outputs |= !outputs.is_empty();
        for bytes in outputs.iter().take(OUTPUTS_A_RUN).filter_map(|(_, value)| bytes_of(value)) {
            if !bytes.is_empty() && bytes != input && !self.waiting.contains(&bytes) {
                self.waiting.truncate(MOST_WAITING - 1);
                self.waiting.push_front(bytes);
            }
        }
    }
}

/// Returns the text or the bytes that `value` holds, perhaps inside a `Some` or an `Ok`.
fn bytes_of(value: &Value) -> Option<Vec<u8>> {
    match value {
        Value::Text(text) => Some(text.clone().into_bytes()),
        Value::List(items) => {
            let byte = |item: &Value| {
                if let Value::Int(number) = item { u8::try_from(*number).ok() } else { None }
            };
            items.iter().map(byte).collect()
        }
        Value::Debug(text) if text.len() <= LONGEST_TEXT => {
            let mut shape = values::Value::new(text).shape();
            for _ in 0..2 {
                if let Shape::Tuple { name, fields } = &shape
                    && let [inner] = fields[..]
                    && *name != "Err"
                {
                    shape = inner.shape();
                }
            }
            match shape {
                Shape::Text(text) => Some(text.into_bytes()),
                Shape::ByteString(text) => text.chars().map(|it| u8::try_from(it).ok()).collect(),
                Shape::List(items) => items.iter().map(|it| it.text().parse().ok()).collect(),
                _ => None,
            }
        }
        _ => None,
    }
}

/// Adds the *kind* of `value` to `hasher`. The kind is what is left without the value's details: a sign, the classes of
/// a text's characters, whether a list has no item, one or more, or the first names of variants.
fn hash_kind(value: &Value, hasher: &mut impl Hasher) {
    std::mem::discriminant(value).hash(hasher);
    match value {
        Value::Bool(flag) => flag.hash(hasher),
        Value::Int(number) => number.signum().hash(hasher),
        Value::Float(number) => (number.classify() as u8, number.is_sign_negative()).hash(hasher),
        Value::Text(text) => {
            let classes = [
                u8::is_ascii_digit,
                u8::is_ascii_alphabetic,
                u8::is_ascii_punctuation,
                u8::is_ascii_whitespace,
            ];
            (classes.map(|is| text.as_bytes().iter().any(is)), text.is_ascii()).hash(hasher);
        }
        Value::List(items) => {
            items.len().min(2).hash(hasher);
            items.iter().take(1).for_each(|first| hash_kind(first, hasher));
        }
        Value::Debug(text) if text.len() <= LONGEST_TEXT => {
            let names = atoms(text)
                .map(values::Value::text)
                .filter(|it| it.starts_with(char::is_uppercase));
            names.take(3).for_each(|name| name.hash(hasher));
        }
        _ => {}
    }
}

/// Finds a passing run interesting if one of its `output!` values is of a new kind. It also hands the texts and bytes
/// among those values to a [`SuggestionStage`](crate::SuggestionStage).
///
/// The feedback looks at a sample of the runs, and only once that stage has seen an output. Put it after any
/// [`SteeringFeedback`](crate::SteeringFeedback), because it marks its entries as having a new outcome in that feedback's
/// metadata.
#[derive(Debug)]
pub struct OutputFeedback {
    harness: Harness,
    kinds: AHashSet<u64>,
    skipped: u64,
    is_kept: bool,
}

impl OutputFeedback {
    /// Creates a feedback for the outputs of `harness`.
    pub fn new(harness: Harness) -> Self {
        Self { harness, kinds: AHashSet::new(), skipped: 0, is_kept: false }
    }

    #[cold]
    fn look(&mut self, input: &[u8], seen: &mut OutputMetadata) {
        let outputs = self.harness.outputs_of(input);
        seen.add(input, &outputs);
        for (name, value) in outputs.iter().take(OUTPUTS_A_RUN) {
            let mut hasher = DefaultHasher::new();
            name.hash(&mut hasher);
            hash_kind(value, &mut hasher);
            self.is_kept |= self.kinds.len() < MOST_KINDS && self.kinds.insert(hasher.finish());
        }
    }
}

crate::named!(OutputFeedback, "outputs");

impl<S> StateInitializer<S> for OutputFeedback {}

impl<EM, I: HasTargetBytes, OT: MatchName, S: HasMetadata> Feedback<EM, I, OT, S>
    for OutputFeedback
{
    crate::last_result!(|this| this.is_kept);

    #[inline]
    fn is_interesting(
        &mut self,
        state: &mut S,
        _: &mut EM,
        input: &I,
        observers: &OT,
        _: &ExitKind,
    ) -> Result<bool, Error> {
        self.is_kept = false;
        self.skipped += u64::from(crate::oracles(observers)?.outcome().label == Label::Pass);
        if self.skipped == EVERY {
            self.skipped = 0;
            if let Some(seen) = state.metadata_map_mut().get_mut::<OutputMetadata>()
                && seen.has_outputs
                && self.harness.is_worth_watching()
            {
                self.look(&input.target_bytes(), seen);
            }
        }
        Ok(self.is_kept)
    }

    fn append_metadata(
        &mut self,
        _: &mut S,
        _: &mut EM,
        _: &OT,
        testcase: &mut Testcase<I>,
    ) -> Result<(), Error> {
        if std::mem::take(&mut self.is_kept) {
            SteeringMetadata::mark_new_outcome(testcase);
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn debug(text: &str) -> Value {
        Value::Debug(text.to_owned())
    }

    #[test]
    fn texts_and_bytes_are_found_inside_options_and_results_but_not_in_errors() {
        let list = Value::List(vec![Value::Int(97), Value::Int(10)]);
        for value in
            [Value::Text("a\n".into()), list, debug("Some(\"a\\n\")"), debug("Ok(Some([97, 10]))")]
        {
            assert_eq!(bytes_of(&value), Some(b"a\n".to_vec()), "{value:?}");
        }
        for value in [
            Value::Int(1),
            Value::List(vec![Value::Int(256)]),
            debug("Err(\"bad\")"),
            debug("None"),
        ] {
            assert_eq!(bytes_of(&value), None, "{value:?}");
        }
    }

    #[test]
    fn a_kind_ignores_details() {
        let kind = |value| {
            let mut hasher = DefaultHasher::new();
            hash_kind(&value, &mut hasher);
            hasher.finish()
        };
        assert_eq!(kind(debug("Ok(Number(1))")), kind(debug("Ok(Number(22))")));
        assert_ne!(kind(debug("Ok(Number(1))")), kind(debug("Ok(Date(1))")));
        assert_eq!(kind(Value::Int(5)), kind(Value::Int(500)));
        assert_ne!(kind(Value::Text("12".into())), kind(Value::Text("1-2".into())));
    }
}
