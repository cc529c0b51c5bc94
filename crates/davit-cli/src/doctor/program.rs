//! Which runtime a program would load, and whether its device code can run here.

use std::collections::HashSet;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use davit_llvm::container;
use serde_json::{Value, json};

use super::Report;
use super::loader::{Library, Listing};
use crate::display;
use crate::executable::{Executable, locate, other_versions, versions};
use crate::libraries::CORE;

const REBUILD: &str = "build it with `davit cc`, `davit c++` or `davit fortran`";

/// The program, or a library that it loads.
struct Module<'a> {
    path: &'a Path,
    file: Executable,
    needed: Vec<String>,
}

pub fn examine(report: &mut Report, name: &Path, has_libraries: bool) {
    // The file in this folder is surely the one that is meant, though a shell would not run it.
    let path = if name.is_file() { None } else { locate(name.as_os_str()) };
    let path = path.as_deref().unwrap_or(name);
    report.heading(&format!("Program {}", path.display()));
    let facts = facts(report, path, has_libraries).unwrap_or_else(|cause| {
        report.error(
            format!("cannot examine {}: {cause:#}", path.display()),
            "name the compiled program or shared library that holds the OpenMP code",
        );
        Value::Null
    });
    report.field("program", facts);
}

fn facts(report: &mut Report, path: &Path, has_libraries: bool) -> Result<Value> {
    let file = Executable::open(path)?;
    let needed = file.needed().context("it is damaged")?;
    ensure!(!needed.is_empty(), "it names no library, so it is static and cannot load davit");
    let auditors = file.auditors()?.join(", ");
    ensure!(auditors.is_empty(), "the system loader would run its audit library {auditors}");

    let alone = Listing::as_it_is(path)?;
    let launched = has_libraries.then(|| Listing::under_davit_run(path)).transpose()?;
    let listing = launched.as_ref().unwrap_or(&alone);
    let mut modules = vec![Module { path, file, needed }];
    for path in listing.libraries.iter().filter_map(|library| library.path.as_deref()) {
        let file = Executable::open(path).with_context(|| path.display().to_string())?;
        modules.push(Module { path, needed: file.needed()?, file });
    }
    // As it is, LLVM's runtime is loaded, and that has needs of its own.
    let users = || modules.iter().filter(|module| !is_runtime(module.path));
    let wanted: HashSet<_> = users().flat_map(|module| &module.needed).collect();
    let wants_runtime = wanted.iter().any(|name| versions(name).next().is_some());

    let as_it_is = show_runtime(report, "as it is", &alone, &wanted);
    let under_run =
        launched.as_ref().map(|it| show_runtime(report, "under davit run", it, &wanted));
    let mut holders = Vec::new();
    for module in users() {
        holders.extend(show_images(report, module)?);
    }

    let name = path.display();
    let has_gcc = wanted.iter().any(|name| name.starts_with("libgomp."));
    if !wants_runtime && has_gcc {
        report.error(
            format!("{name} uses GCC's OpenMP runtime, which davit does not replace"),
            REBUILD,
        );
    } else if !wants_runtime {
        report.error(
            format!(
                "{name} and its libraries use no offload runtime, so any region runs on the host"
            ),
            format!(
                "{REBUILD}; if it opens a library or starts a program that offloads, name that"
            ),
        );
    } else if holders.is_empty() && !wanted.iter().any(|name| name.starts_with("libLLVMOffload")) {
        report.warning(format!("{name} and its libraries hold no device image"), REBUILD);
    }
    if path.metadata()?.mode() & (libc::S_ISUID | libc::S_ISGID) != 0
        && as_it_is["runtime"] != "davit"
    {
        report.error(
            format!("{name} is set-user-ID or set-group-ID, so the loader may ignore `davit run`"),
            "clear those bits with `chmod ug-s`, or link it to an installed davit",
        );
    }
    if as_it_is["runtime"] == "missing" && launched.is_some() {
        report.warning(
            format!("{name} does not find its offload runtime by itself"),
            "start it with `davit run`, or put the folder that `davit libdir` prints on LD_LIBRARY_PATH",
        );
    }
    judge_needs(report, listing, &modules)?;
    Ok(json!({
        "path": path.to_string_lossy(),
        "as_it_is": as_it_is,
        "under_davit_run": under_run,
        "modules": holders,
    }))
}

