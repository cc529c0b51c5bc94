//! The syntax of `OMP_PLACES`.

use std::collections::BTreeSet;

use super::form::Form;

/// Processors are numbered below this, which is as many as a `cpu_set_t` holds.
pub const MAX_CPUS: usize = libc::CPU_SETSIZE as usize;

/// The processors of one place.
pub type Place = BTreeSet<usize>;

/// The form of `OMP_PLACES`.
pub const PLACES: Form<Places> = Form::new(
    "threads, cores, ll_caches, numa_domains, sockets or a list such as {0,1}:4:2",
    parse,
);

/// What the variable asks for.
#[derive(Debug, PartialEq, Eq)]
pub enum Places {
    /// A place for each such unit of the machine, up to a count.
    Each(Unit, usize),
    /// These places.
    Listed(Vec<Place>),
}

/// A level of the machine's topology.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "they are OpenMP's abstract names")]
pub enum Unit {
    Thread,
    Core,
    LastLevelCache,
    NumaDomain,
    Socket,
}

fn parse(text: &str) -> Option<Places> {
    let text: String = text.split_whitespace().collect();
    let (name, count) = match text.strip_suffix(')').and_then(|it| it.split_once('(')) {
        Some((name, count)) => (name, count.parse().ok().filter(|&count| count > 0)?),
        None => (text.as_str(), usize::MAX),
    };
    let unit = match name {
        "threads" => Unit::Thread,
        "cores" => Unit::Core,
        "ll_caches" => Unit::LastLevelCache,
        "numa_domains" => Unit::NumaDomain,
        "sockets" => Unit::Socket,
        _ => return place_list(&text).map(Places::Listed),
    };
    Some(Places::Each(unit, count))
}

fn place_list(text: &str) -> Option<Vec<Place>> {
    let (mut places, mut excluded, mut is_in_braces) = (Vec::new(), Vec::new(), false);
    for item in text.split(|letter| {
        is_in_braces = letter == '{' || is_in_braces && letter != '}';
        letter == ',' && !is_in_braces
    }) {
        if let Some(item) = item.strip_prefix('!') {
            excluded.push(place(item)?);
        } else {
            let end = item.find('}').map_or(item.find(':').unwrap_or(item.len()), |at| at + 1);
            let first = place(&item[..end])?;
            for shift in interval(&item[end..])? {
                places.push(first.iter().map(|&cpu| shifted(cpu, shift)).collect::<Option<_>>()?);
            }
        }
        if places.len() + excluded.len() > MAX_CPUS {
            return None;
        }
    }
    places.retain(|place| !excluded.contains(place));
    Some(places)
}

/// `{0,2:4,!3}`, or a bare number.
fn place(text: &str) -> Option<Place> {
    let Some(list) = text.strip_prefix('{') else {
        return Some([shifted(text.parse().ok()?, 0)?].into());
    };
    let (mut cpus, mut excluded) = (Place::new(), Place::new());
    for item in list.strip_suffix('}')?.split(',') {
        if let Some(cpu) = item.strip_prefix('!') {
            excluded.insert(cpu.parse().ok()?);
            continue;
        }
        let (first, rest) = item.split_at(item.find(':').unwrap_or(item.len()));
        for shift in interval(rest)? {
            cpus.insert(shifted(first.parse().ok()?, shift)?);
        }
    }
    Some(&cpus - &excluded)
}

/// The shifts that ``, `:length` or `:length:stride` stands for.
fn interval(text: &str) -> Option<impl Iterator<Item = isize>> {
    let (length, stride) = match text.split(':').collect::<Vec<_>>()[..] {
        [""] => ("1", "1"),
        ["", length] => (length, "1"),
        ["", length, stride] => (length, stride),
        _ => return None,
    };
    let length: usize = length.parse().ok().filter(|length| (1..=MAX_CPUS).contains(length))?;
    let stride: i16 = stride.parse().ok()?;
    Some((0..length as isize).map(move |step| step * isize::from(stride)))
}

fn shifted(cpu: usize, shift: isize) -> Option<usize> {
    cpu.checked_add_signed(shift).filter(|&cpu| cpu < MAX_CPUS)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn listed(places: &[&[usize]]) -> Option<Places> {
        Some(Places::Listed(places.iter().map(|it| it.iter().copied().collect()).collect()))
    }

    #[test]
    fn places_are_read_in_every_spelling_of_the_specification() {
        assert_eq!(PLACES.parse(" Cores "), Some(Places::Each(Unit::Core, usize::MAX)));
        assert_eq!(PLACES.parse("sockets (2)"), Some(Places::Each(Unit::Socket, 2)));
        assert_eq!(PLACES.parse("{0,1}, {2, 3}"), listed(&[&[0, 1], &[2, 3]]));
        assert_eq!(PLACES.parse("{0:2}:3:4"), listed(&[&[0, 1], &[4, 5], &[8, 9]]));
        assert_eq!(PLACES.parse("{0:4:2,!4}"), listed(&[&[0, 2, 6]]));
        assert_eq!(PLACES.parse("3:3:-1,!{2}"), listed(&[&[3], &[1]]));
        for bad in ["core", "cores(0)", "{0", "{}", "0,", "{0}:0", "0:2:-1", "{1024}", "{0}{1}"] {
            assert_eq!(PLACES.parse(bad), None, "{bad}");
        }
    }
}
