//! The public items of the `davit` crate, as the `public-api` crate reads them from rustdoc's JSON.
//!
//! Two things are added to its list. rustdoc leaves out the members of a type that is re-exported
//! from another crate, so those come from that crate's JSON. And a type that users can match or
//! construct exhaustively gets a line with all its members, so that adding one shows as a break.

use std::collections::{BTreeMap, HashMap};
use std::fs;
use std::path::Path;
use std::process::Command;

use davit_testkit::{repository, run};
use public_api::PublicItem;
use public_api::tokens::Token;
use serde_json::Value;

use super::Lines;

pub fn items() -> Lines {
    let davit = Crate::document("davit");
    let mut lines = Lines::new();
    // The paths at which they are defined, by the name of their crate.
    let mut reexported = BTreeMap::<&str, Vec<&Value>>::new();
    let mut modules = vec![("davit".to_owned(), &davit.json["root"])];
    while let Some((module, id)) = modules.pop() {
        for id in list(&davit.item(id)["inner"]["module"]["items"]) {
            let import = &davit.item(id)["inner"]["use"];
            let (id, name) = match import {
                Value::Null => (id, &davit.item(id)["name"]),
                _ => (&import["id"], &import["name"]),
            };
            let path = format!("{module}::{}", text(name));
            lines.insert(format!("use {path}"));
            let definition = &davit.json["paths"][id.to_string()]["path"];
            match text(&definition[0]) {
                "davit" => modules.push((path, id)),
                ours if ours.starts_with("davit_") => {
                    reexported.entry(ours).or_default().push(definition)
                }
                foreign => _ = lines.insert(format!("use {path} from {foreign}")),
            }
        }
    }
    lines.extend(davit.lines(|_| true));
    for (name, definitions) in reexported {
        lines.extend(Crate::document(name).lines(|path| definitions.contains(&path)));
    }
    lines
}

struct Crate {
    json: Value,
    items: HashMap<u32, PublicItem>,
}

impl Crate {
    fn document(name: &str) -> Self {
        // A folder of its own, since the settings below would have cargo rebuild the usual one.
        let target = Path::new(env!("CARGO_TARGET_TMPDIR")).join("reference");
        let mut cargo = Command::new(env!("CARGO"));
        cargo.args(["rustdoc", "--locked", "--lib", "-p", &name.replace('_', "-")]);
        cargo.args(["--target", "x86_64-unknown-linux-gnu", "--target-dir"]).arg(&target);
        // Stable rustdoc can write JSON, but does not offer to.
        cargo.args(["-Zunstable-options", "--output-format=json"]).env("RUSTC_BOOTSTRAP", "1");
        cargo.args((name == "davit").then_some(["--", "-Dwarnings"]).into_iter().flatten());
        run(cargo.current_dir(repository(""))).ok();
        let path = target.join(format!("x86_64-unknown-linux-gnu/doc/{name}.json"));
        let api = public_api::Builder::from_rustdoc_json(&path).omit_blanket_impls(true).build();
        let api = api.expect("`public-api` reads this rustdoc's format; if not, update it");
        let items = api.into_items().map(|item| (item.id().0, item)).collect();
        Self { json: serde_json::from_slice(&fs::read(path).unwrap()).unwrap(), items }
    }

    fn item(&self, id: &Value) -> &Value {
        &self.json["index"][id.to_string()]
    }

    /// The lines of the items whose defining paths are chosen, and of all that belongs to them.
    fn lines(&self, is_chosen: impl Fn(&Value) -> bool) -> Lines {
        let parent = |item: &PublicItem| self.items.get(&item.parent_id()?.0);
        let mut lines = Lines::new();
        for (id, item) in &self.items {
            let mut lineage = std::iter::successors(Some(item), |it| parent(it));
            if !lineage.any(|it| is_chosen(&self.json["paths"][it.id().0.to_string()]["path"])) {
                continue;
            }
            let (line, inner) = (unqualified(item), &self.item(&Value::from(*id))["inner"]);
            let block = parent(item).map(unqualified).filter(|it| it.starts_with("impl"));
            match block {
                // The trait says what its methods are.
                Some(block) if block.contains(" for ") && inner["function"].is_object() => {}
                Some(block) => _ = lines.insert(format!("{block} {{ {line} }}")),
                None if line.starts_with("impl") => {
                    lines.extend(is_promised_impl(&line).then_some(line))
                }
                None if line.starts_with("pub mod ") || line.starts_with("pub use ") => {}
                None => {
                    if !line.contains("#[non_exhaustive]") {
                        lines.extend(
                            self.members(inner).map(|all| format!("{line} has only {all}")),
                        );
                    }
                    lines.insert(line);
                }
            }
        }
        lines
    }

    /// An enum's variants or a struct's fields, unless some are private.
    fn members(&self, inner: &Value) -> Option<String> {
        let (variants, fields) = (&inner["enum"], &inner["struct"]["kind"]["plain"]);
        let ids = if variants["has_stripped_variants"] == false {
            &variants["variants"]
        } else if fields["has_stripped_fields"] == false {
            &fields["fields"]
        } else {
            return None;
        };
        Some(Vec::from_iter(list(ids).iter().map(|id| text(&self.item(id)["name"]))).join(", "))
    }
}

/// An inherent block is promised only through its methods.
fn is_promised_impl(line: &str) -> bool {
    // Users cannot name these, or the compiler derives them from private fields. `Failure` is
    // private to the backends.
    const UNPROMISED: [&str; 8] = [
        "Drop",
        "Freeze",
        "From<Failure>",
        "RefUnwindSafe",
        "StructuralPartialEq",
        "Unpin",
        "UnsafeUnpin",
        "UnwindSafe",
    ];
    let Some((head, _)) = line.split_once(" for ") else { return false };
    let name = head.rsplit(' ').next().unwrap();
    !name.starts_with('!') && !UNPROMISED.contains(&name)
}

/// Its text without module paths, which name where a type is defined and not where users find it.
fn unqualified(item: &PublicItem) -> String {
    let (mut line, mut tokens) = (String::new(), item.tokens().peekable());
    while let Some(token) = tokens.next() {
        let is_module = matches!(token, Token::Identifier(_))
            && tokens.next_if(|it| it.text() == "::").is_some();
        if !is_module {
            line += token.text();
        }
    }
    // Whether a struct's one private field has a name is no part of the interface.
    line.trim_end_matches("(_)").into()
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}
