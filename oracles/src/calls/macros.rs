//! The macros that a harness of calls is written with. The [`calls`](crate::calls) module exports them under their plain names.

/// Defines the type `Api` for a static table of [`Entry`](crate::calls::Entry), and marks the harness as one whose runs are
/// confined.
///
/// A harness that `checks` has findings for laws and for panics. In one that `compares`, a panic is only an output, for
/// `--against`. The lessons are the text of a file in which `auto` notes what it has learned.
#[doc(hidden)]
#[macro_export]
macro_rules! __api {
    ($entries:ident, checks, lessons: $lessons:expr $(,)?) => { $crate::__api!(@ $entries, false, $lessons); };
    ($entries:ident, compares, lessons: $lessons:expr $(,)?) => { $crate::__api!(@ $entries, true, $lessons); };
    (@ $entries:ident, $compares:literal, $lessons:expr) => {
        struct Api;

        impl $crate::calls::__private::Api for Api {
            fn definition() -> &'static $crate::calls::__private::Definition {
                static DEFINITION: $crate::calls::__private::Definition =
                    $crate::calls::__private::Definition::new($entries, $compares, $lessons);
                &DEFINITION
            }
        }

        #[unsafe(export_name = "oraclefuzz_confined")]
        static ORACLEFUZZ_CONFINED: u8 = 1;
    };
}

/// Declares a type whose values are kept for later calls, and are shown by their `Debug` text.
#[doc(hidden)]
#[macro_export]
macro_rules! __open {
    ($type:ty) => {
        $crate::__kept!($type, |value, f| ::core::fmt::Debug::fmt(value, f));
    };
}

/// Declares a type whose values are kept for later calls. It has private fields, so only its observers show it.
#[doc(hidden)]
#[macro_export]
macro_rules! __opaque {
    ($type:ty) => {
        $crate::__kept!($type, |_, f| f.write_str($crate::calls::protocol::HOLE));
    };
}

/// Lets calls take and return a type, whose values are shown by a closure.
#[doc(hidden)]
#[macro_export]
macro_rules! __kept {
    ($type:ty, |$value:pat_param, $f:ident| $show:expr) => {
        const _: () = {
            #[allow(unused_imports)]
            use $crate::calls::__private::{
                Access, Argument, Cloner, Clones as _, Hidden, Kind, Moves as _, Outcome,
                Prints as _, Silent as _, Step,
            };
            static KIND: Kind = Kind { name: ::core::stringify!($type) };

            impl<'a> Outcome<'a, Api> for $type {
                fn show(&self, $f: &mut ::core::fmt::Formatter<'_>) -> ::core::fmt::Result {
                    let $value = self;
                    $show
                }

                fn kind() -> ::core::option::Option<&'static Kind> {
                    ::core::option::Option::Some(&KIND)
                }

                fn inside(&self) -> ::core::option::Option<::std::string::String> {
                    (&Hidden(self)).text()
                }
            }

            impl<'a> Argument<'a, Api> for $type {
                fn make(step: &mut Step<'a>) -> ::core::option::Option<Self> {
                    $crate::calls::__private::take_kept(
                        step,
                        &KIND,
                        (&Cloner::<Self>(::core::marker::PhantomData)).function(),
                    )
                }

                fn lend(step: &mut Step<'a>, access: Access) -> ::core::option::Option<*mut Self> {
                    $crate::calls::__private::lend_kept::<Api, Self>(step, &KIND, access)
                }
            }
        };
    };
}

/// Makes an entry with a role. A call's result is shown and kept, and a law's is judged.
#[doc(hidden)]
#[macro_export]
macro_rules! __entry {
    ($role:ident $how:ident $name:literal, || $body:expr $(,)?) => { $crate::__entry!($role $how $name, | | $body) };
    ($role:ident $how:ident $name:literal, |$($argument:ident: $type:ty),*| $body:expr $(,)?) => {
        $crate::calls::Entry {
            role: $crate::calls::__private::Role::$role,
            name: $name,
            arguments: &[$([::core::stringify!($argument), ::core::stringify!($type)]),*],
            body: ::core::stringify!($body),
            run: {
                // The body must compile for any `'a`, so it cannot keep an argument for ever.
                #[allow(unused_mut, clippy::needless_question_mark)]
                fn run<'a>(step: &mut $crate::calls::__private::Step<'a>) {
                    $crate::__entry!(@$how step, $name, ($($type,)*), ($(mut $argument,)*), $body)
                }
                run
            },
        }
    };
    (@call $step:ident, $name:literal, $types:ty, $arguments:pat_param, $body:expr) => {
        $crate::calls::__private::call::<Api, $types, _>($step, |$arguments| ::core::option::Option::Some($body))
    };
    (@guard $step:ident, $name:literal, $types:ty, $arguments:pat_param, $body:expr) => {
        $crate::calls::__private::guard::<Api, $types>($step, |$arguments| ::core::option::Option::Some($body))
    };
    (@law $step:ident, $name:literal, $types:ty, $arguments:pat_param, $body:expr) => {
        $crate::calls::__private::test::<Api, $types>($step, $crate::__site!(Check, $name), |$arguments| $body)
    };
}

/// Makes an entry for a call, from a name and a closure. A panic is a finding, unless the subject raised it on purpose.
#[doc(hidden)]
#[macro_export]
macro_rules! __call {
    ($($entry:tt)+) => { $crate::__entry!(Call call $($entry)+) };
}

/// Makes an entry for a call that reports its errors, so that any panic is a finding.
#[doc(hidden)]
#[macro_export]
macro_rules! __fallible {
    ($($entry:tt)+) => { $crate::__entry!(Fallible call $($entry)+) };
}

/// Makes an entry for a call that may panic.
#[doc(hidden)]
#[macro_export]
macro_rules! __may_panic {
    ($($entry:tt)+) => { $crate::__entry!(MayPanic call $($entry)+) };
}

/// Makes an entry for a call that takes one shared reference. It also gives an output whenever such a value is made or changed.
#[doc(hidden)]
#[macro_export]
macro_rules! __observer {
    ($($entry:tt)+) => { $crate::__entry!(Observer call $($entry)+) };
}

/// Makes an entry that says whether a value is huge. It takes one shared reference, and is asked whenever such a value is made
/// or changed. A huge value ends the run, because further calls on it would be slow.
#[doc(hidden)]
#[macro_export]
macro_rules! __huge {
    ($($entry:tt)+) => { $crate::__entry!(Huge guard $($entry)+) };
}

/// Makes an entry for an oracle, from a name and a closure that returns a [`Law`](crate::laws::Law). A panic gives no verdict.
#[doc(hidden)]
#[macro_export]
macro_rules! __law {
    ($($entry:tt)+) => { $crate::__entry!(Law law $($entry)+) };
}

/// Makes an entry as [`law!`](crate::calls::law) does, for a law that `auto` drops if it fails for most values.
#[doc(hidden)]
#[macro_export]
macro_rules! __likely {
    ($($entry:tt)+) => { $crate::__entry!(Likely law $($entry)+) };
}

/// Makes an entry as [`law!`](crate::calls::law) does, for a law that `auto` drops unless it nearly always holds.
#[doc(hidden)]
#[macro_export]
macro_rules! __guess {
    ($($entry:tt)+) => { $crate::__entry!(Guess law $($entry)+) };
}

/// Ends the body of a law: two values must be equal. A standalone program has `assert_eq!` in its place.
#[doc(hidden)]
#[macro_export]
macro_rules! __same {
    ($left:expr, $right:expr $(,)?) => {
        $crate::calls::__private::compare(&$left, &$right)
    };
}