fn is_runtime(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    name == CORE || versions(&name).next().is_some()
}

/// Whose runtime it is: `davit`, `llvm` or `missing`.
fn owner(library: &Library) -> &'static str {
    let Some(path) = &library.path else { return "missing" };
    let needed = Executable::open(path).and_then(|file| file.needed()).unwrap_or_default();
    if needed.iter().any(|name| name == CORE) { "davit" } else { "llvm" }
}

fn show_runtime(
    report: &mut Report,
    title: &str,
    listing: &Listing,
    wanted: &HashSet<&String>,
) -> Value {
    // A name with no version is answered by any.
    let answers =
        |name: &str, need: &str| name == need || need.ends_with(".so") && name.starts_with(need);
    let is_wanted = |name: &str| {
        versions(name).next().is_some() && wanted.iter().any(|need| answers(name, need))
    };
    let runtimes = || listing.libraries.iter().filter(|it| is_wanted(&it.name));
    let owners: Vec<_> = runtimes().map(owner).collect();
    let (runtime, words) = match (owners.contains(&"davit"), owners.contains(&"llvm")) {
        _ if owners.contains(&"missing") => ("missing", "cannot start"),
        (true, true) => ("mixed", "loads both davit and LLVM's runtime"),
        (true, false) => ("davit", "runs on davit"),
        (false, true) => ("llvm", "runs on LLVM's runtime"),
        (false, false) => ("none", "uses no offload runtime"),
    };
    report.line(format!("{title}, it {words}"));
    let shown: Vec<_> =
        runtimes().chain(listing.libraries.iter().filter(|it| it.is_libomp())).collect();
    shown.iter().for_each(|library| report.line(format!("  {}", library.text())));
    json!({"runtime": runtime, "libraries": shown.iter().map(|it| it.json()).collect::<Vec<_>>()})
}

/// `None` for a module with no device code.
fn show_images(report: &mut Report, module: &Module) -> Result<Option<Value>> {
    let name = module.path.display();
    let Some(images) = container::images(module.file.section(container::SECTION)?) else {
        report.error(format!("the device code of {name} is damaged"), "link it again");
        return Ok(None);
    };
    if images.is_empty() {
        return Ok(None);
    }
    let has_debug_info = module.file.has_section(".debug_info")?;
    report.line(format!("{name} has {}debug information", if has_debug_info { "" } else { "no " }));
    if !has_debug_info {
        report.warning(
            format!("{name} has no debug information, which `davit check` and `davit profile` need for names and lines"),
            "build it with -g, and do not strip it",
        );
    }
    let (mut listed, mut refusals) = (Vec::new(), Vec::new());
    for image in &images {
        let verdict = devices_for(image.bytes);
        let target = format!("{} {}", image.triple, image.architecture);
        let (target, size) = (target.trim(), display::bytes(image.bytes.len() as u64));
        report.line(match &verdict {
            Ok(devices) => format!("  image for {target} ({size}) runs on devices {devices:?}"),
            Err(why) => format!("  image for {target} ({size}) cannot run here: {why}"),
        });
        listed.push(json!({
            "triple": image.triple,
            "architecture": image.architecture,
            "bytes": image.bytes.len(),
            "devices": verdict.as_deref().unwrap_or_default(),
            "reason": verdict.as_ref().err(),
        }));
        refusals.extend(verdict.err().map(|why| format!("{target}: {why}")));
    }
    if refusals.len() == images.len() {
        report.error(
            format!("no device here can run the device code of {name} ({})", refusals.join("; ")),
            format!("run it on a machine with such a device, add --offload-arch for a GPU that is listed above, or {REBUILD}"),
        );
    }
    let path = module.path.to_string_lossy();
    Ok(Some(json!({"path": path, "debug_info": has_debug_info, "images": listed})))
}

