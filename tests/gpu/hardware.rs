//! `davit selftest` on the GPUs that this machine has. A platform with none is a counted skip.

use davit_testkit::run;
use libtest_mimic::{Completion, Trial};
use serde_json::Value;

use crate::common::davit;
use crate::common::tools::list;

pub fn trials() -> [Trial; 4] {
    ["cuda", "hip", "level-zero", "opencl"].map(|platform| {
        Trial::ignorable_test(format!("hardware::{platform}"), move || Ok(selftest(platform)))
    })
}

fn selftest(platform: &str) -> Completion {
    let found: Value =
        serde_json::from_str(&run(davit().args(["devices", "--json"])).ok().stdout).unwrap();
    let of_platform = |key| list(&found[key]).iter().filter(|it| it["platform"] == platform);
    if let Some(absent) = of_platform("unavailable").next() {
        return Completion::ignored_with(absent["reason"].as_str().unwrap());
    }
    assert!(of_platform("devices").count() > 0, "{platform} is not listed: {found:#}");
    for device in of_platform("devices") {
        run(davit().args(["selftest", "--device", &device["number"].to_string()])).ok();
    }
    Completion::Completed
}
