//! Generated weights in real builds of llama.cpp, which `scripts/install-releases.sh` installs.

use std::fs;
use std::path::PathBuf;

use super::gguf::Header;
use crate::project::*;

const BUILDS: [&str; 2] = ["b5649", "b9222"];
/// Those that both builds have.
const TYPES: &str = "f32 f16 bf16 q4_0 q4_1 q5_0 q5_1 q8_0 q2_k q3_k q4_k q5_k q6_k iq1_s iq1_m iq2_xxs iq2_xs \
                     iq2_s iq3_xxs iq3_s iq4_nl iq4_xs tq1_0 tq2_0";
const NEWER_TYPES: &str = "mxfp4 nvfp4 q1_0";

/// A project, and the folder of builds.
struct Real(Project, PathBuf);

impl Real {
    fn new() -> Option<Self> {
        let Some(folder) = std::env::var_os("LLAMATRACK_TEST_RELEASES") else {
            skip("LLAMATRACK_TEST_RELEASES is not set");
            return None;
        };
        let mut random = fastrand::Rng::with_seed(1);
        let project = Project::empty();
        // Each byte is a token, and characters of one and of two bytes give 188 different ones.
        let text =
            String::from_iter((0..400).flat_map(|_| [random.char('!'..='~'), random.char('\u{80}'..='\u{7ff}')]));
        project.write(&[("text", &text)]);
        Some(Self(project, folder.into()))
    }

    fn run(&self, build: &str, program: &str, flags: &str) -> Outcome {
        let mut command = self.0.program(self.1.join(build).join("bin").join(program));
        Outcome::from(command.args(["-m", "m.gguf", "-t", "1"]).args(flags.split(' '))).expect(0)
    }

    /// llama-imatrix records the input of each matrix, and fails if one is not finite.
    fn record_inputs(&self, build: &str, flags: &str) -> Vec<u8> {
        let path = self.0.repo().join("inputs.gguf");
        // It is not there the first time.
        let _ = fs::remove_file(&path);
        self.run(build, "llama-imatrix", &format!("-f text -o inputs.gguf --no-ppl --check-tensors {flags}"));
        fs::read(path).unwrap()
    }
}

fn floats(file: &[u8], name: &str) -> Vec<f32> {
    let (header, starts) = Header::read(file);
    let count = header.tensors[name].0.iter().product::<u64>() as usize;
    file[starts[name]..].as_chunks().0[..count].iter().map(|bytes| f32::from_le_bytes(*bytes)).collect()
}

#[test]
fn a_mixture_of_experts_uses_all_its_experts_evenly() {
    let Some(real) = Real::new() else { return };
    real.0.run("model synth --synth moe,width=256,layers=2,vocab=1000 --output m.gguf").expect(0);
    // The older build leaves out a matrix if one of its experts was never used.
    let has_every_expert = |tokens: u32| {
        let file = real.record_inputs(BUILDS[0], &format!("-c {tokens} -b {tokens} --chunks 1"));
        (0..2).all(|layer| String::from_utf8_lossy(&file).contains(&format!("blk.{layer}.ffn_down_exps.weight")))
    };
    assert!(has_every_expert(512) && !has_every_expert(4));

    let file = real.record_inputs(BUILDS[1], "-c 512 --chunks 1");
    for layer in 0..2 {
        let uses = floats(&file, &format!("blk.{layer}.ffn_down_exps.weight.counts"));
        // An even share is 64 uses, by about 23 different tokens.
        assert!(uses.len() == 32 && uses.iter().all(|uses| (20.0..128.0).contains(uses)), "{uses:?}");
    }
}

#[test]
#[ignore = "slow"]
fn every_type_gives_activations_of_the_size_intended() {
    let Some(real) = Real::new() else { return };
    for (name, is_old) in
        TYPES.split(' ').map(|name| (name, true)).chain(NEWER_TYPES.split(' ').map(|name| (name, false)))
    {
        real.0.run(&format!("model synth --synth layers=1,experts=2,type={name} --output m.gguf")).expect(0);
        if is_old {
            real.record_inputs(BUILDS[0], "-c 16 -b 16 --chunks 1");
        }
        // Each expert's last matrix gets the product of two others, so its input shows their size twice.
        let file = real.record_inputs(BUILDS[1], "-c 16 -b 16 --chunks 1");
        let squares = floats(&file, "blk.0.ffn_down_exps.weight.in_sum2");
        let size = (squares.iter().sum::<f32>() / (16 * squares.len()) as f32).sqrt();
        assert!((0.1..0.3).contains(&size), "{name}: {size}");
    }
}

#[test]
fn the_twin_of_a_mixture_writes_varied_words_to_the_end() {
    let Some(real) = Real::new() else { return };
    for flags in [
        "--synth moe,width=256,layers=3,experts=8,vocab=1000 --output m.gguf",
        "--like m.gguf --synth layers=2 --output t",
    ] {
        real.0.run(&format!("model synth {flags}")).expect(0);
    }
    fs::rename(real.0.repo().join("t"), real.0.repo().join("m.gguf")).unwrap();
    for (build, program) in BUILDS.into_iter().zip(["llama-cli", "llama-completion"]) {
        let text = real.run(build, program, "-p x -n 300 -s 1 -no-cnv").stdout;
        let words: std::collections::BTreeSet<&str> = text.split_whitespace().collect();
        assert!(text.trim().chars().all(|c| c == ' ' || c.is_ascii_alphabetic()), "{text}");
        assert!(text.len() > 1400 && words.len() > 50, "{text}");
    }
}
