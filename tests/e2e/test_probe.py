"""The probe is a harmless guest, and says so wherever it cannot see."""

import os
import re
import shutil
import signal
import sys
from pathlib import Path

import pytest
from harness import (
    BUILD,
    MEMTALLY,
    MIB,
    build,
    finish,
    folded,
    folded_total,
    largest,
    output,
    record,
    report,
    run,
    run_recorded,
    start,
    wait_for,
)
from processes import collector_of

PROBE = BUILD / "lib/memtally/libmemtally_probe.so"

# A hook can run under any lock of libc's or the loader's, and in a signal handler. So every function that the
# probe imports is listed here with the reason why it is safe. Think that through before adding one.
IMPORTS = {
    "They only compute, or read a variable": """
        __environ environ __errno_location __libc_single_threaded __stack_chk_fail __stack_chk_guard
        _r_debug _dl_find_object program_invocation_name __progname_full getauxval getpagesize
        pthread_self pthread_attr_getguardsize pthread_attr_getstack pthread_attr_getstacksize bcmp
        memchr memcmp memcpy memmove memset stpcpy strchr strcmp strcpy strlen strncmp strnlen strrchr
        strstr""",
    "They only ask the kernel": """
        clock_gettime getpid sched_getcpu""",
    "They are called from the probe's constructor, or by the compiler's own start-up code": """
        __cxa_atexit __cxa_finalize __register_atfork on_exit strtol _ITM_deregisterTMCloneTable
        _ITM_registerTMCloneTable""",
    "Before glibc 2.35, it copies the list of modules just after the loader has changed it": """
        dl_iterate_phdr""",
    "They are called when a device's driver loads the probe as its plug-in, or under musl": """
        dladdr dlerror dlopen dlsym getenv nanosleep pthread_detach pthread_mutex_lock
        pthread_mutex_timedlock pthread_mutex_unlock pthread_setname_np pthread_sigmask sigfillset
        snprintf""",
}


def compile_text(name, text, *flags):
    Path(name).write_text(text)
    return build(name, *flags)


def warnings():
    return " ".join(report()["warnings"])


def test_every_function_that_the_probe_imports_has_been_audited():
    imported = re.findall(r" [Uwv] (\w+)", output("nm", "--dynamic", "--undefined-only", PROBE))
    assert "memcpy" in imported
    assert set(imported) - set(" ".join(IMPORTS.values()).split()) == set()


def test_a_pending_dlerror_is_left_for_the_program():
    source = """#include <dlfcn.h>
        #include <stdio.h>
        __attribute__((constructor)) static void start(void) { dlopen("absent.so", RTLD_NOW); }
        void show(void) { puts(dlerror() ? "pending" : "lost"); }"""
    library = compile_text("early.c", source, "-shared", "-fPIC", "-ldl")
    program = compile_text("show.c", "void show(void); int main(void) { show(); }", library)
    assert run_recorded(program).out == "pending\n"


FILTER = """#include <linux/filter.h>
    #include <linux/seccomp.h>
    #include <stddef.h>
    #include <stdio.h>
    #include <stdlib.h>
    #include <string.h>
    #include <sys/prctl.h>
    #include <sys/syscall.h>
    #include <sys/wait.h>
    #include <unistd.h>
    #define KILL(name) BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_##name, 0, 1), \\
                       BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS)
    void* volatile kept;
    int main(int argc, char** argv) {
      if (argc > 1) return !memset(kept = malloc(80 << 20), 1, 80 << 20) || usleep(300000) || puts("ok") < 0;
      struct sock_filter rules[] = {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
          KILL(socket), KILL(memfd_create), KILL(gettid), KILL(getpid), KILL(readlinkat), KILL(madvise),
          BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)};
      struct sock_fprog filter = {sizeof rules / sizeof *rules, rules};
      syscall(SYS_seccomp, SECCOMP_SET_MODE_STRICT, 1, NULL);  // As libseccomp asks what the kernel offers.
      kept = malloc(12345);
      if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)) return 8;
      if (syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, &filter)) return 9;
      if (fork() == 0) execl(argv[0], argv[0], "child", NULL);
      int status = 0;
      wait(&status);
      return status != 0;
    }"""


