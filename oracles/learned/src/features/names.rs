//! Puts a limit on a feature into words.

use std::cell::RefCell;
use std::collections::BTreeMap;

use oraclefuzz_trace::dataset::Places;
use oraclefuzz_trace::{EdgeId, Location, Observation, SiteId};

use super::sink::{Origins, Scale, Sink, Step};
use super::{Family, Features, Key, Vector, name_anchor};

/// A [`Step`] in a form that a pattern can match.
#[derive(Clone, Copy, Debug)]
enum Word<'a> {
    Name(&'a str),
    Nth(u64),
}

use Word::{Name, Nth};

/// What a feature measures.
enum Quantity {
    /// A number, named by a noun phrase.
    Amount(String),
    /// How often something happens. The clauses say that it does not, and that it does.
    Event([String; 2]),
}

use Quantity::{Amount, Event};

fn event(subject: &str, [no, yes]: [&str; 2], object: &str) -> Quantity {
    Event([no, yes].map(|verb| format!("{subject} {verb} {object}")))
}

/// Knows what the features of some runs measure. A key is a hash, so it can be put into words only
/// once a run that has the feature has been [added](Self::add).
#[derive(Debug, Default)]
pub struct Names {
    origins: RefCell<Origins>,
    outputs: BTreeMap<u32, String>,
}

impl Names {
    /// Learns the meaning of the features that `run` has.
    pub fn add(&mut self, run: &Observation, features: Features) {
        let names = run.outputs.iter().flatten().map(|(name, _)| (name_anchor(name), name.clone()));
        self.outputs.extend(names);
        Vector::gathered(run, features, Sink { values: Vec::new(), names: Some(&self.origins) });
    }

    /// Returns whether the feature `key` can be put into words.
    pub(crate) fn knows(&self, key: Key) -> bool {
        key == key.root() || self.origins.borrow().steps.contains_key(&key)
    }

    /// Says that the feature `key` is above `limit`, or that it is not.
    pub(crate) fn say(
        &self,
        key: Key,
        limit: f32,
        is_above: bool,
        places: &Places,
    ) -> Option<String> {
        let (origins, mut words, mut at) = (self.origins.borrow(), Vec::new(), key);
        while at != key.root() {
            let (parent, step) = origins.steps.get(&at)?;
            words.insert(
                0,
                match step {
                    Step::Named(name) => Name(name),
                    Step::Numbered(nth) => Nth(*nth),
                },
            );
            at = *parent;
        }
        let scale = origins.scales.get(&key).copied().unwrap_or_default();
        Some(match self.quantity(key, &words, places)? {
            Event([no, yes]) if limit < 1.0 => {
                if is_above {
                    yes
                } else {
                    no
                }
            }
            Event([_, yes]) if is_above => format!("{yes} more than {}", times(limit)),
            Event([_, yes]) => format!("{yes} at most {}", times(limit)),
            Amount(noun) => format!("{noun} {}", compared(limit, is_above, scale)),
        })
    }

    fn output(&self, anchor: u64) -> Option<String> {
        Some(format!("the output {:?}", self.outputs.get(&(anchor as u32))?))
    }

