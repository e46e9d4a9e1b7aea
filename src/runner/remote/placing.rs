//! Puts the files of a staged build on a target, and says where each of this machine's paths is there.

use std::cell::RefCell;
use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::Result;
use walkdir::WalkDir;

use super::Far;
use super::stock::{Bundle, Item, Stock, send_file};
use crate::artifact::{Artifact, prebuilt};
use crate::llama::flags::stands_for_flag;
use crate::llama::split;
use crate::runner::Staged;
use crate::settings::Plan;
use crate::system::files::{fingerprint, is_hidden, sha256, stamp};
use crate::system::process::{Job, platform};
use crate::system::target::quote;

/// A file of a build that is larger, and no program, is an entry of its own. Other builds often have it too.
const SHARED_FROM_BYTES: u64 = 4 << 20;

/// What all the placings of one command share.
pub struct Sources {
    cache: PathBuf,
    /// The results and the cache are no part of a project that is measured in place.
    left_out: [PathBuf; 2],
    /// The bytes that may be kept on the target.
    limit: u64,
    /// The sum of each file of a release and each large one of a build, by its path, size and date.
    sums: RefCell<HashMap<(PathBuf, String), String>>,
}

impl Sources {
    pub fn new(plan: &Plan) -> Result<Self> {
        Ok(Self {
            cache: plan.cache_dir()?,
            left_out: [plan.out.clone(), plan.cache_dir()?],
            limit: plan.cache_limit,
            sums: RefCell::default(),
        })
    }

    /// It is read whole, since two releases may have libraries that differ in a few bytes and in nothing else.
    fn sum(&self, far: Far<'_>, file: &Path) -> Result<String> {
        let key = (file.to_owned(), stamp(file)?);
        let known = self.sums.borrow().get(&key).cloned();
        let sum = known.map_or_else(|| sha256(file, far.cancel), Ok)?;
        self.sums.borrow_mut().insert(key, sum.clone());
        Ok(sum)
    }

    /// A model is too large to be read for each command. One in the cache never changes, and its date is that of its use.
    fn of_input(&self, file: &Path) -> Result<Bundle> {
        let is_ours = dunce::canonicalize(&self.cache).is_ok_and(|cache| file.starts_with(cache));
        let date = if is_ours { String::new() } else { stamp(file)? };
        Bundle::of_file(file, &(fingerprint(file)? + &date))
    }
}

/// One staged build on a target.
pub struct Placing {
    /// Each file or folder here with its place there. The first that fits a path counts.
    places: Vec<(PathBuf, PathBuf)>,
    root: PathBuf,
    scratch: PathBuf,
    program: Option<PathBuf>,
    /// The folder of the kept build, until a run has been given a copy of it.
    kept: Option<PathBuf>,
    /// The paths in the kept build that are links only because their files are entries of their own.
    shared: Vec<PathBuf>,
    /// The folder there that goes after the run.
    work: PathBuf,
    entries: Vec<Bundle>,
    sources: Rc<Sources>,
}

/// Whether a program may start or load its neighbour `file`.
fn serves_a_program(file: &Path) -> bool {
    let name = file.file_name().unwrap_or_default().to_string_lossy();
    let is_program = file.metadata().is_ok_and(|metadata| platform::is_executable(&metadata));
    is_program || prebuilt::is_library(&name) || prebuilt::is_metal_shader(&name)
}

fn word(path: &Path) -> String {
    quote(path.to_string_lossy())
}

