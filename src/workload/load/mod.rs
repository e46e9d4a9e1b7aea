//! Puts a streaming HTTP server under load, and says how it did.

mod arrivals;
mod client;
pub mod conversation;
pub mod dataset;
pub mod llmperf;
pub mod mlperf;
mod prompts;
mod reply;
mod scoring;
mod stream;
pub mod trace;

pub use crate::settings::MOST_REQUESTS;
pub use arrivals::{Arrival, Extent, Schedule};
pub use client::{Client, Endpoint, LENGTH_FIELDS};
pub use prompts::{Length, Prompts};
pub use reply::{Replies, Reply};
pub use scoring::TEXT_FIELDS;
