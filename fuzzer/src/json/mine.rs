//! The JSON of `mine`. A survivor here is a code mutant that changed an output in the last `score`
//! without failing any oracle.

use oraclefuzz_analysis::mine::Reason;
use oraclefuzz_runner::invariant;
use serde::Serialize;

/// What `mine` prints.
#[derive(Serialize)]
pub struct Mine<'a> {
    /// The harness's name.
    pub target: &'a str,
    /// The harness's source file.
    pub harness: String,
    /// The proposed invariants. Those that kill the most survivors come first.
    pub invariants: Vec<Invariant<'a>>,
    /// The statements that copy values which the checks need, and which the harness moves or changes.
    pub copies: Vec<Statement<'a>>,
    /// The number of survivors that the invariants kill together. It is null before any `score`.
    pub kills: Option<usize>,
    /// The invariants that held at first, and are not proposed.
    pub dropped: Vec<Dropped>,
    /// The names of the outputs that no check's condition draws on.
    pub unconstrained: Vec<&'a str>,
    /// The number of distinct passing runs that the invariants were learned from.
    pub observed: usize,
    /// The number of further runs that tried to break the invariants.
    pub executions: u64,
}

/// What `mine --forget` prints.
#[derive(Default, Serialize)]
pub struct Forgotten {
    /// Always empty.
    invariants: [(); 0],
}

/// An invariant that is proposed as a check.
#[derive(Serialize)]
pub struct Invariant<'a> {
    /// The invariant in words, which is also the name of its check.
    pub name: String,
    /// The `code` of the first entry in `sites`.
    pub check: Option<&'a str>,
    /// The `after_line` of the first entry in `sites`.
    pub after_line: Option<usize>,
    /// The check to paste after each `output!` that gives the invariant's output.
    pub sites: Vec<Statement<'a>>,
    /// The number of survivors that this invariant kills. It is null before any `score`.
    pub kills: Option<usize>,
    /// The state machine that the invariant is. The field is absent for any other invariant.
    #[serde(skip_serializing_if = "Option::is_none")]
    machine: Option<Machine>,
}

/// A state machine, which starts in its first state.
#[derive(Serialize)]
struct Machine {
    states: Vec<String>,
    transitions: Vec<Transition>,
}

#[derive(Serialize)]
struct Transition {
    from: String,
    /// The event of a log, or the call of a call sequence.
    event: String,
    to: String,
}

/// A statement to paste into the harness.
#[derive(Serialize)]
pub struct Statement<'a> {
    /// The statement's Rust source.
    pub code: &'a str,
    /// The number of the harness's line that the statement must follow.
    pub after_line: usize,
}

/// An invariant that is not proposed.
#[derive(Serialize)]
pub struct Dropped {
    /// The invariant in words.
    pub name: String,
    /// Why the invariant was dropped.
    pub reason: Reason,
}

impl<'a> Invariant<'a> {
    pub fn new(
        name: String,
        sites: Vec<Statement<'a>>,
        kills: Option<usize>,
        machine: Option<&invariant::Machine>,
    ) -> Self {
        let machine = machine.map(|invariant::Machine { states, transitions, .. }| {
            let named = |it: &invariant::Transition| Transition {
                from: states[it.from].clone(),
                event: it.label().to_owned(),
                to: states[it.to].clone(),
            };
            Machine { states: states.clone(), transitions: transitions.iter().map(named).collect() }
        });
        let first = sites.first();
        let (check, after_line) = (first.map(|it| it.code), first.map(|it| it.after_line));
        Self { name, check, after_line, sites, kills, machine }
    }
}
