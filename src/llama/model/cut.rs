//! Cuts a model to fewer layers, with each kind of layer among them.
//!
//! Two layers are of one kind if their tensors have the same names and shapes, and each list in the
//! metadata has the same entry for both.

use std::collections::{BTreeMap, HashMap};
use std::hash::Hash;

use anyhow::{Context, Result, bail, ensure};

use super::metadata::{self as keys, Metadata, Value};
use super::{Model, Tensor};

const LAYERS: &str = "block_count";
const DENSE_LAYERS: &str = "leading_dense_block_count";
/// The last layers may only draft further tokens, and then an ordinary run skips them.
const DRAFT_LAYERS: &str = "nextn_predict_layers";
/// llama.cpp's own limit.
pub const MOST_LAYERS: u32 = 512;

/// A key with one of these in its name has to do with layers.
const ABOUT_LAYERS: &[&str] = &["layer", "block_count", "source", "loop", "tap_"];
/// A number with one of these in its name says that every so many layers differ.
const PERIODS: &[&str] = &["interval", "pattern", "every_n_layers", "layer_step"];
/// A number with one of these in its name says that the first so many layers differ.
const FIRST_LAYERS: &[&str] = &["deepstack_layers", "hash_layer_count"];

/// One layer, as far as the header tells it from others.
#[derive(Default)]
struct Layer<'a> {
    shapes: BTreeMap<&'a str, &'a [u64]>,
    types: BTreeMap<&'a str, u32>,
    /// Its entry in each list, and whether it is among the leading dense layers.
    settings: Vec<Option<u64>>,
}

/// Keeps `wanted` layers. It returns what the user should know of the result.
pub fn cut(model: &mut Model, wanted: u32) -> Result<Vec<String>> {
    let metadata = &model.metadata;
    let total = metadata.count(LAYERS).context("it does not say how many layers it has")?;
    ensure!(total <= MOST_LAYERS, "it claims {total} layers, and the limit is {MOST_LAYERS}");
    ensure!(wanted <= total, "it has only {total} layers");
    if wanted == total {
        return Ok(Vec::new());
    }
    let drafts = metadata.count(DRAFT_LAYERS).unwrap_or(0).min(total);
    let lengths = [total as usize, (total - drafts) as usize];
    check_keys(metadata, lengths)?;
    let mut layers = describe_layers(model, lengths)?;
    layers.truncate(lengths[1]);
    ensure!(wanted as usize <= layers.len(), "only {} of its layers take part in an ordinary run", layers.len());
    let kept = choose(&layers, period(metadata), wanted as usize)?;

    let mut notes = Vec::new();
    if drafts > 0 {
        notes.push("the layers that draft further tokens are left out".to_owned());
    }
    let has_window = metadata.count("attention.sliding_window").is_some_and(|window| window > 0);
    if has_window && own_keys(metadata).all(|(key, _)| key != "attention.sliding_window_pattern") && wanted < 8 {
        notes.push(
            "the header does not say which layers have a sliding window; some models need layers=8 to have both kinds"
                .to_owned(),
        );
    }
    keep(model, &kept, lengths);
    Ok(notes)
}

/// The keys under the architecture's prefix, without it.
fn own_keys(metadata: &Metadata) -> impl Iterator<Item = (&str, &Value)> {
    let prefix = metadata.architecture() + ".";
    metadata.0.iter().filter_map(move |(key, value)| Some((key.strip_prefix(&prefix)?, value)))
}

fn has_any(key: &str, words: &[&str]) -> bool {
    words.iter().any(|word| key.contains(word))
}

/// Whether this is a list with an entry for each layer, with or without those that draft.
fn is_list(key: &str, value: &Value, lengths: [usize; 2]) -> bool {
    // RoPE has four sections, however many layers there are.
    matches!(value, Value::Array(_, items) if lengths.contains(&items.len())) && !key.starts_with("rope.")
}

fn check_keys(metadata: &Metadata, lengths: [usize; 2]) -> Result<()> {
    for (key, value) in own_keys(metadata) {
        let is_understood = match value {
            // A source is the number of another layer.
            Value::Array(_, items) => items.is_empty() || (is_list(key, value, lengths) && !key.contains("source")),
            Value::Scalar(keys::F32, _) | Value::Scalar(_, 0) | Value::Text(_) => true,
            Value::Scalar(..) => {
                [LAYERS, DENSE_LAYERS, DRAFT_LAYERS].contains(&key)
                    || has_any(key, PERIODS)
                    || has_any(key, FIRST_LAYERS)
            }
        };
        ensure!(is_understood || !has_any(key, ABOUT_LAYERS), "its key {key} ties its layers to each other");
    }
    let is_lite = metadata.architecture() == "deepseek2" && metadata.count("attention.q_lora_rank").is_none();
    ensure!(!is_lite, "llama.cpp knows this variant only by its number of layers");
    Ok(())
}

/// The longest period that the metadata gives, or 1.
fn period(metadata: &Metadata) -> usize {
    let periods = own_keys(metadata).filter(|(key, _)| has_any(key, PERIODS)).filter_map(|(_, value)| value.bits());
    periods.max().unwrap_or(1).max(1) as usize
}

