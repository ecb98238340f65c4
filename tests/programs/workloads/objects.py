"""Builds and drops many small objects. With PYTHONMALLOC=malloc each one reaches malloc."""

import json

rows = [{"id": i, "name": f"layer.{i}.weight", "shape": [i, i + 1, i + 2]} for i in range(100_000)]
for _ in range(3):
    rows = json.loads(json.dumps(rows))
print(len(rows))
