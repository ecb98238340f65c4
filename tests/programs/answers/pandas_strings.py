# what: pandas 3 keeps strings in Arrow's pool. schema() is the first to use that, and normalise() keeps 300
#       MiB.
# expect: growth normalise 240..340
# expect: leaked schema 0..5
import pandas as pd


def schema():
    return pd.DataFrame({"name": ["a"]})


def normalise(frame):
    return frame["name"].str.upper()


empty = schema()
users = pd.DataFrame({"name": [f"user {number:050d}" for number in range(50_000)]})
batches = [normalise(users) for _ in range(100)]
