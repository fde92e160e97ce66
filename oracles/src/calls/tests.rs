//! Tests that any input runs within the rules of borrowing, on types that notice a breach.

use std::cell::{Cell, RefCell};
use std::marker::PhantomData;
use std::rc::Rc;

use super::{Entry, Sequence, api, call, huge, law, opaque, same};

/// Counts those that borrow it, and must not be changed or dropped while there are any.
#[derive(Default)]
struct Owner(Rc<Cell<i32>>);

impl Owner {
    fn view(&self) -> View<'_> {
        self.0.set(self.0.get() + 1);
        View(vec![self.0.clone()].into(), PhantomData)
    }

    fn change(&mut self) {
        CHANGES.set(CHANGES.get() + usize::from(Rc::strong_count(&self.0) == 1));
        BREACHES.set(BREACHES.get() + self.0.get());
    }
}

impl Drop for Owner {
    fn drop(&mut self) {
        BREACHES.set(BREACHES.get() + self.0.get());
    }
}

struct View<'a>(RefCell<Vec<Rc<Cell<i32>>>>, PhantomData<&'a ()>);

impl<'a> View<'a> {
    fn absorb(&self, other: View<'a>) {
        self.0.borrow_mut().append(&mut other.0.borrow_mut());
    }
}

impl Drop for View<'_> {
    fn drop(&mut self) {
        self.0.borrow().iter().for_each(|count| count.set(count.get() - 1));
    }
}

/// Holds the number of those that were made before it.
struct Grown(usize);

thread_local! {
    static GROWN: Cell<usize> = const { Cell::new(0) };
    static BREACHES: Cell<i32> = const { Cell::new(0) };
    static CHANGES: Cell<usize> = const { Cell::new(0) };
}

api!(CALLS, checks, lessons: "");
opaque! { Grown }
opaque! { Owner }
opaque! { View<'a> }

static CALLS: &[Entry] = &[
    call!("new", || Owner::default()),
    call!("maybe", |is_some: bool| is_some.then(Owner::default)),
    call!("view", |this: &Owner| this.view()),
    call!("change", |this: &mut Owner| this.change()),
    call!("both", |this: &mut Owner, _view: &View<'a>| this.change()),
    call!("absorb", |this: &mut View<'a>, other: View<'a>| this.absorb(other)),
    call!("store", |this: &View<'a>, owner: &Owner| this.absorb(owner.view())),
    call!("lend", |this: &mut View<'a>| this),
    call!("consume", |this: Owner, _all: &[View<'a>]| drop(this)),
    call!("grow", || Grown(GROWN.replace(GROWN.get() + 1))),
    huge!("is huge", |this: &Grown| this.0 == 1),
    law!("is counted", |this: &Owner| same!(this.0.get() >= 0, true)),
];

/// Returns seeded inputs.
fn inputs() -> impl Iterator<Item = Vec<u8>> {
    let mut state = 1_u64;
    let mut byte = move || {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        (state >> 56) as u8
    };
    (0..20_000).map(move |number| (0..number % 120).map(|_| byte()).collect())
}

fn sequence(bytes: &[u8]) -> Sequence<'_, Api> {
    Sequence { bytes, api: PhantomData }
}

#[test]
fn nothing_is_changed_or_dropped_while_a_result_borrows_it() {
    for input in inputs() {
        sequence(&input).run();
        assert_eq!(BREACHES.get(), 0, "{:?}", sequence(&input));
    }
    assert!(CHANGES.get() > 10_000);
}

#[test]
fn an_input_prints_as_statements_without_running() {
    let printed =
        Vec::from_iter(inputs().take(2000).map(|input| format!("{:?}", sequence(&input))));
    for expected in [
        "let mut v1 = Owner::default(); v1.change();",
        "let mut v1 = true.then(Owner::default)?; let mut v2 = v1.view();",
    ] {
        assert!(printed.iter().any(|it| it.starts_with(expected)), "{expected}");
    }
    assert_eq!(CHANGES.get(), 0);
}

#[test]
fn a_law_about_the_latest_value_ends_an_input_unless_the_first_byte_switches_it_off() {
    let printed = |first: u8, selector: u8| format!("{:?}", sequence(&[first, selector]));
    let new = (0..=255).find(|&it| printed(1, it) == "let mut v1 = Owner::default();").unwrap();
    assert_eq!(
        printed(0, new),
        "let mut v1 = Owner::default(); assert_eq!(v1.0.get() >= 0, true);"
    );
}

#[test]
fn a_huge_value_ends_the_run() {
    let grow = (0..=255).find(|&it| format!("{:?}", sequence(&[1, it])).contains("Grown")).unwrap();
    sequence(&[1, grow, 0, grow, 0, grow, 0, grow, 0]).run();
    assert_eq!(GROWN.get(), 2);
}
