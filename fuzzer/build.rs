//! Exports the coverage callbacks from the executable, so that a harness library binds to them.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    // Not `-rdynamic`: that would also offer our SQLite to a subject that brings its own.
    for symbols in ["__sanitizer_cov_*", "__wrap_*", "pthread_create"] {
        println!("cargo::rustc-link-arg-bins=-Wl,--export-dynamic-symbol={symbols}");
    }
}
