//! Stands in front of the compiler in every build.
//!
//! It makes paths relative, so that neither objects nor binaries depend on the
//! folder they were built in, and it hands compiles to ccache.

use std::env;
use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode, ExitStatus, Stdio};

use super::compiler_line::{self, has_any, is_kernel, is_source, value_of};
use super::outside_files::ReadList;
use super::{architectures, drafts, layouts, lost_cause, shader_cache};
use crate::record::digest;
use crate::record::testimony::Draft;

/// The name under which this program is the wrapper.
pub const NAME: &str = "llamatrack-cc";
pub const TREE_VARIABLE: &str = "LLAMATRACK_TREE";
pub const CCACHE_VARIABLE: &str = "LLAMATRACK_CCACHE";
/// A folder for lock files, shared by the builds that run at once, on any node.
pub const TURNS_VARIABLE: &str = "LLAMATRACK_TURNS";
/// A folder in which to keep what the program's link needs, joined with the program's name.
pub const LINK_VARIABLE: &str = "LLAMATRACK_KEEP_LINK";
/// The architectures for which nvcc compiles unless its command names others, as a CMake list.
pub const CUDA_VARIABLE: &str = "LLAMATRACK_CUDA_ARCHITECTURES";
/// The real compiler of Vulkan's shaders.
pub const GLSLC_VARIABLE: &str = "LLAMATRACK_GLSLC";
/// The folder that keeps what that compiler has made.
pub const SHADERS_VARIABLE: &str = "LLAMATRACK_SHADERS";

/// With any of these, the command does not link.
const NO_LINK: &[&str] = &["-c", "-E", "-S", "-M", "-MM", "-fsyntax-only"];
/// With any of these, a file's extension does not tell what becomes of it.
const TOO_SUBTLE: &[&str] = &["-x", "-include", "-imacros", "-MD", "-MMD", "-Xlinker", "-shared"];

/// What the build has told the wrapper through its variables.
struct Wrapper {
    tree: Option<PathBuf>,
    here: PathBuf,
    ccache: Option<OsString>,
    kept_link: Option<PathBuf>,
    read_list: Option<ReadList>,
    draft: Option<Draft>,
}

