// Draws a tree of frames from the top down, and lets the mouse and the keys move and zoom in it.
import { h, hasModifier, hideTooltip, onWidth, showTooltip } from "./dom.js";
import { ancestors } from "./flame_tree.js";

const ROW_HEIGHT = 20;
const NARROWEST_FRAME = 1.5;
const NARROWEST_LABEL = 26;
const LETTER_WIDTH = 6;

// The part of a frame's label that says most in so little room: "relu", not "at::native::…".
function caption({ label, file, kind }, width) {
  const folder = file.match(/([^/]+)\/__init__\.py$/);
  const text = folder ? label.replace("(__init__.py", () => `(${folder[1]}/__init__.py`) : label;
  if (LETTER_WIDTH * text.length <= width || kind === "marker") return text;
  if (text.startsWith("<module> (")) return text.slice("<module> (".length, -1);
  const [name] = text.split(" (");
  if (kind === "own" && !name.includes("::")) return text;
  return LETTER_WIDTH * name.length <= width ? name : name.split("::").pop();
}

export class FlameGraph {
  // `style` gives a node's colour(), its brief() figure, and the lines that describe() it.
  constructor(style) {
    this.style = style;
    this.nodeOf = new WeakMap();
    this.canvas = h("div", { class: "frames" });
    this.status = h("p", { class: "note status", "aria-live": "polite" });
    this.reset = h("button", { hidden: "", onclick: () => this.zoom(this.root) }, "Reset zoom");
    this.element = h("div", {
      class: "flame", tabindex: 0, role: "application",
      "aria-label": "Flame graph. The arrows move, Enter zooms and Escape resets.",
      onclick: (event) => this.nodeOf.has(event.target) && this.zoom(this.nodeOf.get(event.target)),
      onmousemove: (event) => this.hover(event),
      onmouseleave: hideTooltip,
      onkeydown: (event) => this.press(event),
    }, this.canvas);
    onWidth(this.element, () => this.draw());
  }

  show(root) {
    this.root = root;
    this.element.scrollTop = 0;
    this.zoom(root);
  }

  zoom(node) {
    hideTooltip();
    this.zoomed = this.current = node;
    this.reset.hidden = node === this.root;
    this.draw();
    // Its callees matter more than the callers above it.
    const top = (ancestors(node).length - 3) * ROW_HEIGHT;
    if (top > this.element.scrollTop + this.element.clientHeight / 2) this.element.scrollTop = top;
  }

  draw() {
    const whole = this.element.clientWidth;
    const scale = whole / (this.zoomed.width || 1);
    const path = ancestors(this.zoomed);
    const fragment = document.createDocumentFragment();
    this.boxes = new Map();
    let rows = 0;
    const place = (node, left, width, depth) => {
      const box = h("div", {
        class: `frame${node.matches ? " match" : ""}${depth < path.length ? " above" : ""}`,
        style: `left: ${left}px; top: ${depth * ROW_HEIGHT}px; width: ${Math.max(width - 1, 1)}px;` +
          `--colour: ${this.style.colour(node)}`,
      });
      if (width >= NARROWEST_LABEL) {
        const text = caption(node, width - 8);
        box.append(h("span", {}, text));
        if (width >= 7 * text.length + 80) box.append(h("small", {}, this.style.brief(node)));
      }
      this.nodeOf.set(box, node);
      this.boxes.set(node, box);
      fragment.append(box);
      rows = Math.max(rows, depth + 1);
    };
    path.forEach((node, depth) => place(node, 0, whole, depth));
    for (const pending = [[this.zoomed, 0, path.length]]; pending.length > 0;) {
      const [node, left, depth] = pending.pop();
      place(node, left, node === this.zoomed ? whole : node.width * scale, depth);
      let next = left;
      for (const child of node.children) {
        if (child.width * scale < NARROWEST_FRAME) break;
        pending.push([child, next, depth + 1]);
        next += child.width * scale;
      }
    }
    this.canvas.style.height = `${rows * ROW_HEIGHT}px`;
    this.canvas.replaceChildren(fragment);
    this.select(this.boxes.has(this.current) ? this.current : this.zoomed);
  }

  select(node) {
    for (const box of this.canvas.querySelectorAll(".current")) box.classList.remove("current");
    this.current = node;
    this.boxes.get(node).classList.add("current");
    this.status.textContent = this.style.describe(node).filter(Boolean).join(" · ");
  }

  hover(event) {
    const node = this.nodeOf.get(event.target);
    if (!node) return hideTooltip();
    const [name, figures, place] = this.style.describe(node);
    showTooltip(event, h("code", {}, name), h("p", {}, figures), place && h("p", { class: "note" }, place));
  }

  press(event) {
    if (hasModifier(event)) return;
    const { parent, children } = this.current;
    const siblings = parent ? parent.children : [];
    const moves = {
      ArrowUp: parent,
      ArrowDown: children.find((child) => this.boxes.has(child)),
      ArrowLeft: siblings[siblings.indexOf(this.current) - 1],
      ArrowRight: siblings[siblings.indexOf(this.current) + 1],
    };
    if (event.key === "Enter") this.zoom(this.current);
    else if (event.key === "Escape") this.zoom(this.root);
    else if (!(event.key in moves)) return;
    else if (this.boxes.has(moves[event.key])) this.select(moves[event.key]);
    event.preventDefault();
    this.boxes.get(this.current).scrollIntoView({ block: "nearest" });
  }
}
