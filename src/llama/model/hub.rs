//! Asks Hugging Face for a model's files.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow};
use serde::Deserialize;

use crate::record::{digest, one_line};
use crate::system::files::read_file;
use crate::system::net::{Client, Download, Failure, RemoteFile, StatusCode, Url, variable};
use crate::system::process::Cancel;

const DEFAULT_ENDPOINT: &str = "https://huggingface.co";

/// Hugging Face, or the mirror that `HF_ENDPOINT` or llama.cpp's `MODEL_ENDPOINT` names.
pub struct Hub<'a> {
    client: Client<'a>,
    endpoint: String,
}

/// One file of a repository.
#[derive(Clone, Debug, Default, Deserialize)]
pub struct ListedFile {
    #[serde(rename = "rfilename")]
    pub name: String,
    pub size: Option<u64>,
    pub lfs: Option<LargeFile>,
}

/// What is known of a file that git does not hold itself.
#[derive(Clone, Debug, Deserialize)]
pub struct LargeFile {
    sha256: Option<String>,
}

impl ListedFile {
    /// Whether there is a file of its size at `path`.
    pub fn is_whole_at(&self, path: &Path) -> bool {
        path.metadata().is_ok_and(|own| self.size.is_none_or(|size| own.len() == size))
    }
}

/// `owner/name`, as opposed to a path.
pub fn is_name(text: &str) -> bool {
    let is_part = |part: &str| {
        part.starts_with(char::is_alphanumeric) && part.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
    };
    let is_file = [".gguf", ".bin", ".safetensors"].iter().any(|extension| text.ends_with(extension));
    !is_file && text.split_once('/').is_some_and(|(owner, name)| is_part(owner) && is_part(name))
}

/// The folder in which Hugging Face's own tools keep their token and their downloads.
pub fn home() -> Option<PathBuf> {
    let caches = || variable("XDG_CACHE_HOME").map(PathBuf::from).or_else(|| Some(dirs::home_dir()?.join(".cache")));
    variable("HF_HOME").map(PathBuf::from).or_else(|| Some(caches()?.join("huggingface")))
}

/// The token that `hf auth login` has left.
fn stored_token() -> Option<String> {
    let path = variable("HF_TOKEN_PATH").map(PathBuf::from).or_else(|| Some(home()?.join("token")))?;
    Some(read_file(&path, 1).ok()?.trim().to_owned()).filter(|token| !token.is_empty())
}

impl<'a> Hub<'a> {
    pub fn new(cancel: &'a Cancel, say: &'a dyn Fn(&str)) -> Result<Self> {
        Self::with_variables(&variable, cancel, say)
    }

    /// `value_of` stands for the environment, so that a command's own variables can go first.
    pub fn with_variables(
        value_of: &dyn Fn(&str) -> Option<String>,
        cancel: &'a Cancel,
        say: &'a dyn Fn(&str),
    ) -> Result<Self> {
        let endpoint = value_of("MODEL_ENDPOINT").or_else(|| value_of("HF_ENDPOINT"));
        let endpoint = endpoint.as_deref().unwrap_or(DEFAULT_ENDPOINT).trim_end_matches('/').to_owned();
        let home = Url::parse(&endpoint).map_err(|_| {
            anyhow!("HF_ENDPOINT or MODEL_ENDPOINT is no address\nhint: unset it, or give one like {DEFAULT_ENDPOINT}")
        })?;
        // `MODEL_ENDPOINT` names other services too, which a login to Hugging Face is not meant for.
        let token = value_of("HF_TOKEN").or_else(|| stored_token().filter(|_| value_of("MODEL_ENDPOINT").is_none()));
        Ok(Self { client: Client::new("Hugging Face", cancel, say).with_token(&home, token), endpoint })
    }

    fn url(&self, path: &str) -> Result<Url> {
        Ok(Url::parse(&format!("{}/{path}", self.endpoint))?)
    }

    pub fn list(&self, repository: &str) -> Result<Vec<ListedFile>> {
        #[derive(Deserialize)]
        struct Listing {
            siblings: Vec<ListedFile>,
        }
        let url = self.url(&format!("api/models/{repository}?blobs=true"))?;
        Ok(self.client.json::<Listing>(&url).map_err(explained)?.siblings)
    }

    /// The file at `path` from the hub's root, of which only the parts that are read are fetched.
    pub fn open(&self, path: &str) -> Result<RemoteFile<'_>> {
        RemoteFile::open(&self.client, self.url(path)?).map_err(explained)
    }

    /// The file's path in `folder`, or `None` if the model has no such file. A file that is there is kept.
    pub fn fetch(&self, repository: &str, name: &str, folder: &Path) -> Result<Option<PathBuf>> {
        let path = folder.join(name);
        if path.exists() {
            return Ok(Some(path));
        }
        match self.try_download(repository, &ListedFile { name: name.into(), ..ListedFile::default() }, &path) {
            Ok(()) => Ok(Some(path)),
            Err(error) if Failure::of(&error).is_some_and(Failure::is_absence) => Ok(None),
            Err(error) => Err(explained(error).context(format!("{repository} is no file here, and {name} is needed"))),
        }
    }

    /// Puts the whole file at `path`. A download that was cut off earlier goes on.
    pub fn download(&self, repository: &str, file: &ListedFile, path: &Path) -> Result<()> {
        let downloaded = self.try_download(repository, file, path).map_err(explained);
        downloaded.with_context(|| format!("cannot download {} of {repository}", one_line(&file.name)))
    }

    fn try_download(&self, repository: &str, file: &ListedFile, path: &Path) -> Result<()> {
        let url = self.url(&format!("{repository}/resolve/main/{}", file.name))?;
        let RemoteFile { length, etag, .. } = RemoteFile::open(&self.client, url.clone())?;
        // A file that was uploaded again must not be joined to the start of the old one.
        let version = digest([etag, length.unwrap_or_default().to_string()]);
        let unfinished = path.with_added_extension(format!("{version:.8}.unfinished"));
        fs::create_dir_all(path.parent().unwrap_or(path))?;
        let sha256 = file.lfs.as_ref().and_then(|large| large.sha256.as_deref());
        Download { name: &one_line(&file.name), url, path: &unfinished, size: length, sha256 }.run(&self.client)?;
        Ok(fs::rename(unfinished, path)?)
    }
}

/// Adds what to do about a failure of the hub's.
fn explained(error: anyhow::Error) -> anyhow::Error {
    let hint = match Failure::of(&error) {
        None => return error,
        Some(Failure::Limit(_)) => "run the same command then, and it carries on; HF_TOKEN raises the limit",
        Some(Failure::Refusal(StatusCode::NOT_FOUND)) => "check the name",
        // The hub does not tell a stranger whether a private model exists.
        Some(Failure::Refusal(_)) => "check the name; a gated or private model needs HF_TOKEN, or `hf auth login`",
        Some(Failure::Outage(_) | Failure::Damage(_)) => "check the network; the same command carries on",
    };
    anyhow!("Hugging Face did not give it: {error:#}\nhint: {hint}")
}
