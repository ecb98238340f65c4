# shellcheck shell=bash source-path=SCRIPTDIR
# Fetches a file from a local server, with the client that the arguments give.
source common.sh

python3 -m http.server --bind 127.0.0.1 "$PORT" >/dev/null 2>&1 &
await "$@" "http://127.0.0.1:$PORT/"
"$@" "http://127.0.0.1:$PORT/words.txt" | cksum
kill $!
wait
