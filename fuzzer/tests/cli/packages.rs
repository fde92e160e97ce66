//! Tests the tool on a user's own crate, from `init` on.

use std::fs;
use std::path::PathBuf;

use serde_json::json;
use tempfile::TempDir;

use crate::tool::*;

/// A library crate after `init`, in a folder whose name needs quoting.
pub struct Crate(TempDir);

impl Crate {
    /// Returns an empty folder, with no crate in it yet.
    pub fn empty() -> Self {
        Self(tempfile::Builder::new().prefix("it's a crate ").tempdir().unwrap())
    }

    /// Returns a crate whose fuzz package has this one `target`. Tests share a target folder, so
    /// each test must name its target differently.
    pub fn new(target: &str) -> Self {
        let made = Self::empty();
        made.write(
            "Cargo.toml",
            "[package]\nname = \"my-lib\"\nversion = \"1.0.0\"\nedition = \"2021\"\n",
        );
        made.write("src/lib.rs", "");
        made.call(&format!("init --target {target}")).exits(0);
        made
    }

    /// Returns a crate with a cargo-fuzz folder. Its one target is `#![no_main]`, followed by
    /// `harness` on the same line.
    pub fn with_cargo_fuzz(target: &str, harness: &str) -> Self {
        let (made, package) = (Self::empty(), "version = \"1.0.0\"\nedition = \"2021\"");
        made.write("Cargo.toml", &format!("[package]\nname = \"subject\"\n{package}\n"));
        made.write("src/lib.rs", "");
        made.write(
            "fuzz/Cargo.toml",
            &format!(
                "[package]\nname = \"{target}-fuzz\"\n{package}\n[workspace]\n\
                 [[bin]]\nname = \"{target}\"\npath = \"{target}.rs\"\n\
                 [dependencies]\nlibfuzzer-sys = \"0.4\"\nsubject = {{ path = \"..\" }}\n"
            ),
        );
        made.write(&format!("fuzz/{target}.rs"), &format!("#![no_main] {harness}"));
        made
    }

    pub fn edit(&self, name: &str, old: &str, new: &str) {
        assert!(self.read(name).contains(old), "no {old:?} in {name}");
        self.write(name, &self.read(name).replace(old, new));
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, text: &str) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), text).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    pub fn git(&self, words: &str) -> String {
        let mut git = std::process::Command::new("git");
        git.current_dir(&self.0).args([
            "-c",
            "user.name=test",
            "-c",
            "user.email=test@example.invalid",
        ]);
        Done::of(git.args(words.split(' '))).exits(0).stdout
    }

    pub fn call(&self, words: &str) -> Done {
        self.call_with(words, &[])
    }

    pub fn call_with(&self, words: &str, environment: &[(&str, &str)]) -> Done {
        let mut command = tool();
        command.current_dir(&self.0).envs(environment.iter().copied());
        Done::of(command.args(words.split(' ')))
    }

    /// Writes an executable script, and returns its path. `install` makes the file, because a file
    /// that this process had written itself might still be open in a fork of this process.
    pub fn write_script(&self, name: &str, text: &str) -> String {
        self.write("script", &format!("#!/bin/sh\n{text}\n"));
        let mut install = std::process::Command::new("install");
        Done::of(install.arg("-D").args([self.path("script"), self.path(name)])).exits(0);
        self.path(name).to_string_lossy().into_owned()
    }
}

#[test]
fn init_add_list_and_run_work_with_no_flag() {
    let made = Crate::new("first");
    let done = made.call("oraclefuzz run first --runs 1000").exits(0).says("Nothing failed");
    assert!(!done.stderr.contains("warning"), "{}", done.stderr);
    assert!(made.path("fuzz/corpus/first").read_dir().unwrap().count() > 0);

    let edited = format!("\u{feff}# mine\n{}", made.read("fuzz/Cargo.toml")).replace('\n', "\r\n");
    made.write("fuzz/Cargo.toml", &edited);
    made.call("add second-one").exits(0);
    assert!(made.read("fuzz/Cargo.toml").contains("# mine"));
    let listed = Done::of(tool().current_dir(made.path("src")).args(["list", "--json"])).exits(0);
    assert_eq!(listed.json(), json!({ "targets": ["first", "second-one"], "warnings": [] }));
    made.call("run second-one --runs 10").exits(0);

    made.call("init --target third").exits(2).says("`cargo oraclefuzz add third`");
    made.call("add --target third").exits(2).says("as in `add NAME`");
    made.call("add first").exits(2).says("already");
    made.call("add ../escape").exits(2).says("cannot name a target");
}

