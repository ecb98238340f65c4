// The flame graph with its controls: metric, detail, inversion and search.
import { choices, h, swatch } from "./dom.js";
import { FlameGraph } from "./flame_graph.js";
import { flameNodes, markMatches, WIDTHS } from "./flame_tree.js";
import { changeText, shareText, valueText } from "./format.js";
import { unpack } from "./unpack.js";

const DETAILS = [
  { label: "Your code", title: "Your own frames, and what the innermost was calling" },
  { label: "Libraries", title: "Without the frames of interpreters, dispatchers and allocators" },
  { label: "All frames", title: "Whole stacks" },
];
const FRAME_KINDS = {
  own: "your code",
  python: "Python library",
  native: "native library",
  marker: "operation or note",
  plumbing: "plumbing",
};

function changeColour({ total, old }) {
  const change = (total - old) / (Math.max(total, old) || 1);
  const strength = Math.round(100 * Math.sqrt(Math.abs(change)));
  return `color-mix(in srgb, var(--${change > 0 ? "more" : "less"}) ${strength}%, var(--frame-plumbing))`;
}

// Frames of one file share a shade, so that neighbours from different ones stand apart.
function kindColour({ kind, file }) {
  let hash = 0;
  for (let i = 0; i < file.length; ++i) hash = (31 * hash + file.charCodeAt(i)) % 65521;
  const strength = kind === "python" || kind === "native" ? 100 - 10 * (hash % 4) : 100;
  return `color-mix(in srgb, var(--frame-${kind}) ${strength}%, var(--card))`;
}

// Gives the function that gives a graph's flame at a level of detail. That of a span is made in the page.
async function flamesOf(graph) {
  if (graph.make) return graph.make;
  const flames = await unpack(graph.flames);
  return (detail, isInverted) => flames[detail][isInverted ? 1 : 0];
}

class FlameSection {
  constructor(page, { graphs, isSummed }, settings) {
    Object.assign(this, { page, graphs, isSummed, settings });
    const set = (changes) => this.update(changes);
    this.flame = new FlameGraph({
      colour: page.isComparison ? changeColour : kindColour,
      brief: (node) => this.brief(node),
      describe: (node) => [node.name, this.figures(node), node.file + (node.line ? `:${node.line}` : "")],
    });
    const metrics = graphs.map((each) => ({ label: each.metric, title: each.description }));
    this.metrics = choices("Metric", "tabs", metrics, 0, (index) => set({ metric: graphs[index].metric }));
    this.details = choices("Frames", "segments", DETAILS, settings.detail, (detail) => set({ detail }));
    const widths = choices("Width", "segments", WIDTHS, settings.width, (width) => set({ width }));
    this.invert = h("button", {
      title: "Innermost frames first (i)", onclick: () => set({ inverted: !settings.inverted }),
    }, "Invert");
    this.search = h("input", {
      type: "search", placeholder: "Search frames  /", "aria-label": "Search frames",
      oninput: () => {
        settings.search = this.search.value;
        this.markSearch();
        this.flame.draw();
      },
      onkeydown: (event) => event.key === "Enter" && this.flame.element.focus(),
    });
    this.note = h("p", { class: "note" });
    this.found = h("output");
    this.key = h("p", { class: "key" });
    this.element = h("section", { id: "flames", class: "card" },
      h("div", { class: "bar tabbed" }, h("h2", {}, "Flame graph"), this.metrics.element),
      h("div", { class: "bar" }, this.note, this.found, this.flame.reset, page.isComparison && widths.element,
        this.details.element, this.invert, this.search),
      this.flame.element,
      h("div", { class: "bar" }, this.flame.status, this.key));
  }

  text(value) {
    return valueText(this.graph.unit, value, this.graph.estimated);
  }

  brief({ total, old }) {
    const { unit, estimated } = this.graph;
    return this.page.isComparison ? changeText(unit, total - old, estimated) : this.text(total);
  }

  figures(node) {
    if (this.page.isComparison) {
      return `${this.text(node.old)} → ${this.text(node.total)} (${this.brief(node)})`;
    }
    const { unit, estimated } = this.graph;
    const exact = unit === "bytes" && !estimated && node.total >= 1024;
    const bytes = exact ? ` (${valueText("count", node.total)} bytes)` : "";
    return `${this.text(node.total)}${bytes}, ${shareText(node.total, this.nodes[0].total)}`;
  }

  markSearch() {
    const found = markMatches(this.nodes, this.settings.search);
    const searching = this.settings.search.trim() !== "";
    const least = this.pruned && !this.page.isComparison ? "at least " : "";
    const text = found.count > 0 ? `Matches: ${least}${this.figures(found)}` : "No frame here matches";
    this.found.textContent = searching ? text : "";
    this.flame.element.classList.toggle("searching", searching);
  }

  fillKey() {
    const kinds = new Set(this.nodes.map((node) => node.kind));
    const entries = this.page.isComparison
      ? [["more", "more"], ["frame-plumbing", "same"], ["less", "less"]]
      : Object.entries(FRAME_KINDS).filter(([kind]) => kinds.has(kind))
        .map(([kind, text]) => [`frame-${kind}`, text]);
    this.key.replaceChildren(
      ...entries.map(([colour, text]) => h("span", {}, swatch(`var(--${colour})`), text)));
  }

  async update(changes) {
    const settings = Object.assign(this.settings, changes);
    const index = Math.max(this.graphs.findIndex((each) => each.metric === settings.metric), 0);
    const graph = this.graphs[index];
    this.metrics.mark(index);
    this.details.mark(settings.detail);
    this.invert.setAttribute("aria-pressed", settings.inverted);
    this.search.value = settings.search;

    this.element.setAttribute("aria-busy", true);
    const awaited = (this.awaited = graph.unpacked = graph.unpacked || flamesOf(graph));
    const flames = await awaited;
    if (awaited !== this.awaited) return;
    const flame = flames(settings.detail, settings.inverted);
    this.graph = graph;
    this.pruned = flame.pruned;
    this.nodes = flameNodes(flame, this.page.frames, WIDTHS[settings.width].of);
    const summed = this.isSummed ? ", summed over processes" : "";
    this.note.textContent = `${graph.description}${summed}${graph.estimated ? ", estimated" : ""}.` +
      (flame.pruned ? " The smallest frames are not drawn, but count in all totals." : "");
    this.fillKey();
    this.markSearch();
    this.flame.show(this.nodes[0]);
    this.element.setAttribute("aria-busy", false);
  }

  has(metric) {
    return this.graphs.some((graph) => graph.metric === metric);
  }

  async reveal(metric, site) {
    // The frames of a comparison have no lines and no offsets.
    const search = this.page.isComparison ? site.replace(/( \(.*\)|\+0x[0-9a-f]+)$/, "") : site;
    // The least detail that has it: an operation is seldom called by the user's own code.
    for (const detail of DETAILS.keys()) {
      await this.update({ metric, search, inverted: false, detail });
      if (search === "" || this.nodes.some((node) => node.matches)) break;
    }
    this.flame.element.focus({ preventScroll: true });
    this.element.scrollIntoView({ block: "nearest" });
  }

  press(key) {
    if (key === "/") this.search.focus();
    if (key === "i") this.invert.click();
    if (key === "[" || key === "]") this.metrics.step(key === "]" ? 1 : -1);
  }
}

export async function flameSection(page, view, settings) {
  const section = new FlameSection(page, view, settings);
  await section.update({});
  return section;
}
