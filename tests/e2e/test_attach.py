"""memtally attach, on services that the tests start themselves."""

import os
import signal
import sys
from contextlib import suppress
from pathlib import Path
from subprocess import PIPE

import pytest
from harness import MEMTALLY, MIB, ROOT, build, finish, folded, folded_total, output, report, rows, run, start
from processes import read_line, wait_until
from python_programs import PYTHON, line_with, require, script

pytestmark = pytest.mark.skipif(os.uname().machine != "x86_64", reason="attaching is not allowed here")

# Each command of its input is a letter. It answers each with a line.
COMMANDED = r"""
    #define _GNU_SOURCE
    #include <dlfcn.h>
    #include <signal.h>
    #include <stdio.h>
    #include <stdlib.h>
    #include <string.h>
    #include <sys/mman.h>
    #include <sys/prctl.h>
    #include <sys/wait.h>
    #include <unistd.h>
    #define SITE __attribute__((noipa)) static void
    void* volatile old[64];
    void* volatile kept;
    void (*release)(void*) = free;
    SITE site_old(void) { for (int i = 0; i < 64; ++i) old[i] = memset(malloc(1 << 20), 1, 1 << 20); }
    SITE site_free_old(void) { for (int i = 0; i < 32; ++i) free(old[i]); old[40] = realloc(old[40], 5000); }
    SITE site_kept(void) { for (int i = 0; i < 1000; ++i) kept = malloc(100); }
    SITE site_lazy(void) { kept = aligned_alloc(64, 6400); }
    SITE site_freed(void) { release(kept = malloc(777)); }
    SITE site_map(void) { kept = mmap(0, 1 << 20, 3, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0); }
    SITE site_child(void) { if (fork() == 0) kept = malloc(4321), _exit(0); wait(0); }
    SITE site_plugin(const char* name, int closes) {
      void* plugin = dlopen(name, RTLD_NOW);
      kept = ((void* (*)(void))dlsym(plugin, "entry"))();
      if (closes) dlclose(plugin);
    }
    __attribute__((noipa)) static void* bound(void) { return malloc; }
    int main(void) {
      prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
      void* first = bound();
      site_old();
      for (int c = 0; c != EOF; puts(bound() == first ? "plain" : "hooked"), fflush(stdout), c = getchar()) {
        if (c == 'w') site_free_old();
        if (c == 'w' || c == 'k') site_kept(), site_lazy(), site_freed(), site_map(), site_child();
        if (c == 'a') free(kept = malloc(1)), free(kept = malloc(1));
        if (c == 'p') site_plugin("./one", 1), site_plugin("./two", 0);
        if (c == 'r') system("exec sleep 0.2");
        if (c == 'x') return 3;
      }
    }"""


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("services")
    (folder / "commanded.c").write_text(COMMANDED)
    for source in folder / "commanded.c", ROOT / "tests/programs/specimens/busy_service.c":
        output("gcc", "-O2", "-g", "-pthread", "-fPIE", "-pie", source, "-o", folder / source.stem, "-ldl")
    return folder


@pytest.fixture
def serve():
    """Starts a service, and returns once it has printed a line."""
    started = []

    def start_service(*command, **env):
        started.append(start(*command, stdin=PIPE, **env))
        read_line(started[-1])
        return started[-1]

    yield start_service
    for service in started:
        with suppress(ProcessLookupError):
            os.killpg(service.pid, signal.SIGKILL)
        service.wait()


def tell(service, letter):
    service.stdin.write(letter)
    service.stdin.flush()
    return read_line(service).strip()


def attach(pid, *options, capture="run.db"):
    """Returns once it is recording."""
    memtally = start(MEMTALLY, "attach", pid, "--force", "-o", capture, *options)
    said = b""
    while not said.endswith(b"\n"):
        said += os.read(memtally.stderr.fileno(), 1) or b"\n"
    assert said.startswith(b"memtally: recording"), said
    return memtally


def detach(memtally, capture="run.db"):
    os.killpg(memtally.pid, signal.SIGINT)
    result = finish(memtally)
    assert result.status == 0, result.err
    summary = report(capture)
    assert summary["complete"], summary["warnings"]
    return summary["processes"][0]


def refusal(*arguments):
    result = run(MEMTALLY, "attach", *arguments)
    assert result.status == 2 and result.err.count("\n") == 1, result
    return result.err


