#!/usr/bin/env python3
"""Attaches to a service again and again while it works, and kills memtally at random moments.

It starts each service itself, on loopback, and fails if one gives a wrong answer or sees a system call fail.
gunicorn and uvicorn need a --python that has them.
"""

import argparse
import collections
import contextlib
import http.client
import os
import random
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
MEMTALLY = Path(os.environ.get("MEMTALLY_BUILD_DIR", ROOT / "build")) / "bin/memtally"
BUSY_KINDS = {
    "threads": "allocate allocate load compute epoll receive write fork thread condition sleep leak",
    # With one thread, there is no choice but to borrow one whose call needs repair, or one that is running.
    "epoll": "epoll",
    "write": "write",
    "compute": "compute",
}
SERVICES = [*BUSY_KINDS, "redis", "http.server", "gunicorn", "uvicorn"]
WEB_APPLICATION = """
import http.server, json, sys
def answer(path):
    return json.dumps([path] * 50).encode()
def wsgi(request, start):
    start("200 OK", [])
    return [answer(request["PATH_INFO"])]
async def asgi(request, receive, send):
    if request["type"] == "http":
        await send({"type": "http.response.start", "status": 200})
        await send({"type": "http.response.body", "body": answer(request["path"])})
class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200), self.end_headers(), self.wfile.write(answer(self.path))
if __name__ == "__main__":
    http.server.ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
"""


def require(holds: object, complaint: str) -> None:
    if not holds:
        raise SystemExit(complaint)


def wait_until(condition: Callable[[], object], what: str) -> None:
    deadline = time.monotonic() + 60
    while not condition():
        require(time.monotonic() < deadline, f"gave up waiting until {what}")
        time.sleep(0.01)


def children_of(pid: int) -> dict[int, str]:
    found = {}
    for path in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError):
            name, _, rest = path.read_text().partition("(")[2].rpartition(")")
            if int(rest.split()[1]) == pid:
                found[int(path.parent.name)] = name
    return found


def ask_redis(port: int, number: int) -> None:
    key, value = f"key{number % 500}", str(number) * 40
    with socket.create_connection(("127.0.0.1", port), 60) as server, server.makefile("rb") as replies:
        server.sendall(f"SET {key} {value}\r\nGET {key}\r\n".encode())
        require([replies.readline() for _ in range(3)][2] == f"{value}\r\n".encode(), "a wrong reply")
        if number % 200 == 0:
            server.sendall(b"BGSAVE\r\n")
            replies.readline()


def ask_web(port: int, number: int) -> None:
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port, timeout=60)) as server:
        server.request("GET", f"/{number}")
        require(server.getresponse().read().count(f'"/{number}"'.encode()) == 50, "a wrong reply")


@contextlib.contextmanager
def running(*command: object) -> Iterator[subprocess.Popen[str]]:
    with Path("log").open("w") as log:
        words = [str(word) for word in command]
        process = subprocess.Popen(
            words, stdout=subprocess.PIPE, stderr=log, text=True, start_new_session=True
        )
    try:
        yield process
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


@contextlib.contextmanager
def busy_service(name: str) -> Iterator[int]:
    if not Path("busy").exists():
        source = ROOT / "tests/programs/specimens/busy_service.c"
        subprocess.run(["cc", "-O2", "-pthread", source, "-o", "busy", "-ldl"], check=True)
    with running("./busy", *BUSY_KINDS[name].split()) as service:
        assert service.stdout
        service.stdout.readline()
        try:
            yield service.pid
        finally:
            service.terminate()
            require(
                service.stdout.readline().startswith("ok"), f"the service failed: {Path('log').read_text()}"
            )


@contextlib.contextmanager
def server(name: str, python: str) -> Iterator[int]:
    with socket.create_server(("127.0.0.1", 0)) as placeholder:
        port = placeholder.getsockname()[1]
    Path("web.py").write_text(WEB_APPLICATION)
    if name == "redis" and not Path("redis-server").exists():
        # The server and its checker are one program, which goes by its name.
        Path("redis-server").symlink_to(shutil.which("redis-server") or shutil.which("redis-check-rdb") or "")
    command = {
        "redis": f"./redis-server --bind 127.0.0.1 --port {port} --logfile log".split(),
        "http.server": [python, "web.py", port],
        "gunicorn": [python, *f"-m gunicorn -b 127.0.0.1:{port} --threads 4 web:wsgi".split()],
        "uvicorn": [python, *f"-m uvicorn --host 127.0.0.1 --port {port} --no-access-log web:asgi".split()],
    }[name]
    ask = ask_redis if name == "redis" else ask_web
    stopping = threading.Event()

    def is_up() -> bool:
        with contextlib.suppress(OSError):
            ask(port, 1)
            return True
        return False

    def keep_asking() -> int:
        number = 1
        while not stopping.wait(0.001):
            ask(port, number := number + 1)
        return number

    with running(*command) as service, ThreadPoolExecutor() as pool:
        wait_until(is_up, "the server is up")
        client = pool.submit(keep_asking)
        try:
            yield min(children_of(service.pid)) if name == "gunicorn" else service.pid
        finally:
            stopping.set()
        print(f"{name}: {client.result()} requests were answered rightly")
        require(service.poll() is None, "the server has ended")


def attach_once(pid: int, victim: str, delay: float) -> bool:
    """False if the last round's collector had yet to finish."""
    options = random.choice([[], ["--sample", "64KiB"]])
    words = [str(MEMTALLY), "attach", str(pid), "--duration", "30ms", "-o", "run.%p.db", "--force", *options]
    process = subprocess.Popen(words, stderr=subprocess.PIPE, text=True, start_new_session=True)
    if victim != "nothing":
        time.sleep(delay)
        with contextlib.suppress(ProcessLookupError):
            if victim == "the group":
                os.killpg(process.pid, signal.SIGKILL)
            for child, name in children_of(process.pid).items():
                if victim == "the collector" and name == "memtally-record":
                    os.kill(child, signal.SIGKILL)
            if victim == "the supervisor":
                process.kill()
    said = process.communicate(timeout=90)[1]
    if any(text in said for text in ("recorded already", "is tracing it", "is starting a recording")):
        return False
    require(victim != "nothing" or (process.returncode == 0 and "lost" not in said), said)
    return True


def stress(pid: int, rounds: int) -> collections.Counter[str]:
    victims: collections.Counter[str] = collections.Counter()
    seconds = 0.0
    for number in range(rounds):
        victim = random.choice(["the group", "the supervisor", "the collector"]) if number % 2 else "nothing"
        start = time.monotonic()
        # Most of what can go wrong happens early in an attach.
        delay = seconds * random.random() ** 2
        wait_until(lambda: attach_once(pid, victim, delay), "it can be attached to again")  # noqa: B023
        seconds = time.monotonic() - start if victim == "nothing" else seconds
        victims[victim] += 1
    return victims


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("services", nargs="+", choices=SERVICES)
    parser.add_argument("--rounds", type=int, default=200)
    parser.add_argument("--python", default=sys.executable)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        os.environ["TMPDIR"] = scratch  # A memtally that is killed leaves its folder behind.
        for name in arguments.services:
            with busy_service(name) if name in BUSY_KINDS else server(name, arguments.python) as pid:
                victims = stress(pid, arguments.rounds)
            print(f"{name}: ok after killing", ", ".join(f"{who} {n} times" for who, n in victims.items()))


if __name__ == "__main__":
    main()
