# what: title() keeps one element of each page, and an element holds its whole document.
# expect: growth title 100..300
import time

from lxml import etree

PAGE = b"<html><title>t</title>" + b"<p class='row'>some text</p>" * 3000 + b"</html>"


def title(page):
    return etree.fromstring(page)[0]


titles = []
for _ in range(150):
    titles.append(title(PAGE))
    time.sleep(0.015)
