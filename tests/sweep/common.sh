# shellcheck shell=bash
# For the jobs that start a server. scripts/sweep has the deadline, and kills whatever a job leaves behind.
set -euo pipefail

await() { until "$@" >/dev/null 2>&1; do sleep 0.05; done; }
