//! Rewrites a model for another container, with the same weights.

use std::fs::File;
use std::io::{self, BufReader, Read, Seek, SeekFrom, Write};
use std::path::Path;

use anyhow::{Context, Result, ensure};

use super::weights::{self, BLOCK};
use super::{Model, WeightType};
use crate::record::Container;

pub fn convert(source: &Path, to: Container, out: &mut dyn Write) -> Result<()> {
    let (from, model) = Model::read(source)?;
    ensure!(
        model.file_count() == 1,
        "{} is one file of a split model\nhint: join them first, with `llama-gguf-split --merge`",
        source.display()
    );
    let mut file = BufReader::with_capacity(1 << 16, File::open(source)?);
    model.write(out, to, &mut |tensor, out| {
        file.seek(SeekFrom::Start(tensor.offset))?;
        let bytes = tensor.bytes(from)?;
        if weights::same_layout(tensor.kind, from, to) {
            ensure!(io::copy(&mut file.by_ref().take(bytes), out)? == bytes, "{} is cut short", source.display());
            return Ok(());
        }
        let kind = [WeightType::Q4_0, WeightType::Q8_0]
            .into_iter()
            .find(|kind| *kind as u32 == tensor.kind && kind.exists_in(to));
        let kind = kind.with_context(|| {
            format!(
                "tensor {} is {}, which cannot be rewritten for {to}\nhint: start from an f16 or q4_0 file",
                tensor.name,
                weights::name(tensor.kind)
            )
        })?;
        let blocks = tensor.values().div_ceil(BLOCK as u64);
        let (mut old, mut new) = (vec![0; bytes.checked_div(blocks).unwrap_or_default() as usize], Vec::new());
        for _ in 0..blocks {
            file.read_exact(&mut old)?;
            new.clear();
            kind.encode(&kind.decode(&old, from), to, &mut new);
            out.write_all(&new)?;
        }
        Ok(())
    })
}

#[cfg(test)]
mod tests {
    use clap::ValueEnum;
    use proptest::prelude::*;

    use super::super::{Shape, synthesize};
    use super::*;

    fn synthetic(shape: &str, container: Container) -> Vec<u8> {
        let mut bytes = Vec::new();
        synthesize(shape.parse::<Shape>().unwrap(), container, &mut bytes).unwrap();
        bytes
    }

    fn converted(bytes: &[u8], to: Container) -> Result<Vec<u8>> {
        let (mut file, mut out) = (tempfile::NamedTempFile::new()?, Vec::new());
        file.write_all(bytes)?;
        convert(file.path(), to, &mut out).map(|()| out)
    }

    #[test]
    #[ignore = "slow"]
    fn converting_gives_the_very_file_that_would_be_written_directly() {
        for shape in ["tiny", "tiny,type=f16,vocab=300"] {
            // The first container has no scores to carry over.
            for from in &Container::value_variants()[1..] {
                let source = synthetic(shape, *from);
                for to in Container::value_variants() {
                    assert!(converted(&source, *to).unwrap() == synthetic(shape, *to), "{shape} from {from} to {to}");
                }
            }
        }
    }

    #[test]
    fn every_gguf_file_has_each_key_that_some_build_insists_on() {
        let insisted_on = [
            "general.architecture",
            "general.name",
            "llama.context_length",
            "llama.embedding_length",
            "llama.feed_forward_length",
            "llama.block_count",
            "llama.attention.head_count",
            "llama.attention.layer_norm_rms_epsilon",
            "tokenizer.ggml.model",
            "tokenizer.ggml.tokens",
            "tokenizer.ggml.scores",
            "tokenizer.ggml.token_type",
        ];
        let from_legacy = converted(&synthetic("tiny", Container::GgjtV3), Container::GgufV1).unwrap();
        for bytes in [
            synthetic("tiny", Container::GgufV3),
            synthetic("width=256,layers=1,experts=4", Container::GgufV2),
            from_legacy,
        ] {
            let mut file = tempfile::NamedTempFile::new().unwrap();
            file.write_all(&bytes).unwrap();
            let (_, model) = Model::read(file.path()).unwrap();
            for key in insisted_on {
                assert_eq!(model.metadata.0.iter().filter(|(own, _)| own == key).count(), 1, "{key}");
            }
        }
    }

    proptest! {
        #![proptest_config(crate::seeded(400))]

        #[test]
        #[ignore = "slow"]
        fn a_damaged_file_is_refused_or_read_but_never_panics(
            container in prop::sample::select(Container::value_variants()),
            damage in prop::collection::vec((prop_oneof![0..100usize, 0..9000usize], prop_oneof![Just(0), Just(255), any::<u8>()], 1..9usize), 1..4),
        ) {
            let mut bytes = synthetic("tiny,layers=1", container);
            for (at, byte, count) in damage {
                bytes[at..at + count].fill(byte);
            }
            for to in [Container::Ggmf, Container::GgufV1] {
                if let Ok(out) = converted(&bytes, to) {
                    prop_assert!(out.len() < 20 * bytes.len());
                }
            }
        }

        #[test]
        #[ignore = "slow"]
        fn a_cut_file_is_refused(container in prop::sample::select(Container::value_variants()), cut: prop::sample::Index) {
            let bytes = synthetic("tiny,layers=1", container);
            let error = converted(&bytes[..8 + cut.index(bytes.len() - 40)], Container::GgufV3).unwrap_err();
            prop_assert!(error.to_string().contains("cut short"), "{error}");
        }
    }
}
