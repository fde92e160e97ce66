//! Makes the arguments of an entry, runs its body, and deals with the result.
//!
//! A body is passed as a function pointer, so that all entries with the same types share this code. That halves the time of a build.

use std::fmt::Debug;

use super::argument::Argument;
use super::outcome::{Outcome, text_of};
use super::protocol;
use super::step::{Step, output, transcribes};
use crate::abi::Site;
use crate::evidence::bounded;
use crate::laws::{self, Law};
use crate::subject;
use crate::window::Pause;

/// All the arguments of an entry, as a tuple.
#[diagnostic::on_unimplemented(
    message = "an entry takes up to 12 arguments, and their types must be declared with `open!` or `opaque!`"
)]
pub trait Arguments<'a, M>: Sized {
    /// Decodes every argument, and returns them if none is missing.
    fn make(step: &mut Step<'a>) -> Option<Self>;
}

#[inline(never)]
fn argument<'a, M, T: Argument<'a, M>>(step: &mut Step<'a>) -> Option<T> {
    step.begin_argument();
    let value = T::make(step);
    step.end_argument(value.is_some());
    value
}

impl<'a, M> Arguments<'a, M> for () {
    fn make(_: &mut Step<'a>) -> Option<Self> {
        Some(())
    }
}

/// Implements the trait for the tuple of these types, and for each shorter one.
macro_rules! tuples {
    () => {};
    ($first:ident $first_value:ident $($member:ident $value:ident)*) => {
        impl<'a, M, $first: Argument<'a, M>, $($member: Argument<'a, M>),*> Arguments<'a, M> for ($first, $($member),*) {
            #[inline(never)]
            fn make(step: &mut Step<'a>) -> Option<Self> {
                let $first_value = argument(step);
                $(let $value = argument(step);)*
                Some(($first_value?, $($value?),*))
            }
        }
        tuples!($($member $value)*);
    };
}
tuples!(A a B b C c D d E e F f G g H h I i J j K k L l);

/// Runs `body` as the subject. Returns its result, or `None` if it was not run or has panicked.
fn attempt<M, A, R>(
    step: &mut Step<'_>,
    mut arguments: Option<A>,
    body: fn(A) -> Option<R>,
) -> Option<Option<R>> {
    let mut result = None;
    invoke::<M>(step, &mut || result = arguments.take().and_then(body)).then_some(result)
}

/// This function is generic so that only a harness which uses it counts as one that calls `subject`.
#[inline(never)]
#[expect(clippy::extra_unused_type_parameters)]
fn invoke<M>(step: &mut Step<'_>, body: &mut dyn FnMut()) -> bool {
    step.invoke(&mut || subject(&mut *body))
}

/// Makes a call, gives its result as an output, and keeps a part of the result.
#[inline(never)]
pub fn call<'a, M, A: Arguments<'a, M>, R: Outcome<'a, M>>(
    step: &mut Step<'a>,
    body: fn(A) -> Option<R>,
) {
    let arguments = A::make(step);
    let part = step.choose_part(R::parts);
    let result = attempt::<M, A, R>(step, arguments, body);
    conclude(step, part, result);
}

#[inline(never)]
fn conclude<'a, M, R: Outcome<'a, M>>(
    step: &mut Step<'a>,
    part: Option<(usize, usize)>,
    result: Option<Option<R>>,
) {
    if let Some(result) = &result {
        step.show(&|| result.as_ref().map_or(String::new(), text_of));
    }
    step.keep(
        part,
        result.flatten().zip(part).and_then(|(result, (part, nth))| result.keep(part, nth)),
    );
}

/// Ends the run if `body` says that a value is huge.
#[inline(never)]
pub fn guard<'a, M, A: Arguments<'a, M>>(step: &mut Step<'a>, body: fn(A) -> Option<bool>) {
    let arguments = A::make(step);
    if attempt::<M, A, _>(step, arguments, body).flatten() == Some(true) {
        step.end_run();
    }
}

/// Tests a law, and records its verdict at `site`.
#[inline(never)]
pub fn test<'a, M, A: Arguments<'a, M>>(
    step: &mut Step<'a>,
    site: &'static Site,
    body: fn(A) -> Law,
) {
    let arguments = A::make(step);
    let law = attempt::<M, A, _>(step, arguments, body).flatten();
    judge(step, site, law);
}

fn judge(step: &mut Step<'_>, site: &'static Site, law: Law) {
    let _pause = Pause::begin();
    step.keep(None, None);
    // Few guesses are meant to hold for values that are made from such floats.
    let applies = !(step.entry().role.is_guess() && step.source.has_non_finite);
    law.filter(|_| applies)
        .and_then(|law| site.judge(&law, step.entry().body))
        .into_iter()
        .for_each(|failure| failure.report());
}

/// Judges that two values are the same, for `same!`.
#[inline(never)]
pub fn compare<T: PartialEq + Debug + ?Sized>(left: &T, right: &T) -> Law {
    let _pause = Pause::begin();
    if transcribes() {
        [left, right]
            .iter()
            .for_each(|value| output(protocol::COMPARED, bounded(format_args!("{value:?}"))));
    }
    laws::same(left, right)
}
