"""Python's frames in recorded stacks. The truth is the interpreter's own traceback."""

import json
import os
import re
from pathlib import Path

import pytest
from harness import build, folded, folded_total, output, record, report, run_recorded
from python_programs import PYTHON, line_with, record_script, script, stacks_of

MB = 1_000_000

# Each call of take() allocates a size of its own, and notes the traceback that it had.
TAKE = """
        import atexit, json, sys, traceback
        truth, kept = {}, []
        atexit.register(lambda: json.dump(truth, open("truth.json", "w")))
        def take(*_):
            size = 20 + len(truth)
            truth[size] = traceback.extract_stack(sys._getframe()); kept.append(bytes(size * 1_000_000))
            truth[size] = [(frame.name, frame.filename, frame.lineno) for frame in truth[size]]
            return 0
"""


def python_frames(stack):
    matches = (re.fullmatch(r"(.*?) \((.*):(\d+)\)", frame) for frame in stack)
    return [(match[1], os.path.basename(match[2]), int(match[3])) for match in matches if match]


def stacks_by_megabytes():
    return {size // MB: stack for size, stack in stacks_of(20 * MB).items() if size % MB < 100}


def assert_stacks_match_tracebacks(count):
    truth = json.loads(Path("truth.json").read_text())
    stacks = stacks_by_megabytes()
    assert len(truth) == count
    for size, frames in truth.items():
        expected = [(name, os.path.basename(file), line) for name, file, line in frames]
        assert python_frames(stacks[int(size)]) == expected


def test_every_kind_of_call_has_the_frames_and_lines_of_its_traceback():
    far_below = "\n" * 300
    record_script(
        TAKE
        + f"""
        import asyncio, threading
        class Thing:
            def __init__(self):
                self.value = take() if hot else 0
            @property
            def lazy(self):
                return take()
            def __del__(self):
                if hot: take()
        def numbers():
            yield take()
            try:
                yield
            except KeyError:
                yield take()
        def delegate():
            yield from numbers()
        async def inner():
            await asyncio.sleep(0)
            take()
        async def outer():
            await inner()
        def recurse(depth):
            return recurse(depth - 1) if depth else take()
        def far():
            first = 1{far_below}
            return max(first,
                       take(),
                       2)
        for index in range(200):  # Until the interpreter has specialised the call.
            hot = index == 199
            thing = None
            thing = Thing()
        thing.lazy
        hot = False
        generator = delegate()
        next(generator), next(generator), generator.throw(KeyError())
        asyncio.run(outer())
        recurse(100), far(), sorted([1], key=take), [take() for _ in [1]]
        thread = threading.Thread(target=recurse, args=[3])
        thread.start(), thread.join()
        """
    )
    assert_stacks_match_tracebacks(11)


def test_names_keep_their_letters():
    record_script(
        TAKE
        + """
        for name, file in [("größe", "données.py"), ("計算", "模型.py"), ("𐐀", "😀.py")]:
            exec(compile(f"def {name}():\\n  take()\\n{name}()", file, "exec"))
        """
    )
    assert_stacks_match_tracebacks(3)


def test_new_code_at_the_address_of_dead_code_has_its_own_name():
    record_script("""
        addresses = []
        for index in range(20, 60):
            code = compile("bytes(size)", f"source{index}.py", "exec")
            addresses.append(id(code))
            exec(code, {"size": index * 1_000_000})
            del code
        assert len(set(addresses)) < len(addresses)
        """)
    stacks = stacks_by_megabytes()
    for index in range(20, 60):
        assert python_frames(stacks[index])[-1] == ("<module>", f"source{index}.py", 1)


def test_lines_of_long_code_are_right_in_whatever_order_they_run():
    # The two sources differ only in their first line, so their tables are as long and may share an address.
    record_script(
        TAKE
        + """
        body = "".join(f"  if turn == {n % 3}: take()\\n" + "  x = turn\\n" * 40 for n in range(6))
        for blank_lines in (0, 7):
            exec(compile("\\n" * blank_lines + "for turn in (2, 0, 1):\\n" + body, "long.py", "exec"))
        """
    )
    assert_stacks_match_tracebacks(12)


def test_python_and_native_frames_are_in_call_order():
    Path("bridge.c").write_text("""
        #include <stdlib.h>
        int call_back(int (*function)(void)) { return function() + 1; }
        int native_leaf(void) { return ((char* volatile){malloc(30000000)}) != 0; }
        """)
    library = build("bridge.c", "-shared", "-fPIC")
    record_script(f"""
        import ctypes
        bridge = ctypes.CDLL("{library}")
        def innermost():
            return bridge.native_leaf()
        def called_back():
            return innermost()
        def outermost():
            bridge.call_back(ctypes.CFUNCTYPE(ctypes.c_int)(called_back))
        outermost()
        """)
    order = "<module>;outermost;call_back;called_back;innermost;native_leaf"
    assert folded_total(folded("leaked"), order) == 30 * MB


def test_a_forked_child_has_its_frames():
    record_script("""
        import os
        def work(size):
            return bytes(size)
        for size in (1_000_000, 29_000_000):
            if size > 1_000_000 and os.fork():
                break
            work(size)
        else:
            os._exit(0)
        os.wait()
        """)
    (stack,) = stacks_of(29 * MB).values()
    assert python_frames(stack)[-1] == ("work", "job.py", line_with("return bytes"))


def test_a_very_deep_stack_keeps_its_innermost_frames():
    source = """
        import sys
        sys.setrecursionlimit(5000)
        def recurse(depth):
            return recurse(depth - 1) if depth else leaf()
        def leaf():
            return bytes(30_000_000)
        recurse(3000)
        """
    record(PYTHON, script(source))
    assert [name for name, _, _ in python_frames(stacks_by_megabytes()[30])[-2:]] == ["recurse", "leaf"]


def test_threads_that_allocate_while_python_exits_do_no_harm():
    Path("spin.c").write_text(
        "#include <stdlib.h>\nvoid spin() { for (;;) free((void* volatile){malloc(99)}); }"
    )
    library = build("spin.c", "-shared", "-fPIC")
    source = f"""
        import ctypes, threading, time
        for _ in range(2):
            threading.Thread(target=ctypes.CDLL("{library}").spin, daemon=True).start()
        time.sleep(0.02)
        print("ok")
        """
    assert run_recorded(PYTHON, script(source), MALLOC_PERTURB_="165")[:2] == (0, "ok\n")


def test_an_interpreter_that_is_loaded_and_unloaded_by_a_native_program():
    path = output(
        PYTHON, "-c", "import sysconfig as s; print(*s.get_config_vars('LIBDIR', 'INSTSONAME'), sep='/')"
    )
    if ".so" not in path or not Path(path.strip()).exists():
        pytest.skip(f"{PYTHON} has no shared library")
    Path("host.c").write_text("""
        #include <dlfcn.h>
        #include <stdlib.h>
        int main(int count, char** words) {
          void* python = dlopen(words[1], RTLD_NOW | RTLD_GLOBAL);
          ((void (*)(void))dlsym(python, "Py_Initialize"))();
          int (*run)(const char*) = dlsym(python, "PyRun_SimpleString");
          run("def load(): bytes(30_000_000)\\nload()");
          ((void (*)(void))dlsym(python, "Py_Finalize"))();
          dlclose(python);
          return !(void* volatile){malloc(40000000)};
        }""")
    record(build("host.c"), path.strip())
    stacks = stacks_by_megabytes()
    assert python_frames(stacks[30])[-1] == ("load", "<string>", 1)
    assert python_frames(stacks[40]) == []


def test_an_unknown_interpreter_gets_native_stacks_and_a_warning():
    Path("python.c").write_text("""
        #include <stdlib.h>
        long PyCode_Type[60];
        const char* Py_GetVersion(void) { return "3.99.0"; }
        void* PyGILState_GetThisThreadState(void) { abort(); }
        int main(void) { return !(void* volatile){malloc(30000000)}; }
        """)
    record(build("python.c", "-rdynamic"))
    assert folded_total(folded("leaked"), "main") == 30 * MB
    (warning,) = report()["warnings"]
    assert "no Python lines" in warning
