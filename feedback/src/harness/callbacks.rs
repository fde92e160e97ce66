//! Defines the functions that an instrumented library calls, which the fuzzer's executable must
//! export.

pub mod sanitizers;

/// Defines groups of the callbacks that a harness library needs. Use this macro once, in the
/// executable, and link the executable with `-rdynamic`.
///
/// Leave out a group that another runtime defines.
///
/// | Group | Needed by | Clashes with libafl_targets' |
/// |---|---|---|
/// | `counters` | nothing, but the library calls it once | `sancov_8bit` |
/// | `edges` | traces | `sancov_pcguard_*` |
/// | `comparisons` | [`ComparisonStage`](crate::ComparisonStage), for numbers | `sancov_cmplog`, `sancov_value_profile` |
/// | `memory` | a library that an earlier release built, for keywords and byte budgets | nothing |
/// | `sanitizers` | a harness that calls a sanitizer's interface, or links code built with `-fsanitize=fuzzer-no-link` | `sancov_cmplog`, `libfuzzer` and the sanitizers themselves |
#[macro_export]
macro_rules! export_callbacks {
    ($($group:ident),+ $(,)?) => {
        $(const _: () = { $crate::export_callbacks!(@$group); };)+
    };
    (@counters) => {
        #[unsafe(no_mangle)]
        extern "C" fn __sanitizer_cov_8bit_counters_init(_: *const u8, _: *const u8) {}
    };
    (@edges) => {
        #[unsafe(no_mangle)]
        extern "C" fn __sanitizer_cov_trace_pc_guard_init(_: *const u32, _: *const u32) {}
        #[unsafe(no_mangle)]
        extern "C" fn __sanitizer_cov_pcs_init(_: *const usize, _: *const usize) {}
        #[unsafe(no_mangle)]
        extern "C" fn __sanitizer_cov_cfs_init(_: *const usize, _: *const usize) {}
        $crate::__with_caller!(#[unsafe(no_mangle)] __sanitizer_cov_trace_pc_guard, $crate::__private::on_edge, "rsi" "x1");
    };
    (@comparisons) => {
        $crate::export_callbacks!(@integers __sanitizer_cov_trace_cmp1 __sanitizer_cov_trace_const_cmp1);
        $crate::export_callbacks!(@integers __sanitizer_cov_trace_cmp2 __sanitizer_cov_trace_const_cmp2);
        $crate::export_callbacks!(@integers __sanitizer_cov_trace_cmp4 __sanitizer_cov_trace_const_cmp4);
        $crate::export_callbacks!(@integers __sanitizer_cov_trace_cmp8 __sanitizer_cov_trace_const_cmp8);
        $crate::__with_caller!(#[unsafe(no_mangle)] __sanitizer_cov_trace_switch, $crate::__private::on_switch, "rdx" "x2");
    };
    (@integers $($name:ident)+) => {$(
        $crate::__with_caller!(#[unsafe(no_mangle)] $name, $crate::__private::on_integers::$name, "rdx" "x2");
    )+};
    (@memory) => {
        $crate::__with_caller!(#[unsafe(no_mangle)] __wrap_memcmp, $crate::__private::on_bytes, "rcx" "x3");
        $crate::__with_caller!(#[unsafe(no_mangle)] __wrap_bcmp, $crate::__private::on_bytes, "rcx" "x3");
        $crate::export_callbacks!(@jump __wrap_malloc malloc);
        $crate::export_callbacks!(@jump __wrap_calloc calloc);
        $crate::export_callbacks!(@jump __wrap_realloc realloc);
        $crate::export_callbacks!(@jump __wrap_posix_memalign posix_memalign);
    };
    (@sanitizers) => {
        $crate::__sanitizer_interface!();
    };
    (@jump $name:ident $body:ident) => {
        // The body takes four arguments at most, and ignores the fifth.
        $crate::__with_caller!(#[unsafe(no_mangle)] $name, $crate::__private::$body, "r8" "x4");
    };
}

/// Defines `$name` as a jump to `$body`, with the return address as one more argument. The two
/// strings name that argument's register on x86-64 and on AArch64.
#[doc(hidden)]
#[macro_export]
macro_rules! __with_caller {
    ($(#[$attribute:meta])* $name:ident, $body:path, $x86:literal $arm:literal) => {
        // SAFETY: it sets one argument register, and leaves the stack as the caller made it.
        #[unsafe(naked)]
        $(#[$attribute])*
        unsafe extern "C" fn $name() {
            #[cfg(target_arch = "x86_64")]
            ::core::arch::naked_asm!(concat!("mov ", $x86, ", [rsp]"), "jmp {}", sym $body);
            #[cfg(target_arch = "aarch64")]
            ::core::arch::naked_asm!(concat!("mov ", $arm, ", x30"), "b {}", sym $body);
        }
    };
}
