//! Rules about a server's log.

use kinds::buggy;
use oraclefuzz::{check, log, subject, target};

#[derive(Clone, Copy, Debug, PartialEq)]
enum What {
    Open,
    Ask(u8),
    Reply(u8),
    Idle,
    Close,
}
use What::*;

/// Each request above 199 has a bug of its own.
fn serve(requests: &[u8]) -> Vec<(u32, What)> {
    let mut events = vec![(0, Open)];
    for (time, &id) in (1..).map(|nth| nth * 100).zip(requests) {
        events.push((time, Ask(id)));
        match if buggy() { id } else { 0 } {
            200 => events.extend([(time, Reply(id)), (time, Close), (time, Open)]),
            201 => events.extend([(time, Reply(id)), (time, Reply(0))]),
            202 => events.extend([(time, Idle), (time, Idle), (time, Reply(id))]),
            203 => events.push((time + 51, Reply(id))),
            204 => events.extend([(time, Reply(id)), (time, Open)]),
            205 => events.push((0, Reply(id))),
            _ => events.push((time + 5, Reply(id))),
        }
    }
    events.push((u32::MAX, Close));
    events
}

target!(|requests: &[u8]| {
    let events = subject(|| serve(requests));
    let ask = |event: &(u32, What)| if let Ask(id) = event.1 { Some(id) } else { None };
    let reply = |event: &(u32, What)| if let Reply(id) = event.1 { Some(id) } else { None };
    let next = |&is_open: &bool, event: &(u32, What)| match event.1 {
        Open => (!is_open).then_some(true),
        what => is_open.then_some(what != Close),
    };
    check!("state machine", log::state_machine(&events, false, next).ends_in(|is_open| !is_open));
    check!("always", log::always(&events, |&(time, what)| time > 0 || what == Open));
    check!("never", log::never(&events, |&(time, what)| what == Close && time != u32::MAX));
    check!("precedes", log::precedes(&events, ask, reply));
    check!("within steps", log::eventually(&events, ask, reply).within_steps(2));
    check!("within time", log::eventually(&events, ask, reply).within_time(50, |event| event.0));
});
