//! Kernels, shaders and unity builds are compiled once, and never taken from the cache when they differ.

use std::fs;
use std::process::Command;

use crate::project::*;

/// Logs each compile, and hands it to `cc`. Like the real nvcc, its `-E` shows only the device's code.
const KERNEL_COMPILER: &str = r#"
case "$*" in
    --version) echo 'release 12.4'; exit ;;
    --list-gpu-arch) echo compute_75; echo compute_86; exit ;;
    *-E*) device=-D__CUDA_ARCH__ ;;
    *) echo "$*" >> "$COMPILES" ;;
esac
for word; do
    shift
    case $word in -arch=* | --generate-code=* | --offload-arch=* | -x | hip) ;; *) set -- "$@" "$word" ;; esac
done
exec cc $device -x c "$@""#;

const CUDA_MAKEFILE: &str = "NVCC = nvcc\n\
    main: k.o\n\t$(CC) cost.c k.o -o main\n\
    k.o:\n\techo '-I\"$(CURDIR)/include\"' > includes.rsp\n\
    \t$(NVCC) -arch=native --options-file includes.rsp -c '$(CURDIR)/k.cu' -o k.o\n";
const HIP_MAKEFILE: &str = "ROCM_PATH ?= /opt/rocm\nHIPCC ?= $(ROCM_PATH)/bin/hipcc\n\
    main: k.o\n\t$(CC) cost.c k.o -o main\n\
    k.o:\n\t$(HIPCC) $(addprefix --offload-arch=,$(AMDGPU_TARGETS)) -Iinclude -x hip -c -o k.o k.cu\n";
const PRINTS_COST: &str = "#include <stdio.h>\nextern int cost;\nint main(void) { printf(\"cost %d\\n\", cost); }\n";
const KERNEL: &str = "#include \"k.h\"\n#ifndef __CUDA_ARCH__\nint cost = COST;\n#endif\n";

fn lacks(programs: &[&str]) -> bool {
    let missing = programs.iter().find(|program| which::which(program).is_err());
    missing.inspect(|program| skip(&format!("{program} is not installed"))).is_some()
}

fn install(project: &Project, name: &str, script: &str) {
    let file = project.path("bin").join(name);
    fs::create_dir_all(project.path("bin")).unwrap();
    fs::write(&file, format!("#!/bin/sh\n{script}\n")).unwrap();
    Outcome::from(project.program("chmod").arg("+x").arg(file)).expect(0);
}

/// A sweep of `./main`, with the installed scripts on its PATH.
fn sweep(project: &Project, flags: &str) -> Command {
    let mut command = project.command(&format!(r"sweep --runs 1 --run-cmd ./main --regex 'cost=cost (\S+)' {flags}"));
    command.env("PATH", format!("{}:{}", project.path("bin").display(), std::env::var("PATH").unwrap()));
    command.env("COMPILES", project.path("compiles"));
    command
}

fn compiles(project: &Project) -> Vec<String> {
    fs::read_to_string(project.path("compiles")).unwrap().lines().map(String::from).collect()
}

/// Three commits: the second leaves the kernel alone, and the third edits what only the host compiles.
fn with_kernel(makefile: &str) -> Project {
    let mut project = Project::empty();
    let files =
        [("Makefile", makefile), ("cost.c", PRINTS_COST), ("k.cu", KERNEL), ("include/k.h", "#define COST 1\n")];
    project.commit("kernel", &files);
    project.commit("elsewhere", &[("llama.cpp", "// unused")]);
    project.commit("host code", &[("include/k.h", "#define COST 2\n")]);
    project
}

#[test]
fn a_cuda_kernel_is_compiled_again_only_when_it_changes_even_if_only_for_the_host() {
    if lacks(&["ccache"]) {
        return;
    }
    let project = with_kernel(CUDA_MAKEFILE);
    install(&project, "nvcc", KERNEL_COMPILER);
    let flags = "--build-option GGML_CUDA --build-option CMAKE_CUDA_ARCHITECTURES=75-real";
    Outcome::from(&mut sweep(&project, flags)).expect(0);
    assert_eq!(project.column("cost"), ["1", "1", "2"]);
    let compiles = compiles(&project);
    assert_eq!(compiles.len(), 2, "{compiles:?}");
    assert!(compiles[0].contains("arch=compute_75,code=sm_75") && !compiles[0].contains("native"), "{compiles:?}");
}

#[test]
fn a_cuda_build_is_for_the_card_that_is_present_and_another_card_gets_its_own() {
    let project = with_kernel(CUDA_MAKEFILE);
    install(&project, "nvcc", KERNEL_COMPILER);
    for card in ["7.5", "8.6"] {
        install(&project, "nvidia-smi", &format!("echo {card}"));
        Outcome::from(&mut sweep(&project, "--to @0 --build-option GGML_CUDA")).expect(0);
    }
    let compiles = compiles(&project);
    assert!(compiles.len() == 2 && compiles[0].contains("sm_75") && compiles[1].contains("sm_86"), "{compiles:?}");
}

