//! Fills a struct of flags from the config file's entries, through serde.
//!
//! The struct's flags say which key each field has, and its default. A field that has the name of no flag is a
//! flattened struct.

use std::path::Path;

use clap::{Arg, Command};
use serde::de::value::SeqDeserializer;
use serde::de::{DeserializeOwned, DeserializeSeed, Deserializer, Error, IntoDeserializer, SeqAccess, Visitor};
use serde::forward_to_deserialize_any;

use super::file::{Entry, Value};
use crate::settings::UsageError;

/// The keys whose items have names. A workload's items add to those at the top, and flags add to both.
pub const MERGED_BY_NAME: &[&str] = &["env", "regex", "build-option", "metrics", "matrix"];

/// Whether the two keys choose the model in different ways, so that either overrides the other.
pub fn are_rivals(a: &str, b: &str) -> bool {
    matches!((a, b), ("model", "synth") | ("synth", "model"))
}

/// The flags that `T` stands for.
pub fn flags_of<T: clap::Args>() -> Command {
    T::augment_args(Command::new(""))
}

/// A struct of flags of which none was given.
pub fn defaults<T: clap::Args + DeserializeOwned>() -> T {
    let keys = Keys { flags: &flags_of::<T>(), entries: &[], folder: Path::new("") };
    T::deserialize(keys).expect("each flag's default is valid")
}

/// Entries, as the values of a command's flags.
#[derive(Clone, Copy)]
pub struct Keys<'a> {
    pub flags: &'a Command,
    pub entries: &'a [Entry],
    /// Where their relative paths start.
    pub folder: &'a Path,
}

impl Error for UsageError {
    fn custom<T: std::fmt::Display>(problem: T) -> Self {
        Self(problem.to_string())
    }
}

impl<'de> Deserializer<'de> for Keys<'_> {
    type Error = UsageError;

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &str,
        names: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, UsageError> {
        visitor.visit_seq(Fields { keys: self, names: names.iter() })
    }

    fn deserialize_any<V: Visitor<'de>>(self, _: V) -> Result<V::Value, UsageError> {
        Err(UsageError("a field of the settings has no flag".into()))
    }

    forward_to_deserialize_any! {
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf option unit unit_struct
        newtype_struct seq tuple tuple_struct map enum identifier ignored_any
    }
}

struct Fields<'a> {
    keys: Keys<'a>,
    names: std::slice::Iter<'static, &'static str>,
}

impl<'de> SeqAccess<'de> for Fields<'_> {
    type Error = UsageError;

    fn next_element_seed<T: DeserializeSeed<'de>>(&mut self, field: T) -> Result<Option<T::Value>, UsageError> {
        let Keys { flags, entries, folder } = self.keys;
        let Some(name) = self.names.next() else { return Ok(None) };
        let Some(flag) = flags.get_arguments().find(|flag| flag.get_id() == name) else {
            return field.deserialize(self.keys).map(Some);
        };
        let Some(entry) = entries.iter().find(|entry| Some(entry.key.as_str()) == flag.get_long()) else {
            let default = flag.get_default_values().first().map(|text| Value::Text(text.to_string_lossy().into()));
            return field.deserialize(Field { flag, value: default, folder: Path::new("") }).map(Some);
        };
        let value = Some(as_a_flag_has_it(entry)?);
        field.deserialize(Field { flag, value, folder }).map(Some).map_err(|problem| entry.error(problem))
    }
}

/// A table's items become `NAME=VALUE`.
fn as_a_flag_has_it(entry: &Entry) -> Result<Value, UsageError> {
    let Value::Table(items) = &entry.value else { return Ok(entry.value.clone()) };
    let pairs = items.iter().map(|item| Ok(format!("{}={}", item.key, item.word()?)));
    let pairs: Vec<String> = pairs.collect::<Result<_, UsageError>>()?;
    match entry.key.as_str() {
        "synth" => Ok(Value::Text(pairs.join(","))),
        key if MERGED_BY_NAME.contains(&key) => Ok(Value::List(pairs.into_iter().map(Value::Text).collect())),
        _ => Err(entry.error("must be a value, or a list of plain values")),
    }
}

/// The value of one flag, if it has one.
struct Field<'a> {
    flag: &'a Arg,
    value: Option<Value>,
    folder: &'a Path,
}

impl Field<'_> {
    fn word(&self) -> Result<String, UsageError> {
        let word = self.value.as_ref().map_or(Some(String::new()), Value::word);
        word.ok_or(UsageError("takes one value\nhint: to try several, use `matrix`".into()))
    }
}

impl<'de> Deserializer<'de> for Field<'_> {
    type Error = UsageError;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, UsageError> {
        match self.value {
            // A hash such as 1234e56 would be read as a number.
            Some(Value::Number(_) | Value::Switch(_)) => Err(UsageError("must be text\nhint: put it in quotes".into())),
            _ => visitor.visit_string(self.word()?),
        }
    }

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, UsageError> {
        match self.value {
            None => visitor.visit_bool(false),
            Some(Value::Switch(on)) => visitor.visit_bool(on),
            Some(_) => Err(UsageError("is a switch\nhint: write true or false, without quotes".into())),
        }
    }

    fn deserialize_u64<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, UsageError> {
        let word = self.word()?;
        let refusal = |_| UsageError(format!("cannot be {word:?}\nhint: write a whole number"));
        visitor.visit_u64(word.parse().map_err(refusal)?)
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, UsageError> {
        if self.value.is_some() { visitor.visit_some(self) } else { visitor.visit_none() }
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, UsageError> {
        let mut items = Vec::new();
        for item in self.value.iter().flat_map(Value::items) {
            let word = item.word().ok_or(UsageError("must be a value, or a list of plain values".into()))?;
            let parts = word.split(|mark| Some(mark) == self.flag.get_value_delimiter());
            items.extend(parts.map(|part| Self { value: Some(Value::Text(part.to_owned())), ..self }));
        }
        visitor.visit_seq(SeqDeserializer::new(items.into_iter()))
    }

    /// The only struct that a flag's value is read as is `Written`.
    fn deserialize_struct<V: Visitor<'de>>(self, _: &str, _: &[&str], visitor: V) -> Result<V::Value, UsageError> {
        visitor.visit_seq(SeqDeserializer::new([self.word()?, self.folder.to_string_lossy().into()].into_iter()))
    }

    forward_to_deserialize_any! {
        i8 i16 i32 i64 u8 u16 u32 f32 f64 char str string bytes byte_buf unit unit_struct newtype_struct tuple
        tuple_struct map enum identifier ignored_any
    }
}

impl IntoDeserializer<'_, UsageError> for Field<'_> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}
