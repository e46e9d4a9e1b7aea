use std::process::ExitCode;

fn main() -> ExitCode {
    llamatrack::run(std::env::args_os())
}
