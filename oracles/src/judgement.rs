//! The one interface that every kind of oracle implements: a verdict, evidence, and an optional
//! key.

use std::borrow::Cow;
use std::fmt::{Debug, Display};

use crate::evidence::Evidence;
use crate::steering::Steering;
use crate::verdict::Verdict;

/// Anything that [`check!`](crate::check) accepts. Implement it to write a kind of oracle.
///
/// ```
/// use oraclefuzz::{Evidence, Judgement, Verdict, check};
///
/// struct Sorted<'a>(&'a [u8]);
///
/// impl Judgement for Sorted<'_> {
///     fn verdict(&self) -> Verdict {
///         self.0.is_sorted().into()
///     }
///
///     fn explain(&self, evidence: &mut Evidence) {
///         evidence.value("out of order", self.0.windows(2).find(|pair| pair[0] > pair[1]));
///     }
/// }
///
/// check!("sorts", Sorted(&[1, 2, 2]));
/// ```
#[diagnostic::on_unimplemented(
    message = "`check!` needs a `bool` or another `Judgement`, not `{Self}`",
    note = "the first argument of `check!` is the oracle's name, and the second is its condition"
)]
#[must_use = "a judgement does nothing until it is given to `check!`"]
pub trait Judgement {
    /// Returns the verdict. It is called once for each check.
    fn verdict(&self) -> Verdict;

    /// Returns the *key*, which separates findings under one oracle: failures with different keys
    /// are different findings.
    ///
    /// This method is called on every failure, so keep it cheap, and keep the number of keys small.
    fn key(&self) -> Cow<'_, str> {
        Cow::Borrowed("")
    }

    /// Says what went wrong. This method is called only for the few failures whose evidence is
    /// kept.
    fn explain(&self, _evidence: &mut Evidence) {}

    /// Tells the search which inputs are worth keeping. This method is called once for each check.
    #[inline]
    fn steer(&self, _steering: Steering<'_>) {}

    /// Gives the judgement a [key](Self::key), which is formatted only when the judgement fails.
    fn keyed<K: Display>(self, key: K) -> Keyed<Self, K>
    where
        Self: Sized,
    {
        Keyed { inner: self, key }
    }

    /// Adds a value to the judgement's evidence.
    fn with<V: Debug>(self, label: &'static str, value: V) -> With<Self, V>
    where
        Self: Sized,
    {
        With { inner: self, label, value }
    }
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

/// An error fails, and says why.
impl Judgement for Result<(), String> {
    #[inline]
    fn verdict(&self) -> Verdict {
        Verdict::from(self.is_ok())
    }

    fn explain(&self, evidence: &mut Evidence) {
        if let Err(why) = self {
            evidence.note("why", why);
        }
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

    #[inline]
    fn steer(&self, steering: Steering<'_>) {
        J::steer(self, steering);
    }
}

/// `None` has the verdict unknown: there was nothing to judge, or no reference to judge by.
impl<J: Judgement> Judgement for Option<J> {
    #[inline]
    fn verdict(&self) -> Verdict {
        self.as_ref().map_or(Verdict::Unknown, J::verdict)
    }

    fn key(&self) -> Cow<'_, str> {
        self.as_ref().map_or(Cow::Borrowed(""), J::key)
    }

    fn explain(&self, evidence: &mut Evidence) {
        self.iter().for_each(|inner| inner.explain(evidence));
    }

    #[inline]
    fn steer(&self, steering: Steering<'_>) {
        self.iter().for_each(|inner| inner.steer(steering));
    }
}

/// A judgement with a key of the caller's choice, made by [`Judgement::keyed`].
#[derive(Debug)]
#[must_use = "a judgement does nothing until it is given to `check!`"]
pub struct Keyed<J, K> {
    inner: J,
    key: K,
}

impl<J: Judgement, K: Display> Judgement for Keyed<J, K> {
    fn verdict(&self) -> Verdict {
        self.inner.verdict()
    }

    fn key(&self) -> Cow<'_, str> {
        self.key.to_string().into()
    }

    fn explain(&self, evidence: &mut Evidence) {
        self.inner.explain(evidence);
    }

    fn steer(&self, steering: Steering<'_>) {
        self.inner.steer(steering);
    }
}

/// A judgement with one more value in its evidence, made by [`Judgement::with`].
#[derive(Debug)]
#[must_use = "a judgement does nothing until it is given to `check!`"]
pub struct With<J, V> {
    inner: J,
    label: &'static str,
    value: V,
}

impl<J: Judgement, V: Debug> Judgement for With<J, V> {
    fn verdict(&self) -> Verdict {
        self.inner.verdict()
    }

    fn key(&self) -> Cow<'_, str> {
        self.inner.key()
    }

    fn explain(&self, evidence: &mut Evidence) {
        self.inner.explain(evidence.value(self.label, &self.value));
    }

    fn steer(&self, steering: Steering<'_>) {
        self.inner.steer(steering);
    }
}

/// Asserts that a judgement fails, and returns its evidence on one line, for this crate's tests.
#[cfg(test)]
pub(crate) fn told(judgement: impl Judgement) -> String {
    let mut evidence = Evidence::default();
    assert_eq!(judgement.verdict(), Verdict::Fail);
    judgement.explain(&mut evidence);
    let fields = evidence.fields().iter().map(|(label, text)| format!("{label}: {text}"));
    fields.collect::<Vec<_>>().join("; ")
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
        evidence.compare(("left", &self.0), ("right", &self.1));
    }
}