def test_a_sandbox_and_what_it_starts_run_on_with_their_rss_measured():
    assert run_recorded(compile_text("confined.c", FILTER))[:2] == (0, "ok\n")
    assert "seccomp" in warnings()
    assert folded_total(folded("allocated"), "main") == 12345
    assert largest(report())["peak_rss_bytes"] > 80 * MIB


def test_a_library_in_another_namespace_is_found_by_runpath_and_said_to_be_unseen():
    Path("plugins").mkdir()
    compile_text("inner.c", "int answer = 42;", "-shared", "-fPIC").rename("plugins/libinner.so")
    source = """#define _GNU_SOURCE
        #include <dlfcn.h>
        int main(void) { return !dlmopen(LM_ID_NEWLM, "libinner.so", RTLD_NOW); }"""
    assert run_recorded(compile_text("outer.c", source, "-ldl", "-Wl,-rpath,$ORIGIN/plugins")).status == 0
    assert "dlmopen" in warnings()


def test_a_shell_command_that_cannot_announce_itself_is_said_to_be_unseen():
    record(sys.executable, "-c", "import os; os.system('true')")
    assert warnings() == ""
    run_recorded(sys.executable, "-c", "import os; del os.environ['LD_PRELOAD']; os.system('true')")
    assert "shell command" in warnings()


def test_a_heap_of_its_own_in_mimalloc_is_said_to_be_unseen():
    source = "#include <mimalloc.h>\nint main(void) { return !mi_heap_malloc(mi_heap_new(), 100); }"
    assert run_recorded(compile_text("own.c", source, "-lmimalloc")).status == 0
    assert "heap of its own" in warnings()


def test_a_program_that_looks_for_an_allocator_is_not_misled():
    source = (
        "void* mallocx(unsigned long, int) __attribute__((weak));\nint main(void) { return mallocx != 0; }"
    )
    assert run_recorded(compile_text("looks.c", source, "-Wl,-z,now")).status == 0


def test_aligned_new_is_sampled_by_the_size_that_was_asked_for():
    source = """#include <new>
        void* volatile kept;
        int main() {
          for (int i = 0; i < 4000000; ++i) {
            kept = operator new(40, std::align_val_t{256});
            operator delete(kept, std::align_val_t{256});
          }
        }"""
    record(compile_text("aligned.cpp", source), options=["--sample", "32KiB"])
    assert folded_total(folded("allocated"), "main") == pytest.approx(160e6, rel=0.1)


def test_ggml_that_binds_its_own_calls_is_said_to_be_unseen():
    names = """
        backend_buft_alloc_buffer backend_buffer_name backend_buffer_get_size backend_buffer_is_host
        backend_buffer_get_usage backend_name get_name op_desc nbytes n_dims type_name
        backend_tensor_alloc""".split()
    source = "".join(f"int ggml_{name}(void) {{ return 0; }}\n" for name in names)
    source += "int load(void) { return ggml_backend_tensor_alloc(); }"
    for flags, is_unseen in [([], False), (["-Wl,-Bsymbolic"], True)]:
        library = compile_text("ggml.c", source, "-shared", "-fPIC", *flags)
        record(
            compile_text(
                "loader.c", "int load(void); int (*volatile kept)(void) = load; int main(void) {}", library
            )
        )
        assert ("-Bsymbolic" in warnings()) == is_unseen


HOG = """#include <stdio.h>
    #include <stdlib.h>
    void* volatile kept;
    __attribute__((noinline)) void site_hog(void) { kept = malloc(5000); }
    int main(void) { site_hog(); puts("ok"); }"""


def test_a_program_that_is_started_through_its_loader_has_names():
    program = compile_text("hog.c", HOG)
    (loader,) = re.findall(r"interpreter: (.*)]", output("readelf", "--program-headers", program))
    record(loader, "./hog")
    assert folded_total(folded("leaked"), "main;site_hog") == 5000


def test_valgrind_reports_nothing_of_the_probe():
    command = ["valgrind", "--quiet", "--error-exitcode=3", compile_text("hog.c", HOG)]
    result = run_recorded(*command, options=["--quiet"])
    assert result[:2] == (0, "ok\n")
    assert "sigprocmask" not in result.err


def in_own_mounts(script):
    if run("unshare", "--mount", "mount", "-t", "tmpfs", "none", ".").status != 0:
        pytest.skip("cannot mount a tmpfs")
    return ["unshare", "--mount", "sh", "-c", script]


