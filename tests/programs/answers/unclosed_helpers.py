# what: convert() starts a helper for each file and leaves its input open, so 40 helpers of 4 MiB or more
#       pile up.
# expect: growth convert 110..400
# says: pile up
import subprocess
import sys
import time

helpers = []


def convert():
    helper = [sys.executable, "-S", "-c", "table = b't' * (2 << 20); open(0).read()"]
    helpers.append(subprocess.Popen(helper, stdin=subprocess.PIPE))


for _ in range(40):
    convert()
    time.sleep(0.08)
for helper in helpers:
    helper.communicate()
