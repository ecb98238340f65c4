# what: held by the attribute index of store, a local of main(): 200,000 Records, four small objects a row, 53
#       MiB.
# holder: index 42..66
import time


class Record:
    def __init__(self, i):
        self.name = f"user-{i}"
        self.score = i * 0.5


class Store:
    def __init__(self):
        self.index = {}


def main(rows):
    store = Store()
    for i in range(rows):
        store.index[i] = Record(i)
    time.sleep(1)


main(200_000)
