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
mod hub_copies;
mod hub_file;
pub mod hub_pick;
mod input;
mod legacy;
mod metadata;
mod noise;
mod output;
mod path;
mod safetensors;
mod save;
mod shape;
mod signature;
mod synth;
mod tokenizer;
mod twin;
mod types;
mod weights;

pub use self::safetensors::convert_safetensors;
pub use convert::convert;
pub use file::{container_in, container_of};
pub use header::{Model, Tensor};
pub use hub_copies::Copies;
pub use hub_file::HubFile;
pub use path::ModelPath;
pub use save::save;
pub use shape::{Shape, Synth};
pub use synth::{synthesize, synthetic_bytes};
pub use twin::TwinRequest;
pub use weights::WeightType;
