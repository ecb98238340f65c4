"""The guide to clusters, on real torchrun, Ray and Dask. docs/maintenance.md says how to install them."""

import shlex
import tempfile
from pathlib import Path

import pytest
from e2e.test_docs import follow
from harness import output, report, run
from python_programs import PYTHON, require

pytestmark = pytest.mark.long


def on_loopback():
    """A launcher whose command has no network but loopback, and asks no name server."""
    Path("nsswitch.conf").write_text("passwd: files\ngroup: files\nhosts: files\n")
    setup = (
        f"ip link set lo up && mount --bind {shlex.quote(str(Path.cwd()))}/nsswitch.conf /etc/nsswitch.conf"
    )
    launcher = ["unshare", "-rnm", "sh", "-c", setup + ' && exec "$@"', "sh"]
    if run(*launcher, "true").status != 0:
        pytest.skip("cannot make a network namespace")
    return launcher


def leaker(capture):
    """The name of the only named process that grows, which must also be the one that stands out."""
    summary = report(capture)
    (process,) = (each for each in summary["processes"] if sum(g["bytes"] for g in each["growth"]) > 20 << 20)
    assert (summary["findings"][0]["id"], summary["findings"][0]["pid"]) == (
        "rank-stands-out",
        process["pid"],
    )
    return process["name"]


def test_the_guide_to_clusters():
    require("torch", "ray", "distributed", "setproctitle")
    # Without this file, Ray asks the clouds' metadata services where it is, even with usage reporting off.
    Path("ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
    with tempfile.TemporaryDirectory() as sockets:  # Their paths must be short.
        follow(
            "guides/clusters.md",
            on_loopback(),
            [Path(output(PYTHON, "-c", "import sys; print(sys.base_prefix)").strip()) / "bin"],
            HOME=str(Path.cwd()),
            RAY_TMPDIR=sockets,
            RAY_USAGE_STATS_ENABLED="0",
            RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0",  # On Linux too, this keeps Ray on 127.0.0.1.
            GLOO_SOCKET_IFNAME="lo",
            PET_RDZV_BACKEND="c10d",
            PET_RDZV_ENDPOINT="127.0.0.1:0",
            PET_LOCAL_ADDR="127.0.0.1",
        )
    names = {each["name"] for each in report("train.db")["processes"]}
    assert names >= {f"rank {rank}{attempt}" for rank in range(3) for attempt in ("", ", restart 1")}
    assert leaker("train.db") == "rank 2, restart 1"
    assert leaker("ray.db") == "ray::Scorer"
    assert leaker("dask.db").startswith("dask worker [tcp://127.0.0.1:")