/// `command` is the real compiler and its arguments.
pub fn main(command: &[OsString]) -> ExitCode {
    match Wrapper::from_environment().and_then(|wrapper| wrapper.run(&super::cross::retune(command.to_vec()))) {
        Ok(true) => ExitCode::SUCCESS,
        Ok(false) => ExitCode::FAILURE,
        Err(error) => {
            let compiler = command.first().cloned().unwrap_or_default();
            let _ = writeln!(io::stderr(), "error: cannot run {}: {error}", compiler.display());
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
            kept_link: env::var_os(LINK_VARIABLE).map(PathBuf::from),
            read_list: ReadList::from_environment(),
            draft: drafts::from_environment(),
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
        if links {
            self.link(command)
        } else if command.iter().any(|word| is_kernel(word)) {
            let has_compiled = self.compile_kernel(&mut command)?;
            self.read_list.as_ref().map_or(Ok(()), |list| list.note_rule(&command))?;
            Ok(has_compiled)
        } else {
            self.compile(&command)
        }
    }

    fn compile(&self, command: &[OsString]) -> io::Result<bool> {
        let Some(source) = command.iter().find(|word| is_source(word)).filter(|_| has_any(command, &["-c"])) else {
            return succeeds(&mut program(self.ccache.iter().chain(command))?);
        };
        self.make_includes_relative(source)?;
        let _turn = await_turn_at_source(source, command);
        self.make_object(source, command.to_vec())
    }

    fn make_object(&self, source: &OsStr, command: Vec<OsString>) -> io::Result<bool> {
        let hasty = self.draft.as_ref().and_then(|draft| drafts::hasty(draft, &command, source));
        // Some intrinsics compile only where the optimiser has made their arguments constant.
        for command in hasty.into_iter().chain([command]) {
            if self.compile_and_note(command)? {
                return Ok(true);
            }
        }
        lost_cause::declare().map(|()| false)
    }

    /// Compiles through ccache, and notes the headers that go into the object.
    fn compile_and_note(&self, mut command: Vec<OsString>) -> io::Result<bool> {
        let spare = tempfile::NamedTempFile::new_in(&self.here)?.into_temp_path();
        if self.read_list.is_some() {
            ReadList::ask_for_rule(&mut command, &spare);
        }
        let mut compiler = program(self.ccache.iter().chain(&command))?;
        let Some(status) = lost_cause::run_unless_lost(&mut compiler)? else { return Ok(false) };
        let has_compiled = has_succeeded(&compiler, status)?;
        if let Some(list) = self.read_list.as_ref().filter(|_| has_compiled) {
            list.note_rule(&command)?;
        }
        Ok(has_compiled)
    }

    /// Links, and notes the libraries that go into the program.
    fn link_and_note(&self, command: &[OsString]) -> io::Result<bool> {
        let mut link = program(command)?;
        let Some(list) = &self.read_list else { return succeeds(&mut link) };
        if command.iter().any(|word| is_source(word) || is_kernel(word)) {
            list.note_untold()?;
            return succeeds(&mut link);
        }
        let ended = link.arg("-Wl,-t").stderr(Stdio::inherit()).output()?;
        list.note_trace(&String::from_utf8_lossy(&ended.stdout))?;
        has_succeeded(&link, ended.status)
    }

    fn compile_kernel(&self, command: &mut Vec<OsString>) -> io::Result<bool> {
        if let Ok(wanted) = env::var(CUDA_VARIABLE) {
            architectures::apply_to_nvcc(command, &wanted);
        }
        // ccache cannot see which card `native` stands for.
        let is_cacheable = has_any(command, &["-c"]) && !command.iter().any(|word| architectures::is_native(word));
        let (Some(ccache), Some(object), true) = (&self.ccache, value_of(command, "-o"), is_cacheable) else {
            return succeeds(&mut program(&*command)?);
        };
        if !has_any(command, &["-MD", "-MMD"]) {
            let dependencies = Path::new(object).with_added_extension("d");
            command.extend(["-MD".into(), "-MF".into(), dependencies.into()]);
        }
        let source = command.iter().find(|word| is_kernel(word));
        let _turn = source.and_then(|source| await_turn_at_source(source, command));
        // `nvcc -E` shows only what the device compiles, so by that text ccache would miss an edit
        // to the host's code. In this mode it goes by the files that the compiler has read.
        succeeds(program([ccache].into_iter().chain(&*command))?.env("CCACHE_DEPEND", "1"))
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
        let output = value_of(&command, "-o").and_then(|output| Path::new(output).file_name());
        let kept_link = self.kept_link.as_deref().filter(|path| path.file_name() == output).and_then(Path::parent);
        // Old Makefiles compile `main.cpp` as they link. ccache ignores such a command, and it leaves no object to keep.
        let wants_objects =
            self.ccache.is_some() || kept_link.is_some() || self.read_list.is_some() || self.draft.is_some();
        if wants_objects && !has_any(&command, TOO_SUBTLE) && !has_response_file {
            let flags = compiler_line::compile_flags(&command);
            let folder = objects.path().strip_prefix(&self.here).unwrap_or(objects.path());
            for (index, word) in command.iter_mut().enumerate().filter(|(_, word)| is_source(word)) {
                let _turn = await_turn_at_source(word, &flags);
                let object = folder.join(format!("{index}.o")).into_os_string();
                let source = std::mem::replace(word, object.clone());
                let job = ["-c".into(), source.clone(), "-o".into(), object];
                if !self.make_object(&source, [&flags[..], &job].concat())? {
                    return Ok(false);
                }
            }
        }
        let has_linked = self.link_and_note(&command)?;
        if let (true, Some(folder)) = (has_linked, kept_link) {
            layouts::keep_link(&command, folder)?;
        }
        Ok(has_linked)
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
fn await_turn(digest: &str) -> Option<File> {
    // The files stay, so there are no more than 4,096.
    let name = format!("turn-{digest:.3}");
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
    has_succeeded(command, status)
}

fn has_succeeded(command: &Command, status: ExitStatus) -> io::Result<bool> {
    if status.code().is_none() {
        writeln!(io::stderr(), "{} ended with {status}", command.get_program().display())?;
    }
    Ok(status.success())
}
