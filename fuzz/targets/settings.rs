//! The settings that have a syntax of their own: places, binding, schedules, sizes and the affinity format.
#![no_main]

use davit_process::setting::places::{PLACES, Places};
use davit_process::setting::{PROC_BINDS, SCHEDULE, STACK_SIZE};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let text = String::from_utf8_lossy(input);
    if let Some(Places::Listed(places)) = PLACES.parse(&text) {
        assert!(places.len() <= 1024 && places.iter().flatten().all(|&cpu| cpu < 1024));
    }
    assert!(SCHEDULE.parse(&text).is_none_or(|schedule| i32::try_from(schedule.chunk).is_ok()));
    assert_ne!(STACK_SIZE.parse(&text), Some(0));
    assert!(PROC_BINDS.parse(&text).is_none_or(|policies| !policies.is_empty()));
    let expanded = davit_teams::expand_affinity_format(input, |_| "1".into());
    assert!(input.contains(&b'%') || expanded == input);
});