@pytest.mark.parametrize("allocator", ["", "libjemalloc.so.2"])
def test_figures_are_exact_each_time_and_the_hooks_go(allocator, programs, serve):
    service = serve(programs / "commanded", LD_PRELOAD=allocator)
    for letter in "wk":
        memtally = attach(service.pid)
        assert tell(service, letter) == "hooked"
        process = detach(memtally)
        assert (process["attached"], process["ending"]) == (True, "detached")
        assert process["allocator"] == ("jemalloc" if allocator else "glibc")
        assert report()["warnings"] == []
        live = folded("leaked")
        sites = [
            "site_old",
            "site_free_old",
            "site_kept",
            "site_lazy",
            "site_freed",
            "site_map",
            "site_child",
        ]
        moved = 5000 if letter == "w" else 0
        assert [folded_total(live, site) for site in sites] == [0, moved, 100_000, 6400, 0, MIB, 4321]
        assert tell(service, "a") == "plain"
        assert "memtally-ring" not in Path(f"/proc/{service.pid}/maps").read_text()


def test_memory_from_before_is_shown_as_that_and_an_earlier_peak_is_left_out(programs, serve):
    service = serve(programs / "commanded")
    tell(service, "w")
    process = detach(attach(service.pid))
    assert 30 * MIB < process["rss"]["inherited"] < process["peak_rss_bytes"] < 45 * MIB
    assert "from before the attach" in output(MEMTALLY, "report", "run.db")
    output(MEMTALLY, "check", "run.db", "--max-rss", "45MiB", "--max-leaked", "0")


def test_libraries_that_come_and_go_meanwhile_are_recorded_under_their_own_names(programs, serve):
    for name, size in ("one", 1111), ("two", 2222):
        body = f"__attribute__((noipa)) void in_{name}(void** p) {{ *p = malloc({size}); }}"
        Path(f"{name}.c").write_text(
            f"#include <stdlib.h>\n{body} void* entry() {{ void* p; in_{name}(&p); return p; }}"
        )
        build(f"{name}.c", "-shared", "-fPIC")
    service = serve(programs / "commanded")
    for _ in range(2):
        memtally = attach(service.pid)
        tell(service, "p")
        detach(memtally)
        assert [folded_total(folded("leaked"), name) for name in ("in_one", "in_two")] == [1111, 2222]
        assert tell(service, "p") == "plain"


@pytest.mark.parametrize("options", [[], ["--sample", "64KiB"]])
def test_the_hooks_go_when_memtally_is_killed(options, programs, serve):
    service = serve(programs / "busy_service", "leak", "allocate")
    memtally = attach(service.pid, *options)
    (page,) = (
        line.split()[-1] for line in Path(f"/proc/{service.pid}/maps").open() if line.endswith("/page\n")
    )
    os.killpg(memtally.pid, signal.SIGKILL)
    finish(memtally)
    output("rm", "-r", Path(page).parent)
    wait_until(lambda: "memtally-ring" not in Path(f"/proc/{service.pid}/maps").read_text())
    service.terminate()
    assert finish(service).out == "ok unhooked\n"


def test_the_recording_ends_with_the_process_and_lists_the_programs_that_it_ran(programs, serve):
    service = serve(programs / "commanded")
    memtally = attach(service.pid)
    tell(service, "r")
    assert service.communicate("x") and service.returncode == 3
    assert finish(memtally).status == 0
    first, *_, last = report()["processes"]
    assert (first["ending"], first["exit_status"]) == ("exited", 3)
    assert "an attach follows only forks" in last["not_recorded"]


KINDS = ["compute", "copy", "sleep", "epoll", "epoll_long", "receive", "condition", "write", "fork", "thread"]


@pytest.mark.parametrize("kind", KINDS)
def test_a_borrowed_thread_notices_nothing(kind, programs, serve):
    service = serve(programs / "busy_service", kind)
    for _ in range(2):
        output(MEMTALLY, "attach", service.pid, "--duration", "10ms", "--force", "-o", "run.db")
    service.terminate()
    result = finish(service)
    assert result.out.startswith("ok"), result.err


def test_a_sleep_goes_on_where_it_was(programs, serve):
    service = serve(programs / "busy_service", "sleep_long")
    call = Path(f"/proc/{service.pid}/syscall")
    wait_until(lambda: call.read_text().startswith("230 "))  # clock_nanosleep
    detach(attach(service.pid))
    wait_until(lambda: call.read_text().startswith("219 "))  # restart_syscall


