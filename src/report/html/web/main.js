// Starts the page: the process picker, the theme and the keys that work everywhere.
import { h, hasModifier } from "./dom.js";
import { flameSection } from "./flame_section.js";
import { spansOf } from "./span.js";
import { findingsSection, notice, notices, tilesSection } from "./summary.js";
import { tablesSection } from "./tables.js";
import { timelineSection } from "./timeline.js";
import { unpack } from "./unpack.js";

function switchTheme() {
  const root = document.documentElement;
  root.dataset.theme = root.dataset.theme === "dark" ? "light" : "dark";
}

function fillPicker(picker, views) {
  let group = picker;
  views.forEach((view, index) => {
    if (view.group && view.group !== group.label) {
      group = picker.appendChild(h("optgroup", { label: view.group }));
    }
    group.append(h("option", { value: index }, "\u2003".repeat(Math.min(view.depth, 6)) + view.label));
  });
  picker.hidden = views.length < 2;
  picker.addEventListener("change", () => (location.hash = `view=${picker.value}`));
}

function fillHeader(view, index) {
  document.title = `${view.command} · memtally`;
  Object.assign(document.getElementById("command"), { textContent: view.command, title: view.command });
  document.getElementById("summary").textContent = view.summary;
  document.getElementById("picker").value = index;
}

// The flame graph and the tables, of a whole view or of a span of it.
async function details(page, view, settings, tablesFirst) {
  const flames = view.graphs.length > 0 ? await flameSection(page, view, settings) : null;
  const sections = [flames && flames.element, tablesSection(view.tables, flames)].filter(Boolean);
  return { flames, sections: tablesFirst ? sections.reverse() : sections };
}

// Returns an object whose `flames` is the section of the flame graph that is being shown, if there is one.
async function showView(page, index, settings) {
  const main = document.querySelector("main");
  main.setAttribute("aria-busy", true);
  const view = { ...page.views[index], ...(await unpack(page.views[index].content)) };
  // For all processes together, the list of them comes before their summed stacks.
  const whole = await details(page, view, settings, index === 0 && page.views.length > 1);
  const shown = { ...whole };
  let zooms = 0;

  async function spanDetails(ends) {
    const span = (await spansOf(page.views[index], page.frames)).between(ends);
    const { flames, sections } =
      await details(page, { ...span, isSummed: view.isSummed }, { ...settings, metric: "live" }, false);
    const summary = notice("Span.", `${span.summary} All below is for this span.`, "plain");
    summary.id = "span";
    return { flames, sections: [summary, ...sections] };
  }

  async function showSpan(ends) {
    if (!view.spans) return;
    const zoom = ++zooms;
    main.setAttribute("aria-busy", true);
    const next = ends ? await spanDetails(ends) : whole;
    if (zoom !== zooms) return;
    if (timeline.element.isConnected) {
      for (const section of shown.sections) section.remove();
      timeline.element.after(...next.sections);
      Object.assign(shown, next);
    }
    main.setAttribute("aria-busy", false);
  }

  const timeline = timelineSection(view, showSpan);
  // A finding is about the whole run.
  const reveal = (metric) => {
    if (timeline && shown.flames !== whole.flames) timeline.reset();
    return whole.flames.reveal(metric, "");
  };
  fillHeader(view, index);
  main.replaceChildren(...[
    ...notices(page, view),
    tilesSection(view.tiles),
    findingsSection(view.findings, whole.flames, reveal),
    timeline && timeline.element,
    ...whole.sections,
  ].filter(Boolean));
  main.setAttribute("aria-busy", false);
  return shown;
}

async function openPage() {
  const page = await unpack(document.getElementById("data").textContent);
  // They outlast a change of process, so that two can be compared.
  const settings = { metric: page.firstMetric, detail: 1, inverted: false, width: 0, search: "" };
  let shown = Promise.resolve({});
  const follow = () => {
    const asked = new URLSearchParams(location.hash.slice(1)).get("view");
    const index = page.views.findIndex((_, each) => String(each) === asked);
    shown = shown.then(() => showView(page, index < 0 ? page.firstView : index, settings));
    return shown;
  };
  fillPicker(document.getElementById("picker"), page.views);
  addEventListener("hashchange", () => follow().then(() => scrollTo(0, 0)));
  addEventListener("keydown", async (event) => {
    if (hasModifier(event) || event.target.matches("input, select")) return;
    if (event.key === "t") switchTheme();
    if (event.key === "/") event.preventDefault();
    const { flames } = await shown;
    if (flames) flames.press(event.key);
  });
  await follow();
}

export function start() {
  const dark = matchMedia("(prefers-color-scheme: dark)");
  const followSystem = () => (document.documentElement.dataset.theme = dark.matches ? "dark" : "light");
  followSystem();
  dark.addEventListener("change", followSystem);
  document.getElementById("theme").addEventListener("click", switchTheme);
  openPage().catch((error) => {
    const remedy = "It needs Chrome 111, Firefox 113, Safari 16.4 or later, and the whole file.";
    document.querySelector("main").append(
      h("p", { class: "notice bad", role: "alert" }, `This page could not be shown (${error}). ${remedy}`));
    throw error;
  });
}
