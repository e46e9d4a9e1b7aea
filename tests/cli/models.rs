mod gguf;
mod hub;
mod network;
mod real;
mod synthetic;
mod twins;

use std::fs;

use serde_json::json;

use crate::project::*;

#[test]
fn every_container_is_written_and_read_back() {
    let project = Project::empty();
    let containers = [
        ("unversioned", &b"lmgg"[..]),
        ("ggmf", b"fmgg\x01"),
        ("ggjt-v1", b"tjgg\x01"),
        ("ggjt-v2", b"tjgg\x02"),
        ("ggjt-v3", b"tjgg\x03"),
        ("gguf-v1", b"GGUF\x01"),
        ("gguf-v2", b"GGUF\x02"),
        ("gguf", b"GGUF\x03"),
    ];
    for (format, start) in containers {
        project
            .run(&format!("model synth --format {format} --synth 'Width=128, layers=3,vocab=300,type=F16' --output m"))
            .expect(0);
        assert!(fs::read(project.repo().join("m")).unwrap().starts_with(start));
        let json = project.run("model inspect m --json").expect(0).json();
        assert_eq!(
            json!([json["width"], json["layers"], json["vocab"], json["type"], json["tensors"]]),
            json!([128, 3, 300, "f16", 30]),
            "{format}"
        );
    }
    // The size of a file that the real commits of March 2023 load.
    assert_eq!(project.run("model synth --synth deep --format ggmf --output m --json").json()["bytes"], 17_205_260);
    project.run("model synth --synth width=100 --output m").expect(2).says("multiple of 64");
    project.run("model synth --format ggmf --synth type=q8_0 --output m").expect(1).says("ggmf has no q8_0");
}

#[test]
fn a_hostile_header_is_refused() {
    let project = Project::empty();
    let gguf = |rest: &[&[u8]]| [&[&b"GGUF\x03\0\0\0"[..]], rest].concat().concat();
    let (zero, one, huge) = (&0u64.to_le_bytes(), &1u64.to_le_bytes(), &(1u64 << 60).to_le_bytes());
    let cases = [
        (gguf(&[huge, zero]), "tensors, and the limit"),
        (gguf(&[zero, one, huge]), "a name of"),
        (gguf(&[zero, one, one, b"k\x09\0\0\0\0\0\0\0", huge]), "cut short"),
        (gguf(&[zero, one, one, b"k\x08\0\0\0", huge]), "cut short"),
        ([&b"lmgg"[..], &[0x7f; 28]].concat(), "feed-forward"),
        (b"<html>".to_vec(), "no known magic"),
    ];
    for (bytes, message) in cases {
        fs::write(project.repo().join("m"), bytes).unwrap();
        project.run("model inspect m").expect(1).says(message);
    }
}

#[test]
fn the_users_models_are_matched_to_commits_by_their_header() {
    let mut project = Project::llama(&[]);
    project.write(&[GGMF]);
    project.turn("");
    project.write(&[GGJT]);
    project.turn("");
    project.write(&[("llama.h", "// no known container")]);
    project.turn("");
    project.run("model synth --synth tiny --format ggjt-v1 --output ../misleading.gguf").expect(0);
    project
        .run("sweep --runs 1 --model ../misleading.gguf")
        .expect(0)
        .says("reads ggmf, and misleading.gguf is ggjt-v1");
    assert_eq!(project.column("status"), ["no-model", "ok", "ok"]);
    assert_eq!(project.column("format"), ["ggmf", "ggjt", "unknown"]);
    project.run("sweep --model ../absent.bin").expect(1).says("absent.bin");

    fs::create_dir_all(project.repo().join("models/7B")).unwrap();
    project.run("model convert ../misleading.gguf --format ggmf --output models/7B/ggml-model-q4_0.ggmf.bin").expect(0);
    let rows = project.run("sweep --dry-run --json").expect(0).json()["rows"].clone();
    assert!(
        rows[0]["model"].as_str().unwrap().starts_with("ggml-model-q4_0.ggmf.bin")
            && rows[1]["model"].as_str().unwrap().starts_with("synthetic")
    );
}

/// One layer, 32 wide, in which every value is its row's number.
fn write_hugging_face_model(project: &Project) {
    let matrices = [
        "self_attn.q_proj",
        "self_attn.k_proj",
        "self_attn.v_proj",
        "self_attn.o_proj",
        "mlp.gate_proj",
        "mlp.up_proj",
        "mlp.down_proj",
    ];
    let matrices = matrices
        .map(|name| format!("layers.0.{name}"))
        .into_iter()
        .chain(["embed_tokens".into()])
        .map(|name| (name, vec![32, 32]));
    let norms = ["norm", "layers.0.input_layernorm", "layers.0.post_attention_layernorm"]
        .map(|name| (name.to_owned(), vec![32]));
    let data: Vec<u8> =
        (0..32 * 32).flat_map(|index| half::bf16::from_f32((index / 32) as f32).to_le_bytes()).collect();
    let tensors = matrices.chain(norms).map(|(name, shape): (String, Vec<usize>)| {
        let bytes = &data[..2 * shape.iter().product::<usize>()];
        (
            format!("model.{name}.weight"),
            safetensors::tensor::TensorView::new(safetensors::Dtype::BF16, shape, bytes).unwrap(),
        )
    });
    let config = json!({
        "model_type": "llama", "hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 1,
        "num_attention_heads": 4, "max_position_embeddings": 64, "rms_norm_eps": 1e-5,
    });
    let tokenizer = json!({ "model": { "type": "BPE", "vocab": { "a": 0, "b": 1, "ab": 2 }, "merges": [["a", "b"]] } });
    project.write(&[("hf/config.json", &config.to_string()), ("hf/tokenizer.json", &tokenizer.to_string())]);
    fs::write(project.repo().join("hf/model.safetensors"), safetensors::serialize(tensors, None).unwrap()).unwrap();
}

#[test]
fn a_hugging_face_model_is_converted_with_its_heads_interleaved() {
    let project = Project::empty();
    write_hugging_face_model(&project);
    let json = project.run("model convert hf --type f32 --output m.gguf --json").expect(0).json();
    assert_eq!(json!([json["vocab"], json["tensors"], json["type"]]), json!([32, 12, "f32"]));
    let file = fs::read(project.repo().join("m.gguf")).unwrap();
    let first_head: Vec<u8> =
        [0.0f32, 4.0, 1.0, 5.0, 2.0, 6.0, 3.0, 7.0, 8.0].iter().flat_map(|row| row.to_le_bytes().repeat(32)).collect();
    assert_eq!(
        file.windows(first_head.len()).filter(|window| *window == first_head).count(),
        2,
        "in Q and K, and nowhere else"
    );

    project.run("model convert m.gguf --format ggjt-v3 --output m.bin").expect(1).says("not SentencePiece");
    let weights = project.repo().join("hf/model.safetensors");
    fs::write(&weights, &fs::read(&weights).unwrap()[..3000]).unwrap();
    project.run("model convert hf --output cut.gguf").expect(1).says("cut short");
    assert!(!project.repo().join("cut.gguf").exists());
}
