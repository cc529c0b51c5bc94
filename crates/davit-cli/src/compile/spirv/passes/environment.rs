//! The kernel environments, from which the host learns how to launch.

use super::ir::{GENERIC, Module, assignment, bracketed, split, value_of};

const CONFIGURATION: &str = "%struct.ConfigurationEnvironmentTy ";
const MODE: usize = 2;
const MIN_THREADS: usize = 3;
const MAX_THREADS: usize = 4;
const GENERIC_MODE: i32 = 1;
/// As on other GPUs.
const MOST_THREADS: i32 = 1024;

/// `limit` is given each kernel's name and the most threads that it may have so far, and gives the new most.
/// A generic kernel has one. The environment's pointers go, since PoCL cannot find a constant that has any.
pub fn limit_threads(module: &mut Module, mut limit: impl FnMut(&str, u32) -> u32) {
    let mut limited = |line: &str| {
        let name = assignment(line).0?;
        let kernel = name.trim_end_matches('"').strip_suffix("_kernel_environment")?;
        let kernel = format!("{kernel}{}", if name.ends_with('"') { "\"" } else { "" });
        let start = line.find(CONFIGURATION)? + CONFIGURATION.len();
        let mut fields = split(bracketed(&line[start..])?.0);
        let number = |at: usize| value_of(fields.get(at)?).parse::<i32>().ok();
        let most = match (number(MODE)?, number(MAX_THREADS)?) {
            (GENERIC_MODE, _) => 1,
            (_, most @ 1..=MOST_THREADS) => most,
            _ => MOST_THREADS,
        };
        let most = limit(&kernel, most as u32) as i32;
        let bounds = [number(MIN_THREADS)?.min(most), most].map(|it| format!("i32 {it}"));
        (fields[MIN_THREADS], fields[MAX_THREADS]) = (&bounds[0], &bounds[1]);
        Some(format!(
            "{}{{ {} }}, {GENERIC} null, {GENERIC} null }}",
            &line[..start],
            fields.join(", ")
        ))
    };
    for line in &mut module.others {
        if let Some(new) = limited(line) {
            *line = new;
        }
    }
}
