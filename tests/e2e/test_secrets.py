"""Passwords and tokens on command lines reach the program, and no byte of the capture."""

from pathlib import Path

from harness import MEMTALLY, finish, output, rows, start, wait_for

SECRET = "hunter2"
LONG_SECRET = "0123456789abcdef0123456789abcdef"


def files_with_a_secret():
    files = list(Path().glob("run.db*"))
    assert any(b"--max-tokens" in file.read_bytes() for file in files)
    return [
        file for file in files for secret in (SECRET, LONG_SECRET) if secret.encode() in file.read_bytes()
    ]


def test_neither_the_file_nor_its_journal_ever_holds_a_secret():
    script = f"""
        /bin/echo --password {SECRET} --max-tokens 512 "$WANDB_API_KEY"
        env HF_TOKEN={SECRET} /bin/true -H "Authorization: Bearer {SECRET}" postgres://me:{SECRET}@db/x
        env -i sh -c 'sleep 0.1; true' --api-key {SECRET}
        until {MEMTALLY} query run.db 'SELECT command FROM processes' 2>&1 | grep -q '^/bin/true'
        do sleep 0.1; done
        touch committed
        until test -e stop; do sleep 0.1; done
        """
    command = "sh", "-c", script, "sh", f"--token={SECRET}"
    process = start(MEMTALLY, "run", "-o", "run.db", "--", *command, WANDB_API_KEY=LONG_SECRET)
    try:
        wait_for("committed")
        assert Path("run.db-wal").exists()
        assert files_with_a_secret() == []
    finally:
        Path("stop").touch()
    result = finish(process)
    assert (result.status, result.out) == (0, f"--password {SECRET} --max-tokens 512 {LONG_SECRET}\n")
    assert SECRET not in result.err + output(MEMTALLY, "report", "run.db", "--json")
    assert files_with_a_secret() == []
    assert ("/bin/echo --password *** --max-tokens 512 ***",) in rows("SELECT command FROM processes")
    assert rows("SELECT command FROM run")[0][0].endswith(" sh --token=***")
