//! Tests that what a Rust harness and its author may rely on under cargo-fuzz and `cargo run` holds
//! here too.

use std::fs;
use std::process::Command;

use serde_json::json;

use crate::packages::Crate;
use crate::tool::*;

/// Writes `input` to a file, and replays that file.
fn replay(made: &Crate, target_and_flags: &str, input: &str) -> Done {
    made.write("input", input);
    made.call(&format!("replay {target_and_flags} input"))
}

#[test]
fn a_function_of_the_subjects_is_called_where_libc_has_one_of_that_name() {
    let made = Crate::with_cargo_fuzz(
        "named",
        "libfuzzer_sys::fuzz_target!(|data| _ = std::hint::black_box(subject::ffs as extern \"C\" fn(i32) -> i32)(data.len() as i32));",
    );
    made.write("src/lib.rs", r#"#[no_mangle] pub extern "C" fn ffs(len: i32) -> i32 { if len == 1 { std::process::abort() } len }"#);
    replay(&made, "named", "a").exits(1).says("SIGABRT");
    replay(&made, "named", "ab").exits(0);
}

#[test]
fn a_harness_gets_cargos_variables_and_library_path() {
    let made = Crate::with_cargo_fuzz(
        "surrounded",
        r#"libfuzzer_sys::fuzz_target!(|_data| {
            let var = |name| std::env::var(name).unwrap();
            panic!("{} {} {} {}", var("CARGO_PKG_NAME"), var("CONFIGURED"), var("CARGO_MANIFEST_DIR").ends_with("/fuzz"), subject::seven());
        });"#,
    );
    made.write(".cargo/config.toml", "env.CONFIGURED = 'yes'");
    made.write("seven.c", "int seven(void) { return 7; }");
    made.write("src/lib.rs", r#"mod c { extern "C" { pub fn seven() -> i32; } } pub fn seven() -> i32 { unsafe { c::seven() } }"#);
    made.write(
        "build.rs",
        r#"fn main() {
            let out = std::env::var("OUT_DIR").unwrap();
            let library = format!("{out}/libseven.so");
            assert!(std::process::Command::new("cc").args(["-shared", "seven.c", "-o", &library]).status().unwrap().success());
            println!("cargo::rustc-link-search={out}\ncargo::rustc-link-lib=seven\ncargo::rerun-if-changed=seven.c");
        }"#,
    );
    for flags in ["surrounded", "surrounded --sanitizer address"] {
        let done = replay(&made, flags, "").exits(1).says("surrounded-fuzz yes true 7");
        assert!(!done.stderr.contains("warning:"), "{}", done.stderr);
    }
}

#[test]
fn a_harness_may_write_to_its_input_and_close_descriptors() {
    let made = Crate::with_cargo_fuzz(
        "daemon",
        r#"extern "C" { fn close(descriptor: i32) -> i32; fn closefrom(first: i32); fn syscall(number: i64, ...) -> i64; }
        libfuzzer_sys::fuzz_target!(init: unsafe { closefrom(3) }, |data: &[u8]| unsafe {
            const CLOSE_RANGE: i64 = 436;
            if data == b"raw" { syscall(CLOSE_RANGE, 3, u32::MAX, 0); }
            if data == b"all" {
                (3..1024).for_each(|it| _ = close(it));
            } else if data == b"overread" {
                (2..1024).for_each(|it| _ = close(it));
                std::hint::black_box(data.as_ptr().add(8).read_volatile());
            }
            if data.first() == Some(&b'w') {
                data.as_ptr().cast_mut().write_volatile(b'-');
                std::process::abort();
            }
        });"#,
    );
    replay(&made, "daemon", "all").exits(0).says("pass");
    made.write("last", "overread");
    let done = made
        .call("replay daemon input input last --sanitizer address")
        .exits(1)
        .says("heap-buffer-overflow");
    assert!(!done.stderr.contains("skipped"), "{}", done.stderr);
    replay(&made, "daemon", "raw").exits(2).says("closed the tool's descriptors");
    made.write("fuzz/corpus/daemon/seed", "word");
    let run = made.call("run daemon --runs 0 --json").exits(1).json();
    assert_eq!(fs::read(text(&run["findings"][0]["input"])).unwrap(), b"word");
}

#[test]
fn a_subject_keeps_its_signal_handlers_and_the_others_stay_ours() {
    let made = Crate::with_cargo_fuzz(
        "handling",
        r#"extern "C" { fn signal(number: i32, handler: usize) -> usize; fn raise(number: i32) -> i32; }
        extern "C" fn recover(_: i32) {}
        const SIGABRT: i32 = 6;
        const SIGSEGV: i32 = 11;
        libfuzzer_sys::fuzz_target!(
            init: unsafe { signal(SIGSEGV, recover as extern "C" fn(i32) as usize); signal(SIGABRT, 0); },
            |data: &[u8]| unsafe { std::hint::black_box(raise(if data.is_empty() { SIGSEGV } else { SIGABRT })); }
        );"#,
    );
    replay(&made, "handling", "").exits(0).says("pass");
    replay(&made, "handling", "a").exits(1).says("SIGABRT").says("handling.rs:7");
}

