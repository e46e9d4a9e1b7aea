//! Compiles the library that gives a program in lockstep its own clock. It is then carried inside llamatrack.

use std::env;
use std::error::Error;
use std::path::PathBuf;

const SOURCE: &str = "src/process/lockstep/clock.c";

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed={SOURCE}");
    let library = PathBuf::from(env::var("OUT_DIR")?).join("clock.so");
    if env::var("CARGO_CFG_TARGET_OS")? != "linux" || env::var("CARGO_CFG_TARGET_POINTER_WIDTH")? != "64" {
        return Ok(std::fs::write(library, "")?);
    }
    let mut compiler = cc::Build::new().opt_level(2).debug(false).try_get_compiler()?.to_command();
    // It names no C library, so it takes whichever the measured program has.
    compiler.args(["-shared", "-fPIC", "-nostdlib", "-fno-stack-protector", "-s", SOURCE, "-o"]).arg(library);
    if env::var("CARGO_CFG_TARGET_ARCH")? == "aarch64" {
        // Atomic operations would otherwise be calls into the compiler's own library.
        compiler.arg("-mno-outline-atomics");
    }
    if !compiler.status()?.success() {
        return Err(format!("cannot compile {SOURCE}").into());
    }
    Ok(())
}
