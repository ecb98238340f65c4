# what: healthy. It reads a table, joins it, sums it up and writes the result, and needs each stage for the
#       next.
# expect: growth * 0..0
# no-finding: growth
import numpy as np
import pandas as pd

random = np.random.default_rng(0)
pd.DataFrame({"user": random.integers(50_000, size=600_000), "price": random.random(600_000)}).to_csv(
    "sales.csv"
)
sales = pd.read_csv("sales.csv")
users = pd.DataFrame({"user": range(50_000), "city": [f"city {number % 700}" for number in range(50_000)]})
joined = sales.merge(users, on="user")
joined["label"] = joined["city"] + " / " + joined["user"].astype(str)
joined.groupby("label")["price"].agg(["sum", "mean"]).sort_values("sum").to_parquet("report.parquet")
