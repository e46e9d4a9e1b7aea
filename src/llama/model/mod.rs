//! Model files in every container, read and written as streams.
//!
//! In memory a model is always in GGUF's terms; the older containers translate.

mod convert;
mod file;
mod gguf;
mod header;
pub mod hub;
mod input;
mod legacy;
mod metadata;
mod output;
mod safetensors;
mod shape;
mod signature;
mod synth;
mod tokenizer;
mod weights;

pub use self::safetensors::convert_safetensors;
pub use convert::convert;
pub use file::container_of;
pub use header::{Model, Tensor};
pub use shape::Shape;
pub use synth::synthesize;
pub use weights::WeightType;
