//! All that shapes a run apart from its revision, as values. Labels are made from these and never read back.

use std::collections::BTreeMap;
use std::hash::{Hash, Hasher};
use std::ops::Deref;
use std::sync::Arc;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::container::Container;
use super::digest::digest;
use super::metric::Quirk;
use super::shard::Shard;
use super::text::quoted;

/// The tools of a build besides the compilers. They are part of a setup, but are left out of its text.
pub const BUILD_TOOLS: &[&str] = &["make", "cmake", "ninja", "ld", "as"];

/// How a revision became a program.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum BuildMethod {
    Make,
    Cmake,
    /// The user's own command.
    Command(String),
    Prebuilt,
    /// A prebuilt release of this flavour, which names its toolchain.
    Release(String),
    /// Its files were run as they are.
    #[default]
    Unbuilt,
}

/// All that shapes a build apart from its source.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct BuildSetup {
    pub method: BuildMethod,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub backend: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub options: Vec<String>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub variables: BTreeMap<String, String>,
    /// Each compiler and other tool, with its version.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub tools: BTreeMap<String, String>,
}

/// What a run does, and what is read from it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct RunSetup {
    /// The user's own command, where it is not one of llama.cpp's programs.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub command: Option<String>,
    /// As the user chose them, before any revision's respelling.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub arguments: Vec<String>,
    /// The variables that were given for the program.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub variables: BTreeMap<String, String>,
    /// The cores, the requests, the sensors and the user's own metrics.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<String>,
    /// Each file outside the tree that the command names, with a digest of it. Only journals of format 2 have any.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub inputs: BTreeMap<String, String>,
    /// It is a form of the user's workload that a search has made up, so no table or report shows its runs.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_aside: bool,
}

/// Which model was run.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct ModelId {
    pub name: String,
    /// A digest of a file that the user gave.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fingerprint: Option<String>,
    /// Its dimensions and type, where they can be read. Equal shapes are the same work in any container.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub shape: Option<String>,
}

/// Where a run took place.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct MachineId {
    /// What reports call it in place of its host. Hosts with one name make one series.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    pub host: String,
    pub processor: String,
    pub cores: usize,
    pub memory_gib: u64,
    /// The operating system and the architecture.
    pub system: String,
    /// Each GPU that a run could use, with its driver.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub devices: Vec<String>,
    /// The inherited variables that choose devices and libraries, or that the command mentions.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub variables: BTreeMap<String, String>,
    /// Each program on the PATH that the command names, with a digest of it. Only journals of format 2 have any.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub programs: BTreeMap<String, String>,
}

/// The parts of a setup.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct SetupValues {
    /// The model file's container or, with no model, the one that the revision wants.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub container: Option<Container>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub model: Option<ModelId>,
    pub build: BuildSetup,
    pub run: RunSetup,
    pub machine: MachineId,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub shard: Option<Shard>,
    /// Stands for the model, build, run and machine where only words for them are known:
    /// in an imported file, and in journal format 1. Such words equal only themselves.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub text_only: Option<SetupText>,
}

/// A setup in words, for people.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct SetupText {
    pub model: String,
    pub arguments: String,
    /// The build system, back end and options.
    pub build: String,
    pub compiler: String,
    /// Processor, cores, memory and system.
    pub machine: String,
    pub host: String,
    /// The inherited variables.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub environment: String,
}

/// A setup that many rows share. Cloning, hashing and comparing it are cheap.
#[derive(Clone, Debug)]
pub struct Setup(Arc<Described>);

/// A setup's values, with the text and the digest that are made from them once.
#[derive(Debug)]
struct Described {
    values: SetupValues,
    text: SetupText,
    digest: String,
}

/// Variables as a shell would take them.
fn assignments(variables: &BTreeMap<String, String>) -> Vec<String> {
    variables.iter().map(|(name, value)| format!("{name}={}", quoted([value]))).collect()
}

/// The parts that are not empty, with spaces between.
fn joined(parts: impl IntoIterator<Item = String>) -> String {
    parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join(" ")
}

