// Figures as the text report writes them.

function scaled(value, step, units) {
  let unit = 0;
  for (; Math.abs(value) >= step - 0.5 && unit + 1 < units.length; ++unit) value /= step;
  const size = Math.abs(value);
  return `${value.toFixed(unit === 0 || size >= 99.95 ? 0 : size >= 9.995 ? 1 : 2)} ${units[unit]}`;
}

export function valueText(unit, value, estimated = false) {
  const mark = estimated ? "~" : "";
  if (unit === "bytes") return mark + scaled(value, 1024, ["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"]);
  if (unit === "nanoseconds") return mark + scaled(value, 1000, ["ns", "µs", "ms", "s"]);
  return mark + value.toLocaleString("en-US", Number.isInteger(value) ? {} : { maximumSignificantDigits: 6 });
}

export function changeText(unit, change, estimated) {
  if (change === 0) return "same";
  return `${estimated ? "~" : ""}${change > 0 ? "+" : "−"}${valueText(unit, Math.abs(change))}`;
}

export function shareText(part, whole) {
  const percent = whole > 0 ? (100 * part) / whole : 0;
  return percent > 0 && percent < 1 ? "<1%" : `${percent.toFixed(0)}%`;
}

// Round values in a range, with their labels. Bytes are round in the binary unit that is shown.
export function valueTicks(unit, [low, high], count) {
  if (unit !== "bytes") return d3.ticks(low, high, count).map((value) => [value, d3.format("~s")(value)]);
  const power = Math.max(0, Math.floor(Math.log2(Math.max(high, 1) / 2) / 10));
  const name = valueText(unit, 1024 ** power).split(" ")[1];
  return d3.ticks(low / 1024 ** power, high / 1024 ** power, count)
    .map((value) => [value * 1024 ** power, value === 0 ? "0" : `${value} ${name}`]);
}

export function timeTicks([from, to], count) {
  const units = [[3600e9, "h"], [60e9, "min"], [1e9, "s"], [1e6, "ms"]];
  const [size, name] = units.find(([each]) => (each > 1e9 ? to - from >= 3 * each : to >= each)) || units[3];
  return d3.ticks(from / size, to / size, count).map((value) => [value * size, `${value} ${name}`]);
}
