//! Finding a clang or flang: the one that `CC`, `CXX` or `FC` names, or else the best on `PATH`.

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs};

use anyhow::{Result, bail};

/// The newest LLVM whose programs davit is known to run.
const NEWEST_RELEASE: u32 = 23;

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Language {
    #[value(name = "cc", alias = "c")]
    C,
    #[value(name = "c++")]
    Cxx,
    Fortran,
}

impl Language {
    /// The subcommand that compiles it.
    pub fn command(self) -> &'static str {
        match self {
            Self::C => "cc",
            Self::Cxx => "c++",
            Self::Fortran => "fortran",
        }
    }

    /// The environment variable that names its compiler.
    pub fn variable(self) -> &'static str {
        match self {
            Self::C => "CC",
            Self::Cxx => "CXX",
            Self::Fortran => "FC",
        }
    }

    /// The compiler's names, before any `-VERSION`.
    fn names(self) -> &'static [&'static str] {
        match self {
            Self::C => &["clang"],
            Self::Cxx => &["clang++"],
            Self::Fortran => &["flang", "flang-new"],
        }
    }

    fn is_compiler(self, file: &OsStr) -> bool {
        let is_version =
            |rest: &str| rest.strip_prefix('-').is_some_and(|n| n.parse::<u32>().is_ok());
        let mut rests = self.names().iter().filter_map(|name| file.to_str()?.strip_prefix(name));
        rests.any(|rest| rest.is_empty() || is_version(rest))
    }
}

pub struct Compiler {
    pub language: Language,
    /// The program, and any arguments that came with it.
    words: Vec<OsString>,
    pub release: u32,
    pub triple: String,
    /// Where its real executable is.
    pub folder: PathBuf,
}

impl Compiler {
    pub fn find(language: Language) -> Result<Self> {
        let (compiler, complaint) = Self::choose(language)?;
        if let Some(complaint) = complaint {
            eprintln!("davit: warning: {complaint}; using {}", compiler.name());
        }
        Ok(compiler)
    }

    /// The compiler, and why the one that the variable names was passed over.
    pub fn choose(language: Language) -> Result<(Self, Option<String>)> {
        let (variable, name) = (language.variable(), language.names()[0]);
        let setting = env::var_os(variable).unwrap_or_default();
        let words = split(&setting);
        let mut complaint = None;
        if !words.is_empty() {
            match Self::probe(language, words) {
                Ok(compiler) => return Ok((compiler, None)),
                Err(why) => complaint = Some(format!("{variable} is {setting:?}, which {why}")),
            }
        }
        match (Self::on_path(language).into_iter().next(), complaint) {
            (Some(compiler), complaint) => Ok((compiler, complaint)),
            (None, complaint) => bail!(
                "{}there is no {name} on PATH; davit runs only LLVM's OpenMP code, so install \
                 {name} (on Debian: {}-22 clang-tools-22 libomp-22-dev) or set {variable} to one",
                complaint.map_or_else(String::new, |complaint| complaint + ", and "),
                name.trim_end_matches('+'),
            ),
        }
    }

    /// Best first: those that can link offloading programs and that davit knows, then the newest.
    pub fn on_path(language: Language) -> Vec<Self> {
        let mut seen = BTreeSet::new();
        let path = env::var_os("PATH").unwrap_or_default();
        let files =
            env::split_paths(&path).filter_map(|folder| fs::read_dir(folder).ok()).flatten();
        let mut compilers: Vec<_> = files
            .filter_map(|file| Some(file.ok()?.path()))
            .filter(|path| path.file_name().is_some_and(|file| language.is_compiler(file)))
            // Links to one launcher, such as ccache's, are different compilers.
            .filter(|path| match path.canonicalize() {
                Ok(real) if real.to_string_lossy().contains("lang") => seen.insert(real),
                other => other.is_ok(),
            })
            .filter_map(|path| Self::probe(language, vec![path.into()]).ok())
            .collect();
        compilers.sort_by_cached_key(|it| {
            (!it.can_link(), it.release > NEWEST_RELEASE, std::cmp::Reverse(it.release))
        });
        compilers
    }

    /// Whether it has the tool that links offloading programs.
    pub fn can_link(&self) -> bool {
        self.folder.join("clang-linker-wrapper").exists()
    }

    /// Asks the compiler for its version. The error completes the sentence "CC is ..., which".
    fn probe(language: Language, words: Vec<OsString>) -> Result<Self, String> {
        let (release, triple, folder) = Default::default();
        let unknown = Self { language, words, release, triple, folder };
        let output = unknown.command().arg("--version").stdin(Stdio::null()).output();
        let output = output.map_err(|cause| format!("cannot be run: {cause}"))?;
        let after = |label: &str| {
            output.stdout.split(|&byte| byte == b'\n').find_map(|line| {
                let start = line.windows(label.len()).position(|part| part == label.as_bytes())?;
                Some(OsStr::from_bytes(&line[start + label.len()..]))
            })
        };
        let family = if language == Language::Fortran { "flang" } else { "clang" };
        let version =
            [" version ", "-new version "].iter().find_map(|it| after(&format!("{family}{it}")));
        let release = version.and_then(|text| text.to_str()?.split('.').next()?.parse().ok());
        match (release, after("Target: ").and_then(OsStr::to_str), after("InstalledDir: ")) {
            (Some(release), Some(triple), Some(folder)) => {
                Ok(Self { release, triple: triple.into(), folder: folder.into(), ..unknown })
            }
            _ => Err(format!("is not LLVM's {family}")),
        }
    }

    pub fn command(&self) -> Command {
        let mut command = Command::new(&self.words[0]);
        // The variable may lead back here, as after `make CC="davit cc"`.
        command.args(&self.words[1..]).env_remove(self.language.variable());
        command
    }

    /// Its words, as [`split`] reads them.
    pub fn quoted(&self) -> Result<OsString> {
        Ok(OsString::from_vec(shlex::bytes::try_join(
            self.words.iter().map(|word| word.as_bytes()),
        )?))
    }

    pub fn name(&self) -> String {
        self.words[0].to_string_lossy().into()
    }
}

/// The words of a variable such as `CC`: a path, which may have spaces in it, or a command such as
/// `ccache clang`, quoted as for a shell.
pub(super) fn split(setting: &OsStr) -> Vec<OsString> {
    let whole = OsStr::from_bytes(setting.as_bytes().trim_ascii());
    if whole.as_bytes().contains(&b'/') && Path::new(whole).is_file() {
        return vec![whole.into()];
    }
    shlex::bytes::split(whole.as_bytes()).map_or_else(
        || vec![whole.into()],
        |words| words.into_iter().map(OsString::from_vec).collect(),
    )
}
