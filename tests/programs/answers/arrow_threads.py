# what: Arrow's pool threads allocate 192 MiB for one Python function and 48 MiB for another, while each
#       waits.
# expect: resident load_orders 170..260
# expect: resident load_users 40..90
import pyarrow as pa
import pyarrow.parquet as pq


def load_orders():
    return [pq.read_table("table.parquet") for _ in range(8)]


def load_users():
    return [pq.read_table("table.parquet") for _ in range(2)]


pq.write_table(pa.table({name: pa.repeat(1.0, 1 << 20) for name in "abc"}), "table.parquet")
orders = load_orders()
users = load_users()
