//! Replaces the crate `afl` or `honggfuzz`, so that a target of that fuzzer works as a harness without any edit.
//!
//! The command sets the cfg `honggfuzz` for the second, and `has_arbitrary` if the replaced crate depends on `arbitrary`.

#[cfg(has_arbitrary)]
pub use arbitrary;
use oraclefuzz_cases::{Bytes, Verdict, choices};

/// The name of the replaced crate.
const NAME: &str = if cfg!(honggfuzz) { "honggfuzz" } else { "afl" };

/// Has the engine pass inputs to `body`, which returns whether an input decodes. A `body` that decodes describes the
/// value itself.
#[doc(hidden)]
pub fn __serve(decodes: bool, body: &mut dyn FnMut(&[u8]) -> bool) {
    oraclefuzz_cases::serve(NAME, &mut || {
        let input = choices::input();
        let is_described = !decodes && oraclefuzz_cases::describes(&Bytes(input), "");
        if !is_described && body(input) { Verdict::Passed } else { Verdict::Rejected }
    });
}

/// Has the engine pass one input to `body`.
#[doc(hidden)]
pub fn __serve_once(decodes: bool, body: impl FnOnce(&[u8]) -> bool) {
    let mut body = Some(body);
    __serve(decodes, &mut |input| body.take().is_some_and(|body| body(input)));
}

/// Lets a value be printed by its `Debug` if it has one, and otherwise as the bytes that it was decoded from.
#[doc(hidden)]
pub mod __show {
    use std::fmt::Debug;

    use oraclefuzz_cases::{Bytes, choices, describes};

    pub struct Value<'a, T>(pub &'a T);

    pub trait ByDebug {
        fn describes(&self) -> bool;
    }

    impl<T: Debug> ByDebug for Value<'_, T> {
        fn describes(&self) -> bool {
            describes(self.0, "")
        }
    }

    pub trait ByBytes {
        fn describes(&self) -> bool {
            describes(&Bytes(choices::input()), "")
        }
    }

    impl<T> ByBytes for &Value<'_, T> {}
}

/// Tells the harness of the program's `main`. In a library, which has none, it does nothing.
#[doc(hidden)]
#[macro_export]
#[allow(clippy::crate_in_macro_def, reason = "it is the user's `main` that is meant")]
macro_rules! __register {
    ($is_strict:expr) => {
        #[allow(unexpected_cfgs)]
        const _: () = {
            #[cfg(oraclefuzz_main)]
            ::oraclefuzz_driver::register!(crate::main, $is_strict);
        };
    };
}

/// Decodes `$bytes` as both fuzzers do, and gives `None` if it does not decode or is only to be described.
#[doc(hidden)]
#[macro_export]
macro_rules! __decode {
    ($bytes:ident, $type:ty, $($arbitrary:tt)+) => {{
        #[allow(unused_imports)]
        use $crate::__show::{ByBytes as _, ByDebug as _};
        let mut bytes = $($arbitrary)+::Unstructured::new($bytes);
        let value: ::core::option::Option<$type> = $($arbitrary)+::Arbitrary::arbitrary(&mut bytes).ok();
        value.filter(|value| !(&$crate::__show::Value(value)).describes())
    }};
}

/// Passes one input to the closure.
#[cfg(honggfuzz)]
#[macro_export]
macro_rules! fuzz {
    (|$input:ident $(: &[u8])?| $body:block) => {{
        $crate::__register!(true);
        $crate::fuzz(|$input| $body)
    }};
    (|$input:ident: $type:ty| $body:block) => {{
        $crate::__register!(true);
        $crate::__serve_once(true, |bytes| {
            $crate::__decode!(bytes, $type, $crate::arbitrary).map(|$input| $body).is_some()
        })
    }};
}

/// Passes one input to `body`.
#[cfg(honggfuzz)]
pub fn fuzz(body: impl FnOnce(&[u8])) {
    __serve_once(false, |input| (body(input), true).1);
}

/// Passes each input to `body`.
#[cfg(not(honggfuzz))]
pub fn fuzz(hook: bool, body: impl FnMut(&[u8])) {
    fuzz_with_reset(hook, body, || {});
}

/// Passes each input to `body`, and then calls `reset`.
#[cfg(not(honggfuzz))]
pub fn fuzz_with_reset(_hook: bool, mut body: impl FnMut(&[u8]), reset: impl FnMut()) {
    __serve_each(false, |input| (body(input), true).1, reset);
}

/// Has the engine pass each input to `body`. Then `reset` is called, even after a panic, which would end afl.rs's process.
#[doc(hidden)]
pub fn __serve_each(decodes: bool, mut body: impl FnMut(&[u8]) -> bool, mut reset: impl FnMut()) {
    struct Reset<'a>(&'a mut dyn FnMut());
    impl Drop for Reset<'_> {
        fn drop(&mut self) {
            self.0();
        }
    }
    __serve(decodes, &mut |input| {
        let _reset = Reset(&mut reset);
        body(input)
    });
}

/// Expands each of afl.rs's macros.
#[doc(hidden)]
#[macro_export]
macro_rules! __fuzz {
    ($hook:expr, |$input:ident $(: &[u8])?| $body:expr $(, $reset:expr)?) => {{
        $crate::__register!($hook);
        $crate::fuzz_with_reset($hook, |$input| $body, $crate::__or_nothing!($($reset)?))
    }};
    ($hook:expr, |$input:ident: $type:ty| $body:expr $(, $reset:expr)?) => {{
        $crate::__register!($hook);
        $crate::__serve_each(
            true,
            |bytes| $crate::__decode!(bytes, $type, ::arbitrary).map(|$input| $body).is_some(),
            $crate::__or_nothing!($($reset)?),
        )
    }};
}

/// Gives the closure that it is given, or else one that does nothing.
#[doc(hidden)]
#[macro_export]
macro_rules! __or_nothing {
    () => {
        || {}
    };
    ($closure:expr) => {
        $closure
    };
}

/// Defines macros of afl.rs, each with its name and whether a caught panic is a failure. `$d` is a dollar sign.
#[cfg(not(honggfuzz))]
macro_rules! fuzz_macros {
    ($d:tt $($name:ident $is_strict:literal)+) => {$(
        /// Passes each input to the closure.
        #[macro_export]
        macro_rules! $name {
            ($d($d all:tt)*) => { $crate::__fuzz!($is_strict, $d($d all)*) };
        }
    )+};
}

#[cfg(not(honggfuzz))]
fuzz_macros!($ fuzz true fuzz_nohook false fuzz_with_reset true fuzz_with_reset_nohook false);
