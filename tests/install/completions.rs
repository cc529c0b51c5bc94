//! The completion scripts, in the shells that they are for.

use davit_testkit::{run, scratch};

use super::shell;

fn words(script: &str) -> Vec<String> {
    let folder = scratch();
    let finished = run(&mut shell(script, &folder)).ok();
    assert_eq!(finished.stderr, "");
    finished.stdout.lines().map(|line| line.split('\t').next().unwrap().into()).collect()
}

/// What bash offers at the end of the line.
fn in_bash(line: &str) -> Vec<String> {
    words(&format!(
        r#"set +e; source <("$0" completions BASH)
           COMP_WORDS=({line}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))
           function=$(complete -p davit | sed 's/.* -F \([^ ]*\).*/\1/')
           $function davit "${{COMP_WORDS[-1]}}" "${{COMP_WORDS[-2]}}"
           for word in "${{COMPREPLY[@]}}"; do echo "$word"; done"#
    ))
}

#[test]
fn bash_completes_commands_flags_and_values_but_nothing_hidden() {
    assert_eq!(in_bash("davit c"), ["cc", "c++", "check", "completions"]);
    assert_eq!(in_bash("davit help che"), ["check"]);
    assert_eq!(in_bash("davit install --p"), ["--prefix"]);
    assert_eq!(in_bash("davit flags f"), ["fortran"]);
    // With no offer, bash completes the name of a file.
    assert_eq!(in_bash("davit run ./a"), [""; 0]);
}

#[test]
fn fish_completes_and_zsh_accepts_its_script() {
    let fish = r#""$0" completions fish >script; HOME=$PWD fish -Nc 'source script; complete -C "davit ch"'"#;
    assert_eq!(words(fish), ["check"]);
    let zsh = r#""$0" completions zsh >_davit; ! grep check-worker _davit || exit 1; zsh -n _davit
                 zsh -fc 'fpath+=$PWD; autoload compinit; compinit -u -D; echo $_comps[davit]'"#;
    assert_eq!(words(zsh), ["_davit"]);
}
