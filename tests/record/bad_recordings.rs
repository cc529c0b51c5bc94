//! Recordings that are damaged, foreign, cut short or in the way.

use std::fs;
use std::path::Path;

use davit_record::{checksum, image_file_name};
use davit_testkit::run;

use crate::common::tools::{Folder, assert_holds, program};

fn edit(path: &Path, change: impl FnOnce(&mut Vec<u8>)) {
    let mut bytes = fs::read(path).unwrap();
    change(&mut bytes);
    fs::write(path, bytes).unwrap();
}

#[test]
fn damage_is_refused_with_its_reason_and_other_launches_still_run() {
    type Damage = fn(&mut Vec<u8>);
    let cases: [(_, Damage, _); 6] = [
        ("launch", |it| it.truncate(it.len() - 100), "is truncated"),
        ("launch", Vec::clear, "is truncated"),
        (
            "launch",
            |it| *it.iter_mut().nth_back(100).unwrap() ^= 1,
            "`field` after the launch is wrong",
        ),
        ("launch", |it| it[8] = 2, "format version 2, which is newer"),
        ("launch", |it| it[0] = b'x', "not a davit recording"),
        ("code", |it| it[999] ^= 1, "is truncated or altered"),
    ];
    for (extension, damage, reason) in cases {
        let folder = Folder::new();
        folder.record("", "drifts").ok();
        edit(&folder.files("saved", extension)[0], damage);
        let failed = if extension == "code" { "2 of 2" } else { "1 of 2" };
        run(&mut folder.davit("replay saved --verify"))
            .exited_with(1)
            .complained(&[reason, failed]);
    }
}

#[test]
fn what_is_no_recording_is_refused() {
    let folder = Folder::new();
    run(&mut folder.davit("replay .")).exited_with(1).complained(&["holds no recorded launch"]);
    run(&mut folder.davit("replay saved")).exited_with(1).complained(&["cannot read saved"]);
    folder.record("", "sound").ok();
    fs::remove_file(&folder.files("saved", "code")[0]).unwrap();
    run(&mut folder.davit("replay saved")).exited_with(1).complained(&["cannot read its image"]);
}

#[test]
fn a_recording_for_another_processor_is_refused() {
    const AARCH64: u8 = 183;
    let folder = Folder::new();
    folder.record("", "sound").ok();
    let mut image = fs::read(&folder.files("saved", "code")[0]).unwrap();
    let old = checksum(&image).to_le_bytes();
    image[18] = AARCH64;
    fs::write(folder.path("saved").join(image_file_name(checksum(&image))), &image).unwrap();
    edit(&folder.files("saved", "launch")[0], |file| {
        let at = file.windows(8).position(|word| word == old).unwrap();
        file[at..at + 8].copy_from_slice(&checksum(&image).to_le_bytes());
        let end = 24 + usize::from_le_bytes(*file[16..].first_chunk().unwrap());
        let sum = checksum(&file[24..end]);
        file[end..end + 8].copy_from_slice(&sum.to_le_bytes());
    });
    run(&mut folder.davit("replay saved --list")).ok();
    run(&mut folder.davit("replay saved")).exited_with(1).complained(&["another kind of device"]);
}

#[test]
fn a_recording_is_replaced_only_on_request() {
    let folder = Folder::new();
    folder.record("", "drifts").ok();
    fs::write(folder.path("saved/notes.txt"), "mine").unwrap();
    let first = folder.files("saved", "launch");
    folder.record("", "sound").exited_with(1).complained(&["already holds", "--force"]);
    run(&mut folder.davit("record -o saved --force ./mistyped")).exited_with(127);
    assert_eq!(folder.files("saved", "launch"), first);
    folder.record("--force", "sound").ok();
    assert_eq!(folder.files("saved", "launch").len(), 1);
    assert_eq!(folder.path("saved").read_dir().unwrap().count(), 3);
}

#[test]
fn replacing_a_recording_spares_the_users_files_of_like_names() {
    let folder = Folder::new();
    let names = [
        "robot.launch",
        "empty.launch",
        "essay.unfinished",
        "notes.davit-partial",
        "0123456789abcdef.code",
        "0123456789abcdef-1-mine.launch",
        "my.code/main.c",
        "rank-0/robot.launch",
    ];
    let text = |name: &str| if name.starts_with("empty") { "" } else { "mine" };
    for name in names {
        let path = folder.path("saved").join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text(name)).unwrap();
    }
    folder.record("", "drifts").ok();
    folder.record("--force", "sound").ok();
    for name in names {
        assert_eq!(fs::read_to_string(folder.path("saved").join(name)).unwrap(), text(name));
    }
    fs::remove_file(folder.path("saved").join(names[5])).unwrap();
    assert_holds(&run(&mut folder.davit("replay saved --verify")).ok().stdout, &["1 launch ver"]);
}

#[test]
fn an_old_recording_stays_until_there_is_a_new_one() {
    let folder = Folder::new();
    folder.record("", "drifts").ok();
    let first = folder.files("saved", "launch");
    folder.record("--force --kernel mistyped", "sound").exited_with(1).complained(&["is kept"]);
    run(folder.davit("record -o saved --force cat").arg(&first[0]))
        .exited_with(1)
        .complained(&["the command line names it"]);
    assert_eq!(folder.files("saved", "launch"), first);
    assert_eq!(folder.path("saved").read_dir().unwrap().count(), 3);

    let link = folder.path("saved/best.launch");
    fs::copy(&first[0], folder.path("elsewhere.launch")).unwrap();
    std::os::unix::fs::symlink("../elsewhere.launch", &link).unwrap();
    folder.record("--force --kernel mistyped", "sound").exited_with(1).complained(&["is kept"]);
    fs::remove_file(link).unwrap();
    assert_eq!(folder.files("saved", "launch"), first);

    edit(&folder.files("saved", "code")[0], |image| image.truncate(999));
    folder.record("--force", "sound").ok();
    run(&mut folder.davit("replay saved --verify")).ok();
}

#[test]
fn a_killed_program_leaves_earlier_launches_and_the_last_input() {
    let folder = Folder::new();
    folder.record("", "dies").exited_with(137).complained(&["saved 1 launch", "never ended"]);
    let replayed = run(&mut folder.davit("replay saved --verify")).ok();
    assert_holds(&replayed.complained(&["never ended"]).stdout, &["1 launch verified"]);
    let last = &folder.files("saved", "unfinished")[0];
    run(folder.davit("replay").arg(last)).exited_with(1).complained(&["signal: 9"]);
    run(folder.davit("replay --verify").arg(last)).exited_with(1).complained(&["no output"]);
}

/// A limit on the size of files stands in for the disk: 4 MiB cuts the input, 12 MiB the output.
#[test]
fn a_full_disk_leaves_earlier_launches_whole_and_the_program_running() {
    for blocks in [8192, 24576] {
        let folder = Folder::new();
        let program = program("record/unsteady.c");
        let script =
            format!("trap '' XFSZ; ulimit -f {blocks}; '{}' large && echo ran", program.display());
        let finished = run(folder.davit("record -o saved sh -c").arg(script)).exited_with(1);
        assert_eq!(finished.complained(&["File too large", "is incomplete"]).stdout, "ran\n");
        assert_eq!(folder.path("saved").read_dir().unwrap().count(), 2);
        assert_holds(&run(&mut folder.davit("replay saved --verify")).ok().stdout, &["1 launch"]);
    }
}
