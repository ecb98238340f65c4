# what: stage() makes a temporary table of 2 MiB for each request, and never drops it. connect() keeps
#       nothing.
# expect: growth * 180..420
# expect: growth connect 0..5
# says: stage|duckdb
import time

import duckdb


def connect():
    connection = duckdb.connect()
    connection.sql("SELECT sum(range) FROM range(1000000)").fetchall()
    return connection


def stage(connection, number):
    connection.execute(f"CREATE TEMP TABLE t{number} AS SELECT random() FROM range(262144)")


database = connect()
for number in range(130):
    stage(database, number)
    time.sleep(0.02)
