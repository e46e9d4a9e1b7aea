//! The folder in which a page's examples run, and the stand-ins around it.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;
use std::process::Command;

use super::markdown::{Example, examples, pattern};
use crate::github::{Github, response, serve};
use crate::project::*;
use crate::questions::answer_in;

/// From this build on, the stand-ins are slower.
pub const FIRST_SLOW: u64 = 4350;

/// It has three builds, of which the last has a larger context by default. A context takes memory.
const MICROMAMBA: &str = r#"#!/bin/sh
if [ $1 = search ]; then
  build() { printf '{"version": "%s", "build": "cpu_mkl_h0_0"}' $1; }
  echo "{\"llama.cpp\": [$(build 7126), $(build 7327), $(build 7423)]}"; exit
fi
while [ $1 != --prefix ]; do shift; done
case $3 in *7423*) context=8192;; *) context=4096;; esac
mkdir -p "$2/bin"
cat > "$2/bin/llama-completion" <<END
#!/bin/sh
context=$context # $3
[ "\$1" = --help ] && echo "-c, --ctx-size N   size of the context (default: \$context)" && exit
while [ \$# -gt 0 ]; do [ "\$1" = -c ] && context=\$2; shift; done
dd if=/dev/zero of=/dev/null bs=\$((context * 6))k count=1 2>/dev/null
echo 'eval time = 70.00 ms / 7 runs (10.00 ms per token)'
END
chmod +x "$2/bin/llama-completion"
"#;

/// Stands in for `ssh` and `adb`. Their last argument is the command for the target, which is this machine.
const TRANSPORT: &str = "#!/bin/sh\nfor last; do :; done\nexec sh -c \"$last\"\n";

/// llama.cpp's programs, and those of a user's own project.
const MAKEFILE: &str = "\
all: bench train serve
llama-cli: program.in\n\tcp $< $@ && chmod +x $@
llama-bench: program.in\n\tcp $< $@ && chmod +x $@
bench train: program.in\n\tcp $< $@ && chmod +x $@
llama-server: serve\n\tcp $< $@
serve: server.c ggml.h\n\t$(CC) -I. -pthread $< -o $@
";

/// A program of `build`, which prints planted figures in the form that goes with its name.
pub fn program(build: u64) -> String {
    let (ms, rate) = if build < FIRST_SLOW { (10, 100) } else { (20, 50) };
    format!(
        r#"#!/bin/sh
case $0 in
*llama-bench) echo '[{{"build_number": {build}, "n_prompt": 2048, "n_gen": 0, "avg_ts": {rate}}}]';;
*bench) echo took {ms} ms;;
*train) echo 'iteration (ms): {ms}'; mkdir -p out
  for rate in 1 {rate}; do echo '{{"train": {{"samples_per_second": '$rate'}}}}'; done > out/results.json;;
*) printf '%s time = {ms}0.00 ms / 10 runs ({ms}.00 ms per token)\n' sample eval;;
esac
"#
    )
}

pub fn write_program(path: &Path, script: &str) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, script).unwrap();
    fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap();
}

/// A user's folder with a model in it, and stand-ins for all that lies outside.
pub struct Home {
    pub project: Project,
    github: Github,
    hub: String,
    /// What a bisect must print.
    culprit: String,
}

