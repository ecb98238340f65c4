# shellcheck shell=bash source-path=SCRIPTDIR
# Redis saves from a forked child, and loads the result.
source common.sh

# The server and its checker are one program, which goes by its name.
ln -s "$(command -v redis-check-rdb)" redis-server
client() { redis-cli -s redis.socket "$@"; }
is_ready() { [[ $(client ping) == PONG ]]; }
has_saved() { [[ $(client info persistence) == *rdb_bgsave_in_progress:0* ]]; }
serve() {
  ./redis-server --port 0 --unixsocket redis.socket --save '' --logfile log &
  await is_ready
}

serve
client eval 'for i = 1, 20000 do redis.call("set", i, string.rep("x", i % 200)) end' 0
client bgsave
redis-benchmark -s redis.socket -n 2000 -t get,ping >/dev/null
await has_saved
client shutdown nosave
wait $!
serve
client dbsize
client shutdown nosave
wait $!
