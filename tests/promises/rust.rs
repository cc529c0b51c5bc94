//! The public items of the `davit` crate, read from its reference. Stable rustdoc writes only
//! HTML, but that shows what is re-exported, and which types are `Send` and `Sync`.

use std::fs;
use std::path::Path;
use std::process::Command;

use davit_testkit::{repository, run};

use super::Lines;

pub fn items() -> Lines {
    let target = Path::new(env!("CARGO_TARGET_TMPDIR")).join("reference");
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["doc", "--locked", "--no-deps", "-p", "davit", "--target-dir"]).arg(&target);
    cargo.args(["--target", "x86_64-unknown-linux-gnu"]).env("RUSTDOCFLAGS", "-Dwarnings");
    run(cargo.current_dir(repository(""))).ok();
    let folder = target.join("x86_64-unknown-linux-gnu/doc/davit");
    let page = |name: &str| fs::read_to_string(folder.join(name)).unwrap();

    let index = page("index.html");
    let mut lines: Lines =
        between(&index, "<dt id=\"reexport.", "</dt>").map(|it| plain(&format!("<{it}"))).collect();
    for name in between(&page("all.html"), "<li><a href=\"", "\"").filter(|it| !it.starts_with('#'))
    {
        let page = page(name);
        let module = name.rfind('/').map_or("", |end| &name[..=end]).replace('/', "::");
        let found = declaration(&page).into_iter().chain(implementations(&page));
        lines.extend(found.map(|line| format!("{module}{line}")));
    }
    lines
}

/// One line, unless members may be added: then a line for each.
fn declaration(page: &str) -> Vec<String> {
    let html = between(page, "<pre class=\"rust item-decl\">", "</pre>").next().unwrap();
    let toggle = between(html, "<summary", "</summary>").next().unwrap_or(">");
    let text = plain(&html.replace(&format!("<summary{toggle}"), ""));
    match text.split_once(" { ").filter(|_| text.contains("#[non_exhaustive]")) {
        Some((head, members)) => {
            let members = members.trim_end_matches(" }").split(", ");
            members.map(|member| format!("{head} {{ {member}, .. }}")).collect()
        }
        None => vec![text],
    }
}

/// Each trait that is implemented, and each inherent item after the header of its block.
fn implementations(page: &str) -> Vec<String> {
    let headers = |section: &str| -> Vec<String> {
        let (_, rest) = page.split_once(&format!("<h2 id=\"{section}\"")).unwrap_or_default();
        let section = rest.split(" class=\"section-header\">").nth(1).unwrap_or_default();
        let headers = between(section, "class=\"code-header\">", "</h");
        headers.map(plain).collect()
    };
    let (mut lines, mut block) = (Vec::new(), String::new());
    for header in headers("implementations") {
        if header.starts_with("impl") {
            block = header;
        } else {
            lines.push(format!("{block} {{ {header} }}"));
        }
    }
    // No user can name the last, which is private to a backend.
    const UNUSABLE: [&str; 3] = [" Drop for ", " StructuralPartialEq for ", " From<Failure> for "];
    let is_stable =
        |it: &String| it.starts_with("impl") && !UNUSABLE.iter().any(|trait_| it.contains(trait_));
    lines.extend(headers("trait-implementations").into_iter().filter(is_stable));
    let is_promised = |it: &String| it.contains(" Send for ") || it.contains(" Sync for ");
    lines.extend(headers("synthetic-implementations").into_iter().filter(is_promised));
    lines
}

fn between<'a>(text: &'a str, start: &'a str, end: &'a str) -> impl Iterator<Item = &'a str> {
    text.split(start).skip(1).map(move |rest| rest.split_once(end).unwrap().0)
}

/// The text of some HTML, on one line however rustdoc wrapped it.
fn plain(html: &str) -> String {
    let html = html.replace("<div", " <div").replace("</div>", " ");
    let text: String =
        html.split('<').map(|it| it.split_once('>').map_or(it, |(_, text)| text)).collect();
    let text = text.split_whitespace().collect::<Vec<_>>().join(" ");
    let spellings = [
        ("(/* private fields */);", " { /* private fields */ }"),
        ("( ", "("),
        (", )", ")"),
        (", }", " }"),
        ("&lt;", "<"),
        ("&gt;", ">"),
        ("&quot;", "\""),
        ("&amp;", "&"),
    ];
    spellings
        .iter()
        .fold(text, |text, (from, to)| text.replace(from, to))
        .trim_end_matches(',')
        .into()
}
