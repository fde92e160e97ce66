//! Finds the hidden states of a log. It starts from the tree of all sequences, and merges two nodes unless an event that is
//! common after one never follows the other.

use std::collections::{BTreeMap, BTreeSet};

use oraclefuzz_runner::invariant::{Event, Transition};

/// A machine with more states is taken to count something, which no machine can do.
const MOST_STATES: usize = 12;
/// An event tells two nodes apart if it never follows one of them, where it would be expected this often.
const EXPECTED: f64 = 8.0;
/// Nodes are compared this many events ahead.
const LOOKAHEAD: usize = 3;

/// For each event that follows a node, the node that it leads to, and how often it did.
type Node<'a> = BTreeMap<&'a Event, (usize, usize)>;

/// Returns the names of the states and the transitions, or `None` if that takes too many states.
pub fn merge(sequences: &[Vec<Event>]) -> Option<(Vec<String>, Vec<Transition>)> {
    let mut nodes = vec![Node::new()];
    for sequence in sequences {
        sequence.iter().fold(0, |node, event| {
            let unused = nodes.len();
            let (next, count) = nodes[node].entry(event).or_insert((unused, 0));
            let next = *next;
            *count += 1;
            nodes.resize(unused.max(next + 1), Node::new());
            next
        });
    }
    // The states are nodes that differ from each other. Every other node is still the root of a tree.
    let mut states = vec![0];
    while let Some((_, from, event, node)) = frontier(&nodes, &states).max() {
        let alike = states
            .iter()
            .filter_map(|&state| Some((evidence(&nodes, state, node, LOOKAHEAD)?, state)));
        match alike.max_by(|a, b| a.0.total_cmp(&b.0).then(b.1.cmp(&a.1))) {
            Some((_, state)) => {
                nodes[from].entry(event).and_modify(|it| it.0 = state);
                fold(&mut nodes, state, node);
            }
            None if states.len() == MOST_STATES => return None,
            None => states.push(node),
        }
    }
    let mut transitions = BTreeSet::new();
    for (from, &state) in states.iter().enumerate() {
        for (event, (next, _)) in &nodes[state] {
            transitions.insert(Transition {
                from,
                event: (*event).clone(),
                to: states.iter().position(|it| it == next)?,
            });
        }
    }
    Some(((0..states.len()).map(|it| it.to_string()).collect(), transitions.into_iter().collect()))
}

/// Returns each arrow from a state to a node that is none, after the number of times that it was taken.
fn frontier<'a, 'b>(
    nodes: &'b [Node<'a>],
    states: &'b [usize],
) -> impl Iterator<Item = (usize, usize, &'a Event, usize)> + 'b {
    let arrows = states.iter().flat_map(|&from| {
        nodes[from].iter().map(move |(event, &(node, count))| (count, from, *event, node))
    });
    arrows.filter(|(.., node)| !states.contains(node))
}

/// Returns how much speaks for merging `node` into `state`, or `None` if an event tells them apart.
fn evidence(nodes: &[Node<'_>], state: usize, node: usize, lookahead: usize) -> Option<f64> {
    let [own, other] = [state, node].map(|it| &nodes[it]);
    let total = |node: &Node<'_>| node.values().map(|it| it.1).sum::<usize>() as f64;
    let lacks = |one: &Node<'_>, other: &Node<'_>| {
        other.iter().any(|(event, (_, count))| {
            !one.contains_key(event) && total(one) * *count as f64 / total(other) >= EXPECTED
        })
    };
    if lacks(own, other) || lacks(other, own) {
        return None;
    }
    let mut sum = 0.0;
    for (event, &(next, count)) in other {
        match own.get(event) {
            Some(&(own_next, _)) if lookahead > 1 => {
                sum += count as f64 + evidence(nodes, own_next, next, lookahead - 1)?
            }
            Some(_) => sum += count as f64,
            // The merge would allow the state something new, which is the worse the better the state is known.
            None => sum -= count as f64 * total(own).ln_1p(),
        }
    }
    Some(sum)
}

/// Moves all that follows `node`, which is the root of a tree, to `state`.
fn fold(nodes: &mut [Node<'_>], state: usize, node: usize) {
    let mut pairs = vec![(state, node)];
    while let Some((state, node)) = pairs.pop() {
        for (event, (next, count)) in std::mem::take(&mut nodes[node]) {
            let own = nodes[state].entry(event).or_insert((next, 0));
            own.1 += count;
            pairs.extend((own.0 != next).then_some((own.0, next)));
        }
    }
}
