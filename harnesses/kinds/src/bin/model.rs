//! A ring buffer against a simple model.

use std::collections::VecDeque;

use oraclefuzz::{check, model, target};

#[derive(Default)]
struct Ring {
    items: [u8; 4],
    start: usize,
    len: usize,
}

impl Ring {
    fn push(&mut self, item: u8) -> Option<u8> {
        let dropped = if self.len == 4 { self.pop() } else { None };
        // The bug: it does not wrap around.
        let end = if kinds::buggy() {
            (self.start + self.len).min(3)
        } else {
            (self.start + self.len) % 4
        };
        (self.items[end], self.len) = (item, self.len + 1);
        dropped
    }

    fn pop(&mut self) -> Option<u8> {
        self.len = self.len.checked_sub(1)?;
        let item = self.items[self.start];
        self.start = (self.start + 1) % 4;
        Some(item)
    }
}

target!(|operations: Vec<Option<u8>>| {
    let (mut ring, mut queue) = (Ring::default(), VecDeque::new());
    let real = |operation: &Option<u8>| match *operation {
        Some(item) => ring.push(item),
        None => ring.pop(),
    };
    let simple = |operation: &Option<u8>| {
        queue.extend(*operation);
        if operation.is_none() || queue.len() > 4 { queue.pop_front() } else { None }
    };
    check!("is a queue", model(&operations, real, simple));
});
