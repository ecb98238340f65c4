// Starts the page: the process picker, the theme and the keys that work everywhere.
import { h, hasModifier } from "./dom.js";
import { flameSection } from "./flame_section.js";
import { findingsSection, notices, tilesSection } from "./summary.js";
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

// Returns its flame graph's section, if it has one.
async function showView(page, index, settings) {
  const main = document.querySelector("main");
  main.setAttribute("aria-busy", true);
  const view = { ...page.views[index], ...(await unpack(page.views[index].content)) };
  const flames = view.graphs.length > 0 ? await flameSection(page, view, settings) : null;
  const tables = tablesSection(view.tables, flames);

  fillHeader(view, index);
  // For all processes together, the list of them comes before their summed stacks.
  const tablesFirst = index === 0 && page.views.length > 1;
  main.replaceChildren(...[
    ...notices(page, view),
    tilesSection(view.tiles),
    findingsSection(view.findings, flames),
    timelineSection(view.charts, view.steps),
    tablesFirst && tables,
    flames && flames.element,
    !tablesFirst && tables,
  ].filter(Boolean));
  main.setAttribute("aria-busy", false);
  return flames;
}

async function openPage() {
  const page = await unpack(document.getElementById("data").textContent);
  // They outlast a change of process, so that two can be compared.
  const settings = { metric: page.firstMetric, detail: 1, inverted: false, width: 0, search: "" };
  let shown = Promise.resolve(null);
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
    const flames = await shown;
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
