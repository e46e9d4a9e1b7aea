//! What a commit needs of a model, and what its timing lines mean.

use std::path::Path;

use super::model::Shape;
use super::probe::Probe::{All, Has, Not, Says};
use super::probe::{Probe, Tree};
use crate::record::{Container, Quirk};

const GGML_HEADERS: &[&str] = &["ggml/include/gguf.h", "ggml/include/ggml.h", "ggml.h"];
const LOADER: &[&str] = &["llama.cpp", "main.cpp"];
const ARGUMENT_PARSER: &[&str] = &["utils.cpp", "examples/common.cpp"];

const GGJT: Probe = Says(&["llama.h"], "ggjt");

const CONTAINERS: &[(Probe, Container)] = &[
    (Has("ggml/include/gguf.h"), Container::GgufV2),
    (Says(GGML_HEADERS, r"define +GGUF_VERSION +1\b"), Container::GgufV1),
    (Says(GGML_HEADERS, r"define +GGUF_VERSION\b"), Container::GgufV2),
    (All(&[GGJT, Says(&["llama.h"], r"define +LLAMA_FILE_VERSION +3")]), Container::GgjtV3),
    (All(&[GGJT, Says(&["llama.h"], r"define +LLAMA_FILE_VERSION +2")]), Container::GgjtV2),
    (All(&[GGJT, Says(&["llama.h"], r"define +LLAMA_FILE_VERSION +1")]), Container::GgjtV1),
    (Says(&["llama.h", "utils.h", "main.cpp"], "0x67676d66"), Container::Ggmf),
    (Says(&["main.cpp"], "0x67676d6c"), Container::Unversioned),
];

