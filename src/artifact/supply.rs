//! Brings the models that the user names but does not have into the cache, before anything is measured.

use std::cell::OnceCell;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use bytesize::ByteSize;

use super::cache::{Cache, MODELS};
use super::models::{TWIN_PREFIX, WRITER_VERSION};
use crate::llama::model::hub::{Hub, ListedFile};
use crate::llama::model::{self, Copies, HubFile, TwinRequest, WeightType, hub_pick};
use crate::llama::split;
use crate::record::{Container, digest, one_line};
use crate::system::files::fingerprint;
use crate::system::process::Cancel;

/// Makes and downloads models. In a dry run it only says so, and gives `None` for a model that is not there yet.
pub struct ModelSupply<'a> {
    cache_dir: PathBuf,
    cache: OnceCell<Cache>,
    is_dry_run: bool,
    pub(super) cancel: &'a Cancel,
    pub(super) say: &'a dyn Fn(&str),
}

/// A GGUF model from Hugging Face.
pub(super) struct Published {
    pub model: PathBuf,
    pub projector: Option<PathBuf>,
}

/// The name of the cache's folder for a repository's files.
fn folder_name(repository: &str) -> String {
    repository.replace('/', "--")
}

impl<'a> ModelSupply<'a> {
    pub fn new(cache_dir: PathBuf, is_dry_run: bool, cancel: &'a Cancel, say: &'a dyn Fn(&str)) -> Self {
        Self { cache_dir, cache: OnceCell::new(), is_dry_run, cancel, say }
    }

    /// It is opened only for a model that needs it, and never trims.
    fn cache(&self) -> Result<&Cache> {
        if let Some(cache) = self.cache.get() {
            return Ok(cache);
        }
        let cache = Cache::open(&self.cache_dir, u64::MAX, self.cancel.clone())?;
        Ok(self.cache.get_or_init(|| cache))
    }

    fn only_announce(&self, work: &str) -> Option<PathBuf> {
        (self.say)(&format!("a real run would first {work}; this plan does without it"));
        None
    }

    pub fn twin(&self, request: &TwinRequest) -> Result<Option<PathBuf>> {
        let name = request.like.to_string_lossy();
        // A name on Hugging Face is trusted to keep its header, so that a second command needs no network.
        let source = if request.like.is_file() { fingerprint(&request.like)? } else { name.to_string() };
        let key = digest([WRITER_VERSION.to_string(), source]);
        let last_part = name.rsplit(['/', '\\']).next().unwrap_or_default().trim_end_matches(".gguf");
        let stem: String = last_part
            .chars()
            .take(80)
            .map(|c| if c.is_ascii_alphanumeric() || "._".contains(c) { c } else { '-' })
            .collect();
        let layers = request.layers.map(|layers| format!("-x{layers}")).unwrap_or_default();
        let path = self.cache()?.lease(MODELS, &format!("{TWIN_PREFIX}{stem}{layers}-{key:.8}.gguf"))?;
        if !path.exists() {
            let twin = request.read(self.cancel, self.say)?;
            if self.is_dry_run {
                return Ok(self.only_announce(&format!("write a twin of {name}, of {}", ByteSize(twin.bytes))));
            }
            twin.save(&path, Container::GgufV3, self.cancel, self.say)?;
        }
        Ok(Some(path))
    }

    /// A GGUF copy in q8_0 of a llama model in safetensors form on Hugging Face.
    pub fn converted(&self, repository: &str) -> Result<Option<PathBuf>> {
        let name = format!("{}-q8_0-v{WRITER_VERSION}.gguf", folder_name(repository));
        let path = self.cache()?.lease(MODELS, &name)?;
        if !path.exists() {
            if self.is_dry_run {
                return Ok(self.only_announce(&format!("download and convert {repository}")));
            }
            self.convert(repository, WeightType::Q8_0, Container::GgufV3, &path).with_context(|| {
                format!("cannot make a model of {repository}; for a GGUF file, give `-hf {repository}` after `--`")
            })?;
        }
        Ok(Some(path))
    }

