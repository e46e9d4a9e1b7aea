//! Twins of local files.

use std::fs;

use super::gguf::{self, Header, mixture};
use crate::project::*;

fn write_header(project: &Project, name: &str, header: &Header) {
    fs::write(project.repo().join(name), header.write().0).unwrap();
}

fn twin(project: &Project, flags: &str) -> Vec<u8> {
    project.run(&format!("model synth --output twin.gguf {flags}")).expect(0);
    fs::read(project.repo().join("twin.gguf")).unwrap()
}

#[test]
fn a_twin_needs_only_the_header_and_keeps_all_of_it() {
    let (project, model) = (Project::empty(), mixture(256, 5, 4, 100));
    write_header(&project, "m.gguf", &model);
    let bytes = twin(&project, "--like m.gguf");
    assert_eq!(Header::read(&bytes).0, model);
    assert_eq!(bytes.len() as u64, model.write().1);
    assert!(twin(&project, "--synth like=m.gguf") == bytes);

    let mut nameless = model;
    nameless.keys.remove("general.name");
    write_header(&project, "m.gguf", &nameless);
    assert!(Header::read(&twin(&project, "--like m.gguf")).0.keys.contains_key("general.name"));
}

#[test]
fn a_split_model_is_joined_and_cut_to_one_layer_of_each_kind() {
    let project = Project::empty();
    for (index, part) in mixture(256, 12, 4, 100).split(3).iter().enumerate() {
        write_header(&project, &format!("m-0000{}-of-00003.gguf", index + 1), part);
    }
    let (cut, _) = Header::read(&twin(&project, "--like m-00001-of-00003.gguf --synth layers=2"));
    let in_layers = Vec::from_iter(cut.tensors.keys().filter_map(|name| name.strip_prefix("blk.")));
    assert_eq!(in_layers, ["0.attn_qkv.weight", "0.ffn_up.weight", "1.attn_qkv.weight", "1.ffn_up_exps.weight"]);
    assert_eq!(cut.keys["novel.block_count"], gguf::count(2));
    assert_eq!(cut.keys["novel.leading_dense_block_count"], gguf::count(1));

    let line = "model synth --like m-00001-of-00003.gguf --output";
    project.run(&format!("{line} t --synth layers=1")).expect(1).says("cannot be cut to 1 layer").says("layers=2");
    project.run(&format!("{line} m-00002-of-00003.gguf")).expect(2).says("would replace its model");
    fs::remove_file(project.repo().join("m-00003-of-00003.gguf")).unwrap();
    project.run(&format!("{line} t")).expect(1).says("m-00003-of-00003.gguf");
}

#[test]
fn a_table_of_experts_names_each_equally_often() {
    let (project, mut model) = (Project::empty(), mixture(256, 4, 4, 100));
    model.add("blk.3.ffn_gate_tid2eid.weight", &[2, 100], 26);
    write_header(&project, "m.gguf", &model);
    let bytes = twin(&project, "--like m.gguf");
    let table = &bytes[Header::read(&bytes).1["blk.3.ffn_gate_tid2eid.weight"]..][..800];
    let uses = |expert: u32| table.chunks(4).filter(|entry| *entry == expert.to_le_bytes()).count();
    assert_eq!([0, 1, 2, 3].map(uses), [50; 4]);
}

#[test]
fn a_twin_that_would_fill_the_disk_is_refused_and_a_dry_run_writes_none() {
    let (project, mut model) = (Project::llama(&["GGUF_VERSION 3"; 2]), mixture(256, 4, 2, 10));
    model.add("large.weight", &[1 << 20, 2_300_000], gguf::F32);
    write_header(&project, "m.gguf", &model);
    // The limit on a file's size guards this machine, should the refusal fail.
    let run = |line: &str| {
        let script = format!("ulimit -f 20000 && exec \"$0\" {line}");
        Outcome::from(project.program("sh").args(["-c", &script, env!("CARGO_BIN_EXE_llamatrack")]))
    };
    run("model synth --like m.gguf --output twin.gguf").expect(1).says("TiB are needed in").says("layers=N");
    run("compare HEAD~ HEAD --synth like=m.gguf --dry-run").expect(0).says("would first write a twin");
}

#[test]
fn an_interrupted_twin_leaves_no_file() {
    let (project, mut model) = (Project::empty(), mixture(256, 4, 2, 10));
    model.add("large.weight", &[1 << 10, 1 << 18], gguf::F32);
    write_header(&project, "m.gguf", &model);
    let folder = project.repo().join("twins");
    fs::create_dir(&folder).unwrap();
    let mut writer = project.spawn("model synth --like m.gguf --output twins/t.gguf");
    wait_until(|| fs::read_dir(&folder).unwrap().count() > 0);
    let id = rustix::process::Pid::from_child(&writer);
    rustix::process::kill_process(id, rustix::process::Signal::INT).unwrap();
    assert_eq!(writer.wait().unwrap().code(), Some(130));
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 0);
}

#[test]
fn what_has_no_twin_is_refused_before_anything_is_written() {
    let project = Project::empty();
    let cases: [(&[u64], u32, &str); 3] =
        [(&[256, 2], 137, "type 137"), (&[100, 2], gguf::Q4_K, "not whole blocks"), (&[1 << 22, 1 << 22], 0, "10 TB")];
    let run = |flags: &str| project.run(&format!("model synth --output twin.gguf {flags}"));
    for (dims, kind, reason) in cases {
        let mut model = mixture(256, 4, 2, 10);
        model.add("odd.weight", dims, kind);
        write_header(&project, "m.gguf", &model);
        run("--like m.gguf").expect(1).says(reason);
    }
    fs::write(project.repo().join("cut.gguf"), &mixture(256, 4, 2, 10).write().0[..300]).unwrap();
    run("--like cut.gguf").expect(1).says("cut short");
    project.run("model synth --synth tiny --format ggmf --output old.bin").expect(0);
    run("--like old.bin").expect(1).says("no GGUF file");
    run("--like absent.gguf").expect(1).says("no such file");
    run("--like m.gguf --synth width=64").expect(2).says("not `width`");
    run("--like m.gguf --format ggmf").expect(2).says("a twin is a GGUF file");
    assert!(!project.repo().join("twin.gguf").exists());
}
