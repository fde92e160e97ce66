//! A model test that is written as a list of methods.

use std::fmt::{self, Debug};

use crate::{Judgement, model};

/// Calls the same methods on the subject and on a model of it, and judges that they always answer alike.
///
/// `steps` is a list of `(u8, ARGUMENTS)`. Each step's number chooses a method, and its arguments are bound to the pattern
/// between the bars. Answers are compared by their `Debug` text, so they need no common type. The evidence names the first
/// step at which they differ, as that of [`model`](fn@crate::model) does.
///
/// ```
/// use std::collections::{BTreeMap, HashMap};
///
/// // A harness takes these as its input.
/// let steps: Vec<(u8, (u8, String))> = vec![(0, (7, "seven".into())), (1, (7, "".into()))];
/// let (mut real, mut simple) = (HashMap::new(), BTreeMap::new());
/// oraclefuzz::check!("is a map", oraclefuzz::methods!(steps, real, simple, |(key, value)| [
///     insert(key, value),
///     get(&key),
///     remove(&key),
///     values().count(),
/// ]));
/// ```
#[macro_export]
macro_rules! methods {
    ($steps:expr, $real:expr, $model:expr, |$arguments:pat_param| [
        $($($method:ident $(::<$($generic:ty),+>)? ($($argument:expr),*)).+),+ $(,)?
    ] $(,)?) => {{
        let names = [$(::core::concat!($(".", ::core::stringify!($method), ::core::stringify!(($($argument),*))),+)),+];
        $crate::laws::methods::compare(
            &$crate::laws::methods::steps(&$steps, &names),
            $crate::methods!(@side $real, $arguments, $([$(.$method $(::<$($generic),+>)? ($($argument),*))+])+),
            $crate::methods!(@side $model, $arguments, $([$(.$method $(::<$($generic),+>)? ($($argument),*))+])+),
        )
    }};
    (@side $receiver:expr, $arguments:pat_param, $([$($call:tt)+])+) => {
        |method, arguments| {
            #[allow(unused_variables)]
            let $arguments = arguments;
            let mut numbers = 0_usize..;
            $(if numbers.next() == ::core::option::Option::Some(method) {
                return ::std::format!("{:?}", $receiver $($call)+);
            })+
            ::std::string::String::new()
        }
    };
}

/// One call of a method.
#[derive(Clone)]
pub struct Step<A> {
    method: usize,
    name: &'static str,
    arguments: A,
}

impl<A: Debug> Debug for Step<A> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} with {:?}", self.name.trim_start_matches('.'), self.arguments)
    }
}

/// An answer's `Debug` text, which prints as the answer did.
#[derive(PartialEq)]
struct Answer(String);

impl Debug for Answer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// Returns the calls that `choices` make among the methods with these `names`.
pub fn steps<A: Clone>(choices: &[(u8, A)], names: &[&'static str]) -> Vec<Step<A>> {
    let step = |(choice, arguments): &(u8, A)| {
        let method = usize::from(*choice) % names.len();
        Step { method, name: names[method], arguments: arguments.clone() }
    };
    choices.iter().map(step).collect()
}

/// Gives each step's method and arguments to both sides, and judges that their answers are the same.
pub fn compare<A: Clone + Debug>(
    steps: &[Step<A>],
    mut real: impl FnMut(usize, A) -> String,
    mut simple: impl FnMut(usize, A) -> String,
) -> crate::laws::Law {
    let judgement = model(
        steps,
        |step| Answer(real(step.method, step.arguments.clone())),
        |step| Answer(simple(step.method, step.arguments.clone())),
    );
    match judgement.verdict() {
        crate::Verdict::Pass => Some(Ok(())),
        crate::Verdict::Unknown => None,
        crate::Verdict::Fail => {
            let mut evidence = crate::Evidence::default();
            judgement.explain(&mut evidence);
            let fields = evidence.fields().iter().map(|(label, text)| format!("{label}: {text}"));
            Some(Err(Vec::from_iter(fields).join("; ")))
        }
    }
}
