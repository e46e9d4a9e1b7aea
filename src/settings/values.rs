//! How values are written. A flag and a key of the config file take the same text.

use std::fmt;
use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::time::Duration;

use bytesize::ByteSize;
use clap::ValueEnum;
use serde::de::Error;
use serde::{Deserialize, Deserializer};

use super::{Command, PairingChoice, Pattern, Route};
use crate::llama::BuildSystem;
use crate::llama::assets::Channel;
use crate::llama::backend::Backend;
use crate::llama::model::{Synth, hub};
use crate::record::did_you_mean;
use crate::system::git;
use crate::system::process::Cores;
use crate::system::sensors::Driver;
use crate::system::target::Address;

/// Seconds, or a span such as `90s`, `2h` or `1h 30m`.
#[derive(Clone, Copy, Debug)]
pub struct Span(pub Duration);

/// `5` or `5%`, held as 0.05.
#[derive(Clone, Copy, Debug)]
pub struct Percent(pub f64);

/// A whole number within limits.
#[derive(Clone, Copy, Debug)]
pub struct Count<const LEAST: u32, const MOST: u32 = { u32::MAX }>(pub u32);

/// A size such as `20GB`.
#[derive(Clone, Copy, Debug)]
pub struct Size(ByteSize);

/// A card's memory in MiB. One that is sold as 64 GB has 64 GiB, so either spelling means that.
#[derive(Clone, Copy, Debug)]
pub struct CardMemory(pub f64);

/// `NAME=VALUE`.
#[derive(Clone, Debug)]
pub struct Assignment {
    pub name: String,
    pub value: String,
}

impl FromStr for Span {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const LONGEST: Duration = Duration::from_secs(366 * 24 * 3600);
        let parsed = match text.trim().parse::<f64>() {
            Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
            Err(_) => humantime::parse_duration(text).ok(),
        };
        let span = parsed.filter(|span| !span.is_zero() && *span <= LONGEST);
        span.map(Self).ok_or("expected seconds, or a span such as 90s, 20m or 2h, up to a year")
    }
}

impl FromStr for Percent {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let number = text.trim().trim_end_matches('%').trim().parse::<f64>().ok();
        let number = number.filter(|number| (0.0..=1e6).contains(number));
        number.map(|number| Self(number / 100.0)).ok_or("expected a percentage, such as 5 or 2.5")
    }
}

impl fmt::Display for Percent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (100.0 * self.0).fmt(f)
    }
}

impl<const LEAST: u32, const MOST: u32> FromStr for Count<LEAST, MOST> {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.trim().parse() {
            Ok(number) if (LEAST..=MOST).contains(&number) => Ok(Self(number)),
            _ if MOST == u32::MAX => Err(format!("write a whole number, {LEAST} or more")),
            _ => Err(format!("write a whole number from {LEAST} to {MOST}")),
        }
    }
}

impl FromStr for Size {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        text.parse().map(Self).map_err(|_| "expected a size, such as 20GB")
    }
}

impl Deref for Size {
    type Target = ByteSize;

    fn deref(&self) -> &ByteSize {
        &self.0
    }
}

impl FromStr for CardMemory {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let binary = text.to_lowercase().trim_end_matches(['b', 'i']).to_owned() + "ib";
        let size = binary.parse::<ByteSize>().ok().map(|size| size.as_mib()).filter(|size| *size >= 1.0);
        size.map(Self).ok_or("expected a size with its unit, such as 64GB")
    }
}

impl FromStr for Assignment {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let pair = text.split_once('=').filter(|(name, _)| !name.is_empty() && !text.contains('\0'));
        pair.map(|(name, value)| Self { name: name.to_owned(), value: value.to_owned() }).ok_or("expected NAME=VALUE")
    }
}

/// A key's text, and the folder of the file that it stands in.
#[derive(Deserialize)]
pub struct Written {
    text: String,
    folder: PathBuf,
}

impl Written {
    /// Reads the text as a flag's would be read.
    pub fn parse<T: FromStr<Err: fmt::Display>, E: Error>(&self) -> Result<T, E> {
        self.text.parse().map_err(|why| self.refusal(why))
    }

    pub fn choose<T: ValueEnum, E: Error>(&self) -> Result<T, E> {
        T::from_str(&self.text, true).map_err(|_| {
            let values = Vec::from_iter(T::value_variants().iter().filter_map(T::to_possible_value));
            self.refusal(did_you_mean(&self.text, values.iter().map(|value| value.get_name())))
        })
    }

    fn refusal<E: Error>(&self, hint: impl fmt::Display) -> E {
        E::custom(format!("cannot be {:?}\nhint: {hint}", self.text))
    }

    fn locate(&self, path: &Path) -> PathBuf {
        if git::is_url(path) {
            return path.to_owned();
        }
        let from_home = path.strip_prefix("~").ok().and_then(|rest| Some(dirs::home_dir()?.join(rest)));
        from_home.unwrap_or(self.folder.join(path))
    }
}

/// A path in the config file starts from the file's folder.
pub fn path<'de, D: Deserializer<'de>, T: From<PathBuf> + Default>(from: D) -> Result<T, D::Error> {
    let written = Option::<Written>::deserialize(from)?;
    Ok(written.map(|written| written.locate(written.text.as_ref()).into()).unwrap_or_default())
}

/// Each is a path, or else a name on Hugging Face.
pub fn models<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<PathBuf>, D::Error> {
    let model = |written: Written| {
        let file = written.locate(written.text.as_ref());
        let has_such_folder = file.parent().is_some_and(Path::exists);
        if hub::is_name(&written.text) && !has_such_folder { written.text.into() } else { file }
    };
    Ok(Vec::<Written>::deserialize(from)?.into_iter().map(model).collect())
}

/// Lets these types be the values of keys, which are read by `Written::parse` or `Written::choose`.
macro_rules! read_keys_by {
    ($method:ident: $($kind:ty),+) => {$(
        impl<'de> serde::Deserialize<'de> for $kind {
            fn deserialize<D: serde::Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
                <$crate::settings::values::Written as serde::Deserialize>::deserialize(from)?.$method()
            }
        }
    )+};
}
pub(crate) use read_keys_by;

read_keys_by!(parse: Span, Percent, Size, CardMemory, Assignment, Address, Command, Cores, Pattern);
read_keys_by!(choose: Backend, BuildSystem, Channel, Driver, PairingChoice, Route);

impl<'de, const LEAST: u32, const MOST: u32> Deserialize<'de> for Count<LEAST, MOST> {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        Written::deserialize(from)?.parse()
    }
}

impl<'de> Deserialize<'de> for Synth {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let written = Written::deserialize(from)?;
        let mut synth = written.parse()?;
        if let Self::Twin(request) = &mut synth {
            let file = written.locate(&request.like);
            if file.exists() {
                request.like = file;
            }
        }
        Ok(synth)
    }
}
