//! Asks GitHub what a product's repository holds at one of its releases.

use anyhow::Result;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::Value;

use super::github::Github;
use super::package::Say;
use crate::llama::products::ProductVersion;

impl Github {
    /// The text of a file, if there is one at `path`.
    pub fn text_in(&self, version: &ProductVersion, path: &str, say: Say<'_>) -> Result<Option<String>> {
        let entry = self.contents(version, path, say)?;
        let bytes = entry["content"].as_str().and_then(|lines| BASE64_STANDARD.decode(lines.replace('\n', "")).ok());
        Ok(bytes.map(|bytes| String::from_utf8_lossy(&bytes).into_owned()))
    }

    /// The commit of a submodule, if there is one at `path`.
    pub fn submodule_in(&self, version: &ProductVersion, path: &str, say: Say<'_>) -> Result<Option<String>> {
        let entry = self.contents(version, path, say)?;
        Ok(entry["sha"].as_str().filter(|_| entry["type"] == "submodule").map(String::from))
    }

    /// An object for a file or a submodule, a list for a folder, and null for nothing.
    fn contents(&self, version: &ProductVersion, path: &str, say: Say<'_>) -> Result<Value> {
        let ProductVersion { product, reference } = version;
        let repository = format!("{}/{}", product.owner, product.name);
        Ok(self.get_in(&repository, &format!("contents/{path}?ref={reference}"), say)?.unwrap_or_default())
    }

    /// The answer that `ask` gave for `version` before, or else gives now. What a release holds does not change.
    pub fn once_for(
        &self,
        version: &ProductVersion,
        ask: impl FnOnce() -> Result<Option<String>>,
    ) -> Result<Option<String>> {
        let name = version.to_string();
        if let Some(answer) = self.kept(&name) {
            return Ok(Some(answer));
        }
        Ok(ask()?.inspect(|answer| self.keep(&name, answer)))
    }
}
