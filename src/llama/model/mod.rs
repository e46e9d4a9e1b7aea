//! Model files in every container, read and written as streams.
//!
//! In memory a model is always in GGUF's terms; the older containers translate.

mod convert;
mod cut;
mod file;
mod generated;
mod gguf;
mod header;
pub mod hub;
mod hub_file;
mod input;
mod legacy;
mod metadata;
mod noise;
mod output;
mod remote;
mod safetensors;
mod shape;
mod signature;
mod synth;
mod tokenizer;
mod twin;
mod types;
mod weights;

pub use self::safetensors::convert_safetensors;
pub use convert::convert;
pub use file::container_of;
pub use header::{Model, Tensor};
pub use shape::{Shape, Synth};
pub use synth::synthesize;
pub use twin::TwinRequest;
pub use weights::WeightType;
