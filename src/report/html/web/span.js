// The flame graphs and tables of any span, worked out from how a view's stacks changed over time.
import { valueText } from "./format.js";
import { unpack } from "./unpack.js";

// A flame graph in the columns that flame_tree.js reads. Each path is a list of indices into `frames`.
function flameOf(paths, values, frames) {
  const flame = { back: [0], frame: [0], self: [0], oldSelf: [], pruned: false };
  const children = new Map();
  paths.forEach((path, place) => {
    if (values[place] === 0) return;
    let node = 0;
    for (const frame of path) {
      const [, , name, file, line] = frames[frame];
      const key = `${node} ${line} ${name}\n${file}`;
      if (!children.has(key)) {
        children.set(key, flame.back.length);
        flame.back.push(flame.back.length - node);
        flame.frame.push(frame);
        flame.self.push(0);
      }
      node = children.get(key);
    }
    flame.self[node] += values[place];
  });
  return flame;
}

export class Spans {
  // It adds a frame to `frames` for what each site was calling.
  constructor(data, frames) {
    Object.assign(this, { data, frames });
    let path = [];
    const whole = data.stacks.map(([, shared, rest]) => (path = [...path.slice(0, shared), ...rest]));
    const libraries = whole.map((all) => {
      const kept = all.filter((frame) => frames[frame][1] !== "plumbing");
      return kept.length > 0 ? kept : all.slice(-1);
    });
    const through = data.sites.columns.findIndex(({ title }) => title === "Through");
    const sites = data.siteFrames.map((site, index) => {
      const { text } = data.sites.rows[index][through];
      return [...site].reverse().concat(text ? frames.push([text, "marker", text, "", 0]) - 1 : []);
    });
    this.paths = [data.stacks.map(([site]) => sites[site]), libraries, whole];
  }

  liveAt(time) {
    const { stacks, times, places, changes } = this.data;
    const live = stacks.map(() => 0);
    times.forEach((each, i) => (live[places[i]] += each <= time ? changes[i] : 0));
    return live;
  }

  graph(metric, description, values) {
    const make = (detail, isInverted) => {
      const paths = this.paths[detail];
      return flameOf(isInverted ? paths.map((path) => [...path].reverse()) : paths, values, this.frames);
    };
    return { metric, description, unit: "bytes", estimated: this.data.estimated, make };
  }

  // Each column is a title and a value for each stack. The first orders the rows.
  table(title, note, metric, columns) {
    const { stacks, sites, estimated, isSiteEstimated } = this.data;
    const sums = sites.rows.map(() => columns.map(() => 0));
    stacks.forEach(([site], place) => columns.forEach(([, values], i) => (sums[site][i] += values[place])));
    const cell = (site, value) =>
      ({ value, text: valueText("bytes", value, estimated || isSiteEstimated[site]) });
    const rows = sums.map((row, site) => [...row.map((value) => cell(site, value)), ...sites.rows[site]])
      .filter((row) => row[0].value > 0).sort((a, b) => b[0].value - a[0].value);
    const figures = columns.map(([name], i) => ({ title: name, kind: i === 0 ? "bar" : "number" }));
    return { title, note, metric, columns: [...figures, ...sites.columns], rows, leftOut: 0 };
  }

  // The `graphs`, `tables` and `summary` of a span. An end that is null is the run's own.
  between(ends) {
    const { resolution, floor, estimated } = this.data;
    const [from, to] = ends.map((time) => time && Math.round(time / resolution) * resolution);
    const time = (value) => valueText("nanoseconds", value);
    if (from !== null && from === to) {
      const summary = `This is shorter than the resolution of the capture, ${time(resolution)}. Zoom out.`;
      return { graphs: [], tables: [], summary };
    }
    const [start, end] = [from ? time(from) : "the start", to === null ? "the end" : time(to)];
    const [before, after] = [this.liveAt(from || -1), this.liveAt(to === null ? Infinity : to)];
    const excess = (more, less) => more.map((bytes, i) => Math.max(bytes - less[i], 0));
    const [gained, lost] = [excess(after, before), excess(before, after)];
    const size = (values) => valueText("bytes", d3.sum(values), estimated);
    const sides = [[`At ${start}`, before], [`At ${end}`, after]];
    const atEnd = `held at ${end}`;
    const small = floor > 0 ? ` A stack under ${valueText("bytes", floor)} may be in [smaller stacks].` : "";
    return {
      summary: `From ${start} to ${end}, to within ${time(resolution)}: ` +
        `live ${size(before)} → ${size(after)}, with ${size(gained)} gained and ${size(lost)} given back.` +
        small,
      graphs: [
        this.graph("live", `Bytes live at ${end}${from ? ` that were gained since ${start}` : ""}`, gained),
        ...(from ? [this.graph(atEnd, `All bytes live at ${end}`, after)] : []),
      ],
      tables: [
        ...(from ? [
          this.table("Gained", "Stacks that hold more at the end.", "live", [["Gained", gained], ...sides]),
          this.table("Given back", "Stacks that hold less at the end.", "", [["Given back", lost], ...sides]),
        ] : []),
        this.table(`Live at ${end}`, "", from ? atEnd : "live", [["Bytes", after]]),
      ],
    };
  }
}

// Unpacks a view's spans when they are first needed.
export function spansOf(view, frames) {
  view.unpackedSpans = view.unpackedSpans || unpack(view.spans).then((data) => new Spans(data, frames));
  return view.unpackedSpans;
}
