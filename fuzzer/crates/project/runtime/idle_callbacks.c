/* Defines the coverage callbacks to do nothing.
 *
 * A project's own build may link and run programs, such as one that generates a table. They are compiled with
 * coverage like all else, and no engine is there to answer their calls. */
#define IDLE(name) __attribute__((weak)) void __sanitizer_cov_##name(void) {}

IDLE(8bit_counters_init) IDLE(pcs_init) IDLE(cfs_init)
IDLE(trace_pc_guard) IDLE(trace_pc_guard_init) IDLE(trace_switch)
IDLE(trace_cmp1) IDLE(trace_cmp2) IDLE(trace_cmp4) IDLE(trace_cmp8)
IDLE(trace_const_cmp1) IDLE(trace_const_cmp2) IDLE(trace_const_cmp4) IDLE(trace_const_cmp8)
