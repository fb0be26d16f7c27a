//! Runs the `paysort` commands of the README, in order and as they are written.

pub mod common;

use common::{Running, Sandbox, testdata};

#[test]
fn the_commands_of_the_readme_work() {
    let sandbox = Sandbox::new();
    std::os::unix::fs::symlink(testdata(""), sandbox.path("testdata")).unwrap();
    let (blocks, mut commands) = (include_str!("../README.md").split("```sh\n").skip(1), 0);
    for line in blocks.flat_map(|block| block.lines().take_while(|line| *line != "```")) {
        let Some(rest) = line.strip_prefix("paysort ").or(line.strip_prefix("cargo run --release -- "))
        else {
            continue;
        };
        let mut words = shlex::split(rest).unwrap();
        if let Some(word) = words.iter_mut().find(|word| *word == "JOB") {
            let jobs = sandbox.run("jobs list --json").exits(0).json();
            *word = jobs["jobs"]
                .as_array()
                .unwrap()
                .iter()
                .find(|job| job["format"] == "pain.001.001.09")
                .unwrap()["job"]
                .as_str()
                .unwrap()
                .into();
        }
        Running::start(sandbox.command().args(words)).wait().exits(0);
        commands += 1;
    }
    assert!(commands >= 6, "{commands}");
    assert_eq!(sandbox.payments("out.xml").len(), 10);
}
