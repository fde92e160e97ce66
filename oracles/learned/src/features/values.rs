//! Features of a run's input and outputs, which are known only as bytes, text and JSON.

use oraclefuzz_trace::Observation;
use serde_json::Value;
use xxhash_rust::xxh3::xxh3_64;

use super::number::{Number, numbers_in};
use super::sink::squash;
use super::{Family, Key, Path, Sink};

/// The most bytes of an input or of a text that are looked at.
const LONGEST: usize = 1024;
/// This many bytes at the start of an input are each a feature by their position.
const FIRST_BYTES: usize = 24;
/// This many numbers at the start of a text are each described by their position.
const FIRST_NUMBERS: usize = 6;
/// The most numbers that the approximator gets from the input, and from each output.
const APPROXIMATED: usize = 16;
/// The most outputs of a run that are looked at.
const MOST_OUTPUTS: usize = 32;
/// Each output is compared with this many of the outputs just before it.
const RELATED_OUTPUTS: usize = 4;

/// Returns the anchor of the outputs that have this name.
pub fn name_anchor(name: &str) -> u32 {
    (xxh3_64(name.as_bytes()) % u64::from(Key::NOWHERE)) as u32
}

/// A value as text, with the numbers that the text holds.
struct Reading {
    text: String,
    numbers: Vec<Number>,
}

impl Reading {
    fn new(text: &str) -> Self {
        let text = &text[..text.floor_char_boundary(LONGEST)];
        Self { text: text.to_owned(), numbers: numbers_in(text) }
    }

    /// Reads the decoded input. A string loses its quotes, so that it equals an output with the
    /// same text.
    fn of_input(run: &Observation) -> Self {
        let decoded = run.decoded.as_deref().unwrap_or_default();
        Self::new(decoded.strip_prefix('"').and_then(|it| it.strip_suffix('"')).unwrap_or(decoded))
    }

    /// Reads an output. A string is escaped as `Debug` does it, to match how the input is printed.
    fn of_output(value: &Value) -> Self {
        match value {
            Value::String(text) => {
                let quoted = format!("{:?}", &text[..text.floor_char_boundary(LONGEST)]);
                Self::new(&quoted[1..quoted.len() - 1])
            }
            other => Self::new(&other.to_string()),
        }
    }

    /// Puts the features of this value alone: its length, characters, words and numbers.
    fn put(&self, key: Path<'_>, sink: &mut Sink<'_>) {
        let Self { text, numbers } = self;
        sink.put_present(key.named("length"), text.len() as f32);
        sink.put(key.named("characters"), text.chars().count() as f32);
        text.chars().for_each(|it| sink.put(key.named("character").part(it.into()), 1.0));
        let words = text.split(|it: char| !it.is_alphanumeric());
        for word in words.filter(|word| word.starts_with(char::is_alphabetic)) {
            sink.put(key.named("word").named(word), 1.0);
        }
        sink.put(key.named("numbers"), numbers.len() as f32);
        for (nth, number) in (0..).zip(numbers.iter().take(FIRST_NUMBERS)) {
            number.put(key.named("number").part(nth), sink);
        }
        if numbers.len() > 1 {
            numbers[numbers.len() - 1].put(key.named("last number"), sink);
        }
        put_spread(numbers.iter().map(|it| it.value()), key.named("all numbers"), sink);
        // Strides of 1 to 3 compare neighbours in a list, and the same field of neighbouring pairs
        // and triples.
        for stride in 1..=3 {
            let steps = numbers.iter().zip(numbers.iter().skip(stride)).map(|(a, b)| b.minus(*a));
            let key = key.named("step").part(stride as u64);
            for (nth, step) in (0..).zip(steps.clone().take(FIRST_NUMBERS)) {
                sink.put_squashed(key.part(nth), step);
            }
            put_spread(steps, key, sink);
        }
    }

    /// Puts the features that say how this value differs from `other`.
    fn put_relation(&self, other: &Self, key: Path<'_>, sink: &mut Sink<'_>) {
        put_likeness(self.text.as_bytes(), other.text.as_bytes(), key, sink);
        let shared = self.numbers.iter().filter(|it| other.numbers.contains(it)).count();
        sink.put(key.named("own numbers"), (self.numbers.len() - shared) as f32);
        sink.put(key.named("more numbers"), self.numbers.len() as f32 - other.numbers.len() as f32);
        let Some(own) = self.numbers.first() else { return };
        for (nth, theirs) in (0..).zip(other.numbers.iter().take(FIRST_NUMBERS)) {
            let (gap, key) = (own.minus(*theirs), key.named("number").part(nth));
            sink.put_squashed(key.named("gap"), gap);
            sink.put(key.named("differs"), f32::from(gap != 0.0));
            sink.put(
                key.named("signs"),
                (own.value().signum() * theirs.value().signum()).max(-1.0) as f32,
            );
            sink.put_present(
                key.named("ratio"),
                squash(own.value()).abs() - squash(theirs.value()).abs(),
            );
        }
    }
}

