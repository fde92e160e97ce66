//! Learns state machines from the events of passing runs.
//!
//! In a *call sequence*, each call comes with a value that was observed after it, and those values are the states. This is the
//! observer abstraction of Xie and Notkin. In a *log* the states are hidden, and are found by merging.

mod merging;

use std::collections::{BTreeMap, BTreeSet};

use oraclefuzz_runner::invariant::{Claim, Event, Events, Machine, Run, Transition, Var};

use super::Reason;

/// The most distinct calls, and the most distinct values.
const MOST_NAMES: usize = 12;
/// A longer name is data rather than an event.
const LONGEST_NAME: usize = 40;
/// With more distinct numbers than this, a call sequence knows them only by their signs.
const MOST_NUMBERS: usize = 6;
/// A machine is more than chance if it forbids an event that would otherwise have come this often.
const EXPECTED: f64 = 20.0;
/// This many sequences must have at least two events.
const SUPPORT: usize = 20;

/// Returns the machine of the output `after`, if its values are events. It comes with the reason to drop it, if there is one.
pub fn at(
    runs: &[Run],
    after: &str,
    is_usable: &dyn Fn(&Var) -> bool,
) -> Option<(Claim, Option<Reason>)> {
    let var = |output: Option<&str>, path: &str| Var {
        output: output.map(str::to_owned),
        path: path.to_owned(),
    };
    let (whole, longest) =
        (var(Some(after), ""), runs.iter().max_by_key(|run| run.frames(after).count())?);
    let earlier =
        longest.frames(after).last()?.vars().filter(|it| it.output.as_deref() != Some(after));
    let repeated =
        longest.output_names().filter(|name| *name != after).map(|name| var(Some(name), ""));
    let mut sources = Vec::new();
    let mut add =
        |call, value, is_list| sources.push(Events { call, value, is_list, by_sign: false });
    add(Some(var(Some(after), ".0")), var(Some(after), ".1"), false);
    BTreeSet::from_iter(repeated)
        .into_iter()
        .for_each(|call| add(Some(call), whole.clone(), false));
    BTreeSet::from_iter(earlier).into_iter().for_each(|call| add(Some(call), whole.clone(), true));
    [false, true].into_iter().for_each(|is_list| add(None, whole.clone(), is_list));
    sources.retain(|it| {
        it.call.iter().chain([&it.value]).all(|var| is_usable(var) && !var.is_inside())
    });
    let learned = Vec::from_iter(
        sources
            .into_iter()
            .filter(|it| is_paired(it, runs))
            .filter_map(|events| learn(events, runs)),
    );
    let (machine, is_significant) =
        learned.into_iter().min_by_key(|(_, is_significant)| !is_significant)?;
    Some((Claim::Follows(machine), (!is_significant).then_some(Reason::Chance)))
}

/// Returns whether there is one call for each value, in every run.
fn is_paired(events: &Events, runs: &[Run]) -> bool {
    let Some(call) = events.call.as_ref().filter(|it| it.output != events.value.output) else {
        return true;
    };
    let alone = |var: &Var| Events { call: None, value: var.clone(), ..events.clone() };
    let is_even = |run: &Run| match events.is_list {
        true => events
            .of(run)
            .iter()
            .map(Vec::len)
            .eq(alone(&events.value).of(run).iter().map(Vec::len)),
        // A run may end between a call and its value.
        false => {
            let [calls, values] = [call, &events.value].map(|it| alone(it).of(run).concat().len());
            (values..=values + 1).contains(&calls) && events.of(run).concat().len() == values
        }
    };
    runs.iter().all(is_even)
}

fn is_word(name: &str) -> bool {
    name.starts_with(char::is_alphabetic) && name.len() <= LONGEST_NAME
}

/// Returns the machine that allows all sequences of `events` in `runs`, and whether it is more than chance.
fn learn(mut events: Events, runs: &[Run]) -> Option<(Machine, bool)> {
    let gather = |events: &Events| Vec::from_iter(runs.iter().flat_map(|run| events.of(run)));
    let names = |sequences: &[Vec<Event>], at: usize| {
        BTreeSet::from_iter(sequences.iter().flatten().map(|it| it[at].clone()))
    };
    let mut sequences = gather(&events);
    if events.call.is_some()
        && names(&sequences, 1).iter().filter(|it| it.parse::<i128>().is_ok()).count()
            > MOST_NUMBERS
    {
        events.by_sign = true;
        sequences = gather(&events);
    }
    let [calls, values] = [0, 1].map(|at| names(&sequences, at));
    let are_events = |names: &BTreeSet<String>| {
        names.iter().all(|it| is_word(it) && it != "true" && it != "false")
    };
    let is_state = |it: &String| is_word(it) || it.parse::<i128>().is_ok();
    let is_fit = match events.call {
        Some(_) => are_events(&calls) && calls.len() <= MOST_NAMES && values.iter().all(is_state),
        None => are_events(&values),
    };
    if !is_fit
        || !(2..=MOST_NAMES).contains(&values.len())
        || sequences.iter().filter(|it| it.len() > 1).count() < SUPPORT
    {
        return None;
    }
    let merged = events.call.is_none().then(|| merging::merge(&sequences)).flatten();
    let (states, transitions) = merged.unwrap_or_else(|| by_last_value(&sequences, values));
    let machine = Machine { events, states, transitions };
    let is_significant = forbids_something(&machine, &sequences);
    Some((machine, is_significant))
}