    fn quantity(&self, key: Key, words: &[Word<'_>], places: &Places) -> Option<Quantity> {
        let anchor = u64::from(key.anchor());
        match (key.family(), words) {
            (Family::Inputs, _) => of_input(words),
            (Family::Outputs, [Name("input"), rest @ ..]) => {
                of_relation(&self.output(anchor)?, "the input", rest)
            }
            (Family::Outputs, [Name("input's bytes"), rest @ ..]) => {
                of_relation(&self.output(anchor)?, "the input's bytes", rest)
            }
            (Family::Outputs, [Name("output"), Nth(other), rest @ ..]) => {
                of_relation(&self.output(anchor)?, &self.output(*other)?, rest)
            }
            (Family::Outputs, _) => of_value(&self.output(anchor)?, words),
            (Family::Operands, _) => of_comparison(
                &format!(
                    "the compiled comparison at {}",
                    line(places.sites.get(&SiteId(key.anchor()))?)
                ),
                words,
            ),
            _ => of_path(anchor, words, places),
        }
    }
}

fn line(at: &Location) -> String {
    format!("{}:{}", at.file.rsplit('/').next().unwrap_or_default(), at.line)
}

fn times(count: f32) -> String {
    if count < 2.0 { "once".to_owned() } else { format!("{} times", count.floor()) }
}

/// Says that a quantity is above the one for which a feature has the value `limit`, or that it is not.
fn compared(limit: f32, is_above: bool, scale: Scale) -> String {
    if scale != Scale::Plain && limit.abs() < 1.0 {
        return if is_above { "is 0 or more" } else { "is negative or missing" }.to_owned();
    }
    let size = f64::from(limit.abs()) - f64::from(scale != Scale::Plain);
    let size = if scale == Scale::Squashed { size.exp_m1() } else { size };
    let sign = if limit < 0.0 && size >= 1e-5 { "-" } else { "" };
    let number = match size {
        ..1e5 if (size - size.round()).abs() < 1e-5 * size.max(1.0) => format!("{sign}{size:.0}"),
        0.01..1e5 => format!("{sign}{size:.2}"),
        _ => format!("about {sign}{size:.1e}"),
    };
    format!("is {} {number}", if is_above { "more than" } else { "at most" })
}

fn of_path(anchor: u64, words: &[Word<'_>], places: &Places) -> Option<Quantity> {
    let branch = |edge: u64| match places.edges.get(&EdgeId(edge as u32)) {
        Some(at) => Some(format!("a branch at {}", line(at))),
        None => (edge == u64::from(Key::NOWHERE)).then(|| "the start of a call".to_owned()),
    };
    let takes = |what: String| event("the run", ["does not take", "takes"], &what);
    let between_calls = |how: &str| {
        let what = if anchor == u64::from(Key::NOWHERE) {
            Some("branches".to_owned())
        } else {
            branch(anchor)
        };
        Some(Amount(format!("the {how} between the last two calls' counts of {}", what?)))
    };
    match *words {
        [] => branch(anchor).map(takes),
        // The pair at the end of a call is anchored at its first edge.
        [Nth(before), ..] if before == anchor => {
            Some(takes(format!("{} twice in a row, or last in a call", branch(anchor)?)))
        }
        [Nth(before)] => {
            Some(takes(format!("{} right after {}", branch(anchor)?, branch(before)?)))
        }
        [Nth(before), Nth(first)] => Some(takes(format!(
            "{} right after {} and {}",
            branch(anchor)?,
            branch(first)?,
            branch(before)?
        ))),
        [Name("edges")] => Some(Amount("the number of branches taken".to_owned())),
        [Name("calls")] => Some(Amount("the number of `subject` calls".to_owned())),
        [Name("call"), Nth(nth)] => {
            Some(Amount(format!("the number of branches in call {}", nth + 1)))
        }
        [Name("change")] => between_calls("change"),
        [Name("distance")] => between_calls("distance"),
        _ => None,
    }
}

fn of_comparison(it: &str, words: &[Word<'_>]) -> Option<Quantity> {
    let side =
        |name: &str| if name == "gap" { "difference".to_owned() } else { format!("{name} side") };
    Some(match *words {
        [Name("nearest")] => Amount(format!("the least distance between the sides of {it}")),
        [Name("outcome"), Nth(order)] => {
            let how = ["equal sides", "a greater left side", "a lesser left side"];
            event(it, ["never finds", "finds"], how[order.min(2) as usize])
        }
        [Name("is"), Nth(gap)] => {
            event(it, ["never finds", "finds"], &format!("a difference of {}", gap as i64))
        }
        [Name(name), Name(which @ ("first" | "last" | "least" | "most"))] => {
            Amount(format!("the {} {} of {it}", superlative(which), side(name)))
        }
        [Name(name), ref rest @ ..] => {
            return of_number(&format!("the last {} of {it}", side(name)), rest);
        }
        _ => return None,
    })
}

fn superlative(name: &str) -> &str {
    match name {
        "most" => "greatest",
        "smallest" => "least absolute",
        other => other,
    }
}

fn of_input(words: &[Word<'_>]) -> Option<Quantity> {
    let has = |what: String| event("the input", ["lacks", "has"], &what);
    Some(match *words {
        [Name("bytes")] => Amount("the number of bytes in the input".to_owned()),
        [Name("byte"), Nth(byte)] => has(format!("the byte {byte:#04x}")),
        [Name("pair"), Nth(pair)] => {
            has(format!("the bytes {:#04x} {:#04x}", pair as u8, pair >> 8))
        }
        [Name("at"), Nth(nth)] => Amount(format!("byte {} of the input", nth + 1)),
        _ => return of_value("the input", words),
    })
}

fn of_value(it: &str, words: &[Word<'_>]) -> Option<Quantity> {
    let has = |what: String| event(it, ["lacks", "has"], &what);
    let spread = |noun: &str, words: &[Word<'_>]| match *words {
        [Name("near"), Nth(nth)] => Some(has(format!(
            "a {noun} {}",
            ["below -1", "of about -1", "of about 0", "of about 1", "above 1"].get(nth as usize)?
        ))),
        [Name(which)] => Some(Amount(format!("the {} {noun} in {it}", superlative(which)))),
        _ => None,
    };
    let step = |stride| {
        if stride == 1 {
            "step between neighbouring numbers".to_owned()
        } else {
            format!("step between numbers {stride} apart")
        }
    };
    Some(match *words {
        [Name("length" | "characters")] => Amount(format!("the printed length of {it}")),
        [Name("character"), Nth(code)] => has(format!("{:?}", char::from_u32(code as u32)?)),
        [Name("word"), Name(word)] => has(format!("the word {word:?}")),
        [Name("numbers")] => Amount(format!("the count of numbers in {it}")),
        [Name("number"), Nth(nth), ref rest @ ..] => {
            return of_number(&format!("number {} in {it}", nth + 1), rest);
        }
        [Name("last number"), ref rest @ ..] => {
            return of_number(&format!("the last number in {it}"), rest);
        }
        [Name("all numbers"), ref rest @ ..] => return spread("number", rest),
        [Name("step"), Nth(stride), Nth(nth)] => {
            Amount(format!("number {} minus number {} in {it}", nth + stride + 1, nth + 1))
        }
        [Name("step"), Nth(stride), ref rest @ ..] => return spread(&step(stride), rest),
        _ => return None,
    })
}

fn of_number(it: &str, words: &[Word<'_>]) -> Option<Quantity> {
    Some(Amount(match *words {
        [Name("value")] => it.to_owned(),
        [Name("size")] => format!("the logarithmic size of {it}"),
        [Name(bits @ ("trailing zeros" | "ones" | "leading ones"))] => {
            format!("the count of {bits} in the bits of {it}")
        }
        [Name("span")] => format!("the count of significant bits in {it}"),
        [Name("length in a byte")] => {
            format!("the count of bits in the top byte of {it}, modulo 8,")
        }
        [Name("tens")] => format!("the count of zeros at the end of {it}"),
        [Name("is"), Nth(bits)] => {
            return Some(event(it, ["does not have", "has"], &format!("the bits {bits:#x}")));
        }
        _ => return None,
    }))
}

fn of_relation(it: &str, other: &str, words: &[Word<'_>]) -> Option<Quantity> {
    let pair = |nth: u64| (format!("number 1 in {it}"), format!("number {} in {other}", nth + 1));
    Some(Amount(match *words {
        [Name("differs")] => return Some(event(it, ["equals", "differs from"], other)),
        [Name("longer")] => format!("the length of {it} minus that of {other}"),
        [Name("prefix")] => format!("the length of the start that {it} shares with {other}"),
        [Name("after the prefix")] => {
            format!("the length of what follows the start that {it} shares with {other}")
        }
        [Name("own numbers")] => {
            return Some(event(it, ["has no", "has a"], &format!("number that {other} lacks")));
        }
        [Name("more numbers")] => format!("the count of numbers in {it} minus that in {other}"),
        [Name("number"), Nth(nth), Name(how)] => match (how, pair(nth)) {
            ("differs", (own, theirs)) => {
                return Some(event(&own, ["equals", "differs from"], &theirs));
            }
            ("gap", (own, theirs)) => format!("{own} minus {theirs}"),
            ("signs", (own, theirs)) => format!("the product of the signs of {own} and {theirs}"),
            (_, (own, theirs)) => format!("the logarithm of the ratio of {own} to {theirs}"),
        },
        _ => return None,
    }))
}