#[test]
fn no_option_hides_a_sanitizers_report_and_sigpipe_is_none() {
    let made = Crate::with_cargo_fuzz(
        "hidden",
        r#"extern "C" { fn raise(number: i32) -> i32; fn __lsan_disable(); fn __asan_unpoison_memory_region(start: *const u8, len: usize); }
        #[no_mangle] extern "C" fn __asan_default_options() -> *const u8 { c"print_summary=0".as_ptr().cast() }
        libfuzzer_sys::fuzz_target!(|data| unsafe {
            const SIGPIPE: i32 = 13;
            __lsan_disable();
            __asan_unpoison_memory_region(data.as_ptr(), data.len());
            raise(SIGPIPE);
            std::hint::black_box(vec![0u8; 8]).as_ptr().add(8).read_volatile();
        });"#,
    );
    made.write("input", "a");
    made.write("suppressed", "interceptor_via_fun:*");
    for options in [
        "log_path=log",
        "print_summary=0",
        "poison_heap=0",
        "suppressions=suppressed",
        "include=absent",
    ] {
        let environment = [("ASAN_OPTIONS", options), ("LSAN_OPTIONS", options)];
        made.call_with("replay hidden input --sanitizer address", &environment)
            .exits(1)
            .says("heap-buffer-overflow");
    }
}

#[test]
fn a_background_threads_panic_is_one_finding_at_its_place() {
    let made = Crate::with_cargo_fuzz(
        "background",
        r#"static JOBS: std::sync::LazyLock<std::sync::mpsc::SyncSender<()>> = std::sync::LazyLock::new(|| {
            let (jobs, queue) = std::sync::mpsc::sync_channel(4);
            std::thread::spawn(move || queue.iter().for_each(|()| drop(std::panic::catch_unwind(|| panic!("planted")))));
            jobs
        });
        libfuzzer_sys::fuzz_target!(|data| if data.starts_with(b"Q") { JOBS.send(()).unwrap() });"#,
    );
    let run = made.call("run background --seed 1 --runs 200000 --json").exits(1).json();
    let [place] = each(&run["findings"], "location")[..] else { panic!("{run:#}") };
    assert!(place.ends_with("background.rs:3"), "{place}");
}

#[test]
fn the_channel_to_a_thread_that_a_panic_ended_is_no_second_finding() {
    let made = Crate::with_cargo_fuzz(
        "orphaned",
        r#"use std::sync::mpsc::{channel, Sender};
        static JOBS: std::sync::LazyLock<Sender<(bool, Sender<()>)>> = std::sync::LazyLock::new(|| {
            let (jobs, queue) = channel::<(bool, Sender<()>)>();
            std::thread::spawn(move || queue.iter().for_each(|(is_bad, done)| { assert!(!is_bad); done.send(()).unwrap() }));
            jobs
        });
        libfuzzer_sys::fuzz_target!(|data| {
            let (done, wait) = channel();
            JOBS.send((data == b"bad!", done)).unwrap();
            wait.recv().unwrap();
        });"#,
    );
    let run = made.call("run orphaned --seed 1 --runs 5000 --json").exits(1).json();
    let [place] = each(&run["findings"], "location")[..] else { panic!("{run:#}") };
    assert!(place.ends_with("orphaned.rs:4") && number(&run["restarts"]) > 0, "{run:#}");
}

#[test]
fn a_fault_in_a_custom_mutator_is_named_as_that() {
    let made = Crate::with_cargo_fuzz(
        "mutator",
        r#"libfuzzer_sys::fuzz_target!(|_data| {});
        libfuzzer_sys::fuzz_mutator!(|data: &mut [u8], size: usize, max_size: usize, seed: u32| {
            while std::env::var("HANG").is_ok() {}
            panic!("a bug of its own")
        });"#,
    );
    let words = "run mutator --seed 1 --runs 1000 --timeout 3s";
    made.call(words).exits(2).says("custom mutator").says("mutator.rs:4").says("a bug of its own");
    made.call_with(words, &[("HANG", "1")]).exits(2).says("custom mutator").says("took over 3s");
    assert_eq!(made.call("findings mutator --json").json()["findings"], json!([]));
}

#[test]
fn folders_and_files_after_the_target_and_long_artifacts_are_run() {
    let made = Crate::with_cargo_fuzz(
        "given",
        r#"libfuzzer_sys::fuzz_target!(|data| {
            assert!(data != b"named", "from a folder");
            assert!(!data.ends_with(b"tail"), "from an artifact");
        });"#,
    );
    made.write("mine/input", "named");
    made.call("run given mine/input").exits(1).says("mine/input: fail");
    made.call("run given absent").exits(2).says("no such file");
    assert!(!made.path("fuzz/store").exists());
    made.call("run given mine --runs 0").exits(1).says("from a folder").says("only read");
    made.write("fuzz/artifacts/given/crash-1", &("-".repeat(2_000_000) + "tail"));
    made.call("run given --runs 0").exits(1).says("from an artifact");
}