def test_a_thread_inside_the_allocator_is_passed_over(serve):
    """Its malloc waits, with its lock taken, until it is told to go on. dlopen there would wait for ever."""
    Path("slow.c").write_text("""#include <pthread.h>
        #include <unistd.h>
        void* __libc_malloc(size_t);
        static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
        void* malloc(size_t bytes) {
          pthread_mutex_lock(&lock);
          if (bytes == 12345 && write(1, "in\\n", 3) == 3 && read(0, &(char){0}, 1) != 1) _exit(1);
          pthread_mutex_unlock(&lock);
          return __libc_malloc(bytes);
        }""")
    Path("main.c").write_text("""#include <stdlib.h>
        #include <sys/prctl.h>
        #include <unistd.h>
        void* volatile kept;
        int main() { prctl(PR_SET_PTRACER, -1L), kept = malloc(12345), write(1, "out\\n", 4), pause(); }""")
    assert_is_passed_over_until_told(
        serve(build("main.c"), LD_PRELOAD=str(build("slow.c", "-shared", "-fPIC")))
    )


def test_a_thread_inside_the_loader_is_passed_over(serve):
    Path("slow.c").write_text("""#include <unistd.h>
        __attribute__((constructor)) void start() { write(1, "in\\n", 3), read(0, &(char){0}, 1); }""")
    Path("main.c").write_text("""#include <dlfcn.h>
        #include <sys/prctl.h>
        #include <unistd.h>
        int main() { prctl(PR_SET_PTRACER, -1L), dlopen("./slow", RTLD_NOW);
                     write(1, "out\\n", 4), pause(); }""")
    build("slow.c", "-shared", "-fPIC")
    assert_is_passed_over_until_told(serve(build("main.c", "-ldl")))


def assert_is_passed_over_until_told(service):
    wait_until(lambda: "(sleeping)" in Path(f"/proc/{service.pid}/status").read_text())

    def switches():
        return int(
            Path(f"/proc/{service.pid}/status").read_text().split("\nvoluntary_ctxt_switches:")[1].split()[0]
        )

    before = switches()
    memtally = start(MEMTALLY, "attach", service.pid, "--duration", "10ms", "-o", "run.db")
    wait_until(lambda: switches() >= before + 2)  # It has been stopped, and has gone back to waiting.
    assert "libmemtally_probe" not in Path(f"/proc/{service.pid}/maps").read_text()
    assert tell(service, "x") == "out"
    assert finish(memtally).status == 0


def test_python_lines_objects_arrays_and_scopes_are_recorded(serve):
    require("numpy")
    source = """
        import ctypes, sys, numpy, memtally
        ctypes.CDLL(None).prctl(0x59616D61, ctypes.c_long(-1))
        @memtally.scope("request")
        def handle():
            kept.append([str(n) * 9 for n in range(100_000)])
            kept.append(numpy.ones((1024, 512)))
        kept = []
        while print(memtally.is_recorded(), flush=True) or sys.stdin.read(1):
            handle()
        """
    service = serve(PYTHON, script(source), PYTHONPATH=str(MEMTALLY.parent.parent / "python"))
    for _ in range(2):
        memtally = attach(service.pid)
        assert tell(service, "x") == "True"
        process = detach(memtally)
        live = {row["site"]: row["bytes"] for row in reversed(process["leaks"])}
        assert 5 * MIB < live[f"job.py:{line_with('str(n)')}"] < 13 * MIB
        assert live[f"job.py:{line_with('ones')}"] >= 4 * MIB
        assert (process["buffers"][0]["dtype"], process["buffers"][0]["shape"]) == ("f64", [1024, 512])
        assert rows("SELECT name, calls FROM operations") == [("request", 1)]
        assert tell(service, "x") == "False"


def test_the_services_own_secrets_are_masked(programs, serve):
    secret = "hunter2hunter2hunter2"
    service = serve(programs / "commanded", "--password=abc", secret, API_TOKEN=secret)
    assert detach(attach(service.pid))["command"][1:] == ["--password=***", "***"]
    assert secret.encode() not in Path("run.db").read_bytes()
    assert Path("run.db").stat().st_mode & 0o077 == 0


@pytest.mark.parametrize(
    "launcher",
    [
        ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"],
        ["unshare", "--mount", "sh", "-c", 'exec 9<"$0" && mount -t tmpfs none /tmp && exec /proc/self/fd/9'],
    ],
    ids=["another user", "a /tmp of its own"],
)
def test_a_service_that_cannot_see_memtallys_files(launcher, programs, serve):
    if os.geteuid() != 0 or run("unshare", "--mount", "true").status != 0:
        pytest.skip("changing the user or the mounts is not allowed")
    os.chdir(programs)
    service = serve(*launcher, "./commanded")
    for _ in range(2):
        memtally = attach(service.pid, capture=f"{service.pid}.db")
        tell(service, "k")
        assert detach(memtally, f"{service.pid}.db")["leaked_bytes"] == 100_000 + 6400 + MIB


