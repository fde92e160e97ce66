//! Tests builds under the defaults of coming toolchains, and under users' settings for cargo.

use std::fs;
use std::process::Command;

use serde_json::json;

use crate::packages::Crate;
use crate::tool::*;

const UNSTABLE: (&str, &str) = ("RUSTC_BOOTSTRAP", "1");
const NEW_LAYOUT: (&str, &str) = ("CARGO_UNSTABLE_BUILD_DIR_NEW_LAYOUT", "true");
/// Cargo has had two names for this setting.
const NO_EMBEDDED_METADATA: [(&str, &str); 2] =
    [("CARGO_UNSTABLE_NO_EMBED_METADATA", "true"), ("CARGO_UNSTABLE_EMBED_METADATA", "false")];
const V0_MANGLING: (&str, &str) = ("RUSTFLAGS", "-Csymbol-mangling-version=v0");

/// No run reports a comparison of five bytes, so only the constants of the subject's IR lead to this panic.
const KEYWORD: &str = r#"#[inline(never)] pub fn take(data: &[u8]) {
    assert!(data != b"mag1c");
    if data.len() == 5000 {
        unsafe { std::hint::black_box(vec![0u8; 8]).as_ptr().add(8).read_volatile() };
    }
}"#;

fn with_keyword(target: &str) -> Crate {
    let made =
        Crate::with_cargo_fuzz(target, "libfuzzer_sys::fuzz_target!(|data| subject::take(data));");
    made.write("src/lib.rs", KEYWORD);
    made
}

#[track_caller]
fn finds_the_keyword(made: &Crate, target: &str, environment: &[(&str, &str)]) {
    let _ = ["fuzz/store", "fuzz/corpus"].map(|it| fs::remove_dir_all(made.path(it)));
    let words = format!("run {target} --seed 1 --runs 300000 --stop-on-finding");
    let done = made.call_with(&words, environment).exits(1).says("b\"mag1c\"");
    assert!(!done.stderr.contains("cannot read the constants"), "{}", done.stderr);
}

#[test]
fn each_coming_default_keeps_the_constants() {
    let made = with_keyword("coming");
    for default in [&[NEW_LAYOUT][..], &NO_EMBEDDED_METADATA, &[V0_MANGLING]] {
        // Cargo does not rebuild for every one of these settings, so each gets a new target folder.
        let fresh = tempfile::tempdir().unwrap();
        let own = [UNSTABLE, ("CARGO_TARGET_DIR", fresh.path().to_str().unwrap())];
        finds_the_keyword(&made, "coming", &[default, &own].concat());
    }
}

#[test]
fn the_readmes_first_command_finds_its_bug_with_all_coming_defaults() {
    let mut campaign = Campaign::new(harnesses().join("demo"), "jaro");
    let folder = concat!(env!("CARGO_TARGET_TMPDIR"), "/coming-defaults");
    campaign.environment.extend([UNSTABLE, NEW_LAYOUT, V0_MANGLING, ("CARGO_TARGET_DIR", folder)]);
    campaign.environment.extend(NO_EMBEDDED_METADATA);
    campaign
        .call("run --seed 1 --runs 100000 --stop-on-finding")
        .exits(1)
        .says("\"symmetric\" failed");
}

#[test]
fn under_a_users_build_dir_each_build_is_still_its_own() {
    let made = with_keyword("moved");
    made.write(".cargo/config.toml", "build.build-dir = '{workspace-root}/intermediate'");
    finds_the_keyword(&made, "moved", &[]);
    assert!(made.path("fuzz/intermediate").is_dir());
    made.write("input", &"-".repeat(5000));
    made.call("replay moved input --sanitizer address").exits(1).says("heap-buffer-overflow");
    made.call("replay moved input").exits(0);
}

#[test]
fn two_projects_that_share_a_target_folder_and_a_name_each_get_their_own_build() {
    std::thread::scope(|scope| {
        for own in ["one", "other"] {
            scope.spawn(move || {
                let made = Crate::new("namesake");
                let harness =
                    format!("oraclefuzz::target!(|_: u8| oraclefuzz::check!({own:?}, false));");
                made.write("fuzz/fuzz_targets/namesake.rs", &harness);
                made.write("input", "1");
                for _ in 0..10 {
                    let replayed = made.call("replay namesake input --json").exits(1).json();
                    assert!(
                        replayed.to_string().contains(&format!("{own:?}")),
                        "{own}: {replayed}"
                    );
                }
            });
        }
    });
}

#[test]
fn arguments_that_cargo_passes_in_a_file_are_changed_too() {
    let made = with_keyword("lengthy");
    // This makes one argument longer than the system allows.
    made.write(
        "build.rs",
        r#"fn main() { println!("cargo::rustc-check-cfg=cfg({})", "a".repeat(140_000)); }"#,
    );
    finds_the_keyword(&made, "lengthy", &[]);
}

#[test]
fn constants_that_cannot_be_read_get_a_warning() {
    let made = with_keyword("unread");
    // This compiler loses the subject's IR.
    let rustc = made.write_script(
        "rustc",
        r#"for word; do shift; [ "$CARGO_CRATE_NAME$word" = subject--emit=llvm-ir ] || set -- "$@" "$word"; done
           exec rustc "$@""#,
    );
    for _ in ["built", "fresh"] {
        made.call_with("build unread", &[("RUSTC", &rustc)])
            .exits(0)
            .says("cannot read the constants in the LLVM IR of subject,");
    }
}

