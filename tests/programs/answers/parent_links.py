# what: each node refers to its parent, so every tree that parse() makes waits for the cycle collector.
# finding: reference-cycles
# says: parse
import time


class Node:
    def __init__(self, parent, text):
        self.parent, self.text, self.children = parent, text, []


def parse(number):
    root = Node(None, b"")
    for _ in range(20):
        root.children.append(Node(root, b"t" * (120_000 + number)))
    return len(root.children)


settings = [[number] for number in range(300_000)]
for number in range(1500):
    parse(number)
    time.sleep(0.001)
