// One chart of the timeline, with a legend that reads out its values at the cursor, or else at its peak.
import { h, swatch } from "./dom.js";
import { timeTicks, valueText, valueTicks } from "./format.js";

const AXIS_WIDTH = 62;

// A point stands for the interval that ends at it or, if its value holds, for the one that it begins.
function valueAt({ times, values, holds }, time) {
  if (time < times[0] || time > times[times.length - 1]) return null;
  return values[holds ? d3.bisectRight(times, time) - 1 : d3.bisectLeft(times, time)];
}

// The series' points in a range, and one beyond each end: [time, value, index].
function pointsIn({ times, values }, [from, to]) {
  const end = Math.min(d3.bisectRight(times, to) + 1, times.length);
  return d3.range(Math.max(d3.bisectLeft(times, from) - 1, 0), end).map((i) => [times[i], values[i], i]);
}

// The index of the time that is nearest to `time`.
function nearest(times, time) {
  return d3.scan(times, (a, b) => Math.abs(a - time) - Math.abs(b - time));
}

// A chart may have a total, which is measured throughout, and stacked parts, which are measured only at a few
// snapshots. The legend gives the parts as one snapshot had them, with its time: it never works out a figure.
export class Chart {
  // The main chart has the axis of time and the numbers of the steps.
  constructor(data, clock, isMain) {
    Object.assign(this, { data, clock, isMain });
    this.series = data.series.map((series, index) =>
      ({ ...series, shown: true, colour: series.key ? `var(--${series.key})` : d3.schemeTableau10[index] }));
    const stacked = this.series.filter((series) => series.stacked);
    this.total = this.series.find((series) => series.isTotal);
    this.snapshots = stacked.length > 0 && {
      times: stacked[0].times,
      values: stacked[0].times.map((_, i) => d3.sum(stacked, (series) => series.values[i])),
    };
    // Address space that is asked for and never touched would flatten the rest.
    for (const series of this.total ? this.series : []) {
      series.shown = series.stacked || d3.max(series.values) <= 2 * d3.max(this.total.values);
    }

    this.height = isMain ? 236 : 64;
    this.plot = h("div", {
      class: "plot", tabindex: 0, role: "application", style: `height: ${this.height}px`,
      "aria-label": `${data.title} over time. The arrows move, + and - zoom.`,
      onkeydown: (event) => clock.press(event),
      onmousemove: (event) => this.hover(event),
      onmouseleave: () => clock.point(null),
      ondblclick: () => clock.zoom(clock.whole),
    });
    this.element = h("div", { class: "chart" }, this.plot, isMain ? this.legend() : this.caption());
  }

  legend() {
    this.moment = h("span");
    this.sum = h("b");
    this.snapshotMoment = h("span");
    this.snapshotSum = h("b");
    const entry = (series) => {
      series.readout = h("b");
      const button = h("button", { "aria-pressed": series.shown, title: series.label, onclick: () => {
        button.setAttribute("aria-pressed", (series.shown = !series.shown));
        this.draw();
      } }, swatch(series.colour, series.stacked ? "" : "line"), h("span", {}, series.label), series.readout);
      return button;
    };
    const stacked = this.series.filter((series) => series.stacked).reverse();
    return h("div", { class: "legend" }, h("p", { "aria-live": "polite" }, this.moment, this.sum),
      this.series.filter((series) => !series.stacked && !series.isTotal).map(entry),
      this.snapshots && h("p", { class: "snapshot" }, this.snapshotMoment, this.snapshotSum),
      stacked.map(entry));
  }

  caption() {
    const { title, note } = this.data;
    const [series] = this.series;
    series.readout = h("b");
    return h("div", { class: "legend caption" }, h("h3", { title: `${title}\n${note}` }, title),
      h("p", {}, series.readout, h("span", {}, series.label)));
  }

  hover(event) {
    const x = event.clientX - this.plot.getBoundingClientRect().left;
    this.clock.point(this.x && x >= AXIS_WIDTH ? this.x.invert(x) : null);
  }

  // When one of `some` series is highest, within the range that is shown.
  peakTime(some = this.total ? [this.total] : this.series) {
    const [from, to] = this.clock.range;
    const points = some
      .flatMap((series) => pointsIn(series, [from, to])).filter(([time]) => time >= from && time <= to);
    return points.length > 0 ? points[d3.scan(points, (a, b) => b[1] - a[1])][0] : from;
  }

  // The snapshot nearest the cursor, or else the highest in the range that is shown.
  snapshotIndex() {
    const { times } = this.snapshots;
    const { cursor, range: [from, to] } = this.clock;
    if (cursor !== null) return nearest(times, cursor);
    const { partsTime } = this.data;
    if (partsTime !== null && partsTime >= from && partsTime <= to) return nearest(times, partsTime);
    const isAnyShown = times.some((time) => time >= from && time <= to);
    return nearest(times, isAnyShown ? this.peakTime([this.snapshots]) : this.peak);
  }

  // Each shown series as [time, bottom, top].
  layers() {
    const ground = [];
    return this.series.filter((series) => series.shown).map((series) => ({
      series,
      points: pointsIn(series, this.clock.range).map(([time, value, i]) =>
        series.stacked ? [time, ground[i] || 0, (ground[i] = (ground[i] || 0) + value)] : [time, 0, value]),
    }));
  }