/// The number of a tensor's layer, and the rest of its name.
fn layer_of(tensor: &Tensor) -> Option<(usize, &str)> {
    let (number, rest) = tensor.name.strip_prefix("blk.")?.split_once('.')?;
    Some((number.parse().ok()?, rest))
}

fn describe_layers(model: &Model, lengths: [usize; 2]) -> Result<Vec<Layer<'_>>> {
    let dense = model.metadata.count(DENSE_LAYERS).unwrap_or(0) as usize;
    let mut layers: Vec<Layer<'_>> = (0..lengths[0])
        .map(|index| Layer { settings: vec![Some((index < dense).into())], ..Layer::default() })
        .collect();
    for (key, value) in own_keys(&model.metadata) {
        // Each layer may have a float of its own, which changes none of its work.
        if let Value::Array(kind, items) = value
            && *kind != keys::F32
            && is_list(key, value, lengths)
        {
            layers.iter_mut().zip(items).for_each(|(layer, item)| layer.settings.push(item.bits()));
        }
    }
    for tensor in &model.tensors {
        let Some((index, name)) = layer_of(tensor) else {
            let is_numbered = tensor.name.split('.').any(|part| part.parse::<u32>().is_ok());
            ensure!(!is_numbered, "tensor {} is in a second stack of layers", tensor.name);
            continue;
        };
        let layer = layers.get_mut(index).with_context(|| format!("tensor {} is past its last layer", tensor.name))?;
        layer.shapes.insert(name, &tensor.dims);
        layer.types.insert(name, tensor.kind);
    }
    Ok(layers)
}

/// The members that have equal keys, in the order of each group's first.
fn groups<K: Eq + Hash>(members: impl Iterator<Item = usize>, key: impl Fn(usize) -> K) -> Vec<Vec<usize>> {
    let mut by_key: HashMap<K, Vec<usize>> = HashMap::new();
    for member in members {
        by_key.entry(key(member)).or_default().push(member);
    }
    let mut groups: Vec<Vec<usize>> = by_key.into_values().collect();
    groups.sort();
    groups
}

/// How many of `count` places each group gets: one while they last, the largest first, and then by size.
fn shares(groups: &[Vec<usize>], count: usize) -> Vec<usize> {
    let mut shares = vec![0; groups.len()];
    for _ in 0..count {
        let claim = |group: &usize| (shares[*group] == 0, (groups[*group].len() << 20) / (shares[*group] + 1));
        let open = (0..groups.len()).rev().filter(|group| shares[*group] < groups[*group].len());
        if let Some(group) = open.max_by_key(claim) {
            shares[group] += 1;
        }
    }
    shares
}