/// Puts the least and the greatest of `values`, their smallest magnitude, and how many lie near
/// zero.
fn put_spread(values: impl Iterator<Item = f64> + Clone, key: Path<'_>, sink: &mut Sink<'_>) {
    let ends = [
        ("least", values.clone().reduce(f64::min)),
        ("most", values.clone().reduce(f64::max)),
        ("smallest", values.clone().map(f64::abs).reduce(f64::min)),
    ];
    for (name, value) in ends {
        value.into_iter().for_each(|value| sink.put_squashed(key.named(name), value));
    }
    for value in values {
        // There are five counts: one each for -1, 0 and 1, one for all values below, and one for
        // all above.
        sink.put(key.named("near").part((value.clamp(-2.0, 2.0) + 2.0).round() as u64), 1.0);
    }
}

/// Puts whether two byte strings differ, how their lengths differ, and how long a prefix they
/// share.
fn put_likeness(own: &[u8], other: &[u8], key: Path<'_>, sink: &mut Sink<'_>) {
    let prefix = own.iter().zip(other).take_while(|(a, b)| a == b).count();
    sink.put(key.named("differs"), f32::from(own != other));
    sink.put_present(key.named("longer"), own.len() as f32 - other.len() as f32);
    sink.put_present(key.named("prefix"), prefix as f32);
    sink.put_present(key.named("after the prefix"), (own.len().min(other.len()) - prefix) as f32);
}

/// Puts the `inputs` family, which describes the input's bytes and its decoded form.
pub(super) fn put_input(run: &Observation, sink: &mut Sink<'_>) {
    let key = sink.root(Family::Inputs, Key::NOWHERE);
    let bytes = &run.input[..run.input.len().min(LONGEST)];
    sink.put(key.named("bytes"), run.input.len() as f32);
    bytes.iter().for_each(|&byte| sink.put(key.named("byte").part(byte.into()), 1.0));
    for pair in bytes.windows(2) {
        sink.put(key.named("pair").part(u16::from_le_bytes([pair[0], pair[1]]).into()), 1.0);
    }
    for (nth, &byte) in (0..).zip(bytes.iter().take(FIRST_BYTES)) {
        sink.put_present(key.named("at").part(nth), byte.into());
    }
    Reading::of_input(run).put(key, sink);
}

/// Puts the `outputs` family, which describes each output and compares it with the input and with
/// earlier outputs.
pub(super) fn put_outputs(run: &Observation, sink: &mut Sink<'_>) {
    let (input, mut earlier) = (Reading::of_input(run), Vec::<(u32, Reading)>::new());
    for (name, value) in run.outputs.iter().flatten().take(MOST_OUTPUTS) {
        let (anchor, output) = (name_anchor(name), Reading::of_output(value));
        let key = sink.root(Family::Outputs, anchor);
        output.put(key, sink);
        output.put_relation(&input, key.named("input"), sink);
        if let Value::String(text) = value {
            put_likeness(text.as_bytes(), &run.input, key.named("input's bytes"), sink);
        }
        for (anchor, other) in earlier.iter().rev().take(RELATED_OUTPUTS) {
            output.put_relation(other, key.named("output").part((*anchor).into()), sink);
        }
        earlier.push((anchor, output));
    }
}

/// Puts the `numbers` family. The input's numbers have the anchor `NOWHERE`, and an output's
/// numbers are anchored at its name. An output that is text is left out, unless the whole text is a
/// number.
pub(super) fn put_numbers(run: &Observation, sink: &mut Sink<'_>) {
    let mut put = |anchor, numbers: Vec<Number>| {
        for (nth, number) in (0..).zip(numbers.into_iter().take(APPROXIMATED)) {
            // A NaN comes out as the largest number.
            let value = (number.value() as f32).min(f32::MAX);
            sink.values.push((Key::new(Family::Numbers, anchor, nth), value.max(f32::MIN)));
        }
    };
    put(Key::NOWHERE, Reading::of_input(run).numbers);
    for (name, value) in run.outputs.iter().flatten().take(MOST_OUTPUTS) {
        // In JSON, a float that is not finite and a very large integer are both stored as strings.
        if value.as_str().is_none_or(|text| text.parse::<f64>().is_ok()) {
            put(name_anchor(name), Reading::of_output(value).numbers);
        }
    }
}

/// Returns the keys that compare one of the outputs with these `anchors` with the input, or with another of them.
pub fn relation_keys(anchors: &[u32]) -> Vec<Key> {
    let (full, mut sink) = (Reading::new(&"1 ".repeat(FIRST_NUMBERS)), Sink::default());
    // A harness may make up its outputs' names, and the pairs grow with the square of their number.
    let anchors = &anchors[..anchors.len().min(2 * MOST_OUTPUTS)];
    for &anchor in anchors {
        let key = sink.root(Family::Outputs, anchor);
        let others = anchors.iter().map(|&other| key.named("output").part(other.into()));
        for relation in others.chain([key.named("input"), key.named("input's bytes")]) {
            full.put_relation(&full, relation, &mut sink);
        }
    }
    sink.values.into_iter().map(|(key, _)| key).collect()
}