/// The loader looks up the number of files by the model's width.
const COUNTS_PARTS: Probe = Says(LOADER, "LLAMA_N_PARTS");
const HAS_PARTS_FLAG: Probe = Says(ARGUMENT_PARSER, r#""--n_parts""#);
/// Buffer sizes are looked up by the model's depth.
const SIZES_BY_DEPTH: Probe = Says(&["llama.cpp"], "MEM_REQ_");

const LIMITS: &[(Probe, Limit)] = &[
    (All(&[COUNTS_PARTS, Not(&HAS_PARTS_FLAG)]), Limit::Width),
    (All(&[SIZES_BY_DEPTH, Says(&["llama.cpp"], r"hparams\.n_layer < 32")]), Limit::DepthOver32),
    (SIZES_BY_DEPTH, Limit::Depth),
];

const WARMS_UP: Probe = Says(&["examples/main/main.cpp"], "llama_reset_timings");
const LOAD_RUNS_TO_FIRST_EVAL: Probe = Says(&["llama.cpp"], "has_evaluated_once");
const SMALL_BATCH: Probe = Says(&["examples/common.h"], r"n_batch += 8;");

const QUIRKS: &[(Probe, Quirk)] = &[
    (Says(&["main.cpp"], "predict time"), Quirk::EvalIncludesPrompt),
    (Not(&LOAD_RUNS_TO_FIRST_EVAL), Quirk::LoadExcludesWarmUp),
    (All(&[LOAD_RUNS_TO_FIRST_EVAL, Not(&WARMS_UP), SMALL_BATCH]), Quirk::LoadIncludesFirstBatch),
    (All(&[LOAD_RUNS_TO_FIRST_EVAL, Not(&WARMS_UP), Not(&SMALL_BATCH)]), Quirk::LoadIncludesPrompt),
    (Not(&WARMS_UP), Quirk::TotalIncludesLoad),
];

/// llama.cpp's first five days, before it had `-c`.
pub const PREDATES_FIXED_ARGUMENTS: Probe =
    All(&[Says(&["utils.cpp"], r#""--top_k""#), Not(&Says(&["utils.cpp"], r#""-c""#))]);

/// The dimension in which a commit accepts only the sizes of a real LLaMA.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Limit {
    Width,
    Depth,
    DepthOver32,
}

/// What a commit needs of a model, and what its timing lines mean, as its sources show.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Era {
    /// `None` for a tree that is no known llama.cpp.
    pub container: Option<Container>,
    pub quirks: Vec<Quirk>,
    /// Without `--n_parts 1` the commit refuses a width that no LLaMA has.
    pub needs_parts_flag: bool,
    limit: Option<Limit>,
}

impl Era {
    pub fn of(tree: &Tree<'_>) -> Self {
        let container = tree.first(CONTAINERS);
        if container.is_none_or(Container::is_gguf) {
            return Self { container, ..Self::default() };
        }
        Self {
            container,
            quirks: QUIRKS.iter().filter(|(probe, _)| tree.holds(probe)).map(|(_, quirk)| *quirk).collect(),
            needs_parts_flag: tree.holds(&All(&[COUNTS_PARTS, HAS_PARTS_FLAG])),
            limit: tree.first(LIMITS),
        }
    }

    /// A binary has no tree to ask. It is taken to read the one model that it
    /// was given, or else today's container.
    pub fn of_binary(only_model: Option<Option<Container>>) -> Self {
        Self { container: only_model.unwrap_or(Some(Container::GgufV2)), ..Self::default() }
    }

    /// What the commit must be told in order to load `model`, which may come in several files.
    pub fn arguments_for(&self, model: &Path) -> &'static [&'static str] {
        let has_second_part = model.with_added_extension("1").exists();
        if self.needs_parts_flag && !has_second_part { &["--n_parts", "1"] } else { &[] }
    }

    pub fn loads(&self, shape: Shape) -> bool {
        let real_depth = [32, 40, 60, 80].contains(&shape.layers);
        match self.limit {
            None => true,
            // The other real widths come in several files.
            Some(Limit::Width) => shape.width == Shape::WIDE.width,
            Some(Limit::Depth) => real_depth,
            Some(Limit::DepthOver32) => real_depth || shape.layers < 32,
        }
    }

    /// `wanted` if this commit loads it, else a small shape that it does.
    pub fn shape_for(&self, wanted: Shape) -> Shape {
        let wanted = self.container.map_or(wanted, |container| wanted.in_container(container));
        let deep = Shape { width: wanted.width.min(Shape::DEEP.width), layers: Shape::DEEP.layers, ..wanted };
        let wide = Shape { width: Shape::WIDE.width, layers: Shape::WIDE.layers, ..wanted };
        [wanted, deep].into_iter().find(|shape| self.loads(*shape)).unwrap_or(wide)
    }
}

#[cfg(test)]
mod tests {
    use super::super::probe::Memo;
    use super::*;

    fn era(files: &[(&str, &str)]) -> Era {
        Era::of(&Tree::new(&files.to_vec(), &Memo::default()))
    }

    #[test]
    fn each_container_is_told_by_its_source() {
        let cases = [
            ("main.cpp", "magic != 0x67676d6c", Some(Container::Unversioned)),
            ("utils.h", "#define FILE_MAGIC 0x67676d66", Some(Container::Ggmf)),
            ("llama.h", "#define LLAMA_FILE_VERSION 1\n// 'ggjt'", Some(Container::GgjtV1)),
            ("llama.h", "#define LLAMA_FILE_VERSION   2\n'ggjt' 0x67676d66", Some(Container::GgjtV2)),
            ("llama.h", "#define LLAMA_FILE_VERSION 3\n'ggjt'", Some(Container::GgjtV3)),
            ("ggml.h", "#define GGUF_VERSION 1", Some(Container::GgufV1)),
            ("ggml/include/ggml.h", "#define GGUF_VERSION 3", Some(Container::GgufV2)),
            ("ggml/include/gguf.h", "#define GGUF_VERSION 3", Some(Container::GgufV2)),
            ("main.c", "int main;", None),
        ];
        for (path, text, container) in cases {
            assert_eq!(era(&[(path, text)]).container, container, "{text}");
        }
    }

    #[test]
    fn a_shape_that_a_commit_refuses_is_replaced_by_one_that_it_loads() {
        let first = [("main.cpp", "0x67676d6c LLAMA_N_PARTS")];
        assert_eq!(era(&first).shape_for(Shape::DEEP), Shape::WIDE);
        let with_flag = era(&[first[0], ("utils.cpp", "\"--n_parts\"")]);
        assert!(with_flag.needs_parts_flag && with_flag.loads(Shape::DEEP) && with_flag.loads(Shape::WIDE));
        let by_depth = era(&[("llama.h", "0x67676d66"), ("llama.cpp", "MEM_REQ_EVAL")]);
        assert_eq!(by_depth.shape_for(Shape::WIDE), Shape::DEEP);
    }
}