/// The numbers of the devices that accept the image, or why none does.
fn devices_for(image: &[u8]) -> Result<Vec<usize>, String> {
    let accepting = davit::devices().enumerate().filter(|(_, it)| it.check_image(image).is_ok());
    let numbers: Vec<_> = accepting.map(|(number, _)| number).collect();
    if !numbers.is_empty() {
        return Ok(numbers);
    }
    let refusal = |platform: &'static davit::Platform| {
        let name = platform.backend().name();
        match platform.devices() {
            Ok([first, ..]) => first.check_image(image).err().map(|cause| cause.to_string()),
            Ok([]) => Some(format!("{name} has no devices")),
            Err(cause) => Some(format!("{name} is unavailable: {cause}")),
        }
    };
    let platforms = davit::platforms().iter().filter(|platform| platform.recognizes(image));
    let reason = platforms.filter_map(refusal).reduce(|all, next| format!("{all}, and {next}"));
    Err(reason.unwrap_or_else(|| format!("it is {}", davit_hal::image::describe(image))))
}

/// Finds what would stop it from starting, or from making one of its calls.
fn judge_needs(report: &mut Report, listing: &Listing, modules: &[Module]) -> Result<()> {
    let missing: Vec<_> = listing.libraries.iter().filter(|it| it.path.is_none()).collect();
    for (module, needed) in
        modules.iter().flat_map(|it| it.needed.iter().map(move |name| (it, name)))
    {
        let name = module.path.display();
        if let Some(ours) = other_versions(needed).filter(|_| !is_runtime(module.path)) {
            let what = format!("{name} needs {needed}, but davit provides {ours}");
            report.error(what, "rebuild it with a matching LLVM release");
        } else if missing.iter().any(|library| library.name == *needed) {
            let what = format!("{name} needs {needed}, which the system loader does not find");
            report.error(what, "install it, or add its folder to LD_LIBRARY_PATH");
        }
    }
    for complaint in &listing.complaints {
        let what = format!("the system loader says: {complaint}");
        let help = "put the libraries that it was built with first on LD_LIBRARY_PATH, and check LD_PRELOAD";
        if complaint.ends_with("ignored.") || complaint.contains("no version information") {
            report.warning(what, help);
        } else {
            report.error(what, help);
        }
    }
    let libomps = listing.libraries.iter().filter(|library| library.is_libomp());
    let libomps: Vec<_> =
        libomps.filter_map(|it| Some(it.path.as_ref()?.to_string_lossy())).collect();
    if libomps.len() > 1 {
        report.warning(
            format!(
                "more than one libomp is loaded, and the second to start ends the program: {}",
                libomps.join(", ")
            ),
            "link the program and its libraries to the same one",
        );
    }
    if missing.is_empty() { judge_symbols(report, modules) } else { Ok(()) }
}

/// The loader would find a missing function only at its first call, perhaps hours into a job.
fn judge_symbols(report: &mut Report, modules: &[Module]) -> Result<()> {
    fn is_openmp(name: &str) -> bool {
        ["__tgt_", "__kmpc_", "omp_", "ompx_", "llvm_omp_"].iter().any(|it| name.starts_with(it))
            || name.strip_prefix("ol").is_some_and(|rest| rest.starts_with(char::is_uppercase))
    }
    let symbols = modules.iter().map(|module| module.file.exports_and_imports(is_openmp));
    let symbols = symbols.collect::<Result<Vec<_>>>()?;
    let defined: HashSet<_> = symbols.iter().flat_map(|[exports, _]| exports).collect();
    for (module, [_, imports]) in modules.iter().zip(&symbols) {
        let absent: Vec<_> =
            imports.iter().filter(|it| !defined.contains(it)).map(|it| &it[..]).collect();
        if !absent.is_empty() {
            report.error(
                format!("{} calls {}, which neither davit nor its libomp has", module.path.display(), absent.join(", ")),
                "put the libomp of the compiler that built it first on LD_LIBRARY_PATH, or rebuild it with clang 22",
            );
        }
    }
    Ok(())
}
