//! The RPC server and its standard services, with kernels on the CPU device.

mod common;

use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::sync::atomic::{AtomicU32, AtomicUsize, Ordering};
use std::sync::{Mutex, mpsc};

use common::{cpu, load, run};
use davit::{Args, ErrorKind, Grid, Kernel, MemoryKind, Queue, Reply};

/// A kernel with this body, in which `CHECK` fails the launch and `path` is a parameter.
fn kernel(body: &str) -> Kernel {
    let source = format!(
        "#include <davit/services.h>\n#include <stdio.h>\n#include <string.h>
        #define CHECK(c) if (!(c)) davit_cpu_fail(#c)
        DAVIT_KERNEL(test, (const char *, path)) {{ {body} }}"
    );
    load(&source).kernel("test").unwrap()
}

fn run_with(kernel: &Kernel, path: &Path) -> davit::Result<()> {
    let path = cpu(0).buffer_from(&[path.as_os_str().as_bytes(), b"\0"].concat())?;
    run(kernel, Grid::SINGLE, &Args::new().buffer(&path))
}

#[test]
fn printf_agrees_with_the_c_library() {
    let body = r#"
        davit_file file = davit_fopen(path, "w+");
        #define SAME(...) {                                                \
          char ours[600] = "", theirs[600];                                \
          davit_fseek(file, 0, SEEK_SET);                                  \
          int count = davit_fprintf(file, __VA_ARGS__);                    \
          davit_fseek(file, 0, SEEK_SET);                                  \
          davit_fread(file, ours, count);                                  \
          if (count != sprintf(theirs, __VA_ARGS__) || strcmp(ours, theirs)) davit_cpu_fail(ours); }
        SAME("no arguments, 100%%");
        SAME("%d %f %hhd %lld %c %zu %hx", -1, 0.25f, 300, -(1LL << 50), 'z', sizeof file, -1);
        SAME("[%-+8.3e] [%#o] [%08.2f] [%a] [%G] [%p]", 1234.5, 8, -1.5, 0.5, 1e-20, (void *)path);
        SAME("%*d|%-*.*s|%s|%s|%.*f", 6, 42, 7, 2, "text", "", path, 3, 2.0);
        SAME("%500d", 1);
        SAME("%d%d%d%d%d%d%d%d%d%d%d%d%d%d%d%g", 1, 2, 3, 4, 5, 6, 7, 8, 9, 1, 2, 3, 4, 5, 6, 7.5);"#;
    run_with(&kernel(body), &davit_testkit::scratch().path().join("printed é")).unwrap();
}

#[test]
fn files_behave_as_in_c() {
    let body = r#"
        char line[16], moved[4096];
        CHECK(!davit_fopen(path, "r"));
        davit_file file = davit_fopen(path, "w+");
        CHECK(davit_fwrite(file, "one\ntwo", 7) == 7 && davit_ftell(file) == 7);
        CHECK(!davit_fflush(file) && !davit_fseek(file, -7, SEEK_END));
        CHECK(davit_fgets(line, sizeof line, file) && !strcmp(line, "one\n"));
        CHECK(davit_ungetc('>', file) == '>');
        CHECK(davit_fread(file, line, 15) == 4 && !memcmp(line, ">two", 4));
        CHECK(!davit_fgets(line, sizeof line, file) && davit_feof(file) && !davit_ferror(file));
        davit_clearerr(file);
        CHECK(!davit_feof(file) && !davit_fclose(file));
        strcat(strcpy(moved, path), "2");
        CHECK(!davit_rename(path, moved) && davit_remove(path) && !davit_remove(moved));
        CHECK(davit_system("exit 3") == 3 << 8);
        CHECK(!davit_malloc(~0ul));"#;
    run_with(&kernel(body), &davit_testkit::scratch().path().join("file")).unwrap();
}

