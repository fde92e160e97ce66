//! Chooses the lines of a harness: for each call and law, the best alternative that the compiler has not refused.

use std::collections::{BTreeMap, BTreeSet};

use oraclefuzz::calls::protocol::sort_of_law;

use super::api::Api;
use super::call::Call;
use super::functions::{Functions, Public};
use super::laws;
use super::lines::{Line, Writer, declarations, guard};

/// The time of a build grows with the harness. Past these numbers, each function keeps only its first calls and laws.
const MOST_CALLS: usize = 500;
const MOST_LAWS: usize = 300;
/// These functions show the most of a value, so they are the first to become observers.
const BEST_OBSERVERS: [&str; 6] = ["fmt", "iter", "into_iter", "len", "as_str", "as_slice"];

/// One line of a harness.
#[derive(Debug)]
pub struct Offer {
    /// The text that stays the same among the line's alternatives, and when a user edits the line.
    pub key: String,
    pub text: String,
}

#[derive(Debug)]
pub struct Offers {
    pub entries: Vec<Offer>,
    pub types: Vec<Offer>,
    /// The subject's functions. One that has no entry says why.
    pub functions: BTreeMap<String, Public>,
}

impl Offers {
    /// `refusal` gives the compiler's error for a line that it has refused.
    pub fn new<'r>(
        api: &Api,
        all: &Functions,
        compares: bool,
        refusal: impl Fn(&str) -> Option<&'r str>,
    ) -> Self {
        let (mut writer, mut functions) =
            (Writer { api, compares, observers: BTreeMap::new() }, all.public.clone());
        let (mut chosen, mut calls, mut called) =
            (Vec::<(Line, Call)>::new(), Vec::new(), BTreeSet::new());
        let is_open = |line: &Line| refusal(&line.code()).is_none();
        let mut plainest_first = Vec::from_iter(&all.calls);
        // A short name has few references and few other types in it.
        plainest_first.sort_by_key(|it| it[0].detail.len());
        for alternatives in in_turn(plainest_first, MOST_CALLS, |it| it[0].function.clone()) {
            let usable = alternatives.iter().find_map(|call| {
                let lines = Vec::from_iter(
                    writer.lines(call).into_iter().filter_map(|it| it.into_iter().find(is_open)),
                );
                Some((call, lines)).filter(|it| !it.1.is_empty())
            });
            let function = alternatives[0].function.replace("r#", "");
            match (usable, functions.get_mut(&function).filter(|_| !called.contains(&function))) {
                (Some((call, lines)), public) => {
                    public.into_iter().for_each(|it| it.obstacle = None);
                    called.insert(function);
                    calls.push(call.clone());
                    chosen.extend(lines.into_iter().map(|line| (line, call.clone())));
                }
                (None, Some(public)) => {
                    let error = writer
                        .lines(&alternatives[0])
                        .concat()
                        .last()
                        .and_then(|line| refusal(&line.code()));
                    public.obstacle = Some(format!(
                        "the compiler refuses its call: {}",
                        error.unwrap_or_default()
                    ));
                }
                (None, None) => {}
            }
        }
        chosen.sort_by_key(|(_, call)| !BEST_OBSERVERS.contains(&call.name()));
        chosen.iter_mut().for_each(|(line, call)| writer.promote(line, call));
        let mut lines = Vec::from_iter(chosen.into_iter().map(|it| it.0));
        lines.sort_by_cached_key(|it| (it.title.clone(), it.code()));
        calls.sort_by_cached_key(Call::title);
        lines.extend(calls.iter().filter_map(|it| guard(api, it)).filter(is_open));
        if !compares {
            lines.extend(
                in_turn(laws::about(api, &calls), MOST_LAWS, |it| sort_of_law(&it.title))
                    .into_iter()
                    .filter(is_open),
            );
        }
        let declare = |ty| {
            let text = declarations(api, &ty).into_iter().find(|it| refusal(it).is_none())?;
            Some(Offer { key: format!("{{ {ty} }}"), text })
        };
        let types = BTreeSet::from_iter(lines.iter().flat_map(|it| it.types(api)))
            .into_iter()
            .filter_map(declare)
            .collect();
        Self { entries: named_apart(lines), types, functions }
    }
}

/// Keeps the first item of each group, and then further ones from the groups in turn, until there are `most`. The order stays.
fn in_turn<T>(items: Vec<T>, most: usize, group: impl Fn(&T) -> String) -> Vec<T> {
    let mut counts = BTreeMap::new();
    let turns = Vec::from_iter(
        items.iter().map(|it| *counts.entry(group(it)).and_modify(|it| *it += 1).or_insert(0)),
    );
    let last_turn = (0..most)
        .take_while(|&last| turns.iter().filter(|&&it| it <= last).count() <= most)
        .last()
        .unwrap_or(0);
    items.into_iter().zip(turns).filter(|it| it.1 <= last_turn).map(|it| it.0).collect()
}

/// Numbers the lines that would have the same name.
fn named_apart(lines: Vec<Line>) -> Vec<Offer> {
    let mut counts = BTreeMap::new();
    let offer = |mut line: Line| {
        if let count @ 2.. =
            *counts.entry(line.title.clone()).and_modify(|it| *it += 1).or_insert(1)
        {
            line.title += &format!(" ({count})");
        }
        Offer { key: format!("\"{}\"", line.title), text: line.text() }
    };
    lines.into_iter().map(offer).collect()
}
