// Bars or lines, for a few series over the same labels.

import { box, draw, make } from "./dom.js";

const [WIDTH, HEIGHT, LEFT, TOP, BOTTOM] = [900, 260, 56, 10, 26];
const COLOURS = 6;
const MOST_LABELS = 10;
const brief = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

/** Round values that enclose all of these, and zero. @param {number[]} values */
function ticks(values) {
  const [least, most] = [Math.min(0, ...values), Math.max(0, ...values)];
  const rough = (most - least || 1) / 4;
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * ([1, 2, 5].find((factor) => factor * power >= rough) ?? 10);
  const first = Math.floor(least / step);
  return Array.from({ length: Math.max(1, Math.ceil(most / step) - first) + 1 }, (_, index) => (first + index) * step);
}

/** @param {string} kind @param {string[]} labels @param {{ name: string, values: number[] }[]} series NaN is a gap. */
export function chart(kind, labels, series) {
  const scale = ticks(series.flatMap((each) => each.values).filter(Number.isFinite));
  const [band, span] = [(WIDTH - LEFT) / Math.max(1, labels.length), scale[scale.length - 1] - scale[0]];
  const x = (/** @type {number} */ index) => LEFT + band * (index + 0.5);
  const y = (/** @type {number} */ value) => HEIGHT - BOTTOM - ((value - scale[0]) / span) * (HEIGHT - BOTTOM - TOP);
  const rules = scale.flatMap((value) => [
    draw("line", { x1: LEFT, x2: WIDTH, y1: y(value), y2: y(value) }),
    draw("text", { x: LEFT - 8, y: y(value) + 4, "text-anchor": "end" }, brief.format(value)),
  ]);
  const every = Math.ceil(labels.length / MOST_LABELS);
  const names = labels.map((label, index) =>
    index % every ? null : draw("text", { x: x(index), y: HEIGHT - 6, "text-anchor": "middle" }, label.slice(0, 14)),
  );
  const marks = series.map(({ name, values }, number) => {
    const points = values.map((value, index) => ({ value, index })).filter(({ value }) => Number.isFinite(value));
    const width = (0.8 * band) / series.length;
    const bars = points.map(({ value, index }) => {
      const corner = { x: x(index) - 0.4 * band + number * width, y: Math.min(y(value), y(0)) };
      const title = draw("title", {}, `${labels[index]}, ${name}: ${value}`);
      return draw("rect", { ...corner, width, height: Math.abs(y(value) - y(0)) }, title);
    });
    const line = draw("polyline", { points: points.map(({ value, index }) => `${x(index)},${y(value)}`).join(" ") });
    return draw("g", { class: `series-${number % COLOURS}` }, ...(kind === "bars" ? bars : [line]));
  });
  const legend = series.map(({ name }, number) => make("span", { className: `series-${number % COLOURS}` }, name));
  const picture = draw("svg", { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, role: "img" }, ...rules, ...names, ...marks);
  return box("chart", picture, box("legend", ...legend));
}
