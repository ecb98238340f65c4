// A flame graph's tree, from the columns in which it is packed.

// What a node's own value adds to its width, in a comparison.
export const WIDTHS = [
  { label: "Both", title: "Room for the old and the new", of: Math.max },
  { label: "Change", title: "Only what has changed", of: (now, old) => Math.abs(now - old) },
  { label: "Old", title: "As in the old capture", of: (now, old) => old },
  { label: "New", title: "As in the new capture", of: (now) => now },
];

// Returns the nodes, parents before children. Children are in order of width.
export function flameNodes({ back, frame, self, oldSelf }, frames, widthOf) {
  const nodes = back.map((_, i) => {
    const [label, kind, name, file, line] = i === 0 ? ["all", "root", "all", "", 0] : frames[frame[i]];
    const old = oldSelf[i] || 0;
    return { label, kind, name, file, line, total: self[i], old, width: widthOf(self[i], old), children: [] };
  });
  for (let i = nodes.length - 1; i > 0; --i) {
    const node = nodes[i];
    node.parent = nodes[i - back[i]];
    for (const field of ["total", "old", "width"]) node.parent[field] += node[field];
    if (node.width > 0) node.parent.children.push(node);
  }
  for (const node of nodes) node.children.sort((a, b) => b.width - a.width || (a.label < b.label ? -1 : 1));
  return nodes;
}

// Marks each node that `matches`. Returns the sums of their values, in which a stack counts once however
// many of its frames match.
export function markMatches(nodes, search) {
  const wanted = search.trim().toLowerCase();
  const found = { total: 0, old: 0, count: 0 };
  for (const node of nodes) {
    const texts = [node.label, node.name, `${node.file}:${node.line}`];
    node.matches = Boolean(wanted && node.parent) &&
      texts.some((text) => text.toLowerCase().includes(wanted));
    node.covered = node.matches || Boolean(node.parent && node.parent.covered);
    if (!node.matches || node.parent.covered) continue;
    found.total += node.total;
    found.old += node.old;
    ++found.count;
  }
  return found;
}

export function ancestors(node) {
  const path = [];
  for (let each = node.parent; each; each = each.parent) path.unshift(each);
  return path;
}
