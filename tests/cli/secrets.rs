//! No secret reaches a file or a report, and each still tells its setup from another. All keys here are made up.

use std::fs;

use crate::project::{Outcome, Project, files, fixture};

const COST: &str = r"--regex 'cost=cost (\S+)'";
const FORMATS: [&str; 5] = ["markdown", "html", "bencher", "github-benchmark", "xlsx"];

/// Every key has `FAKE` in it.
#[track_caller]
fn assert_clean(name: &str, text: &str) {
    assert_eq!(text.lines().find(|line| line.contains("FAKE")), None, "in {name}");
}

#[track_caller]
fn assert_clean_output(outcome: &Outcome) {
    assert_clean("the output", &format!("{}{}", outcome.stdout, outcome.stderr));
}

/// Draws every report, and looks at what is printed and at every file outside the folders in `skipped`.
fn assert_all_clean(project: &Project, skipped: &[&str]) {
    let reports = FORMATS.map(|format| format!("report --format {format}"));
    for line in reports.iter().map(String::as_str).chain(["report --json", "status", "status --json"]) {
        assert_clean_output(&project.run(line).expect(0));
    }
    for (path, bytes) in files(&project.out()) {
        if !skipped.iter().any(|folder| path.starts_with(project.out().join(folder))) {
            assert_clean(&path.display().to_string(), &String::from_utf8_lossy(&bytes));
        }
    }
}

