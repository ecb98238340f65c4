"""%%memtally in IPython and in a real Jupyter kernel, and recording a framework that was imported before."""

import json
import re
import shutil
import sys
from pathlib import Path

import pytest
from harness import BUILD, output, rows
from playwright.sync_api import sync_playwright
from python_programs import PYTHON, require, script

MODULE = {"PYTHONPATH": str(BUILD / "python")}
CELLS = [
    "import numpy as np\ndef load(b=1):\n    return np.ones(40 << 17) if 0<b>0 else 0",
    "%load_ext memtally",
    "%%memtally\n\ntable = np.ones(120 << 17)\nmore = load()\nint(table.sum())",
    "%%memtally --bogus\nraise SystemExit",
    "%%memtally -o kept.db\nheld = bytearray(9 << 20)\n1 / 0",
    "print('still', len(held) >> 20)",
]
WITH_STRINGS = '%%memtally\nfeed = "a\fb"\nlog_in = "hunter2", f"hunter{3}", bytearray(9 << 20)  # hunter4'


def assert_names_the_lines(text):
    assert re.search(r"120 MiB +120 MiB +In \[3\]:3 +table = np\.ones\(120 << 17\)", text), text
    assert re.search(r"40.0 MiB +In \[1\]:3 +return np\.ones\(40 << 17\)", text)
    assert "f64[15728640]" in text


def test_in_a_terminal():
    require("IPython", "numpy")
    source = f"""
        from IPython.core.interactiveshell import InteractiveShell
        shell = InteractiveShell.instance(colors="nocolor")
        for cell in {[*CELLS, WITH_STRINGS]!r}:
            shell.run_cell(cell, store_history=True)
        """
    text = output(PYTHON, script(source), IPYTHONDIR=str(Path.cwd()), **MODULE)
    assert_names_the_lines(text)
    assert re.search(r'In \[7\]:3 +log_in = "…", .*, bytearray\(9 << 20\)\n', text) and "hunter" not in text
    assert "Out[3]: 15728640" in text and "still 9" in text and "SystemExit" not in text
    assert re.search(r"(?s)In \[5\]:2 +held = .*ZeroDivisionError", text)
    assert rows("SELECT count(*) FROM frames WHERE file = 'In [5]'", "kept.db") != [(0,)]


KERNEL_CLIENT = """
    import json, sys
    from jupyter_client.manager import KernelManager
    manager = KernelManager(transport="ipc", ip="kernel")
    manager.start_kernel()
    client = manager.blocking_client()
    client.wait_for_ready(120)
    try:
        for cell in json.loads(sys.argv[1]):
            outputs = {}
            def take(message):
                outputs[message["msg_type"]] = message["content"]
                if message["content"].get("text", "").startswith("waiting"):
                    manager.interrupt_kernel()
            client.execute_interactive(cell, timeout=120, output_hook=take, stop_on_error=False)
            print(json.dumps(outputs))
    finally:
        manager.shutdown_kernel(now=True)
    """


@pytest.mark.long
def test_in_a_jupyter_kernel_and_a_browser():
    output(sys.executable, "-m", "venv", "env")
    output("env/bin/pip", "install", "--quiet", "--no-compile", "ipykernel", "numpy", timeout=600)
    endless = (
        "%%memtally\nimport time\nlast = bytearray(7 << 20)\nprint('waiting', flush=True)\ntime.sleep(600)"
    )
    cells = json.dumps([*CELLS, endless])
    said = output("env/bin/python", script(KERNEL_CLIENT), cells, IPYTHONDIR=str(Path.cwd()), **MODULE)
    _, _, measured, wrong, failed, after, interrupted = map(json.loads, said.splitlines())
    assert_names_the_lines(measured["display_data"]["data"]["text/plain"])
    assert measured["execute_result"]["data"]["text/plain"] == "15728640"
    assert "--bogus" in wrong["stream"]["text"]
    assert failed["error"]["ename"] == "ZeroDivisionError" and "display_data" in failed
    assert after["stream"]["text"] == "still 9\n"
    assert interrupted["error"]["ename"] == "KeyboardInterrupt"
    assert "In [7]:3" in interrupted["display_data"]["data"]["text/plain"]

    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        errors = []
        page.on("pageerror", lambda error: errors.append(error))
        page.set_content(measured["display_data"]["data"]["text/html"])
        assert "return np.ones(40 << 17) if 0<b>0 else 0" in page.locator("code").all_text_contents()
        page.frame_locator("iframe").get_by_text("In [3]:3").first.wait_for()
        assert errors == []


def test_pytorch_and_arrow_are_recorded_each_time_and_left_alone_between():
    require("torch", "pyarrow")
    source = """
        import ctypes, memtally, torch, pyarrow
        x = torch.ones(1024, 1024)
        has_callbacks = ctypes.CDLL(torch._C.__file__)._ZN2at18hasGlobalCallbacksEv
        has_callbacks.restype = ctypes.c_bool
        for _ in range(2):
            with memtally.record() as recording:
                y = x + x
                buffer = pyarrow.allocate_buffer(3 << 20)
            figures = recording.figures
            print(
                [(each["dtype"], each["shape"]) for each in figures["buffers"]],
                [(each["name"], each["calls"]) for each in figures["operations"]],
                [each["peak_bytes"] >> 20 for each in figures["heaps"] if each["name"] == "arrow"],
                (x + x).dim() and has_callbacks(),
            )
        """
    expected = "[('f32', [1024, 1024])] [('aten::add', 1)] [3] False\n"
    assert output(PYTHON, script(source), **MODULE) == 2 * expected