impl Home {
    fn around(project: Project, culprit: String) -> Self {
        project.run("model synth --synth tiny,layers=8 --output my.gguf").expect(0);
        for (name, script) in [("micromamba", MICROMAMBA), ("ssh", TRANSPORT), ("adb", TRANSPORT)] {
            write_program(&project.path("bin").join(name), script);
        }
        symlink(env!("CARGO_BIN_EXE_llamatrack"), project.path("bin/llamatrack")).unwrap();

        let assets = |build: u64| {
            let architecture = if cfg!(target_arch = "aarch64") { "arm64" } else { "x64" };
            let files = ["llama-bench", "llama-cli"].map(|name| (format!("build/bin/{name}"), program(build)));
            vec![(format!("llama-b{build}-bin-ubuntu-{architecture}.zip"), files.to_vec())]
        };
        let tags = (4300..=4365).step_by(5).map(|build| (build, format!("{build:a<40}")));
        let model = fs::read(project.repo().join("my.gguf")).unwrap();
        let listing = format!(r#"{{"siblings": [{{"rfilename": "m-Q4_K_M.gguf", "size": {}}}]}}"#, model.len());
        let hub = serve(move |request| {
            response("200 OK", "", if request.path.starts_with("/api/") { listing.as_bytes() } else { &model })
        });
        Self { project, github: Github::start(tags.collect(), Box::new(assets)), hub, culprit }
    }

    /// A folder that is no repository, so builds are downloaded.
    pub fn without_clone() -> Self {
        let project = Project::empty();
        fs::remove_dir_all(project.repo().join(".git")).unwrap();
        Self::around(project, format!("compare/b{}...b{FIRST_SLOW}", FIRST_SLOW - 5))
    }

    /// A clone with a tag for each of `builds`.
    pub fn in_clone(builds: &[u64]) -> Self {
        let mut project = Project::empty();
        let server = include_str!("../../../fixtures/fake-llama/server.c");
        project.write(&[("Makefile", MAKEFILE), ("server.c", server), ("ggml/include/gguf.h", "")]);
        project.write(&[(".git/info/exclude", "*.gguf\n")]);
        for &build in builds {
            let delays = format!("#define TOKEN_MS 0\n#define TTFT_MS {}\n", if build < FIRST_SLOW { 20 } else { 100 });
            project.commit("change", &[("program.in", &program(build)), ("ggml.h", &delays)]);
            project.git(&["tag", &format!("b{build}")]);
        }
        let culprit = format!("found: {:.9}", project.git(&["rev-parse", &format!("b{FIRST_SLOW}")]));
        Self::around(project, culprit)
    }

    pub fn in_usual_clone() -> Self {
        Self::in_clone(&[4300, 4345, FIRST_SLOW, 4365])
    }

    fn command(&self, program: &str) -> Command {
        let path = format!("{}:{}", self.project.path("bin").display(), std::env::var("PATH").unwrap());
        let mut command = self.project.program(program);
        command.env("PATH", path).env("HOME", self.project.path("home"));
        command.env("GITHUB_API_URL", &self.github.api).env("HF_ENDPOINT", &self.hub);
        for name in ["GITHUB_TOKEN", "HF_TOKEN", "MODEL_ENDPOINT", "LLAMATRACK_SSH", "XDG_CACHE_HOME"] {
            command.env_remove(name);
        }
        command
    }

    pub fn shell(&self, line: &str) -> Outcome {
        Outcome::from(self.command("sh").args(["-c", line]))
    }

    fn run(&self, Example { line, shown }: &Example) {
        let Outcome { code, stdout, stderr } = if line == "llamatrack bisect" {
            answer_in(self.command("script"), "", &["b4365", "b4300", "llama-bench -m my.gguf -p 2048", "cpu"])
        } else {
            self.shell(line)
        };
        let said = format!("`{line}` exited with {code}:\n{stdout}\n{stderr}");
        assert!(code == 0 || (code == 3 && line.starts_with("llamatrack compare")), "{said}");
        if !shown.is_empty() {
            assert!(pattern(shown).is_match(&stdout), "{said}");
        } else if line.starts_with("llamatrack bisect") && !line.contains("--dry-run") {
            assert!(stdout.contains(&self.culprit), "{said}");
        }
    }

    pub fn follow(&self, page: &str) {
        let examples = examples(page);
        examples.iter().for_each(|example| self.run(example));
        if examples.iter().any(|example| example.line.starts_with("llamatrack sweep")) {
            self.expect_only_good_rows();
        }
    }

    /// A sweep exits with 0 although runs fail.
    fn expect_only_good_rows(&self) {
        for (path, bytes) in files(&self.project.repo()).iter().filter(|(path, _)| path.ends_with("results.csv")) {
            for row in csv::Reader::from_reader(&bytes[..]).deserialize::<Row>().map(Result::unwrap) {
                assert_eq!(row["status"], "ok", "{}: {row:?}", path.display());
            }
        }
    }
}
