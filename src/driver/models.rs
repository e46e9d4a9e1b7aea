//! Chooses each commit's model: one of the user's, or a synthetic one.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};

use super::Progress;
use crate::builds::cache::{self, Cache};
use crate::llama::era::Era;
use crate::llama::model::{self, Model, Shape};
use crate::process::platform::replace_file;
use crate::record::{Container, fingerprint};

/// Where the 2023 script kept its models, from the clone's root.
const SCRIPT_MODELS: [&str; 3] = [
    "models/7B/ggml-model-q4_0.unversioned.bin",
    "models/7B/ggml-model-q4_0.ggmf.bin",
    "models/7B/ggml-model-q4_0.bin",
];

/// Part of a synthetic model's file name. Raise it when the same shape would give other bytes.
const SYNTH_VERSION: u32 = 1;

#[derive(Clone, Debug, PartialEq)]
pub struct UserModel {
    path: PathBuf,
    container: Option<Container>,
    label: String,
    /// Its dimensions and type, where the header can be read.
    shape: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Choice {
    NotNeeded,
    User(UserModel),
    Synthetic(Shape, Container),
    /// Why no model fits.
    Missing(String),
}

pub struct Models {
    user: Vec<UserModel>,
    /// The user named the models, so a commit that fits none gets no synthetic one.
    were_given: bool,
}

impl UserModel {
    fn open(path: &Path, progress: &dyn Progress) -> Result<Self> {
        let container = model::container_of(path)?;
        let shape = container.and_then(|_| match Model::read(path) {
            Ok((_, model)) => Some(format!(
                "{:?} {} {:?}",
                model.metadata.dimensions().ok()?,
                model.metadata.vocab(),
                model.main_type()
            )),
            Err(error) => {
                progress.say(&format!("warning: {error}"));
                None
            }
        });
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let label = format!("{name} ({})", &fingerprint(path)?[..12]);
        Ok(Self { path: std::path::absolute(path)?, container, label, shape })
    }

    fn describe(&self) -> String {
        let container = self.container.map_or("no known container".into(), |container| container.to_string());
        format!("{} is {container}", self.path.file_name().unwrap_or_default().display())
    }
}

impl Models {
    /// With no `given` file, looks under `clone` where the old script did.
    pub fn open(given: &[PathBuf], clone: Option<&Path>, progress: &dyn Progress) -> Result<Self> {
        let found =
            clone.iter().flat_map(|root| SCRIPT_MODELS.map(|path| root.join(path))).filter(|path| path.is_file());
        let paths: Vec<PathBuf> = if given.is_empty() { found.collect() } else { given.to_vec() };
        let mut user: Vec<UserModel> =
            paths.iter().map(|path| UserModel::open(path, progress)).collect::<Result<_>>()?;
        user.dedup();
        for (index, model) in user.iter().enumerate().filter(|_| !given.is_empty()) {
            let same = |other: &&UserModel| model.container.zip(other.container).is_some_and(|(a, b)| a.reads(b));
            if let Some(other) = user[..index].iter().find(same) {
                let (first, second) = (other.describe(), model.describe());
                bail!(
                    "two models fit the same commits: {first}, and {second}\nhint: give one --model for each container, or run the command once for each model"
                );
            }
        }
        Ok(Self { user, were_given: !given.is_empty() })
    }

    /// If the user gave exactly one model, its container.
    pub fn only_container(&self) -> Option<Option<Container>> {
        self.user.first().filter(|_| self.were_given && self.user.len() == 1).map(|model| model.container)
    }

    pub fn choose(&self, era: &Era, shape: Shape) -> Choice {
        let Some(wanted) = era.container else {
            return match &self.user[..] {
                [only] => Choice::User(only.clone()),
                _ => Choice::Missing("this tree is no known llama.cpp, so it needs exactly one --model".into()),
            };
        };
        match self.user.iter().find(|model| model.container.is_some_and(|file| wanted.reads(file))) {
            Some(model) => Choice::User(model.clone()),
            None if self.were_given => {
                let given: Vec<String> = self.user.iter().map(UserModel::describe).collect();
                Choice::Missing(format!(
                    "this commit reads {wanted}, and {}; `model convert` may help",
                    given.join(", ")
                ))
            }
            None if shape.weights.exists_in(wanted) => Choice::Synthetic(shape, wanted),
            None => Choice::Missing(format!("{wanted} has no {}; choose another type in --synth", shape.weights)),
        }
    }
}

impl Choice {
    pub fn label(&self) -> String {
        match self {
            Self::User(model) => model.label.clone(),
            Self::Synthetic(shape, _) => format!("synthetic-{shape}"),
            Self::NotNeeded | Self::Missing(_) => String::new(),
        }
    }

    pub fn container(&self) -> Option<Container> {
        match self {
            Self::User(model) => model.container,
            Self::Synthetic(_, container) => Some(*container),
            Self::NotNeeded | Self::Missing(_) => None,
        }
    }

    /// Equal for models that are the same work to run, whatever their containers.
    pub fn workload_key(&self) -> String {
        match self {
            Self::User(UserModel { shape: Some(shape), .. }) => shape.clone(),
            _ => self.label(),
        }
    }

    /// The file, written into the cache first if it is synthetic and not there.
    pub fn file(&self, cache: &Cache, progress: &dyn Progress) -> Result<Option<PathBuf>> {
        let (shape, container) = match self {
            Self::NotNeeded | Self::Missing(_) => return Ok(None),
            Self::User(model) => return Ok(Some(model.path.clone())),
            Self::Synthetic(shape, container) => (*shape, *container),
        };
        let extension = if container.is_gguf() { "gguf" } else { "bin" };
        let path = cache.lease(cache::MODELS, &format!("synthetic{SYNTH_VERSION}-{shape}-{container}.{extension}"))?;
        if !path.exists() {
            progress.doing(&format!("writing a synthetic {container} model"));
            replace_file(&path, |out| model::synthesize(shape, container, out))
                .with_context(|| format!("cannot write {}", path.display()))?;
        }
        Ok(Some(path))
    }
}