def test_bad_input_harms_neither_the_process_nor_the_capture(programs, serve):
    service = serve(programs / "commanded")
    Path("old.db").write_text("precious")
    replace = ("--force", "-o", "old.db")
    assert "no such process" in refusal(4194305, *replace)
    assert "not a pid" in refusal("nginx")
    assert "--duration" in refusal(service.pid, "--duration", "0")
    assert "not a time" in refusal(service.pid, "--duration", "soon")
    assert "old.db" in refusal(service.pid, "-o", "old.db")
    assert "absent" in refusal(service.pid, "-o", "absent/run.db")
    service.send_signal(signal.SIGSTOP)
    wait_until(lambda: "(stopped)" in Path(f"/proc/{service.pid}/status").read_text())
    assert "it is stopped" in refusal(service.pid, *replace)
    service.send_signal(signal.SIGCONT)
    assert "libmemtally_probe" not in Path(f"/proc/{service.pid}/maps").read_text()

    memtally = attach(f" {service.pid} ")
    assert "recorded already" in refusal(service.pid, *replace)
    tell(service, "k")
    assert detach(memtally)["leaked_bytes"] == 100_000 + 6400 + MIB
    assert Path("old.db").read_text() == "precious"


def test_a_process_under_run_and_a_static_one_are_refused(programs, serve):
    serve(MEMTALLY, "run", "-o", "run.db", "--", "sh", "-c", "echo $$ >pid; echo; read line")
    assert "recorded already" in refusal(Path("pid").read_text().strip())
    Path("static.c").write_text("""#include <sys/prctl.h>
        #include <unistd.h>
        int main() { prctl(PR_SET_PTRACER, -1L); write(1, "\\n", 1); pause(); }""")
    assert "statically linked" in refusal(serve(build("static.c", "-static")).pid)


def test_the_probe_leaves_before_a_seccomp_filter_and_stays_out_of_one(serve):
    Path("confined.c").write_text("""#include <linux/filter.h>
        #include <linux/seccomp.h>
        #include <stdio.h>
        #include <stdlib.h>
        #include <sys/prctl.h>
        #include <sys/syscall.h>
        void* volatile kept;
        struct sock_filter rules[] = {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
            BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_mprotect, 0, 1),
            BPF_STMT(BPF_RET, SECCOMP_RET_KILL_PROCESS), BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW)};
        int main() {
          prctl(PR_SET_PTRACER, -1L), prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
          for (int c = 0; c != EOF; puts("alive"), fflush(stdout), c = getchar()) {
            if (c == 's') prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){4, rules});
            free(kept = malloc(1)), free(kept = malloc(1));
          }
        }""")
    service = serve(build("confined.c"))
    memtally = attach(service.pid)
    assert tell(service, "s") == "alive"
    assert "seccomp" in detach(memtally)["coverage"]["heap_gaps"][0]
    assert "seccomp" in refusal(service.pid)
    assert tell(service, "a") == "alive"


def test_a_signal_handlers_thread_is_passed_over(serve):
    """The handler may have interrupted malloc. It waits there until it is told to return."""
    Path("main.c").write_text("""#include <signal.h>
        #include <sys/prctl.h>
        #include <unistd.h>
        void handle(int signal) { write(1, "in\\n", 3), read(0, &signal, 1); }
        int main() { prctl(PR_SET_PTRACER, -1L), signal(SIGUSR1, handle), raise(SIGUSR1);
                     write(1, "out\\n", 4), pause(); }""")
    assert_is_passed_over_until_told(serve(build("main.c")))


def test_a_refusal_of_ptrace_names_the_setting(serve):
    not_dumpable = "import ctypes, sys; ctypes.CDLL(None).prctl(4, 0); print(flush=True); sys.stdin.read()"
    without_right = ["setpriv", "--bounding-set=-sys_ptrace"] if os.geteuid() == 0 else []
    result = run(*without_right, MEMTALLY, "attach", serve(PYTHON, "-c", not_dumpable).pid)
    assert result.status == 2 and result.err.count("\n") == 1
    assert "CAP_SYS_PTRACE" in result.err or "kernel.yama.ptrace_scope" in result.err


@pytest.mark.parametrize("service", ["threads", "epoll", "redis", "http.server"])
def test_a_short_stress(service):
    scope = Path("/proc/sys/kernel/yama/ptrace_scope")
    if os.geteuid() != 0 and scope.exists() and scope.read_text() != "0\n":
        pytest.skip("tracing a server that has not agreed to it is not allowed")
    output(sys.executable, ROOT / "scripts/stress_attach.py", service, "--rounds", "5")
