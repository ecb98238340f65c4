# what: healthy. A service fills a bounded cache of small objects early, and keeps replacing its entries.
# expect: growth * 0..0
# no-finding: *
import functools
import json
import random


@functools.lru_cache(40_000)
def profile(user):
    return json.loads(json.dumps({"id": user, "name": f"user {user}", "tags": ["a", str(user)]}))


random.seed(0)
for _ in range(500_000):
    profile(random.randrange(1_000_000))
