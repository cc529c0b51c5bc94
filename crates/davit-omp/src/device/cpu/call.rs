//! How a region's kernel is called on a CPU device.

use super::Request;
use crate::Convention;

/// The label of a region's launch on an isolated device. The launch's words are the program's
/// parameters alone, since what [`arguments`] adds would point into this process. The process that
/// has the device calls that, and [`run`](super::run), itself.
#[derive(Clone, Copy, Debug)]
pub struct RegionLaunch {
    /// What the region asks of the device.
    pub request: Request,
    /// How its kernel takes the parameters.
    pub convention: Convention,
}

/// The words to call a kernel with. `words` holds a 0, then the program's parameters. The result
/// may point into it.
#[inline(always)]
pub fn arguments(convention: Convention, words: &mut Vec<u64>) -> &[u64] {
    /// A CPU kernel does not use its launch environment.
    const NO_ENVIRONMENT: u64 = 0;
    match convention {
        Convention::EnvironmentFirst => words,
        Convention::NoEnvironment => &words[1..],
        Convention::Indirect => {
            words.push(NO_ENVIRONMENT);
            let count = words.len();
            // The words must not move once their addresses are taken.
            words.reserve(count);
            let start = words.as_ptr() as u64;
            words.extend((1..count as u64).map(|index| start + 8 * index));
            words[0] = words[count..].as_ptr() as u64;
            &words[..1]
        }
    }
}
