//! The archive of `make dist`, packed from the build under test. `make test-install` tries the real
//! one, whose release build takes minutes.

use davit_testkit::{repository, run, scratch};

use super::{REGION, build, shell};

#[test]
fn the_archive_works_wherever_it_is_unpacked() {
    let folder = scratch();
    build(&folder.path().join("app"), &[]);
    let mut pack = std::process::Command::new(repository("scripts/dist"));
    run(pack.arg(super::DAVIT).arg(folder.path())).ok();
    // With no usable cache, the libraries can come only from the archive.
    let script = r#"tar -xf davit-*.tar.gz; mv davit-*-linux "my tools é"; prefix="$PWD/my tools é"
        export DAVIT_CACHE_DIR=/dev/null/cache OMP_TARGET_OFFLOAD=mandatory; unset CC
        "$prefix/bin/davit" run ./app
        LD_LIBRARY_PATH="$prefix/lib" ./app
        "$prefix/bin/davit" cc -w -fopenmp-version=52 "$1" -o linked; ./linked
        cd "$prefix"; ls -L README.md LICENSE docs/running.md share/doc/davit/licenses/clap-*/LICENSE-MIT
        cat share/doc/davit/REQUIREMENTS"#;
    let printed = run(shell(script, &folder).arg(repository(REGION))).ok().stdout;
    assert!(printed.contains("with glibc 2."), "{printed}");
}