#[test]
fn no_key_reaches_the_results_folder_from_the_shell_the_flags_or_the_config_file() {
    let mut project = Project::empty();
    project.commit("traced", &[("run.sh", r#"set -x; true "$HF_TOKEN" "$DB_PASSWD" "$S3_KEY" "$2"; echo cost 1"#)]);
    project.commit("failed", &[("run.sh", r#"printf '401 for %0180d%s' 0 "$HF_TOKEN" >&2; exit 1"#)]);
    project.write(&[("llamatrack.toml", "env.S3_KEY = \"FAKE it's+base/64==\"\n")]);
    let line = format!(r#"sweep --run-cmd 'sh run.sh --api-key "sk-FAKEflag"' --env DB_PASSWD=FAKEpasswd {COST}"#);
    let swept =
        Outcome::from(project.command(&line).env("HF_TOKEN", "hf_FAKE_and_long_enough_to_be_cut_off")).expect(0);
    assert_clean_output(&swept);
    assert_eq!(project.column("status"), ["ok", "run-failed"]);
    assert!(project.logs().contains("+ true [secret#"), "{}", project.logs());
    assert_all_clean(&project, &[]);
}

#[test]
fn a_sweep_with_a_key_resumes_and_another_key_is_another_setup() {
    let project = Project::shell(&[1.0]);
    let sweep = |key: &str| {
        project.run(&format!("sweep --runs 1 --run-cmd 'sh run.sh' {COST} -- --api-key {key}")).expect(0);
        project.column("setup")
    };
    let first = sweep("1234");
    assert_eq!(sweep("1234"), first);
    let both = sweep("1235");
    assert!(both.len() == 2 && both[0] != both[1], "{both:?}");
    assert!(!project.logs().contains("--api-key 123"), "{}", project.logs());
}

#[test]
fn keys_on_an_axis_of_a_matrix_stay_two_cells() {
    let project = Project::shell(&[1.0]);
    let config = "run-cmd = 'sh run.sh --api-key {k}'\nmatrix.k = ['sk-FAKE-one', 'sk-FAKE-two']\n";
    project.write(&[("llamatrack.toml", config)]);
    (0..2).for_each(|_| assert_clean_output(&project.run(&format!("sweep --runs 1 {COST}")).expect(0)));
    let cells = project.column("workload");
    assert!(cells.len() == 2 && cells[0] != cells[1], "{cells:?}");
    assert_all_clean(&project, &[]);
}

#[test]
fn a_password_that_is_a_figure_a_hash_or_a_word_of_ours_garbles_nothing() {
    let project = Project::shell(&[123456.0]);
    let passwords = [("A_PASSWORD", "123456"), ("B_PASSWORD", "commit"), ("BUILD_KEY", &project.commits[0])];
    let mut sweep = project.command(&format!("sweep --json --run-cmd 'sh run.sh' {COST}"));
    assert_eq!(Outcome::from(sweep.envs(passwords)).expect(0).json()["rows"][0]["commit"], project.commits[0]);
    assert!(project.logs().contains("cost 123456"));
    assert_eq!((project.column("cost"), project.column("commit")), (vec!["123456".into()], project.commits.clone()));
    assert_eq!(project.run("status").expect(0).stderr, "");
}

#[test]
fn older_folders_show_no_keys_and_lose_them_but_no_run_once_they_are_written_to() {
    for (folder, plain, with_key) in [
        ("results-v1", r#""arguments":""#, r#""arguments":"--api-key 'sk-FAKEold' "#),
        ("results-v2", r#""command":"sh run.sh"#, r#""command":"sh run.sh --api-key 'sk-FAKEold'"#),
    ] {
        let project = Project::empty();
        fs::create_dir_all(project.out().join("journal")).unwrap();
        let mut planted = 0;
        for (path, bytes) in files(&fixture(folder).join("journal")) {
            let text = String::from_utf8(bytes).unwrap();
            planted += text.matches(plain).count();
            let text = text.replace(plain, with_key).replace(r#""note":""#, r#""note":"401 for sk-FAKEold "#);
            fs::write(project.out().join("journal").join(path.file_name().unwrap()), text).unwrap();
        }
        assert!(planted > 0, "{folder}");
        assert_all_clean(&project, &["journal"]);
        assert!(fs::read_to_string(project.out().join("report.html")).unwrap().contains("[secret]"));

        let runs = |out: &str| project.run(&format!("report --format pivot --out {out}")).expect(0).stdout;
        let before = runs("llamatrack-results");
        assert!(before.contains("peak_rss_kb"));
        project.write(&[("llamatrack-results/logs/old.log", "401 for sk-FAKEold\n"), ("../empty/journal/none", "")]);
        (0..2).for_each(|_| _ = project.run("merge llamatrack-results --out ../merged").expect(0));
        assert_eq!(files(&project.path("merged/logs")).len(), 1);
        files(&project.path("merged")).values().for_each(|bytes| assert_clean(folder, &String::from_utf8_lossy(bytes)));
        project.write(&[("llamatrack-results/.activity.json", r#"{"command":"sweep --api-key sk-FAKEold"}"#)]);
        let older_command = fs::File::create(project.out().join(".activity.lock")).unwrap();
        older_command.lock_shared().unwrap();
        project.run("merge ../empty --out llamatrack-results").expect(0);
        assert!(project.logs().contains("FAKE"), "a folder was rewritten under an older command");
        drop(older_command);
        project.run("merge ../empty --out llamatrack-results").expect(0);
        assert_all_clean(&project, &[]);
        assert_eq!([runs("llamatrack-results"), runs("../merged")], [before.clone(), before]);
    }
}

#[test]
fn keys_as_people_type_them_reach_no_file() {
    let project = Project::shell(&[1.0]);
    let typed = [
        "SSHPASS=FAKEkey01 MYSQL_PWD=FAKEkey02 BUILD_CACHE_TOKEN=FAKEkey03 DB_PASSWORD='#FAKEkey04' true",
        "true --api-key '$FAKEkey05' --user=me:FAKEkey06 'https://me:a/FAKEkey07@host.invalid/?a=1&sig=FAKEkey08'",
        r#"true -H "Authorization: Api-Key FAKEkey09" -H 'Cookie: a=1; session=FAKEkey10'; echo FAKEkey10"#,
        "SLACK_WEBHOOK_URL=https://host.invalid/services/T0/FAKEkey12; echo $SLACK_WEBHOOK_URL",
        "MY_TOKEN=${MY_TOKEN:-FAKEkey11}; echo $MY_TOKEN hf_FAKEFAKEFAKEFAKEFAKEFAKE; sh run.sh",
    ]
    .join("; ");
    let command = shlex::try_quote(&typed).unwrap();
    assert_clean_output(&project.run(&format!("sweep --runs 1 --run-cmd {command} {COST}")).expect(0));
    assert_eq!(project.column("cost"), ["1"]);
    assert_all_clean(&project, &[]);
}
