//! Tests C projects that are built by their own build systems and scripts.

use crate::packages::Crate;
use crate::tool::*;

/// The library needs a header that only its build writes.
const LIBRARY: &str = "#include <stdlib.h>\n#include <string.h>\n#include \"config.h\"\nvoid *volatile kept;\n\
    int parse(const char *data, size_t size) {\n\
        if (size >= 6 && !memcmp(data, KEY, 6))\n\
            abort();\n\
        if (size > 100000)\n\
            return 2;\n\
        return size == 3;\n}\n";
const HARNESS: &str = "#include <stddef.h>\n#include <stdint.h>\n#include \"oraclefuzz.h\"\nint parse(const char *, size_t);\n\
    int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {\n\
        int result = parse((const char *)data, size); OF_OUTPUT_INT(\"result\", result); return 0; }\n";
const CMAKE: &str = "cmake_minimum_required(VERSION 3.16)\nproject(parse C)\nset(KEY sesame)\nconfigure_file(config.h.in config.h)\n\
    add_library(parse SHARED parse.c)\ntarget_include_directories(parse PRIVATE ${CMAKE_BINARY_DIR})\n";

fn project(target: &str, files: &[(&str, &str)]) -> Crate {
    let made = Crate::empty();
    made.write("parse.c", LIBRARY);
    made.write("config.h.in", "#define KEY \"@KEY@\"\n");
    made.write(&format!("fuzz/{target}.c"), HARNESS);
    files.iter().for_each(|(name, text)| made.write(name, text));
    made
}

/// Asserts that the search finds the key in the library, and that the library's lines are those of the user's file.
fn finds_the_key(made: &Crate, target: &str) {
    let ran = made.call("run --all --seed 1 --runs 5000 --json").exits(1).json();
    assert!(
        text(&find(&ran["targets"], "name", target)["findings"][0]["decoded"]).contains("sesame"),
        "{ran:#}"
    );
    let covered = made.call(&format!("coverage {target} --out fuzz/a.info --json")).exits(0).json();
    let file = find(&covered["files"], "file", made.path("parse.c").to_str().unwrap());
    assert!(
        list(&file["unrun"]).contains(&9.into()) && !list(&file["unrun"]).contains(&10.into()),
        "{file}"
    );
    assert!(!made.path("config.h").exists() && !made.path("parse.o").exists());
}

#[test]
#[ignore = "needs clang 22, CMake and git"]
fn cmake_builds_the_library_and_a_revision_of_it_and_address_finds_its_leak() {
    let made = project("by_cmake", &[("CMakeLists.txt", CMAKE)]);
    finds_the_key(&made, "by_cmake");
    made.edit("parse.c", "abort();", "return 5;");
    made.git("init --quiet");
    made.git("add parse.c config.h.in CMakeLists.txt");
    made.git("commit --quiet --message first");
    made.edit(
        "parse.c",
        "return size == 3;",
        "if (size == 5) kept = malloc(9), kept = 0;\nreturn size == 4;",
    );
    let ran = made.call("run by_cmake --against HEAD --sanitizer address --sanitize-all --seed 1 --runs 500 --json").exits(1).json();
    assert_eq!(each(&ran["findings"], "kind"), ["difference", "sanitizer"]);
    assert!(find(&ran["findings"], "kind", "sanitizer").to_string().contains("leak"));
    made.write("CMakeLists.txt", "project(parse C)\nmessage(FATAL_ERROR \"no luck\")");
    made.call("run by_cmake --runs 1").exits(2).says("no luck");
}

#[test]
#[ignore = "needs clang 22 and Meson"]
fn meson_builds_the_library() {
    let build = "project('parse', 'c')\nconfigure_file(input: 'config.h.in', output: 'config.h', configuration: {'KEY': 'sesame'})\nlibrary('parse', 'parse.c')\n";
    finds_the_key(&project("by_meson", &[("meson.build", build)]), "by_meson");
}

#[test]
#[ignore = "needs clang 22 and autotools"]
fn autotools_build_the_library() {
    let configure = "AC_INIT([parse], [1])\nAM_INIT_AUTOMAKE([foreign])\nAC_PROG_CC\nAC_PROG_RANLIB\nAC_SUBST([KEY], [sesame])\n\
                     AC_CONFIG_FILES([Makefile config.h])\nAC_OUTPUT\n";
    let files = [
        ("configure.ac", configure),
        ("Makefile.am", "lib_LIBRARIES = libparse.a\nlibparse_a_SOURCES = parse.c\n"),
    ];
    finds_the_key(&project("by_autotools", &files), "by_autotools");
}

#[test]
#[ignore = "needs clang 22"]
fn a_script_names_its_own_harness() {
    let script = "#!/bin/bash -eu\r\nsed s/@KEY@/sesame/ config.h.in > config.h\r\n$CC $CFLAGS -c parse.c harness.c\r\n\
                  $CXX $CXXFLAGS parse.o harness.o $LIB_FUZZING_ENGINE -o \"$OUT/by_script\"\r\n";
    let made = project("unused", &[("fuzz/build.sh", script), ("harness.c", HARNESS)]);
    std::fs::remove_file(made.path("fuzz/unused.c")).unwrap();
    finds_the_key(&made, "by_script");
}