    /// Writes the safetensors of `repository` as one model file at `path`.
    pub fn convert(&self, repository: &str, weights: WeightType, to: Container, path: &Path) -> Result<()> {
        (self.say)(&format!("fetching {repository} from Hugging Face"));
        let hub = Hub::new(self.cancel, self.say)?;
        let folder = self.cache()?.lease(MODELS, &folder_name(repository))?;
        let _sole_fetcher = self.wait_for_turn(repository)?;
        let fetch = |file: &str| hub.fetch(repository, file, &folder);
        model::save(path, 0, self.cancel, |out| model::convert_safetensors(&fetch, weights, to, out))
    }

    fn wait_for_turn(&self, repository: &str) -> Result<std::fs::File> {
        let said = OnceCell::new();
        let say_once = || _ = said.get_or_init(|| (self.say)(&format!("another command is downloading {repository}")));
        self.cache()?.lock_or_say(&format!("hub-{}", folder_name(repository)), true, say_once)
    }

    /// The files that llama.cpp's `-hf` would load. Where llama.cpp has downloaded them already, they stay there.
    pub(super) fn published(
        &self,
        hub: &Hub<'_>,
        wanted: &HubFile<'_>,
        with_projector: bool,
    ) -> Result<Option<Published>> {
        let repository = wanted.repository;
        let folder = self.cache()?.lease(MODELS, &folder_name(repository))?;
        let _sole_fetcher = self.wait_for_turn(repository)?;
        let copies = Copies::find(repository, &folder);
        let listing = hub.list(repository).or_else(|error| {
            let here = copies.as_listing();
            if self.cancel.is_cancelled() || wanted.among(&here).is_err() {
                return Err(error);
            }
            (self.say)(&format!("Hugging Face cannot be asked about {repository}, so the copy here is used"));
            Ok(here)
        })?;
        let get = |file: &ListedFile| {
            let files = with_its_parts(file, &listing);
            if let Some(copy) = copies.of(&files) {
                return Ok(Some(copy));
            }
            if self.is_dry_run {
                let bytes = ByteSize(files.iter().filter_map(|file| file.size).fold(0, u64::saturating_add));
                return Ok(self.only_announce(&format!("download {}, of {bytes}", one_line(&file.name))));
            }
            for part in &files {
                let path = place_in(&folder, part)?;
                if !part.is_whole_at(&path) {
                    hub.download(repository, part, &path)?;
                }
            }
            place_in(&folder, files[0]).map(Some)
        };
        let chosen = wanted.among(&listing)?;
        let Some(model) = get(chosen)? else { return Ok(None) };
        let projector = hub_pick::projector(&listing, chosen).filter(|_| with_projector);
        Ok(Some(Published { model, projector: projector.map(get).transpose()?.flatten() }))
    }
}

/// `file` alone, or all the files of the split model that it belongs to, in their order.
fn with_its_parts<'a>(file: &'a ListedFile, listing: &'a [ListedFile]) -> Vec<&'a ListedFile> {
    let whole = |file: &'a ListedFile| split::part_of(&file.name).map(|part| (part.stem, part.count));
    if whole(file).is_none() {
        return vec![file];
    }
    let mut parts = Vec::from_iter(listing.iter().filter(|other| whole(other) == whole(file)));
    parts.sort_by_key(|part| &part.name);
    parts
}

fn place_in(folder: &Path, file: &ListedFile) -> Result<PathBuf> {
    let is_plain = |part: &str| !part.trim_matches(['.', ' ']).is_empty() && !part.contains(['\\', ':', '?', '#']);
    ensure!(file.name.split('/').all(is_plain), "it lists {:?}, which is no plain file name", file.name);
    Ok(folder.join(&file.name))
}
