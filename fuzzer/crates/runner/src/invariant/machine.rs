//! Defines state machines over the events of a run, and writes one as Rust.
//!
//! An *event* is the name that a value's `Debug` text starts with. In a call sequence it is the name of a call, together with
//! that of the value which was observed after the call.

use serde::{Deserialize, Serialize};

use super::datum::{NAME_ENDS, QUOTES, name_in};
use super::{Datum, Run, Var};

/// Where a run's events come from.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Events {
    /// The call that leads to each value, in a call sequence.
    pub call: Option<Var>,
    pub value: Var,
    /// Whether the variables are lists with an item for each event. Otherwise each `output!` of the value is an event.
    pub is_list: bool,
    /// Whether a number is known only by its sign.
    pub by_sign: bool,
}

/// An event's call, which is empty in a log, and its value.
pub type Event = [String; 2];

impl Events {
    /// Returns the sequences of events in `run`. A list that is given several times is several sequences.
    pub fn of(&self, run: &Run) -> Vec<Vec<Event>> {
        let frames = run.frames(self.value.output.as_deref().unwrap_or_default());
        let event = |call: &str, value: &str| {
            let value = match value.parse().map(i128::signum) {
                Ok(1) if self.by_sign => "positive",
                Ok(-1) if self.by_sign => "negative",
                _ => value,
            };
            [call.to_owned(), value.to_owned()]
        };
        if !self.is_list {
            let events = frames.map(|it| {
                Some(event(
                    self.call.as_ref().map_or(Some(""), |call| it.name(call))?,
                    it.name(&self.value)?,
                ))
            });
            return vec![events.map_while(|it| it).collect()];
        }
        let sequence = |frame: super::Frame<'_>| {
            let names = |var: &Var| match frame.get(var)? {
                Datum::List(items) => {
                    Some(Vec::from_iter(items.iter().map(|it| name_in(&it.to_string()).to_owned())))
                }
                _ => None,
            };
            let values = names(&self.value)?;
            let calls =
                self.call.as_ref().map_or(Some(vec![String::new(); values.len()]), names)?;
            Some(calls.iter().zip(&values).map(|(call, value)| event(call, value)).collect())
        };
        frames.filter_map(sequence).collect()
    }
}

/// A state machine that starts in state 0. A sequence may end in any state, and breaks the machine with an event that has no
/// transition.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Machine {
    pub events: Events,
    /// The name of each state.
    pub states: Vec<String>,
    pub transitions: Vec<Transition>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Transition {
    pub from: usize,
    pub event: Event,
    pub to: usize,
}

impl Transition {
    /// Returns what a drawing writes on the arrow. The value of a call is the state that the arrow leads to.
    pub fn label(&self) -> &str {
        let [call, value] = &self.event;
        if call.is_empty() { value } else { call }
    }
}

impl Machine {
    /// Returns the state that `event` leads to from `state`, if it is allowed there.
    pub fn step(&self, state: usize, event: &Event) -> Option<usize> {
        self.transitions.iter().find(|it| it.from == state && it.event == *event).map(|it| it.to)
    }

    pub fn is_broken_by(&self, run: &Run) -> bool {
        self.events
            .of(run)
            .iter()
            .any(|sequence| sequence.iter().try_fold(0, |state, it| self.step(state, it)).is_none())
    }

    /// Returns the Rust condition that the machine is followed. Unless the events are lists, the code keeps the state in the
    /// variable `state`, which must start as `Some(0)`.
    pub fn in_rust(&self, code: &dyn Fn(&Var) -> String, state: &str) -> String {
        let Events { call, value, is_list, by_sign } = &self.events;
        let mut helpers = format!(
            "let name_of = |it: &dyn std::fmt::Debug| format!(\"{{it:?}}\").trim_matches({QUOTES:?}).split({NAME_ENDS:?}).next().unwrap_or_default().to_owned();"
        );
        let named = |it: &str| match by_sign {
            true => format!("&*sign_of(name_of({it}))"),
            false => format!("&*name_of({it})"),
        };
        if *by_sign {
            helpers += " let sign_of = |it: String| match it.parse().map(i128::signum) { Ok(1) => \"positive\".into(), Ok(-1) => \"negative\".into(), _ => it };";
        }
        let arm = |Transition { from, event: [own, value], to }: &Transition| match call {
            Some(_) => format!("({from}, {own:?}, {value:?}) => Some({to}), "),
            None => format!("({from}, {value:?}) => Some({to}), "),
        };
        let step = |own: &str, value: &str| {
            let own = if call.is_some() { format!("&*name_of({own}), ") } else { String::new() };
            format!(
                "match (state_now, {own}{}) {{ {}_ => None }}",
                named(value),
                String::from_iter(self.transitions.iter().map(arm))
            )
        };
        let (calls, values) = (call.as_ref().map(code), code(value));
        let condition = match (is_list, calls) {
            (true, None) => format!(
                "{values}.iter().try_fold(0, |state_now, event| {}).is_some()",
                step("", "event")
            ),
            (true, Some(calls)) => {
                format!(
                    "{calls}.iter().zip({values}.iter()).try_fold(0, |state_now, (call, value)| {}).is_some()",
                    step("call", "value")
                )
            }
            (false, calls) => {
                let next = step(&format!("&{}", calls.unwrap_or_default()), &format!("&{values}"));
                format!("{state} = {state}.and_then(|state_now| {next}); {state}.is_some()")
            }
        };
        format!("{{ {helpers} {condition} }}")
    }
}
