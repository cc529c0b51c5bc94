//! The host's bytes that are newer on a device, or were when their mapping ended.
//!
//! A page is compared with the device only when the host first touches it after a launch. What it held
//! then is kept, so that a write which no hook reports, as by `fread`, still ends a byte's being outdated.
#![forbid(unsafe_code)]

use std::collections::BTreeMap;
use std::ops::Range;

use super::page_flags::{self, OUTDATED, pages};
use crate::protocol::PAGE;

struct Page {
    is_outdated: [bool; PAGE],
    count: usize,
    /// What each side held when they were last compared, where `is_compared`.
    host: [u8; PAGE],
    device: [u8; PAGE],
    is_compared: [bool; PAGE],
}

/// One mapping's part of a page, on both sides.
pub(super) struct Comparison<'a> {
    pub address: usize,
    pub host: &'a [u8],
    pub device: &'a [u8],
    /// Not 0 for each byte of a word that the device has changed since its last transfer.
    pub changed: &'a [u8],
}

#[derive(Default)]
pub(super) struct Outdated(BTreeMap<usize, Box<Page>>);

fn offsets_on(page: usize, bytes: &Range<usize>) -> Range<usize> {
    bytes.start.saturating_sub(page * PAGE)..(bytes.end - page * PAGE).min(PAGE)
}

impl Outdated {
    pub const fn new() -> Self {
        Self(BTreeMap::new())
    }

    pub fn note(&mut self, Comparison { address, host, device, changed }: Comparison<'_>) {
        if !changed.iter().any(|&it| it != 0) && !self.0.contains_key(&(address / PAGE)) {
            return;
        }
        let page = self.0.entry(address / PAGE).or_insert_with(|| {
            let (is_outdated, is_compared) = ([false; _], [false; _]);
            Box::new(Page { is_outdated, count: 0, host: [0; _], device: [0; _], is_compared })
        });
        let offsets = address % PAGE..address % PAGE + host.len();
        for (index, at) in offsets.clone().enumerate() {
            // The host has written over a change that was known already.
            let is_settled = page.is_compared[at]
                & (page.device[at] == device[index])
                & (!page.is_outdated[at] | (page.host[at] != host[index]));
            page.is_outdated[at] =
                (changed[index] != 0) & (host[index] != device[index]) & !is_settled;
        }
        page.host[offsets.clone()].copy_from_slice(host);
        page.device[offsets.clone()].copy_from_slice(device);
        page.is_compared[offsets].fill(true);
        page.count = page.is_outdated.iter().filter(|&&it| it).count();
        if page.count > 0 {
            page_flags::set(&(address..address + 1), OUTDATED);
        }
    }

    /// The first outdated byte in a range. `now` gives what the host holds at an address in it.
    pub fn first(&self, bytes: &Range<usize>, now: impl Fn(usize) -> u8) -> Option<usize> {
        self.0.range(pages(bytes)).filter(|(_, page)| page.count > 0).find_map(|(&number, page)| {
            let (start, offsets) = (number * PAGE, offsets_on(number, bytes));
            let first = offsets.clone().find(|&at| page.is_outdated[at])?;
            // One byte of a new value often equals the old.
            let mut word = (first & !7).max(offsets.start)..(first | 7).min(offsets.end - 1) + 1;
            word.all(|at| !page.is_compared[at] || page.host[at] == now(start + at))
                .then_some(start + first)
        })
    }

    /// The host has written these bytes.
    pub fn overwrite(&mut self, bytes: &Range<usize>) {
        for (&number, page) in self.0.range_mut(pages(bytes)) {
            let marks = &mut page.is_outdated[offsets_on(number, bytes)];
            page.count -= marks.iter().filter(|&&it| it).count();
            marks.fill(false);
            if page.count == 0 {
                page_flags::clear(number, OUTDATED);
            }
        }
    }

    /// They have been transferred, or freed.
    pub fn forget(&mut self, bytes: &Range<usize>) {
        self.overwrite(bytes);
        let is_empty = |&number: &usize, page: &mut Box<Page>| {
            page.is_compared[offsets_on(number, bytes)].fill(false);
            !page.is_compared.contains(&true)
        };
        self.0.extract_if(pages(bytes), is_empty).for_each(drop);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_byte_is_outdated_from_the_devices_change_until_the_hosts() {
        let (mut outdated, bytes) = (Outdated::new(), 5 * PAGE + 8..5 * PAGE + 12);
        let compare = |outdated: &mut Outdated, host: u8, device: u8| {
            let (address, changed) = (bytes.start, &[1; 4]);
            outdated.note(Comparison { address, host: &[host; 4], device: &[device; 4], changed });
            outdated.first(&bytes, |_| host)
        };
        assert_eq!(compare(&mut outdated, 0, 1), Some(bytes.start));
        assert_eq!(outdated.first(&bytes, |_| 9), None, "a library has written it");
        outdated.overwrite(&bytes);
        assert_eq!(compare(&mut outdated, 0, 1), None, "the device has not changed it again");
        assert_eq!(compare(&mut outdated, 0, 2), Some(bytes.start));
        outdated.forget(&bytes);
        assert!(outdated.0.is_empty());
    }
}