/// Returns the machine whose state is the last value.
fn by_last_value(
    sequences: &[Vec<Event>],
    values: BTreeSet<String>,
) -> (Vec<String>, Vec<Transition>) {
    let position = |value: &String| 1 + values.range::<String, _>(..value).count();
    let mut transitions = BTreeSet::new();
    for sequence in sequences {
        let froms = [0].into_iter().chain(sequence.iter().map(|it| position(&it[1])));
        transitions.extend(froms.zip(sequence).map(|(from, event)| Transition {
            from,
            event: event.clone(),
            to: position(&event[1]),
        }));
    }
    (["start".to_owned()].into_iter().chain(values).collect(), transitions.into_iter().collect())
}

/// Returns whether some state lacks a step whose call and whose value are so common that chance cannot explain it.
fn forbids_something(machine: &Machine, sequences: &[Vec<Event>]) -> bool {
    let mut visits = vec![0.0; machine.states.len()];
    let [mut calls, mut values] = [(); 2].map(|()| BTreeMap::<&String, f64>::new());
    for sequence in sequences {
        sequence.iter().try_fold(0, |state, event| {
            visits[state] += 1.0;
            *calls.entry(&event[0]).or_default() += 1.0;
            *values.entry(&event[1]).or_default() += 1.0;
            machine.step(state, event)
        });
    }
    let total: f64 = visits.iter().sum();
    let mut steps = calls.iter().flat_map(|call| values.iter().map(move |value| (call, value)));
    steps.any(|((&call, of_call), (&value, of_value))| {
        let (event, share) = ([call.clone(), value.clone()], of_call * of_value / (total * total));
        let forbids = |(state, visits): (usize, &f64)| {
            machine.step(state, &event).is_none() && visits * share >= EXPECTED
        };
        visits.iter().enumerate().any(forbids)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Returns the arrows of the machine that is learned when `outputs` gives the outputs for each list of three-way choices.
    fn arrows(outputs: impl Fn(&[u8]) -> Vec<(&'static str, String)>) -> Option<Vec<String>> {
        let run = |seed: u64| {
            let choices = Vec::from_iter((0..seed % 12).map(|nth| {
                (xxhash_rust::xxh3::xxh3_64(&(seed << 8 | nth).to_le_bytes()) % 3) as u8
            }));
            Run::new("()", outputs(&choices).iter().map(|(name, text)| (*name, text.as_str())))
        };
        let runs = Vec::from_iter((0..600).map(run));
        let (Claim::Follows(machine), None) = at(&runs, "y", &|_| true)? else { return None };
        assert!(runs.iter().all(|run| !machine.is_broken_by(run)));
        let arrow = |it: &Transition| {
            format!("{} {} {}", machine.states[it.from], it.label(), machine.states[it.to])
        };
        Some(machine.transitions.iter().map(arrow).collect())
    }

    #[test]
    fn a_log_has_states_that_outlast_an_event_which_may_come_anywhere() {
        let log = |choices: &[u8]| {
            let mut is_open = false;
            let event = |choice: &u8| match (choice, is_open) {
                (0, _) => "Tick",
                (1, true) => "Read(7)",
                (_, was_open) => {
                    is_open = !was_open;
                    if was_open { "Close" } else { "Open { id: 1 }" }
                }
            };
            vec![("y", format!("[{}]", Vec::from_iter(choices.iter().map(event)).join(", ")))]
        };
        assert_eq!(
            arrows(log).unwrap(),
            ["0 Open 1", "0 Tick 0", "1 Close 0", "1 Read 1", "1 Tick 1"]
        );
    }

    #[test]
    fn the_states_of_a_call_sequence_are_what_was_observed() {
        let calls = |choices: &[u8]| {
            let mut len = 0_u32;
            let step = |choice: &u8| {
                len = if *choice == 0 { 0 } else { len + 1 };
                [
                    ("call", if *choice == 0 { "Clear" } else { "Push(1)" }.to_owned()),
                    ("y", len.to_string()),
                ]
            };
            choices.iter().flat_map(step).collect()
        };
        let expected = [
            "start Clear 0",
            "start Push positive",
            "0 Clear 0",
            "0 Push positive",
            "positive Clear 0",
            "positive Push positive",
        ];
        assert_eq!(arrows(calls).unwrap(), expected);
    }

    #[test]
    fn events_that_come_in_any_order_have_no_machine() {
        assert_eq!(
            arrows(|choices| choices
                .iter()
                .map(|it| ("y", ["A", "B", "C"][*it as usize].to_owned()))
                .collect()),
            None
        );
    }
}