impl Placing {
    pub fn new(far: Far<'_>, artifact: &Artifact, staged: &Staged, sources: Rc<Sources>) -> Result<Self> {
        let work = far.ask(r#"remove "$own/run" && mkdir -p "$own/run/scratch" && printf %s "$own/run""#)?;
        let mut placing = Self {
            places: vec![(staged.scratch.clone(), Path::new(&work).join("scratch"))],
            root: staged.root.clone(),
            scratch: staged.scratch.clone(),
            program: staged.program.clone(),
            kept: None,
            shared: Vec::new(),
            work: work.into(),
            entries: Vec::new(),
            sources,
        };
        let relinked = staged.program.as_ref().filter(|program| !program.starts_with(&staged.root));
        match relinked {
            // A program in a layout of its own needs no other file, and serves one run.
            Some(program) => {
                let place = placing.work.join(program.file_name().unwrap_or_default());
                send_file(far, File::open(program)?, &word(&place))?;
                far.ask(&format!("chmod +x {}", word(&place)))?;
                placing.places.push((program.clone(), place));
            }
            None => placing.add_build(far, artifact, staged)?,
        }
        // A model that is not here is the target's own.
        if let Some(model) = staged.model.as_ref().filter(|model| model.is_file()) {
            placing.add_file(far, model)?;
        }
        Stock(far).supply(&placing.entries, placing.sources.limit)?;
        Ok(placing)
    }

    /// The build's folders stay neighbours, since a program finds its libraries by a path such as `../lib`.
    fn add_build(&mut self, far: Far<'_>, artifact: &Artifact, staged: &Staged) -> Result<()> {
        let left_out = Vec::from_iter(self.sources.left_out.iter().flat_map(dunce::canonicalize));
        let mut folders = vec![&staged.root];
        folders.extend(staged.library_dirs.iter().filter(|folder| !folder.starts_with(&staged.root)));
        let name_of = |folder: &Path| PathBuf::from(folder.file_name().unwrap_or("root".as_ref()));
        let mut items = Vec::new();
        for folder in &folders {
            let is_wanted = |path: &Path| {
                let name = path.file_name().unwrap_or_default().to_string_lossy();
                if !artifact.is_of_an_export() && is_hidden(Path::new(&*name)) {
                    (far.say)(&format!("hidden files, whose names start with a dot, are not sent to {}", far.target));
                    return false;
                }
                match artifact.is_release {
                    true if **folder != staged.root => prebuilt::is_library(&name),
                    // The user has named only the program, which may lie in any folder of theirs.
                    true if artifact.root.is_file() => serves_a_program(path),
                    true => !name.ends_with(".gguf"),
                    false => !left_out.iter().any(|unwanted| unwanted == path),
                }
            };
            let walk = WalkDir::new(folder).sort_by_file_name().into_iter();
            for found in walk.filter_entry(|found| found.depth() == 0 || is_wanted(found.path())) {
                let found = found?;
                let path = name_of(folder).join(found.path().strip_prefix(folder)?);
                let Some(item) = self.item(far, &found, artifact.is_release)? else { continue };
                if matches!(item, Item::Link(_)) && found.file_type().is_file() {
                    self.shared.push(path.clone());
                }
                items.push((path, item));
            }
        }
        // A release's digest is that of one of its programs, and the same files serve them all.
        let mut origin = vec![artifact.digest.clone()];
        if artifact.is_release {
            let files =
                items.iter().filter_map(|(_, item)| if let Item::File(file) = item { Some(file) } else { None });
            origin = files.map(|file| self.sources.sum(far, file)).collect::<Result<_>>()?;
        }
        let entry = Bundle::new(&origin.concat(), items)?;
        let kept = entry.folder(far);
        self.places.extend(folders.iter().map(|folder| ((*folder).clone(), kept.join(name_of(folder)))));
        self.entries.push(entry);
        self.kept = Some(kept);
        Ok(())
    }

    /// A release's link to a file elsewhere is followed. A tree's never is, as it could name any file of the user's.
    fn item(&mut self, far: Far<'_>, found: &walkdir::DirEntry, is_release: bool) -> Result<Option<Item>> {
        let path = found.path();
        if found.depth() == 0 || found.file_type().is_dir() {
            return Ok(Some(Item::Folder));
        }
        if let Ok(to) = fs::read_link(path)
            && (!is_release || to.file_name() == Some(to.as_os_str()))
        {
            return Ok(Some(Item::Link(to)));
        }
        let Some(metadata) = fs::metadata(path).ok().filter(fs::Metadata::is_file) else { return Ok(None) };
        // A program looks for its libraries from where it really lies.
        let is_program =
            platform::is_executable(&metadata) && !prebuilt::is_library(&found.file_name().to_string_lossy());
        if is_program || metadata.len() < SHARED_FROM_BYTES {
            return Ok(Some(Item::File(path.to_owned())));
        }
        Ok(Some(Item::Link(self.share(far, Bundle::of_file(path, &self.sources.sum(far, path)?)?, path))))
    }

    /// Takes in the entry that holds only `file`, and gives the file's place.
    fn share(&mut self, far: Far<'_>, entry: Bundle, file: &Path) -> PathBuf {
        let place = entry.folder(far).join(file.file_name().unwrap_or_default());
        self.entries.push(entry);
        place
    }

    /// A model that comes in several files needs them side by side.
    fn add_file(&mut self, far: Far<'_>, file: &Path) -> Result<()> {
        let name = file.file_name().unwrap_or_default();
        let parts: Vec<PathBuf> = match split::part_of(&name.to_string_lossy()) {
            Some(part) => (2..=part.count)
                .map(|number| file.with_file_name(part.sibling(number)))
                .take_while(|part| part.is_file())
                .collect(),
            None => (1..)
                .map(|number| file.with_added_extension(number.to_string()))
                .take_while(|part| part.is_file())
                .collect(),
        };
        let mut place = self.share(far, self.sources.of_input(file)?, file);
        if !parts.is_empty() {
            let mut links = vec![(name.into(), Item::Link(place))];
            for part in &parts {
                links.push((
                    part.file_name().unwrap_or_default().into(),
                    Item::Link(self.share(far, self.sources.of_input(part)?, part)),
                ));
            }
            let entry = Bundle::new("parts", links)?;
            place = entry.folder(far).join(name);
            self.entries.push(entry);
        }
        self.places.insert(0, (file.to_owned(), place));
        Ok(())
    }

    /// Gives places to what `job` needs besides the build: the files that it writes, those that llama.cpp's program
    /// is told to read, and a copy of the build if it runs inside that.
    pub fn prepare(&mut self, far: Far<'_>, job: &Job) -> Result<()> {
        for (number, file) in job.writable.iter().enumerate() {
            let place = self.work.join(format!("written-{number}"));
            self.places.insert(0, (file.clone(), place));
        }
        let arguments = self.program_words(job);
        // Any other variable, such as `LD_PRELOAD`, means the target's own file.
        let settings =
            job.env.iter().filter(|(name, _)| stands_for_flag(&name.to_string_lossy()) && !arguments.is_empty());
        let values = settings.filter_map(|(_, value)| value.as_ref());
        let known = self.entries.len();
        for file in arguments.iter().copied().chain(values).map(Path::new) {
            // A workload may have written a text into the run's own folder, of which the target has an empty one.
            let is_lacking = self.place(file.as_os_str()).is_none() || file.starts_with(&self.scratch);
            if file.is_absolute() && file.is_file() && is_lacking {
                self.add_file(far, file)?;
            }
        }
        if self.entries.len() > known {
            Stock(far).supply(&self.entries, self.sources.limit)?;
        }
        if let Some(kept) = self.kept.take_if(|_| job.dir.starts_with(&self.root)) {
            let copy = self.copy_build(far, &kept)?;
            for (_, place) in &mut self.places {
                if let Ok(inner) = place.strip_prefix(&kept) {
                    *place = copy.join(inner);
                }
            }
        }
        Ok(())
    }

    /// Makes a tree of whole files that are up to date with each other, and gives its place.
    fn copy_build(&self, far: Far<'_>, kept: &Path) -> Result<PathBuf> {
        let copy = self.work.join("build");
        let mut steps = vec![format!("cp -RPp {} {}", word(kept), word(&copy))];
        for path in &self.shared {
            let (link, file) = (word(&kept.join(path)), word(&copy.join(path)));
            steps.push(format!("rm {file} && cp {link} {file}"));
        }
        // The files are dated in the order of their unpacking, from which make would conclude that it must build anew.
        steps.push(format!("find {} -type f -exec touch -r {} {{}} +", word(&copy), word(kept)));
        far.ask(&steps.join(" && "))?;
        Ok(copy)
    }

    /// llama.cpp's program and its arguments, or nothing if `job` does not name it.
    pub fn program_words<'j>(&self, job: &'j Job) -> Vec<&'j OsString> {
        job.command.iter().skip_while(|word| Some(Path::new(word)) != self.program.as_deref()).collect()
    }

    /// Where `path` is there, if it is one of those that were placed.
    pub fn place(&self, path: &OsStr) -> Option<String> {
        let (inner, place) =
            self.places.iter().find_map(|(here, there)| Some((Path::new(path).strip_prefix(here).ok()?, there)))?;
        Some(PathBuf::from_iter(place.iter().chain(inner)).to_string_lossy().into_owned())
    }

    /// `text` as it is to be said there.
    pub fn text(&self, text: &OsStr) -> String {
        self.place(text).unwrap_or_else(|| text.to_string_lossy().into_owned())
    }
}
