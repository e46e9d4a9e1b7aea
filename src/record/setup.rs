//! What must be equal for two runs to be pooled or compared.

use serde::{Deserialize, Serialize};

use super::metric::{EVAL_MS, LOAD_MS, TOKEN_MS, TOTAL_MS};
use super::{Container, Shard, digest};

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct Setup {
    /// The model file's container or, with no model, the one that the commit wants.
    pub container: Option<Container>,
    pub model: String,
    /// The arguments as the user chose them, before any commit's respelling.
    pub arguments: String,
    /// The build system, back end and options.
    pub build: String,
    pub compiler: String,
    /// Processor, cores, memory and system.
    pub machine: String,
    pub host: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub shard: Option<Shard>,
}

impl Setup {
    /// A few words for people, and a digest that differs when any part does.
    pub fn label(&self, quirks: &[Quirk]) -> String {
        let container = self.container.map(|container| container.to_string()).unwrap_or_default();
        let meaning = serde_json::json!(quirks).to_string();
        let parts = [
            &container,
            &self.model,
            &self.arguments,
            &self.build,
            &self.compiler,
            &self.machine,
            &self.host,
            &meaning,
        ];
        let (shard, exactly) =
            self.shard.as_ref().map(|shard| (shard.to_string(), serde_json::json!(shard).to_string())).unzip();
        let (shard, tag) = (shard.unwrap_or_default(), format!("#{}", &digest(parts.into_iter().chain(&exactly))[..6]));
        let words = [&container, first_word(&self.model), first_word(&self.build), &shard, &tag];
        words.into_iter().filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ")
    }
}

fn first_word(text: &str) -> &str {
    text.split(' ').next().unwrap_or_default()
}

/// A way in which an old timing line means something other than it does today.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Quirk {
    EvalIncludesPrompt,
    LoadExcludesWarmUp,
    LoadIncludesFirstBatch,
    LoadIncludesPrompt,
    TotalIncludesLoad,
}

impl Quirk {
    pub fn metrics(self) -> &'static [&'static str] {
        match self {
            Self::EvalIncludesPrompt => &[TOKEN_MS, EVAL_MS],
            Self::LoadExcludesWarmUp | Self::LoadIncludesFirstBatch | Self::LoadIncludesPrompt => &[LOAD_MS],
            Self::TotalIncludesLoad => &[TOTAL_MS],
        }
    }

    /// Those of `quirks` that change what `metric` means.
    pub fn affecting(quirks: &[Self], metric: &str) -> Vec<Self> {
        quirks.iter().copied().filter(|quirk| quirk.metrics().contains(&metric)).collect()
    }
}
