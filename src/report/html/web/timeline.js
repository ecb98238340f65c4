// The charts of a view, on one clock: they share their zoom and their cursor.
import { Chart } from "./chart.js";
import { h, hasModifier, onWidth } from "./dom.js";

const USUAL_CHARTS = 4;
const NARROWEST_NS = 1e6;

class Clock {
  // `times` may limit the part of the run that is shown.
  constructor(charts, steps, times, onZoom) {
    const all = charts.flatMap((chart) => chart.series);
    const from = d3.min(all, (series) => series.times[0]);
    const to = d3.max(all, (series) => series.times[series.times.length - 1]);
    const [first, last] = times ? [Math.max(from, times[0]), Math.min(to, times[1])] : [from, to];
    this.run = [from, to];
    this.onZoom = onZoom;
    this.whole = [first, Math.max(last, first + NARROWEST_NS)];
    this.range = this.whole;
    this.steps = steps;
    this.cursor = null;
    this.charts = [];
    this.reset = h("button", { hidden: "", onclick: () => this.zoom(this.whole) }, "Reset zoom");
  }

  // Keeps the range's length, as far as it fits.
  zoom([from, to]) {
    const [first, last] = this.whole;
    const length = Math.min(Math.max(to - from, NARROWEST_NS), last - first);
    const start = Math.max(first, Math.min(from, last - length));
    this.range = [start, start + length];
    this.reset.hidden = length === last - first;
    this.draw();
    // A drag seldom hits the very edge.
    const slack = (last - first) / 500;
    const [begin, end] = this.range;
    const ends = [begin <= this.run[0] + slack ? null : begin, end >= this.run[1] - slack ? null : end];
    this.onZoom(this.reset.hidden ? null : ends);
  }

  draw() {
    for (const chart of this.charts) chart.draw();
  }

  point(time) {
    this.cursor = time;
    for (const chart of this.charts) chart.drawCursor();
  }

  press(event) {
    const [from, to] = this.range;
    const at = this.cursor === null ? this.charts[0].peakTime() : this.cursor;
    const move = (time) => {
      const next = Math.max(this.whole[0], Math.min(time, this.whole[1]));
      if (next < from || next > to) this.zoom([from + next - at, to + next - at]);
      this.point(next);
    };
    const scale = (by) => this.zoom([at - (at - from) * by, at + (to - at) * by]);
    const stride = (to - from) / (event.shiftKey ? 10 : 100);
    const action = {
      ArrowLeft: () => move(at - stride),
      ArrowRight: () => move(at + stride),
      Home: () => move(0),
      End: () => move(Infinity),
      "+": () => scale(0.5),
      "=": () => scale(0.5),
      "-": () => scale(2),
      Escape: () => {
        this.cursor = null;
        this.zoom(this.whole);
      },
    }[event.key];
    if (!action || hasModifier(event)) return;
    event.preventDefault();
    action();
  }
}

// `onZoom` gets the ends of the range that is shown, with null for an end of the run. Without a zoom, it
// gets null.
export function timelineSection({ charts, steps, times, spans }, onZoom) {
  if (charts.length === 0) return null;
  const clock = new Clock(charts, steps, times, onZoom);
  const hint = spans ? " Drag to choose a span." : "";
  const list = h("div");
  const add = (some) => {
    for (const data of some) {
      const chart = new Chart(data, clock, clock.charts.length === 0);
      clock.charts.push(chart);
      list.append(chart.element);
    }
  };
  const usual = charts.length > USUAL_CHARTS + 1 ? USUAL_CHARTS : charts.length;
  add(charts.slice(0, usual));
  const rest = charts.slice(usual);
  const more = rest.length > 0 && h("button", { class: "more", onclick: () => {
    add(rest);
    more.remove();
    clock.charts[usual].plot.focus();
    clock.draw();
  } }, `Show ${rest.length} more`);
  onWidth(list, () => clock.draw());
  const element = h("section", { id: "timeline", class: "card" },
    h("div", { class: "bar" },
      h("h2", {}, charts[0].title), h("p", { class: "note" }, `${charts[0].note}${hint}`), clock.reset),
    list, more);
  return { element, reset: () => clock.zoom(clock.whole) };
}
