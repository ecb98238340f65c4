# shellcheck shell=bash source-path=SCRIPTDIR
# nginx serves a file, and replaces its workers at a reload.
source common.sh

configure() {
  cat >nginx.conf <<END
daemon off; worker_processes 2; pid nginx.pid; error_log log;
events {}
http {
  access_log off; gzip on; gzip_types text/plain;
  client_body_temp_path t; proxy_temp_path t; fastcgi_temp_path t; uwsgi_temp_path t; scgi_temp_path t;
  server { listen 127.0.0.1:$PORT; root .; location /version { return 200 $1; } }
}
END
}
get() { curl -sSf --compressed --noproxy '*' "http://127.0.0.1:$PORT/$1"; }
serves() { [[ $(get version) == "$1" ]]; }
server=(nginx -e log -p "$PWD" -c nginx.conf)

configure first
"${server[@]}" &
await serves first
get words.txt | cksum
configure second
"${server[@]}" -s reload
await serves second
get words.txt | cksum
"${server[@]}" -s quit
wait $!
