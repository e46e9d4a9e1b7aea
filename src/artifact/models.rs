//! Chooses each revision's model: one of the user's, or a synthetic one.

use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::{Context, Result, bail};

use super::cache::{self, Cache};
use crate::llama::era::Era;
use crate::llama::model::{self, Model, Shape, hub};
use crate::llama::paths::SCRIPT_MODELS;
use crate::llama::split;
use crate::record::{Container, ModelId, digest};
use crate::settings::CellPlan;
use crate::system::files::fingerprint;
use crate::system::process::Cancel;
use crate::system::target::Target;

/// Part of the name of each model that we write into the cache. Raise it when one would get other bytes.
pub(super) const WRITER_VERSION: u32 = 2;
/// How the name of a twin in the cache begins.
pub(super) const TWIN_PREFIX: &str = "twin-of-";

/// A model file that the user has.
#[derive(Debug, PartialEq)]
pub struct UserModel {
    path: PathBuf,
    container: Option<Container>,
    id: ModelId,
}

/// The model that one revision runs.
#[derive(Clone, Debug, PartialEq)]
pub enum ModelChoice {
    NotNeeded,
    User(Rc<UserModel>),
    Synthetic(Shape, Container),
    /// No model fits, for this reason.
    Missing(String),
}

/// The user's models for one cell.
#[derive(Default)]
pub struct Models {
    files: Vec<Rc<UserModel>>,
    /// The user named the models, so a revision that fits none gets no synthetic one.
    were_given: bool,
    /// What could not be read of them.
    pub warnings: Vec<String>,
}

impl UserModel {
    fn open(path: &Path, warnings: &mut Vec<String>) -> Result<Self> {
        let container = model::container_of(path)?;
        let mut shape = None;
        let mut further_files = Vec::new();
        if container.is_some() {
            match Model::read(path) {
                Ok((_, model)) => {
                    shape = shape_of(&model);
                    further_files = split::further_files(path, &model)?;
                }
                Err(error) => warnings.push(error.to_string()),
            }
        }
        let name = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
        let mut print = fingerprint(path)?;
        for file in further_files {
            print = digest([print, fingerprint(&file)?]);
        }
        let id = ModelId { name, fingerprint: Some(format!("{print:.12}")), shape };
        Ok(Self { path: std::path::absolute(path)?, container, id })
    }

    /// A file that only `target` has. Its shape is not read.
    fn open_on(target: &Target, path: &Path, cancel: &Cancel) -> Result<Self> {
        let (whole_path, sample) = target.sample(path, cancel)?.with_context(|| {
            format!(
                "the model {} is neither here nor on {target}\nhint: check its path, or use --synth",
                path.display()
            )
        })?;
        let name = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
        let id = ModelId { name, fingerprint: Some(format!("{:.12}", digest([&sample]))), shape: None };
        Ok(Self { path: whole_path.into(), container: model::container_in(&sample), id })
    }

    /// Its path. If it lies in the cache, it is not trimmed from there while this command lives.
    fn held_in(&self, cache: &Cache) -> Result<PathBuf> {
        let in_cache = self.path.strip_prefix(cache.root().join(cache::MODELS));
        if let Some(entry) = in_cache.ok().and_then(|path| path.iter().next()) {
            cache.lease(cache::MODELS, &entry.to_string_lossy())?;
        }
        Ok(self.path.clone())
    }

    fn describe(&self) -> String {
        let container = self.container.map_or("no known container".into(), |container| container.to_string());
        format!("{} is {container}", self.id.name)
    }

    fn fits(&self, wanted: Container) -> bool {
        self.container.is_some_and(|own| wanted.reads(own))
    }
}

fn shape_of(model: &Model) -> Option<String> {
    serde_json::to_string(&(model.metadata.dimensions().ok()?, model.metadata.vocab(), model.main_type())).ok()
}

impl Models {
    /// With no `given` file, it looks under `clone` where the 2023 script did.
    pub fn open(given: &[PathBuf], clone: Option<&Path>, target: Option<&Target>, cancel: &Cancel) -> Result<Self> {
        let mut models = Self { were_given: !given.is_empty(), ..Self::default() };
        let mut paths = given.to_vec();
        if let (Some(root), false) = (clone, models.were_given) {
            paths.extend(SCRIPT_MODELS.iter().map(|path| root.join(path)).filter(|path| path.is_file()));
        }
        for path in paths {
            let model = Rc::new(match target.filter(|_| !path.is_file()) {
                Some(target) => UserModel::open_on(target, &path, cancel)?,
                None => UserModel::open(&path, &mut models.warnings)?,
            });
            if models.files.contains(&model) {
                continue;
            }
            let rival = models.files.iter().find(|other| model.container.is_some_and(|own| other.fits(own)));
            if let (Some(rival), true) = (rival, models.were_given) {
                bail!(
                    "two models fit the same commits: {}, and {}\n\
                     hint: give one --model for each container, or run the command once for each model",
                    rival.describe(),
                    model.describe()
                );
            }
            models.files.push(model);
        }
        Ok(models)
    }