def test_a_program_in_another_mount_namespace_has_names():
    Path("private").mkdir()
    compile_text("hog.c", HOG)
    record(*in_own_mounts("mount -t tmpfs none private && cp hog private && private/hog"))
    assert folded_total(folded("leaked"), "main;site_hog") == 5000


def test_a_program_that_cannot_reach_the_probe_hears_nothing_of_it():
    script = f"mount -t tmpfs none '{PROBE.parent}' && printenv LD_PRELOAD"
    result = run_recorded(*in_own_mounts(script), options=["--quiet"], LD_PRELOAD="libm.so.6")
    assert result.out == "libm.so.6\n"
    assert "preloaded" not in result.err


def test_unwind_tables_that_the_probe_has_read_are_not_billed_to_the_program():
    # Each function has a table of 16 KiB, which has to be read to its end.
    body = '{ __asm__(".rept 8192; .cfi_escape 0, 0; .endr"); free(kept = malloc(1)); kept = 0; }'
    source = "#include <stdlib.h>\nvoid* volatile kept;\n"
    source += "".join(f"__attribute__((noipa)) void f{i}(void) {body}\n" for i in range(256))
    source += "int main(void) {" + "".join(f"f{i}();" for i in range(256)) + "}"
    plain = record(compile_text("hog.c", HOG))["rss"]
    rss = record(compile_text("tables.c", source))["rss"]
    assert rss["profiler"] - plain["profiler"] > 3.5 * MIB
    assert rss["code"] - plain["code"] < MIB


def test_a_stopped_collector_holds_the_job_up_once_even_while_a_timer_runs():
    source = """#include <signal.h>
        #include <stdio.h>
        #include <stdlib.h>
        #include <sys/wait.h>
        #include <unistd.h>
        void* volatile kept;
        static void tick(int number) {}
        int main(void) {
          fclose(fopen("started", "w"));
          while (access("stopped", F_OK) != 0) usleep(1000);
          signal(SIGALRM, tick);
          for (int child = 0; child < 20; child++) {
            if (fork() == 0) {
              ualarm(1000, 1000);
              for (int i = 0; i < 200000; i++) free(kept = malloc(8));
              exit(0);
            }
            wait(NULL);
          }
          puts("ok");
        }"""
    job = start(MEMTALLY, "run", "-o", "run.db", "--", compile_text("ticking.c", source))
    wait_for("started")
    os.kill(collector_of(job.pid), signal.SIGSTOP)
    Path("stopped").touch()
    assert finish(job)[:2] == (0, "ok\n")
    assert not report()["complete"]


GREENLETS = """
import greenlet

kept = []

def handle():
    for _ in range(20):
        kept.append(bytes(16384))
        main.switch()

def resume(each, depth):
    return list(map(lambda _: resume(each, depth - 1), [0])) if depth else each.switch()

main = greenlet.getcurrent()
requests = [greenlet.greenlet(handle) for _ in range(50)]
for turn in range(20):
    for each in requests:
        resume(each, turn % 7)
"""


def test_a_greenlets_stack_ends_where_the_greenlet_begins():
    pytest.importorskip("greenlet")
    Path("requests.py").write_text(GREENLETS)
    record(sys.executable, "requests.py")
    (line,) = (line for line in folded("peak").splitlines() if int(line.split()[-1]) > 2 * MIB)
    assert "handle (" in line
    assert "inner_bootstrap" in line.split(";")[0]
    assert int(line.split()[-1]) >= 1000 * 16384


@pytest.mark.skipif(not shutil.which("musl-gcc"), reason="musl-gcc is not installed")
def test_a_program_that_uses_musl_runs_with_rss_only():
    Path("hog.c").write_text(
        """#include <stdio.h>
        #include <stdlib.h>
        #include <string.h>
        #include <unistd.h>
        void* volatile kept;
        int main(void) {
          memset(kept = malloc(50 << 20), 1, 50 << 20);
          usleep(200000);
          puts(realpath("/", 0));
        }"""
    )
    output("musl-gcc", "hog.c", "-o", "hog")
    assert run_recorded("./hog", options=["--quiet"]) == run("./hog") == (0, "/\n", "")
    process = largest(report())
    assert process["not_recorded"]
    assert process["peak_rss_bytes"] > 50 * MIB
