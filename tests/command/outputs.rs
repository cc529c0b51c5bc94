//! What the output options of every command may replace, and when.

use std::fs;
use std::os::unix::fs::MetadataExt;

use davit_testkit::{Finished, run};

use crate::common::tools::Folder;

const OPTIONS: [&str; 5] = [
    "check --allow-unchecked --json",
    "check --allow-unchecked --sarif",
    "profile --json",
    "profile --trace",
    "profile --html",
];

impl Folder {
    /// Runs a script in which `$0` is davit.
    fn shell(&self, script: &str) -> Finished {
        run(self.davit("run bash -ec").args([script, env!("CARGO_BIN_EXE_davit")]))
    }
}

#[test]
fn programs_and_inputs_are_refused_by_any_name() {
    let folder = Folder::new();
    let files = "cp /bin/true app; cp app lib.so; chmod -x lib.so; echo : >script; chmod +x script
                 echo data >input; ln -s input soft; ln input hard; ln -s app alias; ln -s . here
                 ln -s result dangling; cksum app lib.so script input >sums";
    folder.shell(files).ok();
    let named = "the command line names it";
    let slips = [
        ("./app input", "it is an executable"),
        ("alias true", "it is an executable"),
        ("lib.so true", "it is an executable"),
        ("script true", "it is an executable"),
        ("input ./app input", named),
        ("soft ./app hard", named),
        ("here/input ./app --from=$PWD/input", named),
        ("input ./app -iinput", named),
        ("input sh -c './app <input'", named),
        ("dangling ./app -o here/result", named),
        ("input ./app <soft", "the program's input"),
        ("here ./app", "it is a folder"),
    ];
    for option in OPTIONS {
        for (words, reason) in slips {
            let finished = folder.shell(&format!(r#""$0" {option} {words}"#));
            finished.exited_with(1).complained(&["cannot write", reason]);
        }
        let built =
            folder.shell(&format!(r#"rm -f made; "$0" {option} made sh -c 'cp app mad""e'"#));
        built.exited_with(1).complained(&["it is an executable"]);
    }
    for pair in ["check --json both --sarif", "profile --json both --html"] {
        let finished = folder.shell(&format!(r#""$0" {pair} here/both true"#));
        finished.exited_with(1).complained(&["another option writes it"]);
    }
    folder.shell("cksum app lib.so script input | cmp - sums; cmp app made").ok();
}

#[test]
fn an_older_report_stays_until_the_new_one_is_whole() {
    for option in OPTIONS {
        let folder = Folder::new();
        folder.shell("echo old >report; chmod 640 report; ln -s report link").ok();
        let attempt = |before: &str, program: &str| {
            folder.shell(&format!(r#"{before}; exec "$0" {option} link {program}"#))
        };
        attempt(":", "./mistyped").exited_with(127);
        attempt("trap '' XFSZ; ulimit -f 0", "true").exited_with(1).complained(&["too large"]);
        assert_eq!(attempt(":", "sh -c 'cat rep*'").ok().stdout, "old\n");

        let (report, link) = (folder.path("report"), folder.path("link"));
        assert!(fs::read(&report).unwrap().len() > 10 && link.is_symlink());
        assert_eq!(report.metadata().unwrap().mode() & 0o777, 0o640);
        assert_eq!(folder.path("").read_dir().unwrap().count(), 2);
        // As on a file system that marks every file so.
        attempt("chmod +x report", "true").ok();
    }
}

#[test]
fn streams_are_written_through() {
    let folder = Folder::new();
    let script = r#""$0" check --allow-unchecked --json /dev/stdout --sarif /dev/null echo first >log
                    exec 3>third; "$0" check --allow-unchecked --json /dev/fd/3 true; test third -ef /dev/fd/3
                    "$0" check --allow-unchecked --json >(cat >piped) true; wait $!"#;
    folder.shell(script).ok();
    assert!(fs::read_to_string(folder.path("log")).unwrap().starts_with("first\n{"));
    assert!(folder.json("third").is_object() && folder.json("piped").is_object());
}
