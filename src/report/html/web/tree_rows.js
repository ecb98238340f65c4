// The rows of a table that is a tree: each lies under the last one of less depth, and opens and closes.
import { h } from "./dom.js";

// `index` is that of the tree's column, and the first column has each row's total. At first, the rows
// are open that lead to a tenth of everything.
export function treeRows(rows, index, redraw) {
  const whole = d3.sum(rows, (row) => (row[index].depth === 0 ? row[0].value : 0));
  const nodes = new Map();
  const above = [];
  for (const row of rows) {
    above.length = row[index].depth;
    const parent = above.at(-1);
    if (parent) parent.hasChildren = true;
    if (parent && row[0].value >= whole / 10) parent.isOpen = true;
    nodes.set(row, { parent, hasChildren: false, isOpen: false });
    above.push(nodes.get(row));
  }
  const isShown = ({ parent }) => !parent || (parent.isOpen && isShown(parent));

  // With a filter, the rows that match and those above them.
  function visible(matches) {
    if (!matches) return rows.filter((row) => isShown(nodes.get(row)));
    const kept = new Set();
    for (const row of rows.filter(matches)) {
      for (let node = nodes.get(row); node; node = node.parent) kept.add(node);
    }
    return rows.filter((row) => kept.has(nodes.get(row)));
  }

  function cell(row) {
    const node = nodes.get(row);
    const { text, depth } = row[index];
    const toggle = () => {
      node.isOpen = !node.isOpen;
      redraw();
      node.button.focus();
    };
    node.button = node.hasChildren && h("button", { "aria-expanded": node.isOpen, onclick: toggle }, text);
    const content = node.button || h("span", {}, text);
    return h("td", { class: "is-tree", title: text, style: `--depth: ${depth}` }, content);
  }
  return { visible, cell };
}