const NAMED: &str = r#"pub struct Parser(pub u8);
impl Parser {
    #[inline(never)] pub fn method(&self) { assert!(self.0 != b'm'); }
}
#[inline(never)] pub fn generic<T: Into<u32>>(value: T) { assert!(value.into() != u32::from(b'g')); }
pub struct List<T>(pub T);
impl<T: Into<u32>> List<T> {
    #[inline(never)] pub fn first(self) { assert!(self.0.into() != u32::from(b'l')); }
}
pub fn take(data: &[u8]) {
    data.first().into_iter().for_each(|&byte| {
        assert!(byte != b'c');
        Parser(byte).method();
        generic(byte as u8);
        List(byte as u8).first();
    });
}"#;

#[test]
fn released_ids_and_suppressions_hold_under_either_mangling_and_any_instance() {
    let made = Crate::with_cargo_fuzz(
        "mangled",
        "libfuzzer_sys::fuzz_target!(|data| subject::take(data));",
    );
    made.write("src/lib.rs", NAMED);
    let run = |status, environment: &[(&str, &str)]| {
        let done =
            made.call_with("run mangled --seed 1 --runs 20000 --json", environment).exits(status);
        assert!(
            !done.stderr.contains("Fixed") && !done.stderr.contains("does not fail here"),
            "{}",
            done.stderr
        );
        Vec::from_iter(each(&done.json()["findings"], "id").into_iter().map(str::to_owned))
    };
    // The first release gave these ids.
    let released = ["1d896538", "4fb03e08", "9debdbb5", "a8876b94"];
    assert_eq!(run(1, &[V0_MANGLING]), released);
    released.iter().for_each(|id| _ = made.call(&format!("suppress mangled {id}")).exits(0));

    // A later Rust may have v0 mangling alone.
    let rustc = made.write_script(
        "rustc",
        r#"case "$*" in *symbol-mangling-version=legacy*) exit 1; esac; exec rustc "$@""#,
    );
    made.edit("src/lib.rs", "as u8", "as u16");
    for environment in [&[V0_MANGLING][..], &[V0_MANGLING, ("RUSTC", &rustc)]] {
        assert_eq!(run(0, environment), released);
    }
    fs::remove_dir_all(made.path("fuzz/store")).unwrap();
    let fresh = run(0, &[V0_MANGLING, ("RUSTC", &rustc)]);
    // One id differs, because v0 mangling does not hold the name of `List`'s parameter.
    assert_eq!(fresh.iter().filter(|id| released.contains(&id.as_str())).count(), 3, "{fresh:?}");
}

#[test]
fn a_build_scripts_own_cargo_is_left_alone() {
    let made = with_keyword("nested");
    made.write("inner/Cargo.toml", "[package]\nname = \"inner\"\nedition = \"2021\"\n[workspace]");
    made.write("inner/src/main.rs", r#"fn main() { print!("{}", cfg!(fuzzing)); }"#);
    made.write(
        "build.rs",
        r#"fn main() {
            let var = |name| std::env::var(name).unwrap();
            let mut cargo = std::process::Command::new(var("CARGO"));
            cargo.current_dir("inner").args(["run", "--target", &var("TARGET"), "--target-dir", &var("OUT_DIR")]);
            assert_eq!(cargo.output().unwrap().stdout, b"false");
        }"#,
    );
    finds_the_keyword(&made, "nested", &[]);
}

#[test]
fn a_toolchain_file_in_the_fuzz_folder_decides_unless_the_user_chose() {
    let made = Crate::with_cargo_fuzz("pinned", "libfuzzer_sys::fuzz_target!(|_data| {});");
    made.write("fuzz/rust-toolchain.toml", "[toolchain]\nchannel = \"pinned\"");
    // This script stands in for rustup's proxy, which reads the toolchain file only if
    // `RUSTUP_TOOLCHAIN` is not set.
    made.write_script(
        "bin/cargo",
        r#"echo "the toolchain is ${RUSTUP_TOOLCHAIN:-the pinned one}" >&2; exit 1"#,
    );
    let (path, proxy) = (made.path("bin"), made.path("bin/cargo"));
    for (source, toolchain) in [("default", "the pinned one"), ("cli", "stable")] {
        let environment = [
            ("PATH", path.to_str().unwrap()),
            ("CARGO", proxy.to_str().unwrap()),
            ("RUSTUP_TOOLCHAIN", "stable"),
            ("RUSTUP_TOOLCHAIN_SOURCE", source),
        ];
        made.call_with("list", &environment)
            .exits(2)
            .says(&format!("the toolchain is {toolchain}"));
    }
}

#[test]
#[ignore = "needs sccache"]
fn sccache_serves_instrumented_crates_with_their_constants() {
    let (made, scratch) = (with_keyword("cached"), tempfile::tempdir().unwrap());
    let [cache, socket, target] =
        ["cache", "socket", "target"].map(|it| scratch.path().join(it).display().to_string());
    let environment = [
        ("RUSTC_WRAPPER", "sccache"),
        ("SCCACHE_DIR", &cache),
        ("SCCACHE_SERVER_UDS", &socket),
        ("SCCACHE_IDLE_TIMEOUT", "60"),
        ("CARGO_TARGET_DIR", &target),
    ];
    let sccache = |words: &str| {
        Done::of(Command::new("sccache").envs(environment).args(words.split(' '))).exits(0)
    };
    sccache("--start-server");
    finds_the_keyword(&made, "cached", &environment);
    fs::remove_dir_all(&target).unwrap();
    sccache("--zero-stats");
    finds_the_keyword(&made, "cached", &environment);
    let stats = sccache("--show-stats --stats-format=json").json()["stats"].clone();
    sccache("--stop-server");
    assert_eq!(stats["cache_misses"]["counts"], json!({}), "{stats:#}");
    assert!(number(&stats["cache_hits"]["counts"]["Rust"]) >= 3, "{stats:#}");
}
