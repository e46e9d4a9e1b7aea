//! The prompts of a test: our own text at drawn lengths, or the user's.

use std::sync::Arc;

use crate::settings::Body;
use crate::stats::normal;

/// Common enough to be one token each in any real vocabulary.
const WORDS: &str = "the a old new small long first last river road house city tree stone light night day year water \
    wind field door book ship hand voice work time found made saw kept left took knew held came went near under over \
    after before with from and but then still again";
const INSTRUCTION: &str = "Go on with this story for as long as you can.";

/// A length in tokens, drawn from a Gaussian and cut to a whole number above 0.
#[derive(Clone, Copy, Debug)]
pub struct Length {
    pub mean: u32,
    pub deviation: u32,
}

impl Length {
    pub fn exactly(mean: u32) -> Self {
        Self { mean, deviation: 0 }
    }

    fn draw(self, random: &mut fastrand::Rng) -> u64 {
        let mut draws =
            std::iter::repeat_with(|| f64::from(self.mean.max(1)) + f64::from(self.deviation) * normal(random));
        draws.find(|length| *length >= 1.0).unwrap_or(1.0) as u64
    }
}

/// What one request asks for.
#[derive(Clone)]
pub struct Prompt {
    pub sample: usize,
    pub text: String,
    /// Its length, as near as can be told without the server.
    pub tokens: u64,
    pub most_tokens: u64,
    /// The user's fields, which override ours and may hold a prompt of their own.
    pub fields: Body,
}

/// Makes the prompt of each request from its number, so that a test can be repeated.
#[derive(Clone, Debug)]
pub struct Prompts {
    pub input: Length,
    pub output: Length,
    pub seed: u64,
    /// The user's texts, which are used in turn.
    pub dataset: Option<Arc<[String]>>,
    /// The user's fields for each request, which are used in turn.
    pub bodies: Arc<[Body]>,
    /// How many different prompts there are, if they repeat.
    pub samples: Option<usize>,
    pub tokens_per_word: f64,
}

impl Prompts {
    /// The seed that llmperf uses.
    pub const SEED: u64 = 11111;

    pub fn new(input: Length, output: Length) -> Self {
        Self {
            input,
            output,
            seed: Self::SEED,
            dataset: None,
            bodies: Arc::default(),
            samples: None,
            tokens_per_word: 1.0,
        }
    }

    pub fn count(&self) -> Option<usize> {
        self.samples.into_iter().chain(self.dataset.as_ref().map(|texts| texts.len())).min()
    }

    /// The prompt of request `number`, which does not depend on what was asked before.
    pub fn get(&self, number: usize) -> Prompt {
        let sample = number % self.count().unwrap_or(usize::MAX);
        let mut random =
            fastrand::Rng::with_seed(self.seed ^ (sample as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15)).fork();
        let (most_tokens, tokens) = (self.output.draw(&mut random), self.input.draw(&mut random));
        let fields = self.bodies.get(number % self.bodies.len().max(1)).cloned().unwrap_or_default();
        if let Some(texts) = &self.dataset {
            let text = texts[sample].clone();
            return Prompt { sample, tokens: text.split_whitespace().count() as u64, text, most_tokens, fields };
        }
        let words: Vec<&str> = WORDS.split(' ').collect();
        let count = (tokens as f64 / self.tokens_per_word).round() as usize;
        let instruction_words = INSTRUCTION.split(' ').count();
        let has_instruction = count > 2 * instruction_words;
        let story_words = if has_instruction { count - instruction_words } else { count };
        // The number comes first, so that no prompt starts like an earlier one and gains from a cache.
        let mut text = sample.to_string();
        for _ in 1..story_words {
            text.extend([" ", words[random.usize(..words.len())]]);
        }
        if has_instruction {
            text.extend(["\n", INSTRUCTION]);
        }
        Prompt { sample, text, tokens, most_tokens, fields }
    }

    /// Calls `count_tokens` on a text like ours, and from then on sizes prompts by its answer.
    pub fn calibrate(&mut self, count_tokens: impl FnOnce(&str) -> Option<usize>) {
        let words = WORDS.split(' ').count() as f64;
        self.tokens_per_word = count_tokens(WORDS).map_or(1.0, |tokens| (tokens as f64 / words).max(1.0));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::stats::{deviation, mean};

    #[test]
    fn lengths_follow_their_gaussians_and_the_text_has_its_length() {
        let prompts = Prompts::new(Length { mean: 550, deviation: 150 }, Length { mean: 5, deviation: 80 });
        let all: Vec<Prompt> = (0..2000).map(|number| prompts.get(number)).collect();
        let lengths: Vec<f64> = all.iter().map(|prompt| prompt.tokens as f64).collect();
        assert!((mean(&lengths).unwrap() - 550.0).abs() < 10.0 && (deviation(&lengths).unwrap() - 150.0).abs() < 10.0);
        assert!(all.iter().all(|prompt| prompt.most_tokens > 0));
        assert!(all.iter().all(|prompt| prompt.text.split_whitespace().count() as u64 == prompt.tokens));
        assert_eq!(prompts.get(7).text, all[7].text);
    }
}
