// What a view says before any chart: caveats, headline figures and findings.
import { h } from "./dom.js";

const USUAL_WARNINGS = 3;
const METRIC_OF_FINDING = {
  growth: "growth",
  temporaries: "temporary",
  "mapped-files": "resident",
  "out-of-memory": "leaked",
  "cut-off": "leaked",
  "transfers-dominate": "transferred",
  "tiny-copies": "transferred",
};

export function notice(lead, text, tone = "") {
  return h("p", { class: `notice ${tone}` }, h("strong", {}, lead), " ", text);
}

export function notices(page, view) {
  const warnings = page.warnings.map((text) => notice("Warning:", text));
  const more = warnings.splice(USUAL_WARNINGS);
  return [
    view.notRecorded && notice("Not recorded.", `This process has nothing but RSS: ${view.notRecorded}`),
    view.spanNote && notice("Span.", view.spanNote, "plain"),
    ...warnings,
    more.length > 0 && h("details", {}, h("summary", {}, `${more.length} more warnings`), more),
    page.estimated && notice("Sampled.", "Figures marked ~ are estimates, because of --sample.", "plain"),
  ];
}

export function tilesSection(tiles) {
  return tiles.length > 0 && h("dl", { class: "tiles card" }, tiles.map(({ label, text, note, tone }) =>
    h("div", {}, h("dt", {}, label), h("dd", { class: `figure ${tone}` }, text), h("dd", {}, note))));
}

// `reveal` shows the flame graph of a metric.
export function findingsSection(findings, flames, reveal) {
  const item = ({ id, evidence, remedy, urgent }) => {
    const metric = METRIC_OF_FINDING[id];
    return h("li", { class: urgent ? "urgent" : undefined },
      h("span", { class: "tag" }, id.replace(/-/g, " ")),
      h("div", {}, h("p", {}, evidence), h("p", { class: "note" }, remedy)),
      flames && flames.has(metric) &&
        h("button", { onclick: () => reveal(metric) }, "Show stacks"));
  };
  return findings.length > 0 &&
    h("ul", { class: "findings card", "aria-label": "Findings" }, findings.map(item));
}
