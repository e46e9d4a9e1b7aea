//! What a model holds, in any container.

use anyhow::{Context, Result};

use super::metadata::Metadata;
use super::weights;
use crate::record::Container;

/// A model's header, which describes its tensors but does not hold their data.
#[derive(Clone, Debug, Default)]
pub struct Model {
    pub metadata: Metadata,
    pub tensors: Vec<Tensor>,
}

/// One named array of weights.
#[derive(Clone, Debug, PartialEq)]
pub struct Tensor {
    pub name: String,
    /// Row length first.
    pub dims: Vec<u64>,
    /// ggml's number for the type.
    pub kind: u32,
    /// Where the data starts in the file that it was read from.
    pub offset: u64,
}

impl Tensor {
    pub fn new(name: impl Into<String>, dims: &[u64], kind: u32) -> Self {
        Self { name: name.into(), dims: dims.to_vec(), kind, offset: 0 }
    }

    pub fn values(&self) -> u64 {
        self.dims.iter().fold(1, |product, size| product.saturating_mul(*size))
    }

    pub(super) fn bytes(&self, container: Container) -> Result<u64> {
        weights::bytes(self.kind, self.values(), container).with_context(|| {
            format!(
                "tensor {} is {}, which llamatrack does not know in {container}",
                self.name,
                weights::name(self.kind)
            )
        })
    }
}

impl Model {
    /// How many files the model has in all.
    pub fn file_count(&self) -> u64 {
        self.metadata.get("split.count").and_then(|count| count.bits()).unwrap_or(1).max(1)
    }

    /// The type that holds most of the weights.
    pub fn main_type(&self) -> Option<u32> {
        let kinds: std::collections::BTreeSet<u32> = self.tensors.iter().map(|tensor| tensor.kind).collect();
        let share =
            |kind: &u32| self.tensors.iter().filter(|t| t.kind == *kind).map(|t| u128::from(t.values())).sum::<u128>();
        kinds.into_iter().take(64).max_by_key(share)
    }

    pub fn type_name(&self) -> Option<String> {
        self.main_type().map(weights::name)
    }
}