#[test]
fn cmake_is_told_the_cards_architecture() {
    if lacks(&["cmake"]) {
        return;
    }
    let mut project = Project::empty();
    let list = "cmake_minimum_required(VERSION 3.14)\nproject(p C)\nadd_executable(main cost.c)\n\
        set_target_properties(main PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_SOURCE_DIR})\n\
        file(WRITE ${CMAKE_SOURCE_DIR}/told \"${CMAKE_CUDA_ARCHITECTURES}\")\n";
    project.commit("cmake", &[("CMakeLists.txt", list), ("cost.c", &format!("{PRINTS_COST}int cost = 1;\n"))]);
    install(&project, "nvcc", KERNEL_COMPILER);
    install(&project, "nvidia-smi", "echo 8.6; echo 7.5");
    Outcome::from(&mut sweep(&project, "--build-option GGML_CUDA")).expect(0);
    let told = files(&project.path("cache")).into_iter().find(|(path, _)| path.ends_with("told")).unwrap().1;
    assert_eq!(told, b"75-real;86-real");
}

#[test]
fn a_hip_kernel_is_compiled_once_for_the_card_that_is_present() {
    if lacks(&["ccache"]) {
        return;
    }
    let project = with_kernel(HIP_MAKEFILE);
    install(&project, "hipcc", KERNEL_COMPILER);
    install(&project, "amdgpu-arch", "echo gfx1100; echo gfx1100");
    // make cannot cope with the space in the project's own path.
    let rocm = tempfile::tempdir().unwrap();
    fs::create_dir(rocm.path().join("bin")).unwrap();
    fs::copy(project.path("bin/hipcc"), rocm.path().join("bin/hipcc")).unwrap();
    Outcome::from(sweep(&project, "--build-option GGML_HIP").env("ROCM_PATH", rocm.path())).expect(0);
    assert_eq!(project.column("cost"), ["1", "1", "2"]);
    let compiles = compiles(&project);
    assert!(compiles.len() == 2 && compiles[0].matches("--offload-arch=gfx1100").count() == 1, "{compiles:?}");
}

#[test]
fn a_shader_is_compiled_again_only_when_it_or_what_it_includes_changes() {
    if lacks(&["glslc"]) {
        return;
    }
    let mut project = Project::empty();
    let makefile = "main:\n\tglslc -fshader-stage=compute '$(CURDIR)/a.comp' -o '$(CURDIR)/a.spv' -MD -MF a.d\n\
        \tgrep -q size.glsl a.d\n\techo 'echo cost $$(cksum < a.spv)' > main; chmod +x main\n";
    let shader = "#version 450\n#include \"size.glsl\"\nlayout(local_size_x = SIZE) in;\nvoid main() {}\n";
    project.commit("shader", &[("Makefile", makefile), ("a.comp", shader), ("size.glsl", "#define SIZE 32\n")]);
    project.commit("elsewhere", &[("llama.cpp", "// unused")]);
    project.commit("wider", &[("size.glsl", "#define SIZE 64\n")]);
    let real = which::which("glslc").unwrap();
    let logs = r#"case "$*" in --version) ;; *) echo "$*" >> "$COMPILES" ;; esac"#;
    install(&project, "glslc", &format!("{logs}\nexec '{}' \"$@\"", real.display()));
    Outcome::from(&mut sweep(&project, "--build-option GGML_VULKAN")).expect(0);
    assert_eq!(compiles(&project).len(), 2);
    let cached = project.column("cost");
    assert!(cached[0] == cached[1] && cached[1] != cached[2], "{cached:?}");
    fs::remove_dir_all(project.out()).unwrap();
    Outcome::from(&mut sweep(&project, "--build-option GGML_VULKAN --no-cache")).expect(0);
    assert_eq!((compiles(&project).len(), project.column("cost")), (5, cached));
}

#[test]
fn a_unity_build_gives_the_same_program_in_any_folder_and_is_compiled_once() {
    if lacks(&["cmake", "ccache"]) {
        return;
    }
    let mut project = Project::llama(&[""]);
    let list = "cmake_minimum_required(VERSION 3.16)\nproject(p C)\nadd_executable(main main.c where.c)\n\
        set_target_properties(main PROPERTIES UNITY_BUILD ON)\n";
    project.commit("unity", &[("CMakeLists.txt", list), ("where.c", "const char *where = __FILE__;\n")]);
    project.commit("elsewhere", &[("llama.cpp", "// unused")]);
    project.run("sweep --synth tiny --runs 1 --from @1 --build-system cmake").expect(0);
    assert_eq!(project.column("status"), ["ok", "ok"]);
    assert!(project.column("note").concat().contains("same code as"), "{:?}", project.column("note"));
    let cache = project.run("cache --json").expect(0).json();
    assert_eq!((&cache["objects"]["hits"], &cache["objects"]["misses"]), (&1.into(), &1.into()));
}

#[test]
fn a_response_file_with_absolute_paths_does_not_defeat_the_cache() {
    if lacks(&["ccache"]) {
        return;
    }
    let makefile = "main:\n\techo '-I\"$(CURDIR)/include\" \"$(CURDIR)/k.c\"' > flags\n\
        \tcp k.cu k.c; $(CC) @flags -c -o k.o\n\techo k.o > objects; $(CC) cost.c @objects -o main\n";
    let project = with_kernel(makefile);
    Outcome::from(&mut sweep(&project, "")).expect(0);
    assert_eq!(project.column("cost"), ["1", "1", "2"]);
    let cache = project.run("cache --json").expect(0).json();
    assert_eq!((&cache["objects"]["hits"], &cache["objects"]["misses"]), (&1.into(), &2.into()));
}