#[test]
fn cargo_fuzzs_switches_choose_the_build_and_a_finding_remembers_them() {
    let made = Crate::with_cargo_fuzz(
        "switched",
        r#"libfuzzer_sys::fuzz_target!(|data| {
            let wraps = std::panic::catch_unwind(|| cfg!(not(debug_assertions)) && std::hint::black_box(255u8) + 1 == 0);
            assert!(data != b"!", "assertions {}, fuzzing {}, {wraps:?}", cfg!(debug_assertions), cfg!(fuzzing));
        });"#,
    );
    replay(&made, "switched", "!").says("assertions true, fuzzing true");
    replay(&made, "switched -O", "!").says("assertions false, fuzzing true, Ok(true)");
    replay(&made, "switched -O -a", "!").says("assertions true, fuzzing true");
    replay(&made, "switched --no-cfg-fuzzing", "!").says("assertions true, fuzzing false");

    made.edit("fuzz/switched.rs", "data != b\"!\"", "data != b\"!\" || cfg!(debug_assertions)");
    made.call("run switched -O --seed 1 --runs 10000").exits(1).says("--release");
    let done =
        made.call("run switched --runs 10").says("was not checked in this run: it needs --release");
    assert!(!done.stdout.contains("Fixed"), "{}", done.stdout);

    made.edit("fuzz/switched.rs", "|| cfg!(debug_assertions)", "|| !cfg!(debug_assertions)");
    made.call("run switched --seed 1 --runs 10000 --work-dir other").exits(1);
    let rustflags = [("RUSTFLAGS", "-Cdebug-assertions=off")];
    for (words, environment) in [("", &rustflags[..]), (" -O", &[])] {
        let done =
            made.call_with(&format!("run switched --runs 10 --work-dir other{words}"), environment);
        assert!(!done.says("was not checked in this run").stdout.contains("Fixed"));
    }
    made.call("findings switched --work-dir other").says("--release=false");
}

#[test]
fn build_takes_every_target_and_one_of_another_engine_gets_advice() {
    let made = Crate::with_cargo_fuzz("ours", "libfuzzer_sys::fuzz_target!(|_data| {});");
    made.write("ziggy/Cargo.toml", "[package]\nname = \"ziggy\"\nedition = \"2021\"");
    made.write("ziggy/src/lib.rs", "");
    made.write("fuzz/src/bin/theirs.rs", "fn main() { ziggy::fuzz!(|data: &[u8]| {}); }");
    made.edit("fuzz/Cargo.toml", "[dependencies]", "[dependencies]\nziggy.path = \"../ziggy\"");
    let done = made.call("run theirs").exits(2).says("a target of ziggy");
    assert!(!done.stderr.contains("Compiling"), "{}", done.stderr);
    let built = made.call("build --json").exits(0).says("skipped theirs").json();
    assert_eq!(each(&built["targets"], "target"), ["ours"]);
}

#[test]
fn targets_on_older_versions_of_libfuzzer_sys_run_unedited() {
    for (version, input, decoded) in [("0.1", "u8", "7"), ("0.3", "(u8, bool)", "(7, true)")] {
        let made = Crate::with_cargo_fuzz(
            "old",
            "libfuzzer_sys::fuzz_target!(|data: &[u8]| { assert!(data != b\"03\"); });",
        );
        made.edit("fuzz/Cargo.toml", "\"0.4\"", &format!("{version:?}"));
        made.call("run old --seed 1 --runs 20000").exits(1).says("b\"03\"");
        made.write(
            "fuzz/old.rs",
            &format!("#![no_main] libfuzzer_sys::fuzz_target!(|value: {input}| {{ assert!(value != {decoded}); }});"),
        );
        let run = made.call("run old --seed 1 --runs 20000 --json").exits(1).json();
        assert!(each(&run["findings"], "decoded").contains(&decoded), "{run:#}");
    }
}

#[test]
#[ignore = "needs a C++ compiler"]
fn oss_fuzzs_coverage_build_of_a_new_package_is_a_libfuzzer_program() {
    let made = Crate::new("covered");
    let folder = concat!(env!("CARGO_TARGET_TMPDIR"), "/oss-fuzz");
    let mut cargo = Command::new(env!("CARGO"));
    cargo.current_dir(made.path("fuzz")).env("RUSTFLAGS", "--cfg fuzzing");
    Done::of(cargo.args(["build", "--bins", "--target-dir", folder])).exits(0);
    made.write("inputs/one", "a");
    fs::create_dir(made.path("merged")).unwrap();
    let mut program = Command::new(format!("{folder}/debug/covered"));
    Done::of(program.current_dir(made.path("")).args(["-merge=1", "merged", "inputs"]))
        .exits(0)
        .says("MERGE-OUTER");
}
