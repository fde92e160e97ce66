//! The functions that an instrumented library calls, which the fuzzer's executable must export.

/// Defines groups of the callbacks that a harness library needs. Use it once, in the executable,
/// and link that with `-rdynamic`.
///
/// Leave out a group that another runtime defines.
///
/// | Group | Needed by | Clashes with libafl_targets' |
/// |---|---|---|
/// | `counters` | nothing, but the library calls it once | `sancov_8bit` |
/// | `edges` | traces | `sancov_pcguard_*` |
/// | `comparisons` | [`ComparisonStage`](crate::ComparisonStage), for numbers | `sancov_cmplog`, `sancov_value_profile` |
/// | `memory` | [`ComparisonStage`](crate::ComparisonStage), for keywords; byte budgets | nothing |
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
        $crate::__with_caller!(__sanitizer_cov_trace_pc_guard, $crate::__private::on_edge, "rsi" "x1" "a1");
    };
    (@comparisons) => {
        $crate::export_callbacks!(@integers 1 __sanitizer_cov_trace_cmp1 __sanitizer_cov_trace_const_cmp1);
        $crate::export_callbacks!(@integers 2 __sanitizer_cov_trace_cmp2 __sanitizer_cov_trace_const_cmp2);
        $crate::export_callbacks!(@integers 4 __sanitizer_cov_trace_cmp4 __sanitizer_cov_trace_const_cmp4);
        $crate::export_callbacks!(@integers 8 __sanitizer_cov_trace_cmp8 __sanitizer_cov_trace_const_cmp8);
        $crate::__with_caller!(__sanitizer_cov_trace_switch, $crate::__private::on_switch, "rdx" "x2" "a2");
    };
    (@integers $width:literal $variable:ident $constant:ident) => {
        $crate::__with_caller!($variable, $crate::__private::on_integers::<$width, false>, "rdx" "x2" "a2");
        $crate::__with_caller!($constant, $crate::__private::on_integers::<$width, true>, "rdx" "x2" "a2");
    };
    (@memory) => {
        $crate::__with_caller!(__wrap_memcmp, $crate::__private::on_bytes, "rcx" "x3" "a3");
        $crate::__with_caller!(__wrap_bcmp, $crate::__private::on_bytes, "rcx" "x3" "a3");
        $crate::export_callbacks!(@jump __wrap_malloc malloc);
        $crate::export_callbacks!(@jump __wrap_calloc calloc);
        $crate::export_callbacks!(@jump __wrap_realloc realloc);
        $crate::export_callbacks!(@jump __wrap_posix_memalign posix_memalign);
    };
    (@jump $name:ident $body:ident) => {
        // The body takes three arguments at most, and ignores the fourth.
        $crate::__with_caller!($name, $crate::__private::$body, "rcx" "x3" "a3");
    };
}

/// Defines `$name` as a jump to `$body`, with the return address as one more argument. The three
/// strings name that argument's register on x86-64, AArch64 and RISC-V.
#[doc(hidden)]
#[macro_export]
macro_rules! __with_caller {
    ($name:ident, $body:path, $x86:literal $arm:literal $riscv:literal) => {
        // SAFETY: it sets one argument register, and leaves the stack as the caller made it.
        #[unsafe(naked)]
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name() {
            #[cfg(target_arch = "x86_64")]
            ::core::arch::naked_asm!(concat!("mov ", $x86, ", [rsp]"), "jmp {}", sym $body);
            #[cfg(target_arch = "aarch64")]
            ::core::arch::naked_asm!(concat!("mov ", $arm, ", x30"), "b {}", sym $body);
            #[cfg(target_arch = "riscv64")]
            ::core::arch::naked_asm!(concat!("mv ", $riscv, ", ra"), "tail {}", sym $body);
        }
    };
}