  draw() {
    const { data, clock, height } = this;
    const width = this.plot.clientWidth;
    const layers = this.layers();
    const [low, high] = d3.extent([0, ...layers.flatMap(({ points }) => points.map((point) => point[2]))]);
    const limit = data.limit !== null && data.limit <= 2 * high ? data.limit : 0;
    const hasSteps = this.isMain && clock.steps.length > 0;
    const [top, bottom] = this.isMain ? [hasSteps ? 20 : 6, height - 22] : [6, height - 6];
    const x = (this.x = d3.scaleLinear(clock.range, [AXIS_WIDTH, width]));
    const y = d3.scaleLinear([low, 1.04 * Math.max(high, limit) || 1], [bottom, top]);

    this.plot.replaceChildren();
    const svg = d3.select(this.plot).append("svg").attr("width", width).attr("height", height);
    const label = (text, atX, atY, anchor) =>
      svg.append("text").attr("x", atX).attr("y", atY).attr("text-anchor", anchor).text(text);
    const rule = (kind, path) => svg.append("path").attr("class", kind).attr("d", path);
    const inRange = (time) => time >= clock.range[0] && time <= clock.range[1];

    for (const [value, text] of valueTicks(data.unit, y.domain(), this.isMain ? 5 : 2)) {
      rule("grid", `M${AXIS_WIDTH},${y(value)}H${width}`);
      label(text, AXIS_WIDTH - 8, y(value) + 4, "end");
    }
    // An inner svg clips what lies outside it.
    const box = [AXIS_WIDTH, 0, width - AXIS_WIDTH, height];
    const inner = svg.append("svg").attr("x", AXIS_WIDTH).attr("width", box[2]).attr("viewBox", box);
    const area = d3.area().x((point) => x(point[0])).y0((point) => y(point[1])).y1((point) => y(point[2]));
    for (const { series, points } of layers) {
      area.curve(series.holds ? d3.curveStepAfter : d3.curveLinear);
      const add = (kind, path) =>
        inner.append("path").attr("class", kind).attr("d", path).style("--colour", series.colour);
      if (series.isTotal) {
        inner.append("pattern").attr("id", "hatching").attr("width", 5).attr("height", 5)
          .attr("patternUnits", "userSpaceOnUse").attr("patternTransform", "rotate(45)")
          .append("path").attr("class", "hatch").attr("d", "M2,0V5");
        add("total", area(points)).attr("fill", "url(#hatching)");
        inner.append("clipPath").attr("id", "under-total").append("path").attr("d", area(points));
      } else if (series.stacked) {
        // Snapshots are taken when memory changes, so the last one's colours go on to the end.
        const [time, ...band] = points[points.length - 1];
        const end = [Math.max(time, clock.range[1]), ...band];
        add("area", area([...points, end])).attr("clip-path", "url(#under-total)");
      } else {
        if (!this.isMain) add("wash", area(points));
        add(this.total ? "line over" : "line", area.lineY1()(points));
      }
    }

    let lastLabel = -Infinity;
    const steps = clock.steps.filter((step) => inRange(step.time));
    for (const { number, time } of steps) {
      if (x(time) - lastLabel < 54) continue;
      rule("step", `M${x(time)},${this.isMain ? 4 : top}V${bottom}`);
      if (this.isMain) label(lastLabel < 0 ? `step ${number}` : number, x(time) - 4, 13, "end");
      lastLabel = x(time);
    }
    if (limit > 0) {
      rule("limit", `M${AXIS_WIDTH},${y(limit)}H${width}`);
      label(`limit ${valueText("bytes", limit)}`, AXIS_WIDTH + 6, y(limit) + 14, "start");
    }
    if (this.isMain) {
      const ticks = this.snapshots ? this.snapshots.times.filter(inRange) : [];
      rule("picture", ticks.map((time) => `M${x(time)},${bottom}v4`).join(""));
      for (const [time, text] of timeTicks(clock.range, width / 110)) {
        if (x(time) < width - 3 * text.length) label(text, x(time), height - 4, "middle");
      }
    }

    this.cursor = rule("cursor", `M0,${top}V${bottom}`);
    const brush = d3.brushX().extent([[AXIS_WIDTH, top], [width, bottom]]).on("end", () => {
      const ends = d3.event.selection;
      if (ends && ends[1] - ends[0] > 4) clock.zoom(ends.map(x.invert));
      else if (ends) this.draw();
    });
    svg.append("g").call(brush);
    this.peak = this.peakTime();
    this.drawCursor();
  }

  drawCursor() {
    if (!this.x) return;
    const { cursor, steps } = this.clock;
    const time = cursor === null ? this.peak : cursor;
    // Lines that are not parts of a whole each have a peak of their own.
    const apart = cursor === null && !this.total;
    const text = (series) => {
      const value = valueAt(series, apart ? this.peakTime([series]) : time);
      return value === null ? "–" : valueText(this.data.unit, value, series.estimated);
    };
    this.cursor.attr("transform", `translate(${this.x(time)})`).classed("resting", cursor === null)
      .attr("display", apart ? "none" : null);
    const snapshot = this.snapshots && this.snapshotIndex();
    const measured = (series) => valueText(this.data.unit, series.values[snapshot], series.estimated);
    for (const series of this.series.filter((each) => each.readout)) {
      series.readout.textContent = series.stacked ? measured(series) : text(series);
    }
    if (!this.isMain) {
      if (cursor === null) this.series[0].readout.prepend(h("small", {}, "highest "));
      return;
    }
    const step = steps.find((each) => each.time >= time);
    const when = valueText("nanoseconds", time) + (step && step !== steps[0] ? `, step ${step.number}` : "");
    this.moment.textContent = apart ? "Highest" : `${cursor === null ? "Highest, at" : "At"} ${when}`;
    this.sum.textContent = this.total ? text(this.total) : "";
    if (!this.snapshots) return;
    const taken = valueText("nanoseconds", this.snapshots.times[snapshot]);
    this.snapshotMoment.textContent = `Parts, measured at ${taken}`;
    this.snapshotSum.textContent = measured(this.snapshots);
  }
}