#[test]
fn long_lines_and_reads_come_whole() {
    let body = r#"
        static char text[9000], got[9001];
        memset(text, 'x', sizeof text);
        for (int length = 4094; length < 8200; length += length == 4098 ? 4090 : 1) {
          davit_file file = davit_fopen(path, "w+");
          davit_fwrite(file, text, length - 1), davit_fwrite(file, "\n", 1);
          davit_fwrite(file, text, length), davit_fseek(file, 0, SEEK_SET);
          CHECK(davit_fgets(got, 1 << 30, file) && strlen(got) == length && got[length - 1] == 10);
          CHECK(davit_fgets(got, 1 << 30, file) && strlen(got) == length);
          davit_fseek(file, 0, SEEK_SET);
          CHECK(davit_fgets(got, length, file) && strlen(got) == length - 1);
          CHECK(davit_fread(file, got, length) == length && got[0] == 10);
          davit_fseek(file, length, SEEK_SET);
          CHECK(davit_fread(file, got, 1 << 30) == length && !memcmp(got, text, length));
          davit_fclose(file);
        }"#;
    run_with(&kernel(body), &davit_testkit::scratch().path().join("file")).unwrap();
}

#[test]
fn a_warp_with_gaps_is_served_in_the_layout_of_llvm_23() {
    let folder = davit_testkit::scratch();
    let path = folder.path().join("printed");
    run_with(&load(include_str!("wide_client.c")).kernel("print").unwrap(), &path).unwrap();
    let expected =
        "7 a string of more than fifty-six bytes, which needs a second packet b\nplain\nc\n";
    assert_eq!(std::fs::read_to_string(path).unwrap(), expected);
}

