//! Contracts in the subject's own code.

use kinds::buggy;
use oraclefuzz::contract::{Invariant, step};
use oraclefuzz::{check_unreachable, ensures, old, requires, sometimes, subject, target};

const CAPACITY: usize = 4;

#[derive(Default)]
struct Stack(Vec<u8>);

impl Invariant for Stack {
    fn check(&self) {
        ensures!("within its capacity", self.0.len() <= CAPACITY);
    }
}

impl Stack {
    fn push(&mut self, item: u8) {
        sometimes!("pushes when full", self.0.len() == CAPACITY);
        // The bug: off by one.
        step(self, |stack| {
            stack.0.extend((stack.0.len() < CAPACITY + usize::from(buggy())).then_some(item))
        });
    }

    fn pop(&mut self) {
        requires!("is not empty", !self.0.is_empty());
        let before = old!(self.0.clone());
        // The bug: a 7 takes its neighbour along.
        if self.0.pop() == Some(7) && buggy() {
            self.0.pop();
        }
        ensures!(
            "removes one",
            self.0.len() + 1 == before.len(),
            "from {:?} to {:?}",
            *before,
            self.0
        );
    }

    fn apply(&mut self, operation: u8) {
        match operation {
            0..100 => self.push(operation),
            // The bug: it pops without looking.
            100..200 if buggy() || !self.0.is_empty() => self.pop(),
            // The bug: a code with no meaning gets through.
            255 if buggy() => check_unreachable!("unknown operation", "{operation}"),
            _ => {}
        }
    }
}

target!(|operations: &[u8]| {
    let mut stack = Stack::default();
    subject(|| operations.iter().for_each(|&operation| stack.apply(operation)));
    sometimes!("wishful", buggy() && operations.len() == usize::MAX || !buggy());
});
