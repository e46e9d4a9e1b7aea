//! Chooses among a repository's files as llama.cpp's `-hf` does.

use std::path::Path;

use anyhow::{Result, bail};

use super::hub::ListedFile;
use crate::llama::split;
use crate::record::one_line;

/// Where none is named, the first of these that there is is taken, and otherwise the first model.
const USUAL_QUANTIZATIONS: &[&str] = &["Q4_K_M", "Q8_0"];
const PROJECTOR: &str = "mmproj";
/// A file whose name holds one of these goes with a model, as its projector, its matrix or its draft.
const COMPANIONS: &[&str] = &[PROJECTOR, "imatrix", "mtp-", "eagle3-", "dflash-", "dspark-"];
const MOST_CHOICES_SHOWN: usize = 12;

fn file_name(file: &ListedFile) -> &str {
    file.name.rsplit('/').next().unwrap_or_default()
}

/// The first file of the model that has the `wanted` quantization, or of the usual one.
pub fn model<'a>(files: &'a [ListedFile], wanted: Option<&str>) -> Result<&'a ListedFile> {
    let is_model = |file: &&ListedFile| {
        file.name.ends_with(".gguf")
            && split::part_of(&file.name).is_none_or(|part| part.number == 1)
            && !COMPANIONS.iter().any(|word| file_name(file).contains(word))
    };
    let models: Vec<&ListedFile> = files.iter().filter(is_model).collect();
    let Some(first) = models.first() else {
        bail!("it holds no GGUF model\nhint: name a repository of GGUF files; most end in -GGUF")
    };
    let with = |quantization: &str| models.iter().copied().find(|file| has_quantization(&file.name, quantization));
    let Some(wanted) = wanted else {
        return Ok(USUAL_QUANTIZATIONS.iter().find_map(|usual| with(usual)).unwrap_or(first));
    };
    let Some(found) = with(wanted) else {
        let shown: Vec<String> = models.iter().take(MOST_CHOICES_SHOWN).map(|file| one_line(&file.name)).collect();
        bail!("it holds no {} model\nhint: add a slash and a file, such as {}", wanted.to_uppercase(), shown.join(", "))
    };
    Ok(found)
}

/// Q4_K is not Q4_K_M, and F16 is not BF16.
fn has_quantization(name: &str, quantization: &str) -> bool {
    let name = name.to_uppercase();
    name.match_indices(&quantization.to_uppercase()).any(|(at, found)| {
        !name[..at].ends_with(char::is_alphanumeric) && name[at + found.len()..].starts_with(['-', '.', '/'])
    })
}

/// The projector for images that goes with `model`: the nearest to it, and then the nearest in its bits for a weight.
pub fn projector<'a>(files: &'a [ListedFile], model: &ListedFile) -> Option<&'a ListedFile> {
    let bits = |file: &ListedFile| {
        let stem = split::part_of(&file.name).map_or(file.name.trim_end_matches(".gguf"), |part| part.stem);
        let quantization = stem.rsplit(['-', '.']).next().unwrap_or_default();
        quantization.split(|c: char| !c.is_ascii_digit()).find_map(|digits| digits.parse::<u32>().ok()).unwrap_or(0)
    };
    let folder = |file: &'a ListedFile| Path::new(&file.name).parent().unwrap_or(Path::new(""));
    files
        .iter()
        .filter(|file| file.name.ends_with(".gguf") && file_name(file).contains(PROJECTOR))
        .filter(|file| Path::new(&model.name).starts_with(folder(file)))
        .min_by_key(|file| (std::cmp::Reverse(folder(file).iter().count()), bits(file).abs_diff(bits(model))))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn listing(names: &[&str]) -> Vec<ListedFile> {
        names.iter().map(|name| ListedFile { name: (*name).to_owned(), ..ListedFile::default() }).collect()
    }

    #[test]
    fn a_quantization_picks_the_first_file_of_its_model() {
        let files = listing(&[
            "README.md",
            "mmproj-F16.gguf",
            "mtp-m-Q8_0.gguf",
            "m-BF16.gguf",
            "m-Q2_K_L.gguf",
            "m-Q2_K.gguf",
            "m-Q8_0.gguf",
            "Q4_K_M/m-Q4_K_M-00002-of-00002.gguf",
            "Q4_K_M/m-Q4_K_M-00001-of-00002.gguf",
        ]);
        let picked = |count: usize, wanted| match model(&files[..count], wanted) {
            Ok(file) => file.name.clone(),
            Err(error) => error.to_string(),
        };
        assert_eq!(picked(9, None), files[8].name);
        assert_eq!(picked(9, Some("q2_k")), "m-Q2_K.gguf");
        assert_eq!(picked(7, None), "m-Q8_0.gguf");
        assert_eq!(picked(6, None), "m-BF16.gguf");
        assert!(picked(6, Some("Q8_0")).contains("no Q8_0 model"));
        assert!(picked(9, Some("F16")).contains("no F16 model"));
        assert!(picked(3, None).contains("no GGUF model"));
    }

    #[test]
    fn the_projector_is_the_one_nearest_to_its_model() {
        let files =
            listing(&["m-Q4_K_M.gguf", "m-F16.gguf", "big/mmproj-Q4_0.gguf", "mmproj-F16.gguf", "mmproj-Q8_0.gguf"]);
        assert_eq!(projector(&files, &files[0]).unwrap().name, "mmproj-Q8_0.gguf");
        assert_eq!(projector(&files, &files[1]).unwrap().name, "mmproj-F16.gguf");
        assert!(projector(&files[..3], &files[0]).is_none());
    }
}