#[test]
fn bad_calls_fail_the_launch_and_say_why() {
    cpu(0).platform().register_rpc_callback(|port| match port.opcode() {
        7 => panic!("on purpose"),
        _ => Ok(Reply::NotMine),
    });
    let open = "davit_rpc_port port = davit_rpc_open";
    for (body, cause) in [
        (
            format!("{open}(6); davit_rpc_send_words(&port, 0, 0, 0); davit_rpc_close(&port);"),
            "opcode 0x6",
        ),
        ("davit_rpc_call(7, 0, 0, 0);".into(), "panicked"),
        ("void *p = davit_malloc(8); davit_free(p); davit_free(p);".into(), "freed"),
        (r#"davit_fprintf(0, "%s", path);"#.into(), "null stream"),
        (r#"davit_printf("%.*f", 1 << 30, 1.0);"#.into(), "width or precision is 65536"),
        ("davit_host_call(0, path, 1);".into(), "null host function"),
        ("davit_rpc_call(DAVIT_RPC_WRITE_STDOUT, ~0ul, 0, 0);".into(), "limit"),
        (
            format!("{open}(DAVIT_RPC_WRITE_STDOUT); davit_rpc_send_words(&port, 99, 0, 0);"),
            "in the middle",
        ),
    ] {
        let error = run_with(&kernel(&body), Path::new("text")).unwrap_err();
        assert!(
            error.kind() == ErrorKind::KernelFault && error.to_string().contains(cause),
            "{error}"
        );
    }
}

#[test]
fn a_client_of_an_unknown_size_is_refused() {
    let image = davit_testkit::cpu_image("char __llvm_rpc_client[100];");
    // SAFETY: it has no code.
    assert!(unsafe { cpu(0).load(&image) }.unwrap_err().to_string().contains("has 100 bytes"));
}

#[test]
fn many_threads_share_the_ports() {
    extern "C" fn negate(value: &u64) -> u64 {
        !value
    }
    let source = "#include <davit/services.h>
        DAVIT_KERNEL(call, (uint64_t, function), (uint64_t *, out)) {
          size_t id = davit_global_id(0);
          out[id] = davit_host_call(function, &id, sizeof id);
        }";
    let call = load(source).kernel("call").unwrap();
    let work = || {
        let mut out = cpu(0).buffer::<u64>(MemoryKind::Host, 12).unwrap();
        let function = negate as extern "C" fn(&u64) -> u64 as usize;
        run(&call, Grid::new([4], [3]), &Args::new().value(function).buffer(&out)).unwrap();
        assert_eq!(out.host_slice().unwrap(), Vec::from_iter((0..12).map(|id: u64| !id)));
    };
    std::thread::scope(|scope| (0..20).for_each(|_| drop(scope.spawn(work))));
}

/// In a child, runs the kernel body that the parent gave, and then sees the server fall asleep.
#[test]
fn the_server_sleeps_after_a_launch_and_kernels_can_end_the_process() {
    const BODY: &str = "DAVIT_TEST_KERNEL";
    if let Ok(body) = std::env::var(BODY) {
        run_with(&kernel(&body), Path::new("")).unwrap();
        let tasks = std::fs::read_dir("/proc/self/task")
            .unwrap()
            .map(|task| task.unwrap().path().join("status"));
        let read = |status: &Path| std::fs::read_to_string(status).unwrap_or_default();
        let status = tasks.into_iter().find(|status| read(status).contains("davit-rpc")).unwrap();
        // A thread that polls switches every millisecond, and the parent's time limit ends this.
        loop {
            let before = read(&status);
            std::thread::sleep(std::time::Duration::from_millis(100));
            if before.contains("(sleeping)")
                && read(&status).split("voluntary").skip(1).eq(before.split("voluntary").skip(1))
            {
                return;
            }
        }
    }
    let child = |body: &str| {
        let mut command = davit_testkit::limited(std::env::current_exe().unwrap());
        davit_testkit::run(command.arg("the_server_sleeps").env(BODY, body))
    };
    child(r#"davit_fwrite(DAVIT_STDERR, "awake", 5);"#).ok().complained(&["awake"]);
    assert!(
        child(r#"davit_printf("last words"); davit_exit(42);"#)
            .exited_with(42)
            .stdout
            .ends_with("last words")
    );
    assert_eq!(child("davit_abort();").status.signal(), Some(libc::SIGABRT));
}

/// Runs `callback` on the server's thread while a kernel of `queue` waits for its answer.
fn call_back_from(queue: &Queue, opcode: u32, callback: impl Fn() + Send + Sync + 'static) {
    cpu(0).platform().register_rpc_callback(move |port| {
        if port.opcode() != opcode {
            return Ok(Reply::NotMine);
        }
        callback();
        port.reply(|_| ()).map(|()| Reply::Handled)
    });
    enqueue(queue, &kernel(&format!("davit_rpc_call({opcode}, 0, 0, 0);")));
}

fn enqueue(queue: &Queue, kernel: &Kernel) {
    // SAFETY: these kernels do not use their parameter.
    unsafe { queue.launch(kernel, &Grid::SINGLE, &Args::new().value(0_usize)) }.unwrap();
}

#[test]
fn a_callback_may_wait_for_just_the_work_that_does_not_need_it() {
    let [calling, other, follower] = [(); 3].map(|()| cpu(0).create_queue().unwrap());
    let ((open, gate), (start, started)) = (mpsc::channel(), mpsc::channel());
    other.host_function(move || gate.recv().map_err(|_| unreachable!("it is opened"))).unwrap();
    let before_kernel = other.record().unwrap();
    enqueue(&other, &kernel("davit_free(davit_malloc(8));"));
    let (report, outcomes) = mpsc::channel();
    let (own, same, late) = (calling.clone(), other.clone(), follower.clone());
    let started = Mutex::new(started);
    call_back_from(&calling, 100, move || {
        // The follower's own thread is then at its wait for the calling queue, or about to be.
        let after_call = own.record().unwrap();
        let start = start.clone();
        late.host_function(move || start.send(()).map_or(Ok(()), |()| after_call.wait())).unwrap();
        started.lock().unwrap().recv().unwrap();
        open.send(()).unwrap();
        let waits =
            [before_kernel.wait(), same.synchronize(), own.synchronize(), late.synchronize()];
        report.send(waits.map(|wait| wait.err().map(|error| error.kind()))).unwrap();
    });
    let refused = Some(ErrorKind::Deadlock);
    assert_eq!(outcomes.recv().unwrap(), [None, refused, refused, refused]);
    other.synchronize().and(calling.synchronize()).unwrap();
}

#[test]
fn a_failed_call_does_not_spoil_launches_for_as_long_as_they_overlap() {
    static CALLS: AtomicUsize = AtomicUsize::new(0);
    cpu(0).platform().register_rpc_callback(|port| match port.opcode() {
        101 if CALLS.fetch_add(1, Ordering::Relaxed) == 0 => panic!("on purpose"),
        101 => port.reply(|_| ()).map(|()| Reply::Handled),
        _ => Ok(Reply::NotMine),
    });
    let source = "#include <davit/services.h>\n#include <unistd.h>
        DAVIT_KERNEL(call, (uint64_t, flag)) {
          davit_rpc_call(101, 0, 0, 0);
          if (flag) __atomic_store_n((int *)flag, 1, __ATOMIC_SEQ_CST), usleep(50000);
        }";
    let (call, has_called) = (load(source).kernel("call").unwrap(), AtomicU32::new(0));
    let launch = |flag: usize| run(&call, Grid::SINGLE, &Args::new().value(flag));
    std::thread::scope(|scope| {
        let first = scope.spawn(|| launch(has_called.as_ptr() as usize));
        while has_called.load(Ordering::SeqCst) == 0 {
            std::thread::yield_now();
        }
        launch(0).unwrap();
        assert!(first.join().unwrap().unwrap_err().to_string().contains("panicked"));
    });
}

#[test]
fn a_callback_cannot_wait_for_the_host_function_that_waits_for_its_kernel() {
    let [outer, inner] = [(); 2].map(|()| cpu(0).create_queue().unwrap());
    let (own, (report, outcome)) = (outer.clone(), mpsc::channel());
    let wait_for_outer = move || report.send(own.synchronize()).unwrap();
    let (done, has_ended) = mpsc::channel();
    let launch_and_wait = move || {
        call_back_from(&inner, 102, wait_for_outer);
        done.send(inner.synchronize()).map_err(|_| unreachable!("the test waits"))
    };
    outer.host_function(launch_and_wait).unwrap();
    // Whichever comes second is refused.
    let waits = [outcome.recv().unwrap(), has_ended.recv().unwrap()];
    let refusals = waits.iter().filter_map(|wait| wait.as_ref().err().map(davit::Error::kind));
    assert_eq!(Vec::from_iter(refusals), [ErrorKind::Deadlock]);
}

/// Otherwise a later `malloc` on another port could be served first, and find no memory.
#[test]
fn a_kernel_waits_for_its_free() {
    const FREE: u32 = 0x6300_0000 + 11;
    static FREES: AtomicU32 = AtomicU32::new(0);
    cpu(0).platform().register_rpc_callback(|port| {
        if port.opcode() == FREE {
            // Gives a kernel that does not wait the time to get ahead.
            std::thread::sleep(std::time::Duration::from_millis(20));
            FREES.fetch_add(1, Ordering::SeqCst);
        }
        Ok(Reply::NotMine)
    });
    let body = r#"
        void *memory = davit_malloc(8);
        uint32_t before = __atomic_load_n((uint32_t *)path, __ATOMIC_SEQ_CST);
        davit_free(memory);
        CHECK(__atomic_load_n((uint32_t *)path, __ATOMIC_SEQ_CST) > before);"#;
    run(&kernel(body), Grid::SINGLE, &Args::new().value(FREES.as_ptr() as u64)).unwrap();
}
