//! Stands in front of the compiler in every build.
//!
//! It makes paths relative, so that neither objects nor binaries depend on the
//! folder they were built in, and it hands compiles to ccache.

use std::env;
use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

use super::compiler_line::{self, has_any, is_kernel, is_object, is_source, value_of};
use super::{architectures, shader_cache};
use crate::record::digest;

/// The name under which this program is the wrapper.
pub const NAME: &str = "llamatrack-cc";
pub const TREE_VARIABLE: &str = "LLAMATRACK_TREE";
pub const CCACHE_VARIABLE: &str = "LLAMATRACK_CCACHE";
/// A folder for lock files, shared by the builds that run at once.
pub const TURNS_VARIABLE: &str = "LLAMATRACK_TURNS";
/// Asks for another layout: a source file to put first in a link, to move all code that follows.
/// The wrapper leaves a file of that name, with `LINKED` added, once it has done so.
pub const PADDING_VARIABLE: &str = "LLAMATRACK_PADDING";
pub const LINKED: &str = "linked";
/// The architectures for which nvcc compiles unless its command names others, as a CMake list.
pub const CUDA_VARIABLE: &str = "LLAMATRACK_CUDA_ARCHITECTURES";
/// The real compiler of Vulkan's shaders.
pub const GLSLC_VARIABLE: &str = "LLAMATRACK_GLSLC";
/// The folder that keeps what that compiler has made.
pub const SHADERS_VARIABLE: &str = "LLAMATRACK_SHADERS";

/// Where a hot loop falls in a cache line can alone make it 7% slower. With this,
/// a function that two commits share falls alike in both.
const ALIGN_FUNCTIONS: &str = "-falign-functions=64";

/// With any of these, the command does not link.
const NO_LINK: &[&str] = &["-c", "-E", "-S", "-M", "-MM", "-fsyntax-only"];
/// With any of these, a file's extension does not tell what becomes of it.
const TOO_SUBTLE: &[&str] = &["-x", "-include", "-imacros", "-MD", "-MMD", "-Xlinker", "-shared"];

/// What the build has told the wrapper through its variables.
struct Wrapper {
    tree: Option<PathBuf>,
    here: PathBuf,
    ccache: Option<OsString>,
    padding: Option<PathBuf>,
}

/// `command` is the real compiler and its arguments.
pub fn main(command: &[OsString]) -> ExitCode {
    match Wrapper::from_environment().and_then(|wrapper| wrapper.run(command)) {
        Ok(true) => ExitCode::SUCCESS,
        Ok(false) => ExitCode::FAILURE,
        Err(error) => {
            let _ = writeln!(io::stderr(), "error: cannot run {:?}: {error}", command.first());
            ExitCode::FAILURE
        }
    }
}

impl Wrapper {
    fn from_environment() -> io::Result<Self> {
        Ok(Self {
            tree: env::var_os(TREE_VARIABLE).map(PathBuf::from),
            here: env::current_dir()?,
            ccache: env::var_os(CCACHE_VARIABLE),
            padding: env::var_os(PADDING_VARIABLE).map(PathBuf::from),
        })
    }

    /// Returns whether the compiler succeeded.
    fn run(&self, command: &[OsString]) -> io::Result<bool> {
        if let Some(glslc) = env::var_os(GLSLC_VARIABLE)
            && command.first() == Some(&glslc)
        {
            return self.compile_shader(command);
        }
        // A link's response file is there because its words are too many for a command line.
        let expanded = compiler_line::with_response_files(command);
        let links = !has_any(&expanded, NO_LINK) && has_any(&expanded, &["-o"]);
        let mut command = if links { command.to_vec() } else { expanded };
        if let Some(tree) = &self.tree {
            command = command.iter().map(|word| compiler_line::relative(word, tree, &self.here)).collect();
        }
        if self.padding.is_some() && command.iter().any(|word| is_source(word)) {
            command.push(ALIGN_FUNCTIONS.into());
        }
        if links {
            self.link(command)
        } else if command.iter().any(|word| is_kernel(word)) {
            self.compile_kernel(command)
        } else {
            self.compile(&command)
        }
    }

    fn compile(&self, command: &[OsString]) -> io::Result<bool> {
        let mut _turn = None;
        if let Some(source) = command.iter().find(|word| is_source(word)) {
            self.make_includes_relative(source)?;
            _turn = await_turn_at_source(source, command);
        }
        succeeds(&mut program(self.ccache.iter().chain(command))?)
    }