/// The layers to keep, in their order.
fn choose(layers: &[Layer<'_>], period: usize, wanted: usize) -> Result<Vec<usize>> {
    let kinds = groups(0..layers.len(), |index| (&layers[index].settings, &layers[index].shapes));
    // Where the settings do not tell the kinds apart, llama.cpp may go by position, so no layer can move.
    let may_move = period == 1 && groups(0..layers.len(), |index| &layers[index].settings).len() == kinds.len();
    let last_new_kind = kinds.last().map_or(0, |kind| kind[0]);
    let least = if may_move { kinds.len() } else { period.max(last_new_kind + 1) };
    if least >= layers.len() && wanted < layers.len() {
        bail!("only all its layers together hold each kind of layer");
    }
    ensure!(wanted >= least, "it takes {least} layers to hold each kind of layer\nhint: pass layers={least} or more");
    if !may_move {
        return Ok((0..wanted).collect());
    }
    let mut kept = Vec::new();
    for (kind, count) in kinds.iter().zip(shares(&kinds, wanted)) {
        // A mix such as Q4_K_M gives some layers finer types than others.
        let mixes = groups(kind.iter().copied(), |index| &layers[index].types);
        for (mix, count) in mixes.iter().zip(shares(&mixes, count)) {
            kept.extend(&mix[..count]);
        }
    }
    kept.sort_unstable();
    Ok(kept)
}

fn keep(model: &mut Model, kept: &[usize], lengths: [usize; 2]) {
    model.tensors.retain_mut(|tensor| {
        let Some((index, name)) = layer_of(tensor) else { return true };
        let Ok(place) = kept.binary_search(&index) else { return false };
        tensor.name = format!("blk.{place}.{name}");
        true
    });
    let prefix = model.metadata.architecture() + ".";
    for (key, value) in &mut model.metadata.0 {
        let Some(key) = key.strip_prefix(&prefix) else { continue };
        let is_list = is_list(key, value, lengths);
        match value {
            Value::Array(_, items) if is_list => *items = kept.iter().map(|index| items[*index].clone()).collect(),
            Value::Scalar(_, count) if key == DRAFT_LAYERS => *count = 0,
            // Each of these counts the layers up to some place.
            Value::Scalar(_, count) if key == LAYERS || key == DENSE_LAYERS || key == "hash_layer_count" => {
                *count = kept.iter().filter(|index| (**index as u64) < *count).count() as u64;
            }
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    /// A layer for each letter, with one tensor of that name. A capital has a finer type.
    fn model(letters: &str, numbers: &[(&str, u32)]) -> Model {
        let mut model = Model::default();
        model.metadata.set("general.architecture", Value::text("any"));
        model.metadata.set_count("any.block_count", letters.len() as u32);
        numbers.iter().for_each(|(key, count)| model.metadata.set_count(&format!("any.{key}"), *count));
        model.tensors.push(Tensor::new("token_embd.weight", &[256, 8], 12));
        for (index, letter) in letters.chars().enumerate() {
            let name = format!("blk.{index}.{}", letter.to_ascii_lowercase());
            model.tensors.push(Tensor::new(name, &[256, 8], if letter.is_uppercase() { 14 } else { 12 }));
        }
        model
    }

    fn letters(model: &Model) -> String {
        let letter = |(place, tensor): (usize, &Tensor)| {
            let (index, name) = layer_of(tensor).unwrap();
            assert_eq!(index, place);
            if tensor.kind == 14 { name.to_uppercase() } else { name.to_owned() }
        };
        model.tensors[1..].iter().enumerate().map(letter).collect()
    }

    fn outcome(mut model: Model, wanted: u32) -> String {
        cut(&mut model, wanted).map_or_else(|error| error.to_string(), |_| letters(&model))
    }

    fn list(values: &[u64]) -> Value {
        Value::Array(keys::U32, values.iter().map(|value| Value::Scalar(keys::U32, *value)).collect())
    }

    #[test]
    fn a_mix_of_types_keeps_its_proportions() {
        assert_eq!(outcome(model("AAaaAaaAaaaa", &[]), 1), "a");
        assert_eq!(outcome(model("AAaaAaaAaaaa", &[]), 2), "Aa");
        assert_eq!(outcome(model("AAaaAaaAaaaa", &[]), 6), "AAaaaa");
    }

    #[test]
    fn leading_dense_layers_shrink_and_those_that_draft_go() {
        let mut model = model("dddeeeeeen", &[(DENSE_LAYERS, 3), (DRAFT_LAYERS, 1)]);
        assert_eq!(cut(&mut model, 2).unwrap().len(), 1);
        assert_eq!(letters(&model), "de");
        assert_eq!([LAYERS, DENSE_LAYERS, DRAFT_LAYERS].map(|key| model.metadata.count(key).unwrap()), [2, 1, 0]);
    }

    #[test]
    fn a_list_is_cut_with_its_layers() {
        let mut model = model("mmmmmamm", &[]);
        model.metadata.set("any.attention.head_count_kv", list(&[0, 0, 0, 0, 0, 8, 0, 0]));
        cut(&mut model, 2).unwrap();
        assert_eq!(letters(&model), "ma");
        assert_eq!(model.metadata.get("any.attention.head_count_kv"), Some(&list(&[0, 8])));
    }

    #[test]
    fn layers_that_may_be_known_by_position_stay_in_place() {
        assert_eq!(outcome(model("dededede", &[]), 3), "ded");
        assert_eq!(outcome(model("mmmammma", &[("full_attention_interval", 4)]), 4), "mmma");
        assert!(outcome(model("mmmammma", &[]), 2).contains("layers=4"));
        assert!(outcome(model("aaaaaaaa", &[("attention.sliding_window_pattern", 6)]), 2).contains("layers=6"));
    }

    #[test]
    fn what_cannot_be_cut_is_refused_with_the_reason() {
        assert!(outcome(model("aaab", &[]), 3).contains("only all its layers"));
        assert!(outcome(model("aaaa", &[]), 5).contains("only 4 layers"));
        assert!(outcome(model("aaaa", &[("attention.shared_kv_layers", 2)]), 2).contains("shared_kv_layers"));
        assert_eq!(outcome(model("aaaa", &[("attention.shared_kv_layers", 0)]), 2), "aa");
        let mut two_stacks = model("aaaa", &[]);
        two_stacks.tensors[1].name = "enc.blk.0.a".into();
        assert!(outcome(two_stacks, 2).contains("second stack"));
    }

    proptest! {
        #![proptest_config(crate::seeded(500))]

        #[test]
        fn a_cut_has_the_layers_asked_for_and_every_kind(
            all in "[aAbBc]{1,12}", wanted in 1..13u32, dense in 0..14u32, has_list: bool,
        ) {
            let mut model = model(&all, &[(DENSE_LAYERS, dense)]);
            if has_list {
                model.metadata.set("any.kinds", list(&Vec::from_iter(all.to_lowercase().bytes().map(u64::from))));
            }
            if cut(&mut model, wanted).is_ok() {
                let kept = letters(&model).to_lowercase();
                prop_assert_eq!((kept.len(), model.metadata.count(LAYERS)), (wanted as usize, Some(wanted)));
                prop_assert!(all.to_lowercase().chars().all(|letter| kept.contains(letter)));
            }
        }
    }
}
