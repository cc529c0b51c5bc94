//! What C programs see: the libraries' symbols and the headers' declarations.

use std::process::Command;

use davit_testkit::{llvm, run};
use serde_json::Value;

use super::Lines;
use crate::common::libdir;

/// Each library's names, and its exports with their version nodes.
pub fn symbols() -> Lines {
    let mut lines = Lines::new();
    for entry in libdir().read_dir().unwrap() {
        let path = entry.unwrap().path();
        let file = path.file_name().unwrap().to_str().unwrap();
        if !file.starts_with("lib") || file.contains("davit") {
            continue;
        }
        let dynamic = run(Command::new("objdump").arg("-p").arg(&path)).ok().stdout;
        let soname =
            dynamic.split_whitespace().skip_while(|&word| word != "SONAME").nth(1).unwrap();
        if soname != file {
            // Which release it stands for may move on.
            lines.insert(file.into());
            continue;
        }
        let listed = run(Command::new("nm").args(["-D", "--defined-only"]).arg(&path)).ok().stdout;
        lines.extend(
            listed.lines().map(|line| format!("{soname} {}", line.split_once(' ').unwrap().1)),
        );
    }
    lines
}

/// As clang reads them for the CPU. A struct's line has all its fields, and so fixes its layout.
pub fn declarations() -> Lines {
    let mut clang = Command::new(llvm("bin/clang"));
    clang.args(["-xc", "-std=gnu23", "/dev/null", "-fsyntax-only", "-Xclang", "-ast-dump=json"]);
    let mut lines = Lines::new();
    for folder in ["davit", "offload"] {
        for entry in libdir().join("include").join(folder).read_dir().unwrap() {
            let path = entry.unwrap().path();
            if path.is_file() {
                lines
                    .insert(format!("#include <{folder}/{}>", path.file_name().unwrap().display()));
                clang.arg("-include").arg(path);
            }
        }
    }
    let tree: Value = serde_json::from_str(&run(&mut clang).ok().stdout).unwrap();
    for node in children(&tree) {
        let name = text(&node["name"]);
        match text(&node["kind"]) {
            "EnumDecl" => lines.extend(enumerators(node)),
            _ if !is_public(name) => {}
            "FunctionDecl" => _ = lines.insert(format!("function {}", typed(node))),
            "TypedefDecl" => _ = lines.insert(format!("typedef {}", typed(node))),
            "RecordDecl" if node["completeDefinition"] == true => {
                let fields: Vec<_> = children(node).map(typed).collect();
                lines.insert(format!(
                    "{} {name} {{ {} }}",
                    text(&node["tagUsed"]),
                    fields.join("; ")
                ));
            }
            _ => {}
        }
    }
    lines
}

fn is_public(name: &str) -> bool {
    const MACHINERY: &[&str] = &[
        "davit_cpu_",
        "davit_port_",
        "davit_print_words",
        "davit_rpc_await",
        "davit_rpc_call_with_string",
        "davit_rpc_claim",
        "davit_rpc_end_process",
        "davit_rpc_hand_over",
        "davit_rpc_leads",
        "davit_rpc_send_string",
        "davit_word",
    ];
    let starts = |prefix: &&str| name.to_lowercase().starts_with(prefix);
    ["ol", "davit_"].iter().any(starts) && !MACHINERY.iter().any(starts)
}

fn enumerators(node: &Value) -> Vec<String> {
    let (mut lines, mut value) = (Vec::new(), -1_i64);
    for constant in children(node) {
        let given = std::iter::successors(children(constant).next(), |it| children(it).next())
            .find(|expression| expression["kind"] == "ConstantExpr");
        value = given.map_or(value + 1, |it| text(&it["value"]).parse().unwrap());
        let name = text(&constant["name"]);
        // Those that count the others grow with them.
        if is_public(name) && !name.ends_with("_LAST") {
            lines.push(format!("constant {name} = {value}"));
        }
    }
    lines
}

fn typed(node: &Value) -> String {
    format!("{}: {}", text(&node["name"]), text(&node["type"]["qualType"]))
}

fn children(node: &Value) -> impl Iterator<Item = &Value> {
    let all = node["inner"].as_array().into_iter().flatten();
    all.filter(|child| !text(&child["kind"]).ends_with("Comment"))
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}
