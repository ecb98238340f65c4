# what: each cell ends in an expression, so IPython's Out keeps its 8 MiB result: 320 MiB after 40 cells.
#       Peak RSS is 380 MiB; 67 with a semicolon after each. Every cell is a file of its own, so no stack
#       allocates twice.
# expect: growth * 260..350
# finding: growth
# mend: {scale}" => {scale};"
# falls: peak_rss
import contextlib
import io
import time

from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config

shell = InteractiveShell.instance(config=Config({"HistoryManager": {"enabled": False}}))
cells = ["import numpy as np\ntable = np.ones((1024, 1024))"]
cells += [f"table * {scale}" for scale in range(40)]
for cell in cells:
    with contextlib.redirect_stdout(io.StringIO()):
        shell.run_cell(cell, store_history=True)
    time.sleep(0.1)
