//! Compiles the program that `dbg demo` debugs.

use std::env::var;

fn main() {
    println!("cargo::rerun-if-changed=demo/hottest.c");
    if var("CARGO_CFG_TARGET_OS").as_deref() != Ok("linux") {
        return;
    }
    let folder = std::fs::canonicalize("demo").expect("the demo's folder exists");
    let mut compile = cc::Build::new().opt_level(0).debug(true).get_compiler().to_command();
    // The source is then sought in the folder that the demo runs in.
    compile.current_dir(&folder).env("PWD", &folder).arg(format!("-fdebug-prefix-map={}=.", folder.display()));
    compile.args(["-O0", "-g", "hottest.c", "-o"]).arg(var("OUT_DIR").expect("cargo sets it") + "/hottest");
    assert!(compile.status().expect("a C compiler is needed").success(), "the demo did not compile");
}
