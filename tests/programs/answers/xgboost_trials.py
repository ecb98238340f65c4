# what: trial() keeps each trial's DMatrix beside its score, at 3 MiB or more each.
# expect: growth trial 150..500
import numpy as np
import xgboost

random = np.random.default_rng(0)
rows, labels = random.random((20_000, 20)), random.random(20_000)
results = []


def trial(depth):
    matrix = xgboost.DMatrix(rows, label=labels)
    booster = xgboost.train({"max_depth": depth, "nthread": 2}, matrix, 3)
    results.append((booster.eval(matrix), matrix))


for number in range(50):
    trial(2 + number % 4)
