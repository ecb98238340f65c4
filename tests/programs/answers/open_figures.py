# what: plot() saves a figure and never closes it, so pyplot keeps each with its canvas: about 2 MiB.
# expect: growth plot 70..200
import io

import matplotlib
import matplotlib.pyplot as plt

matplotlib.use("agg")
matplotlib.rcParams["figure.max_open_warning"] = 0


def plot(number):
    plt.figure()
    plt.plot(range(number + 2))
    plt.savefig(io.BytesIO(), format="raw")


for number in range(60):
    plot(number)
