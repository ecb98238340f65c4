// Elements and small controls. Children that are strings become text, never markup.

export function h(tag, attributes = {}, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (value !== undefined) element.setAttribute(name, value);
  }
  element.append(...children.flat().filter(Boolean));
  return element;
}

export function swatch(colour, kind = "") {
  return h("i", { class: `swatch ${kind}`, style: `--colour: ${colour}` });
}

export function hasModifier(event) {
  return event.ctrlKey || event.metaKey || event.altKey;
}

// A row of buttons of which one is chosen. It is one stop for Tab, and the arrows move within it.
// Each option is { label, title, badge }.
export function choices(name, kind, options, chosen, onChoose) {
  const [group, role, state] =
    kind === "tabs" ? ["tablist", "tab", "aria-selected"] : ["radiogroup", "radio", "aria-checked"];
  const buttons = options.map(({ label, title, badge }, index) =>
    h("button", { role, title, onclick: () => choose(index) },
      label, badge && h("small", {}, badge)));
  const element = h("div", { class: kind, role: group, "aria-label": name, onkeydown }, buttons);

  function mark(index) {
    chosen = index;
    buttons.forEach((button, each) => {
      button.setAttribute(state, each === index);
      button.tabIndex = each === index ? 0 : -1;
    });
  }
  function choose(index) {
    mark(index);
    onChoose(index);
  }
  function step(by) {
    choose((chosen + by + buttons.length) % buttons.length);
  }
  function onkeydown(event) {
    const by = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    if (!by || hasModifier(event)) return;
    event.preventDefault();
    step(by);
    buttons[chosen].focus();
  }
  mark(chosen);
  return { element, mark, step };
}

export function showTooltip(event, ...children) {
  const tooltip = document.getElementById("tooltip");
  tooltip.replaceChildren(...children.filter(Boolean));
  tooltip.hidden = false;
  const { width, height } = tooltip.getBoundingClientRect();
  const below = event.clientY + 20 + height < innerHeight;
  tooltip.style.left = `${Math.max(8, Math.min(event.clientX + 14, innerWidth - width - 24))}px`;
  tooltip.style.top = `${below ? event.clientY + 20 : event.clientY - height - 12}px`;
}

export function hideTooltip() {
  document.getElementById("tooltip").hidden = true;
}

// Calls `draw` once the element is in the page, and whenever its width changes.
export function onWidth(element, draw) {
  let width = 0;
  new ResizeObserver(() => {
    if (element.clientWidth === width || element.clientWidth === 0) return;
    width = element.clientWidth;
    draw();
  }).observe(element);
}
