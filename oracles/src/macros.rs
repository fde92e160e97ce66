//! The macros that a harness is written with.

/// Defines a harness from a closure that takes `&[u8]` or any `Arbitrary + Debug`.
///
/// Bytes are decoded as cargo-fuzz decodes them, so corpora carry over. The macro also defines
/// `main`, which replays the files and folders named on the command line.
///
/// ```no_run
/// oraclefuzz::target!(|(a, b): (u8, u8)| {
///     oraclefuzz::check!("at least each", a.saturating_add(b) >= a.max(b));
/// });
/// ```
///
/// Among a crate's tests, the macro defines a test. `cargo test` runs it on a thousand inputs, and
/// `cargo oraclefuzz test` fuzzes it. A name may come first, as in `target!(round_trip, |text: &str| …)`,
/// and a module with several needs such names.
#[macro_export]
macro_rules! target {
    (|$bytes:ident| $body:expr $(,)?) => {
        $crate::target!(|$bytes: &[u8]| $body);
    };
    ($name:ident, |$bytes:ident| $body:expr $(,)?) => {
        $crate::target!($name, |$bytes: &[u8]| $body);
    };
    ($name:ident, $closure:expr $(,)?) => {
        #[test]
        fn $name() {
            $crate::__test!($name, $closure);
        }
    };
    ($closure:expr $(,)?) => {
        #[cfg(not(test))]
        $crate::__harness!($closure, init: || {}, asserts: false);
        #[cfg(not(test))]
        $crate::__for_libfuzzer!();

        // The engine builds this file as a library, in which nothing calls `main`.
        #[cfg(not(test))]
        #[allow(dead_code)]
        fn main() -> ::std::process::ExitCode {
            unsafe extern "C" {
                safe fn oraclefuzz_harness() -> &'static $crate::abi::Descriptor;
            }
            $crate::__private::main(oraclefuzz_harness())
        }

        // A test with `harness = false` starts here.
        #[cfg(test)]
        #[allow(dead_code)]
        fn main() {
            $crate::__test!(oraclefuzz_target, $closure);
        }

        #[cfg(test)]
        #[test]
        fn oraclefuzz_target() {
            // A `[[bin]]` of a fuzz package is no test, and its known findings must not fail `cargo test`.
            if ::core::module_path!().contains("::") || ::core::option_env!("CARGO_BIN_NAME").is_none() {
                main();
            }
        }
    };
}

/// Runs the harness `$closure` as the test `$name`.
#[doc(hidden)]
#[macro_export]
macro_rules! __test {
    ($name:ident, $closure:expr) => {{
        fn oraclefuzz_serve(request: &mut $crate::__private::Request<'_>) {
            $crate::__private::serve(request, $closure)
        }
        $crate::__private::run_as_test(
            oraclefuzz_serve,
            ::core::stringify!($closure).contains("subject"),
            ::core::option_env!("CARGO_MANIFEST_DIR"),
            ::core::concat!(::core::module_path!(), "::", ::core::stringify!($name)),
        )
    }};
}

/// Exports a harness to the engine. For `init` and `asserts`, see the constants of `Target`.
#[doc(hidden)]
#[macro_export]
macro_rules! __harness {
    ($closure:expr, init: $init:expr, asserts: $asserts:expr) => {
        // Items are not hygienic, so these have names that the closure will not use.
        const _: () = {
            fn oraclefuzz_serve(request: &mut $crate::__private::Request<'_>) {
                $crate::__private::serve(request, $closure)
            }

            struct OraclefuzzTarget;

            impl $crate::__private::Target for OraclefuzzTarget {
                const NAME: &'static str = match ::core::option_env!("CARGO_BIN_NAME") {
                    ::core::option::Option::Some(name) => name,
                    ::core::option::Option::None => ::core::module_path!(),
                };
                const PACKAGE: ::core::option::Option<&'static str> =
                    ::core::option_env!("CARGO_MANIFEST_DIR");
                const SERVE: fn(&mut $crate::__private::Request<'_>) = oraclefuzz_serve;
                const INIT: fn() = $init;
                const ASSERTS: bool = $asserts;
            }

            #[unsafe(no_mangle)]
            extern "C" fn oraclefuzz_harness() -> &'static $crate::abi::Descriptor {
                static DESCRIPTOR: $crate::abi::Descriptor =
                    $crate::__private::descriptor::<OraclefuzzTarget>();
                &DESCRIPTOR
            }
        };
    };
}

/// Defines what libfuzzer-sys calls with each input.
#[cfg(all(feature = "libfuzzer", fuzzing, not(oraclefuzz)))]
#[doc(hidden)]
#[macro_export]
macro_rules! __for_libfuzzer {
    () => {
        const _: () = {
            #[unsafe(no_mangle)]
            #[allow(improper_ctypes_definitions)]
            extern "C" fn rust_fuzzer_test_input(input: &[u8]) -> i32 {
                unsafe extern "C" {
                    safe fn oraclefuzz_harness() -> &'static $crate::abi::Descriptor;
                }
                $crate::__private::run_for_libfuzzer(oraclefuzz_harness(), input)
            }
        };
    };
}

