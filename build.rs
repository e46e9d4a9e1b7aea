//! Compiles the libraries that measured programs are made to load. They are then carried inside llamatrack.

use std::env;
use std::error::Error;
use std::path::PathBuf;

fn main() -> Result<(), Box<dyn Error>> {
    compile("src/system/process/lockstep/clock.c", "clock.so")?;
    compile("src/system/process/linger.c", "linger.so")
}

fn compile(source: &str, name: &str) -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed={source}");
    let library = PathBuf::from(env::var("OUT_DIR")?).join(name);
    if env::var("CARGO_CFG_TARGET_OS")? != "linux" || env::var("CARGO_CFG_TARGET_POINTER_WIDTH")? != "64" {
        return Ok(std::fs::write(library, "")?);
    }
    let mut build = cc::Build::new();
    build.file(source).opt_level(2).debug(false).pic(true).flag("-fno-stack-protector");
    if env::var("CARGO_CFG_TARGET_ARCH")? == "aarch64" {
        // Atomic operations would otherwise be calls into the compiler's own library.
        build.flag("-mno-outline-atomics");
    }
    // It names no C library, so it takes whichever the measured program has. The link is a step of its own,
    // because with that flag zig, which builds the releases, finds no headers either.
    let mut linker = build.try_get_compiler()?.to_command();
    linker.args(["-shared", "-nostdlib", "-s"]).args(build.try_compile_intermediates()?).arg("-o").arg(library);
    if !linker.status()?.success() {
        return Err(format!("cannot link {source}").into());
    }
    Ok(())
}