    /// If the user gave exactly one model, its container.
    pub fn only_container(&self) -> Option<Option<Container>> {
        match &self.files[..] {
            [only] if self.were_given => Some(only.container),
            _ => None,
        }
    }

    pub fn choose(&self, era: &Era, shape: Shape) -> ModelChoice {
        let Some(wanted) = era.container else {
            return match &self.files[..] {
                [only] => ModelChoice::User(only.clone()),
                _ => ModelChoice::Missing("this tree is no known llama.cpp, so it needs exactly one --model".into()),
            };
        };
        if let Some(model) = self.files.iter().find(|model| model.fits(wanted)) {
            ModelChoice::User(model.clone())
        } else if self.were_given {
            let given: Vec<String> = self.files.iter().map(|model| model.describe()).collect();
            let given = given.join(", ");
            ModelChoice::Missing(format!("this commit reads {wanted}, and {given}; `model convert` may help"))
        } else if let Some(lack) = shape.lack_in(wanted) {
            ModelChoice::Missing(format!("{wanted} has no {lack}; choose another --synth"))
        } else {
            ModelChoice::Synthetic(shape, wanted)
        }
    }
}

/// `cell` itself, or one for each of its models if two of them fit the same commits.
pub fn cell_for_each_model(cell: CellPlan) -> Vec<CellPlan> {
    let mut paths: Vec<&PathBuf> = Vec::new();
    for path in &cell.models {
        if !paths.contains(&path) {
            paths.push(path);
        }
    }
    // A file that cannot be read is reported when it is opened.
    let containers: Vec<Container> = paths.iter().filter_map(|path| model::container_of(path).ok().flatten()).collect();
    let rivals = |container: &Container| containers.iter().filter(|other| container.reads(**other)).count();
    if containers.iter().all(|container| rivals(container) < 2) {
        return vec![cell];
    }
    let mut cells = Vec::new();
    for path in &paths {
        let has_namesake = paths.iter().any(|other| other != path && other.file_name() == path.file_name());
        let name = if has_namesake { path.as_os_str() } else { path.file_name().unwrap_or_default() };
        let mut own = CellPlan { models: vec![(*path).clone()], ..cell.clone() };
        own.axes.push(("model".to_owned(), name.to_string_lossy().into_owned()));
        cells.push(own);
    }
    cells
}

/// Whether `text` is `owner/name` on Hugging Face, and no path here.
pub fn is_hub_model(text: &str) -> bool {
    let owner = text.split('/').next().unwrap_or_default();
    hub::is_name(text) && !Path::new(owner).exists()
}

impl ModelChoice {
    pub fn id(&self) -> Option<ModelId> {
        match self {
            Self::User(model) => Some(model.id.clone()),
            Self::Synthetic(shape, _) => Some(ModelId { name: shape.model_name(), ..ModelId::default() }),
            Self::NotNeeded | Self::Missing(_) => None,
        }
    }

    pub fn container(&self) -> Option<Container> {
        match self {
            Self::User(model) => model.container,
            Self::Synthetic(_, container) => Some(*container),
            Self::NotNeeded | Self::Missing(_) => None,
        }
    }

    pub fn is_missing(&self) -> bool {
        matches!(self, Self::Missing(_))
    }

    pub fn is_synthetic(&self) -> bool {
        matches!(self, Self::Synthetic(..))
    }

    /// What to say beside "no change" if the model is made up.
    pub fn blind_spots(&self) -> Option<String> {
        match self {
            Self::Synthetic(shape, _) => Some(format!(
                "this synthetic model cannot show a change that needs {}; \
                 for that, try `--synth like=MODEL,layers=4` or `--model`",
                shape.blind_spots()
            )),
            Self::User(model) if model.id.name.starts_with(TWIN_PREFIX) => Some(
                "a twin cannot show a change that needs trained weights, or layers that were cut from it; \
                 for that, try `--model`"
                    .into(),
            ),
            _ => None,
        }
    }

    /// The file, which is first written into the cache if it is synthetic and not there.
    pub fn file(&self, cache: &Cache) -> Result<Option<PathBuf>> {
        let (shape, container) = match self {
            Self::NotNeeded | Self::Missing(_) => return Ok(None),
            Self::User(model) => return model.held_in(cache).map(Some),
            Self::Synthetic(shape, container) => (*shape, *container),
        };
        let extension = if container.is_gguf() { "gguf" } else { "bin" };
        let path = cache.lease(cache::MODELS, &format!("synthetic{WRITER_VERSION}-{shape}-{container}.{extension}"))?;
        if !path.exists() {
            let bytes = model::synthetic_bytes(shape);
            model::save(&path, bytes, &cache.cancel, |out| model::synthesize(shape, container, out))?;
        }
        Ok(Some(path))
    }
}
