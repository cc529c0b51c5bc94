//! Running one launch on each grid that is asked for, and the table of its times.

use std::io::{self, Write};

use davit_record::{Description, Recording};

use super::Options;
use super::compare::{Comparison, Tolerance};
use super::engine::Engine;
use crate::display::{self, Table, inert};

const MOST_CPU_THREADS: u64 = 256;

/// libomp gives a league no more threads than there are cores, unless it is told otherwise.
pub fn allow_threads(recorded: &Description, options: &Options) -> io::Result<()> {
    let is_swept = !(options.teams.is_empty() && options.threads.is_empty());
    let platform = davit::platforms().iter().find(|it| it.backend().name() == recorded.backend);
    if !is_swept || !platform.is_some_and(|it| it.capabilities().runs_host_code) {
        return Ok(());
    }
    let cores = std::thread::available_parallelism().map_or(1, |cores| cores.get() as u64);
    let most = |counts: &[u32], recorded: u32| {
        u64::from(counts.iter().copied().max().unwrap_or(recorded).max(1))
    };
    let wanted =
        most(&options.teams, recorded.teams[0]) * most(&options.threads, recorded.threads[0]);
    let allowed = wanted.clamp(cores, cores.max(MOST_CPU_THREADS));
    // SAFETY: this process has one thread.
    unsafe {
        std::env::set_var("KMP_TEAMS_THREAD_LIMIT", allowed.to_string());
        if !options.threads.is_empty() {
            std::env::set_var(
                "OMP_NUM_THREADS",
                most(&options.threads, 0).min(allowed).to_string(),
            );
        }
    }
    if wanted > allowed {
        writeln!(
            io::stdout(),
            "  note: on a CPU, a grid of more than {allowed} threads is cut down"
        )?;
    }
    Ok(())
}

/// Runs every pair of a team count and a thread count. Gives the table, and whether all passed.
pub fn sweep(
    engine: &Engine,
    recording: &Recording<'_>,
    image: &[u8],
    options: &Options,
    show: impl Fn(String),
) -> (String, bool) {
    let tolerance = Tolerance {
        relative: options.tolerance.unwrap_or(0.0),
        absolute: options.absolute_tolerance.unwrap_or(0.0),
    };
    let comparison = Comparison { recording, image, tolerance, assumed: options.element_type };
    let or_recorded = |counts: &[u32]| if counts.is_empty() { vec![0] } else { counts.to_vec() };
    let pairs = or_recorded(&options.teams).into_iter().flat_map(|teams| {
        or_recorded(&options.threads).into_iter().map(move |threads| [teams, threads])
    });
    let pairs: Vec<_> = pairs.collect();
    // The first run also starts threads and faults pages in.
    let warm_ups = u32::from(options.repeat.is_some() || pairs.len() > 1);
    let runs = warm_ups + options.repeat.unwrap_or(1);

    let (mut rows, mut medians, mut differences) = (Vec::new(), Vec::new(), String::new());
    for (position, &[teams, threads]) in pairs.iter().enumerate() {
        let (mut times, mut difference) = (Vec::new(), None);
        for run in 0..runs {
            show(format!(
                "run {} of {}",
                position * runs as usize + run as usize + 1,
                pairs.len() * runs as usize
            ));
            let seconds = engine.run(teams, threads);
            times.extend((run >= warm_ups).then_some(seconds));
            if options.verify && difference.is_none() {
                difference = comparison.first_difference(|block, into| engine.read(block, into));
            }
        }
        times.sort_by(f64::total_cmp);
        let (count, mean) = (times.len(), times.iter().sum::<f64>() / times.len() as f64);
        let median = (times[(count - 1) / 2] + times[count / 2]) / 2.0;
        let squares: f64 = times.iter().map(|time| (time - mean).powi(2)).sum();
        let deviation = (squares / (count - 1).max(1) as f64).sqrt();

        let it = &recording.description;
        let [teams, threads] =
            [(teams, it.teams[0]), (threads, it.threads[0])].map(|pair| match pair {
                (0, 0) => "default".into(),
                (0, count) | (count, _) => count.to_string(),
            });
        let output = match &difference {
            Some(difference) => {
                let grid = format!("with {teams} teams of {threads} threads, ");
                differences += &format!(
                    "  {}{}\n",
                    if pairs.len() > 1 { &grid } else { "" },
                    inert(difference)
                );
                "differs"
            }
            None if options.verify => "verified",
            None => "not checked",
        };
        let mut row = vec![teams, threads, count.to_string()];
        row.extend([times[0], median, mean, times[count - 1], deviation].map(display::seconds));
        rows.push([row, vec![output.into()]].concat());
        medians.extend(difference.is_none().then_some((median, position)));
    }
    if let Some(&(_, best)) =
        medians.iter().min_by(|a, b| a.0.total_cmp(&b.0)).filter(|_| pairs.len() > 1)
    {
        rows[best].last_mut().into_iter().for_each(|cell| *cell += ", fastest");
    }
    let headings =
        &["teams", "threads", "runs", "min", "median", "mean", "max", "stddev", "output"];
    let table = Table { title: "", headings, numbers: 8, rows };
    (table.lines(usize::MAX) + &differences, differences.is_empty())
}
