"""The wheel, installed as a user would install it."""

import re
import sys
from pathlib import Path

from harness import BUILD, ROOT, folded_total, output, run
from python_programs import script


def test_the_wheel_brings_the_command_its_libraries_and_the_module():
    built = run(ROOT / "scripts/build-wheel", "dist", timeout=600, MEMTALLY_BUILD_DIR=str(BUILD))
    assert built.status == 0, built.err
    output(sys.executable, "-m", "venv", "env")
    output("env/bin/pip", "install", "--no-index", built.out.strip())

    libraries = re.findall(r"(\S+) => (\S+)", output("ldd", "env/bin/memtally"))
    outside = {name.split(".")[0] for name, path in libraries if not path.startswith(str(Path.cwd()))}
    assert outside <= {"libc", "libm", "libstdc++", "libgcc_s"}

    job = """
        import memtally
        @memtally.scope("loading")
        def load():
            return bytearray(50_000_000)
        kept = load()
        """
    output("env/bin/memtally", "run", "-o", "run.db", "--", "env/bin/python", script(job))
    peak = output("env/bin/memtally", "export", "run.db", "--format", "folded", "--metric", "peak")
    assert 50_000_000 <= folded_total(peak, "load") < 51_000_000
    ask = "import memtally; print(memtally.query('run.db', 'SELECT name FROM operations'))"
    assert output("env/bin/python", "-c", ask) == "[{'name': 'loading'}]\n"
    assert list(Path("env").glob("lib/*/site-packages/memtally/py.typed"))


def test_a_missing_build_dependency_is_named():
    result = run("cmake", "-S", ROOT, "-B", "build", "-DCMAKE_IGNORE_PREFIX_PATH=/usr;/;/usr/local")
    assert result.status != 0
    assert re.search(r"sudo apt-get install .*libdw-dev", result.err)