/// Defines nothing, since this build is not for libFuzzer.
#[cfg(not(all(feature = "libfuzzer", fuzzing, not(oraclefuzz))))]
#[doc(hidden)]
#[macro_export]
macro_rules! __for_libfuzzer {
    () => {};
}

/// States a named oracle. If the condition is false, this records a failure and lets the run go on.
///
/// The condition is a `bool` or any other [`Judgement`](crate::Judgement). The name is a constant
/// string, and checks that share a name are one oracle. A message in the style of `format!` may
/// follow. The message is formatted only when the evidence is kept.
///
/// ```
/// let score = 0.5;
/// oraclefuzz::check!("in range", (0.0..=1.0).contains(&score), "the score is {score}");
/// ```
#[macro_export]
macro_rules! check {
    ($name:expr, $condition:expr $(, $($message:tt)*)?) => {
        $crate::__judge!(Check, $name, $condition, ::core::stringify!($condition) $(, $($message)*)?)
    };
    ($condition:expr $(,)?) => {
        ::core::compile_error!("an oracle needs a name: check!(\"name\", condition)")
    };
}

/// States a named oracle that two values are equal. The evidence shows both values.
///
/// ```
/// oraclefuzz::check_eq!("round trip", 7.to_string().parse(), Ok(7));
/// ```
#[macro_export]
macro_rules! check_eq {
    ($name:expr, $left:expr, $right:expr $(, $($message:tt)*)?) => {
        $crate::__judge!(
            Check,
            $name,
            $crate::__private::Equal(&$left, &$right),
            ::core::concat!(::core::stringify!($left), " == ", ::core::stringify!($right))
            $(, $($message)*)?
        )
    };
    ($left:expr, $right:expr $(,)?) => {
        ::core::compile_error!("an oracle needs a name: check_eq!(\"name\", left, right)")
    };
}

/// Rejects the input and returns, unless the condition holds.
///
/// The run is labelled `unknown`, unless a check has failed already. A literal reason may follow.
#[macro_export]
macro_rules! assume {
    ($condition:expr $(, $reason:literal)? $(,)?) => {{
        let _pause = $crate::__private::Pause::begin();
        if !$crate::__site!(Assume, ::core::concat!(::core::stringify!($condition) $(, ", ", ::core::stringify!($reason))?)).assume($condition) {
            return;
        }
    }};
}

/// Names a result of the subject. The result is shown with findings and by `replay`.
///
/// The value is borrowed. Numbers, booleans, strings and sequences keep their type, and any other
/// `Debug` value is kept as text.
#[macro_export]
macro_rules! output {
    ($name:expr, $value:expr $(,)?) => {{
        let _pause = $crate::__private::Pause::begin();
        match &$value {
            value => {
                if $crate::__private::wants_outputs() {
                    $crate::__private::record_output(&$name, $crate::__capture!(value));
                }
            }
        }
    }};
}

/// Turns a reference into the most specific `Value` that its type allows.
#[doc(hidden)]
#[macro_export]
macro_rules! __capture {
    ($reference:expr) => {{
        #[allow(unused_imports)]
        use $crate::__private::capture::{AsDebug as _, AsList as _, AsTyped as _};
        (&&&$crate::__private::capture::Probe($reference)).capture()
    }};
}

/// Defines the static `Site` of one use of a macro, and has the site registered when the program
/// loads.
#[doc(hidden)]
#[macro_export]
macro_rules! __site {
    ($kind:ident, $name:expr) => {{
        static ORACLEFUZZ_SITE: $crate::abi::Site = $crate::abi::Site::new(
            $crate::abi::SiteKind::$kind,
            $name,
            ::core::file!(),
            ::core::line!(),
            ::core::column!(),
        );
        // The engine runs only on Linux, whose loader calls what this section lists.
        #[cfg(target_os = "linux")]
        #[used]
        #[unsafe(link_section = ".init_array")]
        static ORACLEFUZZ_REGISTER: extern "C" fn() = {
            extern "C" fn register() {
                ORACLEFUZZ_SITE.register();
            }
            register
        };
        &ORACLEFUZZ_SITE
    }};
}

/// Records a judgement at a new site, and reports the evidence if the judgement fails and the
/// evidence is wanted.
#[doc(hidden)]
#[macro_export]
macro_rules! __judge {
    ($kind:ident, $name:expr, $judgement:expr, $source:expr $(,)?) => {
        $crate::__judge!(@$kind, $name, $judgement, $source,)
    };
    ($kind:ident, $name:expr, $judgement:expr, $source:expr, $($message:tt)+) => {
        $crate::__judge!(
            @$kind, $name, $judgement, $source, .message(::core::format_args!($($message)+))
        )
    };
    (@$kind:ident, $name:expr, $judgement:expr, $source:expr, $($finish:tt)*) => {{
        let _pause = $crate::__private::Pause::begin();
        // This is a statement of its own, so that a lock taken by the condition is released before
        // the message is formatted.
        let failure = $crate::__site!($kind, $name).judge(&$judgement, $source);
        if let ::core::option::Option::Some(failure) = failure {
            failure $($finish)* .report();
        }
    }};
}
