//! `davit install`: the product under a prefix, for use with no launcher and no cache.
//!
//! Nothing in it names the prefix, so it can be moved. The libraries are in a folder for each
//! build, behind one link that an upgrade switches; the older folders stay for running programs.

use std::ffi::OsStr;
use std::io::{self, Write};
use std::path::{self, Path, PathBuf};
use std::{env, fs};

use anyhow::{Context, Result, anyhow, ensure};
use clap_complete::Shell;
use rustix::fs::Mode;
use rustix::process::umask;

use crate::files::{self, Content};
use crate::libraries::{self, CORE, CURRENT, IN_PREFIX, LINK_NAMES, SEPARATORS, SONAMES};
use crate::{completions, display};

const BUILD_FILES: [(&str, &str); 4] = [
    ("lib/pkgconfig/davit.pc", include_str!("davit.pc")),
    ("lib/pkgconfig/davit-omptarget.pc", include_str!("davit-omptarget.pc")),
    ("lib/cmake/davit/davitConfig.cmake", include_str!("davitConfig.cmake")),
    ("lib/cmake/davit/davitConfigVersion.cmake", include_str!("davitConfigVersion.cmake")),
];

const COMPLETIONS: [(&str, Shell); 3] = [
    ("share/bash-completion/completions/davit", Shell::Bash),
    ("share/fish/vendor_completions.d/davit.fish", Shell::Fish),
    ("share/zsh/site-functions/_davit", Shell::Zsh),
];

#[derive(clap::Args)]
pub struct Options {
    /// Where to install, such as /opt/davit or ~/.local. $DESTDIR is put in front of it
    #[arg(long, value_name = "DIR", value_hint = clap::ValueHint::DirPath)]
    prefix: PathBuf,
    /// Replace the libraries and headers of LLVM's that are in the way
    #[arg(long)]
    force: bool,
}

pub fn install(options: &Options) -> Result<()> {
    let root = root(&options.prefix)?;
    // Not by its path, which an upgrade may have given to another build.
    let command = fs::read("/proc/self/exe").context("cannot read the davit command")?;
    let texts = texts();
    let mut changes = layout(&command, &texts);
    changes.retain(|(name, content)| !content.is_at(&root.join(name)));
    if !options.force {
        refuse_to_clobber(&root, &changes)?;
    }

    let cannot_write = |path: &Path, cause: io::Error| {
        let is_denied = cause.kind() == io::ErrorKind::PermissionDenied;
        let or = if is_denied { ", or run this as a user who can write there" } else { "" };
        anyhow!(
            "cannot install into {}: {}; choose another --prefix, such as ~/.local{or}",
            root.display(),
            files::obstacle(path, &cause)
        )
    };
    // Every user must be able to enter the new folders.
    umask(umask(Mode::empty()) & (Mode::WGRP | Mode::WOTH));
    let folder = root.join(IN_PREFIX).join(libraries::folder_name());
    libraries::unpack(&folder).map_err(|cause| cannot_write(&folder, cause))?;
    // All is written before anything is replaced, so a failure leaves an older install as it was.
    let mut staged = Vec::new();
    for (name, content) in &changes {
        let path = root.join(name);
        let stage = content.stage(&path);
        staged.push((stage.map_err(|it| cannot_write(path.parent().unwrap_or(&root), it))?, path));
    }
    for (file, path) in staged {
        file.persist(&path).with_context(|| format!("cannot replace {}", path.display()))?;
    }
    let state = if changes.is_empty() { "is already installed" } else { "is installed" };
    Ok(writeln!(io::stdout(), "davit {} {state} in {}", env!("CARGO_PKG_VERSION"), root.display())?)
}

/// The absolute path to write to: the prefix, under `DESTDIR` if that is set.
fn root(prefix: &Path) -> Result<PathBuf> {
    let absolute = |path: &Path| -> Result<_> {
        let expanded =
            davit_process::cache::expand_home(path).context("there is no home folder for `~`")?;
        Ok(path::absolute(expanded)?)
    };
    let prefix = absolute(prefix)?;
    ensure!(
        !libraries::has_any(&prefix, SEPARATORS),
        "programs cannot load libraries from {}, which has `:`, `;`, `$` or `,` in it; \
         choose another --prefix",
        prefix.display()
    );
    Ok(match env::var_os("DESTDIR").filter(|staging| !staging.is_empty()) {
        Some(staging) => absolute(staging.as_ref())?.join(prefix.strip_prefix("/")?),
        None => prefix,
    })
}

fn texts() -> Vec<(&'static str, Vec<u8>)> {
    let versioned = |text: &str| text.replace("@VERSION@", env!("CARGO_PKG_VERSION")).into_bytes();
    let build_files = BUILD_FILES.map(|(name, text)| (name, versioned(text)));
    let scripts = COMPLETIONS.map(|(name, shell)| (name, completions::script(shell)));
    build_files.into_iter().chain(scripts).collect()
}

/// Everything outside the build's own folder, in an order in which nothing comes before what it needs.
fn layout<'a>(command: &'a [u8], texts: &'a [(&str, Vec<u8>)]) -> Vec<(String, Content<'a>)> {
    let mut layout =
        vec![(format!("{IN_PREFIX}/{CURRENT}"), Content::Link(libraries::folder_name().into()))];
    for name in [CORE].iter().chain(SONAMES).chain(LINK_NAMES) {
        layout
            .push((format!("lib/{name}"), Content::Link(format!("davit/{CURRENT}/{name}").into())));
    }
    let headers = libraries::files().filter(|(name, _)| name.starts_with("include/"));
    layout.extend(headers.map(|(name, text)| (name.into(), Content::Data(text))));
    layout.extend(texts.iter().map(|(name, text)| (name.to_string(), Content::Data(text))));
    layout.push(("bin/davit".into(), Content::Executable(command)));
    layout
}

/// Refuses to replace LLVM's files. Only a path without `davit` in it can be one of those.
fn refuse_to_clobber(root: &Path, changes: &[(String, Content)]) -> Result<()> {
    const GUARD: &[u8] = b"#define DAVIT_OFFLOAD_";
    let is_foreign = |name: &&str| {
        let path = root.join(name);
        let is_our_header = || {
            path.extension() == Some(OsStr::new("h"))
                && path.is_file()
                && fs::read(&path).is_ok_and(|text| text.windows(GUARD.len()).any(|it| it == GUARD))
        };
        !name.contains("davit") && path.symlink_metadata().is_ok() && !is_our_header()
    };
    let foreign: Vec<_> = changes.iter().map(|(name, _)| &name[..]).filter(is_foreign).collect();
    ensure!(
        foreign.is_empty(),
        "{} holds {} that davit did not put there, as from LLVM: {}; \
         give davit a --prefix of its own, or replace them for good with --force",
        root.display(),
        display::count(foreign.len() as u64, "file", "files"),
        foreign.join(", ")
    );
    Ok(())
}