#[test]
fn the_librarys_copy_follows_the_tool() {
    let made = Crate::new("copied");
    let (manifest, source) =
        (made.read("fuzz/oraclefuzz/Cargo.toml"), made.read("fuzz/oraclefuzz/src/lib.rs"));
    made.write("fuzz/oraclefuzz/Cargo.toml", &manifest.replace("copy = \"", "copy = \"older "));
    made.write("fuzz/oraclefuzz/src/lib.rs", "// an older release");
    made.call("list").exits(0).says("Updated the library");
    assert_eq!(made.read("fuzz/oraclefuzz/src/lib.rs"), source);
    fs::remove_dir_all(made.path("fuzz/oraclefuzz")).unwrap();
    made.call("list").exits(0);
    assert_eq!(made.read("fuzz/oraclefuzz/Cargo.toml"), manifest);
}

#[test]
fn findings_keep_their_ids_when_lines_move_and_are_fixed_when_they_stop_failing() {
    let made = Crate::new("edited");
    made.write(
        "fuzz/fuzz_targets/edited.rs",
        "oraclefuzz::target!(|n: u8| oraclefuzz::check!(\"is odd\", my_lib::odd(n) % 2 == 1));",
    );
    let library = |first: &str, result: &str| {
        made.write(
            "src/lib.rs",
            &format!(
                "pub fn odd(n: u8) -> u8 {{\n{first}\nassert!(n < 200, \"large\");\n{result}\n}}"
            ),
        );
    };
    library("assert!(n != 250, \"special\");", "n");
    let before = made.call("run edited --seed 1 --runs 5000 --json").exits(1).json();
    let id_of = |message: &str| {
        list(&before["findings"]).iter().find(|it| it["evidence"]["message"] == message).unwrap()["id"].clone()
    };

    // The input of the fixed panic now reaches the other panic, which has moved. That is no proof
    // of a fix.
    library("\n\n", "n | 1");
    let after =
        made.call("run edited --seed 1 --runs 5000 --json").exits(1).says("no longer fails").json();
    let [left, hidden] = ["open", "not checked"].map(|it| find(&after["findings"], "status", it));
    assert_eq!([&left["id"], &hidden["id"]], [&id_of("large"), &id_of("special")]);
    assert!(text(&left["location"]).ends_with("src/lib.rs:5"), "{left}");
    let all = made.call("findings edited --json").exits(0).json();
    assert_eq!(list(&all["findings"]).iter().filter(|it| it["fixed"] == true).count(), 1);

    library("let n = n / 2;", "n | 1");
    made.call("run edited --seed 1 --runs 5000").exits(0);
    library("let n = n / 2;", "n");
    let back = made
        .call("run edited --seed 1 --runs 5000 --json")
        .exits(1)
        .says("\"is odd\" failed")
        .json();
    assert_eq!(
        each(&back["findings"], "id"),
        [text(&find(&before["findings"], "oracle", "is odd")["id"])]
    );
}

#[test]
#[ignore = "needs bash"]
fn bash_completes_commands_and_flags_through_cargo() {
    let script = Done::of(tool().args(["completions", "bash"])).exits(0).stdout;
    let complete = |words: &str| {
        let ask = format!(
            "COMP_WORDS=({words}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))
             _cargo_with_oraclefuzz cargo \"${{COMP_WORDS[-1]}}\" \"${{COMP_WORDS[-2]}}\"; echo \"${{COMPREPLY[@]}}\""
        );
        Done::of(std::process::Command::new("bash").arg("-c").arg(format!("{script}\n{ask}")))
            .exits(0)
            .stdout
    };
    assert_eq!(complete("cargo oraclefuzz mer"), "merge\n");
    assert_eq!(complete("cargo oraclefuzz score parse --thr"), "--threshold\n");
}

#[test]
fn an_init_that_was_killed_can_be_repeated_and_overwrites_nothing_of_the_users() {
    let made = Crate::new("repeated");
    let library = made.read("fuzz/oraclefuzz/src/lib.rs");
    made.write("fuzz/fuzz_targets/repeated.rs", "// Mine.");
    for unwritten in ["fuzz/Cargo.toml", "fuzz/oraclefuzz/src/lib.rs"] {
        fs::remove_file(made.path(unwritten)).unwrap();
    }
    made.call("init --target repeated").exits(0);
    assert_eq!(made.read("fuzz/oraclefuzz/src/lib.rs"), library);
    assert_eq!(made.read("fuzz/fuzz_targets/repeated.rs"), "// Mine.");
    made.write("other/oraclefuzz/notes", "mine");
    made.call("init --fuzz-dir other").exits(2).says("exists already");
}
