//! Downloads a model's files from Hugging Face.

use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use reqwest::StatusCode;
use reqwest::blocking::{Client, RequestBuilder, Response};

use crate::system::process::platform::replace_file;

/// Hugging Face, or the mirror that `HF_ENDPOINT` names.
#[derive(Clone)]
pub(super) struct Hub {
    client: Client,
    endpoint: String,
}

impl Hub {
    pub fn new() -> Result<Self> {
        let client = Client::builder().timeout(Duration::from_secs(300)).build()?;
        Ok(Self { client, endpoint: std::env::var("HF_ENDPOINT").unwrap_or("https://huggingface.co".into()) })
    }

    /// The token does not follow a redirect to another host.
    pub fn get(&self, path: &str) -> RequestBuilder {
        let request = self.client.get(format!("{}/{path}", self.endpoint.trim_end_matches('/')));
        match std::env::var("HF_TOKEN") {
            Ok(token) => request.bearer_auth(token),
            Err(_) => request,
        }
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

/// The file's path in `folder`, or `None` if the model has no such file. A file that is there is kept.
pub fn download(name: &str, file: &str, folder: &Path) -> Result<Option<PathBuf>> {
    let path = folder.join(file);
    if path.exists() {
        return Ok(Some(path));
    }
    let request = Hub::new()?.get(&format!("{name}/resolve/main/{file}"));
    let mut body = match request.send().and_then(Response::error_for_status) {
        Ok(response) => response,
        Err(error) if error.status() == Some(StatusCode::NOT_FOUND) => return Ok(None),
        Err(error) => bail!(
            "{name} is no file here, and downloading its {file} from Hugging Face failed: {:#}\nhint: check the name; a gated model needs HF_TOKEN",
            anyhow::Error::new(error.without_url())
        ),
    };
    std::fs::create_dir_all(folder)?;
    replace_file(&path, |out| Ok(io::copy(&mut body, out).map(drop)?))
        .with_context(|| format!("cannot download {file} of {name}"))?;
    Ok(Some(path))
}
