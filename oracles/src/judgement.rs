//! The one model that every oracle follows: a verdict, evidence, and an optional key.

use std::borrow::Cow;
use std::fmt::Debug;

use crate::evidence::Evidence;

/// What an oracle says of one result.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Verdict {
    /// The result is right, as far as this oracle can see.
    Pass,
    /// The result is wrong.
    Fail,
    /// The oracle cannot tell. This is no finding, and no pass either.
    Unknown,
}

impl From<bool> for Verdict {
    #[inline]
    fn from(holds: bool) -> Self {
        if holds { Self::Pass } else { Self::Fail }
    }
}

/// Anything that [`check!`](crate::check) accepts.
#[diagnostic::on_unimplemented(
    message = "`check!` needs a `bool` or another `Judgement`, not `{Self}`",
    note = "the first argument of `check!` is the oracle's name, and the second is its condition"
)]
pub trait Judgement {
    /// Called once for each check.
    fn verdict(&self) -> Verdict;

    /// Separates findings under one oracle: failures with different keys are different findings.
    /// Called on every failure, so keep it cheap, and keep the number of keys small.
    fn key(&self) -> Cow<'_, str> {
        Cow::Borrowed("")
    }

    /// Says what went wrong. Called only for the few failures whose evidence is kept.
    fn explain(&self, _evidence: &mut Evidence) {}
}

impl Judgement for bool {
    #[inline]
    fn verdict(&self) -> Verdict {
        Verdict::from(*self)
    }
}

impl Judgement for Verdict {
    #[inline]
    fn verdict(&self) -> Verdict {
        *self
    }
}

impl<J: Judgement + ?Sized> Judgement for &J {
    #[inline]
    fn verdict(&self) -> Verdict {
        J::verdict(self)
    }

    fn key(&self) -> Cow<'_, str> {
        J::key(self)
    }

    fn explain(&self, evidence: &mut Evidence) {
        J::explain(self, evidence);
    }
}

/// The judgement of `check_eq!`.
#[derive(Debug)]
pub struct Equal<'a, L: ?Sized, R: ?Sized>(pub &'a L, pub &'a R);

impl<L, R> Judgement for Equal<'_, L, R>
where
    L: PartialEq<R> + Debug + ?Sized,
    R: Debug + ?Sized,
{
    #[inline]
    fn verdict(&self) -> Verdict {
        Verdict::from(*self.0 == *self.1)
    }

    fn explain(&self, evidence: &mut Evidence) {
        evidence.value("left", self.0).value("right", self.1);
    }
}