impl BuildSetup {
    fn text(&self) -> String {
        let mut words = vec![match &self.method {
            BuildMethod::Make => "make".to_owned(),
            BuildMethod::Cmake => "cmake".to_owned(),
            BuildMethod::Command(command) => format!("custom {}", quoted([command])),
            BuildMethod::Prebuilt => "prebuilt".to_owned(),
            BuildMethod::Release(flavour) => format!("prebuilt {flavour}"),
            BuildMethod::Unbuilt => "unbuilt".to_owned(),
        }];
        words.extend(self.backend.clone());
        words.push(quoted(&self.options));
        words.extend(assignments(&self.variables));
        joined(words)
    }

    fn tools_text(&self) -> String {
        let describe = |(name, version): (&String, &String)| {
            if version.starts_with(name.as_str()) { version.clone() } else { format!("{name}: {version}") }
        };
        let compilers = self.tools.iter().filter(|(name, _)| !BUILD_TOOLS.contains(&name.as_str()));
        compilers.map(describe).collect::<Vec<_>>().join("; ")
    }
}

impl RunSetup {
    fn text(&self) -> String {
        let mut words = assignments(&self.variables);
        words.extend(self.command.clone());
        words.push(quoted(&self.arguments));
        words.extend(self.conditions.iter().map(|condition| format!("[{condition}]")));
        joined(words)
    }
}

impl ModelId {
    pub fn text(&self) -> String {
        match &self.fingerprint {
            Some(fingerprint) => format!("{} ({fingerprint})", self.name),
            None => self.name.clone(),
        }
    }
}

impl SetupValues {
    fn text(&self) -> SetupText {
        if let Some(text) = &self.text_only {
            return text.clone();
        }
        let MachineId { host, processor, cores, memory_gib, system, devices, variables, .. } = &self.machine;
        let devices: String = devices.iter().map(|device| format!("; {device}")).collect();
        SetupText {
            model: self.model.as_ref().map(ModelId::text).unwrap_or_default(),
            arguments: self.run.text(),
            build: self.build.text(),
            compiler: self.build.tools_text(),
            machine: format!("{processor}, {cores} cores, {memory_gib} GiB, {system}{devices}"),
            host: host.clone(),
            environment: joined(assignments(variables)),
        }
    }
}

impl Setup {
    pub fn new(values: SetupValues) -> Self {
        let values = super::secrets::taken_from(values);
        let digest = digest([serde_json::json!(values).to_string()]);
        Self(Arc::new(Described { text: values.text(), digest, values }))
    }

    pub fn text(&self) -> &SetupText {
        &self.0.text
    }

    /// It is empty for an imported file that names no machine.
    pub fn machine_name(&self) -> &str {
        self.machine.name.as_deref().unwrap_or(&self.text().host)
    }

    /// Equal only for equal setups.
    pub fn digest(&self) -> &str {
        &self.0.digest
    }

    pub fn with_shard(&self, shard: Shard) -> Self {
        Self::new(SetupValues { shard: Some(shard), ..SetupValues::clone(self) })
    }

    /// A few words for people, and a tag that differs when any part does.
    pub fn label(&self, quirks: &[Quirk]) -> String {
        let text = self.text();
        let container = self.container.map(|container| container.to_string()).unwrap_or_default();
        let meaning = serde_json::json!(quirks).to_string();
        let tag = if self.text_only.is_some() {
            // These are the parts that format 1 took, so that its rows keep their labels.
            let shard = self.shard.as_ref().map(|shard| serde_json::json!(shard).to_string());
            let SetupText { model, arguments, build, compiler, machine, host, .. } = text;
            digest([&container, model, arguments, build, compiler, machine, host, &meaning].into_iter().chain(&shard))
        } else {
            digest([self.digest(), &meaning])
        };
        let first_word = |text: &str| text.split(' ').next().unwrap_or_default().to_owned();
        let shard = self.shard.as_ref().map(Shard::to_string).unwrap_or_default();
        joined([container, first_word(&text.model), first_word(&text.build), shard, format!("#{tag:.6}")])
    }
}

impl Default for Setup {
    fn default() -> Self {
        Self::new(SetupValues::default())
    }
}

impl Deref for Setup {
    type Target = SetupValues;

    fn deref(&self) -> &SetupValues {
        &self.0.values
    }
}

impl PartialEq for Setup {
    fn eq(&self, other: &Self) -> bool {
        self.digest() == other.digest()
    }
}

impl Eq for Setup {}

impl Hash for Setup {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.digest().hash(state);
    }
}

impl Serialize for Setup {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.0.values.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Setup {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        SetupValues::deserialize(deserializer).map(Self::new)
    }
}
