//! Compiles the interposer, which dbg carries inside itself. Stable Cargo cannot depend on a shared library.

use std::env::var;
use std::process::Command;

/// Without the C library at link time, no symbol gets a version, and so any glibc can load it.
const OPTIONS: &str = "--edition=2024 --crate-type=cdylib --crate-name=interposer -Copt-level=3 -Cpanic=abort -Clto \
    -Ccodegen-units=1 -Cforce-frame-pointers -Cforce-unwind-tables -Cstrip=symbols -Clink-arg=-nostdlib \
    -Clink-arg=-Wl,-Bsymbolic --cfg=feature=\"preload\"";

fn main() {
    println!("cargo::rerun-if-changed=interposer/src");
    let is_known = var("CARGO_CFG_TARGET_OS").as_deref() == Ok("linux")
        && matches!(var("CARGO_CFG_TARGET_ARCH").as_deref(), Ok("x86_64" | "aarch64"));
    let given = |name| var(name).expect("cargo sets it");
    let path = format!("{}/interposer.so", given("OUT_DIR"));
    if !is_known {
        return std::fs::write(path, "").expect("the folder for output is writable");
    }
    let mut compile = Command::new(given("RUSTC"));
    compile.args(OPTIONS.split_whitespace()).args(["--target", &given("TARGET"), "interposer/src/lib.rs", "-o", &path]);
    compile.args(var("RUSTC_LINKER").map(|linker| format!("-Clinker={linker}")));
    assert!(compile.status().expect("rustc runs").success(), "the interposer did not compile");
}
