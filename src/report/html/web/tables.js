// A view's tables, one to a tab, with sorting and a filter.
import { choices, h } from "./dom.js";
import { valueText } from "./format.js";
import { treeRows } from "./tree_rows.js";

const USUAL_ROWS = 12;
const NUMERIC_KINDS = ["number", "bar", "change"];

function sparkline(values) {
  const svg = d3.create("svg").attr("class", "spark").attr("viewBox", "0 0 100 18").attr("aria-hidden", true);
  const y = d3.scaleLinear([0, d3.max(values) || 1], [17, 1]);
  const area = d3.area().x((_, i) => (100 * i) / Math.max(values.length - 1, 1)).y0(17).y1(y);
  svg.append("path").attr("class", "wash").attr("d", area(values));
  svg.append("path").attr("class", "line").attr("d", area.lineY1()(values));
  return svg.node();
}

function cellElement(cell, column, reveal) {
  let content = cell.text;
  let kind = column.kind;
  if (cell.trend) {
    content = sparkline(cell.trend);
  } else if (cell.view !== undefined) {
    content = h("a", { href: `#view=${cell.view}` }, cell.text);
  } else if (kind === "site" && reveal && cell.text) {
    content = h("button", { class: "link", onclick: () => reveal(cell.text) }, cell.text);
  } else if (kind === "bar" && cell.value) {
    content = [cell.text, h("i", { style: `--share: ${(100 * cell.value) / column.largest}%` })];
  } else if (kind === "change" && cell.value) {
    kind += cell.value > 0 ? " bad" : " good";
  }
  const title = typeof cell.value === "number" ? valueText("count", cell.value) : cell.text;
  return h("td", { class: `is-${kind}`, title }, content);
}

// Blanks come last in either direction.
function rowOrder({ index, kind }, descending) {
  const numeric = NUMERIC_KINDS.includes(kind);
  const collator = new Intl.Collator("en", { numeric: true });
  const blank = (cell) => (numeric ? typeof cell.value !== "number" : cell.text === "");
  return (first, second) => {
    const [a, b] = [first[index], second[index]];
    if (blank(a) || blank(b)) return blank(a) - blank(b);
    return (numeric ? a.value - b.value : collator.compare(a.text, b.text)) * (descending ? -1 : 1);
  };
}

// Returns the table's element, and the function that filters it.
function tablePanel(table, reveal) {
  const columns = table.columns
    .map((column, index) => ({ ...column, index, largest: d3.max(table.rows, (row) => row[index].value) }))
    .filter(({ index }) => table.rows.some((row) => row[index].text || row[index].trend));
  const rows = [...table.rows];
  const treeColumn = columns.find(({ kind }) => kind === "tree");
  const tree = treeColumn && treeRows(rows, treeColumn.index, draw);
  const usualRows = tree ? 2 * USUAL_ROWS : USUAL_ROWS;
  let limit = usualRows;
  let wanted = "";

  const body = h("tbody");
  const count = h("p", { class: "note" });
  const more = h("button", { onclick: () => draw((limit = limit === usualRows ? Infinity : usualRows)) });
  function draw() {
    const matches = (row) => row.some((cell) => cell.text.toLowerCase().includes(wanted));
    const kept = tree ? tree.visible(wanted && matches) : rows.filter(matches);
    body.replaceChildren(...kept.slice(0, limit).map((row) =>
      h("tr", {}, columns.map((column) =>
        (column === treeColumn ? tree.cell(row) : cellElement(row[column.index], column, reveal))))));
    more.hidden = kept.length <= usualRows;
    more.textContent = limit === usualRows ? `Show all ${kept.length}` : "Show fewer";
    const missing = `${valueText("count", table.leftOut)} lesser rows are not in this page.`;
    count.textContent = `${kept.length === 0 ? "No row matches. " : ""}${table.leftOut > 0 ? missing : ""}`;
  }

  const headers = columns.map((column) => {
    const sort = () => {
      const before = header.getAttribute("aria-sort");
      const descending = before ? before === "ascending" : NUMERIC_KINDS.includes(column.kind);
      for (const each of headers) each.removeAttribute("aria-sort");
      header.setAttribute("aria-sort", descending ? "descending" : "ascending");
      rows.sort(rowOrder(column, descending));
      draw();
    };
    const header = h("th", { scope: "col", class: `is-${column.kind}` },
      tree || column.kind === "trend" ? column.title : h("button", { onclick: sort }, column.title));
    return header;
  });
  const element = h("div", { role: "tabpanel", "aria-label": table.title },
    h("div", { class: "scroller" }, h("table", {}, h("thead", {}, h("tr", {}, headers)), body)),
    h("div", { class: "bar" }, count, more));
  return { element, filter: (text) => draw((wanted = text.trim().toLowerCase())) };
}

export function tablesSection(allTables, flames) {
  const tables = allTables.filter((table) => table.rows.length > 0);
  if (tables.length === 0) return null;
  const note = h("p", { class: "note" });
  const holder = h("div");
  let panel;
  const filter = h("input", {
    type: "search", placeholder: "Filter rows", "aria-label": "Filter rows",
    oninput: () => panel.filter(filter.value),
  });
  const show = (index) => {
    const table = tables[index];
    const linked = flames && flames.has(table.metric);
    panel = tablePanel(table, linked && ((text) => flames.reveal(table.metric, text)));
    panel.filter(filter.value);
    note.textContent = table.note;
    holder.replaceChildren(panel.element);
  };
  show(0);
  const tabs = tables.map(({ title, rows, leftOut }) =>
    ({ label: title, badge: valueText("count", rows.length + leftOut) }));
  return h("section", { id: "tables", class: "card", "aria-label": "Tables" },
    h("div", { class: "bar tabbed" }, choices("Table", "tabs", tabs, 0, show).element),
    h("div", { class: "bar" }, note, filter), holder);
}
