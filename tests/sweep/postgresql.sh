# shellcheck shell=bash source-path=SCRIPTDIR
# PostgreSQL under pgbench, then a parallel query that it compiles.
source common.sh

export PGHOST=127.0.0.1 PGPORT=$PORT PGDATABASE=postgres PGUSER=sweep
initdb --no-sync --auth=trust --username=sweep data >/dev/null
postgres -D data -h 127.0.0.1 -k '' -F 2>log &
await pg_isready
pgbench --initialize --quiet 2>/dev/null
pgbench --client=2 --jobs=2 --transactions=100 2>&1 | grep 'actually processed'
psql -X -c 'SET parallel_setup_cost = 0' -c 'SET jit_above_cost = 0' \
  -c 'SELECT count(*), sum(aid) FROM pgbench_accounts' -c 'SELECT count(*) FROM pgbench_history'
pg_dump --schema-only | grep -c 'CREATE TABLE'
pg_ctl stop -s -D data
wait $!