    fn compile_kernel(&self, mut command: Vec<OsString>) -> io::Result<bool> {
        if let Ok(wanted) = env::var(CUDA_VARIABLE) {
            architectures::apply_to_nvcc(&mut command, &wanted);
        }
        // ccache cannot see which card `native` stands for.
        let is_cacheable = has_any(&command, &["-c"]) && !command.iter().any(|word| architectures::is_native(word));
        let (Some(ccache), Some(object), true) = (&self.ccache, value_of(&command, "-o"), is_cacheable) else {
            return succeeds(&mut program(&command)?);
        };
        if !has_any(&command, &["-MD", "-MMD"]) {
            let dependencies = Path::new(object).with_added_extension("d");
            command.extend(["-MD".into(), "-MF".into(), dependencies.into()]);
        }
        let source = command.iter().find(|word| is_kernel(word));
        let _turn = source.and_then(|source| await_turn_at_source(source, &command));
        // `nvcc -E` shows only what the device compiles, so by that text ccache would miss an edit
        // to the host's code. In this mode it goes by the files that the compiler has read.
        succeeds(program([ccache].into_iter().chain(&command))?.env("CCACHE_DEPEND", "1"))
    }

    fn compile_shader(&self, command: &[OsString]) -> io::Result<bool> {
        let compile = || succeeds(&mut program(command)?);
        if let (Some(folder), Some(tree)) = (env::var_os(SHADERS_VARIABLE), &self.tree)
            && let Some(shader) = shader_cache::Shader::identify(command, tree)
        {
            let _turn = await_turn(&shader.key);
            return shader.fetch_or_compile(Path::new(&folder), compile);
        }
        compile()
    }

    fn link(&self, mut command: Vec<OsString>) -> io::Result<bool> {
        let objects = tempfile::tempdir_in(&self.here)?;
        let has_response_file = command.iter().any(|word| word.as_encoded_bytes().starts_with(b"@"));
        // ccache ignores a command that both compiles and links, as old Makefiles do for `main.cpp`.
        if let Some(ccache) = &self.ccache
            && !has_any(&command, TOO_SUBTLE)
            && !has_response_file
        {
            let flags = compiler_line::compile_flags(&command);
            for (index, word) in command.iter_mut().enumerate().filter(|(_, word)| is_source(word)) {
                let _turn = await_turn_at_source(word, &flags);
                let object = objects.path().join(format!("{index}.o")).into_os_string();
                let job = ["-c".into(), std::mem::replace(word, object.clone()), "-o".into(), object];
                if !succeeds(&mut program([ccache].into_iter().chain(&flags).chain(&job))?)? {
                    return Ok(false);
                }
            }
        }
        if let Some(padding) = &self.padding
            && let Some(first_input) = command.iter().position(|word| is_source(word) || is_object(word))
        {
            command.insert(first_input, padding.into());
            fs::write(padding.with_added_extension(LINKED), "")?;
        }
        succeeds(&mut program(&command)?)
    }

    /// CMake's unity build writes sources that include the real ones by their absolute paths.
    fn make_includes_relative(&self, source: &OsStr) -> io::Result<()> {
        let (Some(tree), Ok(text)) = (&self.tree, fs::read_to_string(source)) else { return Ok(()) };
        let absolute = format!("#include \"{}/", tree.display());
        if !text.contains(&absolute) {
            return Ok(());
        }
        let source = dunce::canonicalize(source)?;
        match source.parent().and_then(|folder| pathdiff::diff_paths(tree, folder)) {
            Some(way_up) if source.starts_with(tree) => {
                let relative = format!("#include \"{}", Path::new(".").join(way_up).join("").display());
                fs::write(&source, text.replace(&absolute, &relative))
            }
            _ => Ok(()),
        }
    }
}

fn await_turn_at_source(source: &OsStr, flags: &[OsString]) -> Option<File> {
    let text = fs::read(source).ok()?;
    await_turn(&digest(flags.iter().map(|flag| flag.as_encoded_bytes()).chain([text.as_slice()])))
}

/// Neighbouring commits are built at once and share most files. Without turns, both would miss in the cache.
/// A turn that cannot be had costs only time.
fn await_turn(name: &str) -> Option<File> {
    let turn = File::create(PathBuf::from(env::var_os(TURNS_VARIABLE)?).join(name)).ok()?;
    turn.lock().ok().map(|()| turn)
}

fn program<'a>(words: impl IntoIterator<Item = &'a OsString>) -> io::Result<Command> {
    let mut words = words.into_iter();
    let mut command = Command::new(words.next().ok_or(io::ErrorKind::InvalidInput)?);
    command.args(words);
    Ok(command)
}

fn succeeds(command: &mut Command) -> io::Result<bool> {
    let status = command.status()?;
    if status.code().is_none() {
        writeln!(io::stderr(), "{} ended with {status}", command.get_program().display())?;
    }
    Ok(status.success())
}
