//! Downloads a model's files from Hugging Face.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use ureq::tls::{RootCerts, TlsConfig};

use crate::process::platform::replace_file;

/// `owner/name`, as opposed to a path.
pub fn is_name(text: &str) -> bool {
    let is_part = |part: &str| {
        part.starts_with(char::is_alphanumeric) && part.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
    };
    let is_file = [".gguf", ".bin", ".safetensors"].iter().any(|extension| text.ends_with(extension));
    !is_file && text.split_once('/').is_some_and(|(owner, name)| is_part(owner) && is_part(name))
}

/// The file's path in `folder`, or `None` if the model has no such file. A file that is there is kept.
#[expect(deprecated, reason = "ring lacks post-quantum key exchange, but builds in seconds where aws-lc takes minutes")]
pub fn download(name: &str, file: &str, folder: &Path) -> Result<Option<PathBuf>> {
    let path = folder.join(file);
    if path.exists() {
        return Ok(Some(path));
    }
    let tls = TlsConfig::builder()
        .root_certs(RootCerts::PlatformVerifier)
        .unversioned_rustls_crypto_provider(Arc::new(rustls::crypto::ring::default_provider()));
    let wait = Some(Duration::from_secs(300));
    let agent = ureq::Agent::config_builder()
        .tls_config(tls.build())
        .timeout_connect(wait)
        .timeout_recv_response(wait)
        .build()
        .new_agent();
    let endpoint = std::env::var("HF_ENDPOINT").unwrap_or("https://huggingface.co".into());
    let mut request = agent.get(format!("{}/{name}/resolve/main/{file}", endpoint.trim_end_matches('/')));
    if let Ok(token) = std::env::var("HF_TOKEN") {
        request = request.header("Authorization", format!("Bearer {token}"));
    }
    let mut body = match request.call() {
        Ok(response) => response.into_body().into_reader(),
        Err(ureq::Error::StatusCode(404)) => return Ok(None),
        Err(error) => bail!(
            "{name} is no file here, and downloading its {file} from Hugging Face failed: {error}\nhint: check the name; a gated model needs HF_TOKEN"
        ),
    };
    std::fs::create_dir_all(folder)?;
    replace_file(&path, |out| Ok(io::copy(&mut body, out).map(drop)?))
        .with_context(|| format!("cannot download {file} of {name}"))?;
    Ok(Some(path))
}
