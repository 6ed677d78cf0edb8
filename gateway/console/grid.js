// Rows as a table.

import { isNumeric, shown } from "./api.js";
import { box, make } from "./dom.js";

const MOST_LETTERS = 2000;

/** @param {unknown} value @param {import("./api.js").Column} column */
function cell(value, column) {
  const className = value === null ? "null" : isNumeric(column) ? "number" : "";
  if (value instanceof Node) return make("td", {}, value);
  const text = shown(value);
  return make("td", { className }, text.length > MOST_LETTERS ? `${text.slice(0, MOST_LETTERS)}…` : text);
}

/** A value may be an element. @param {import("./api.js").Column[]} columns @param {unknown[][]} rows */
export function grid(columns, rows) {
  const heads = columns.map((it) => make("th", { title: it.type, className: isNumeric(it) ? "number" : "" }, it.name));
  const lines = rows.map((row) => make("tr", {}, ...columns.map((column, index) => cell(row[index], column))));
  return box("grid", make("table", {}, make("thead", {}, make("tr", {}, ...heads)), make("tbody", {}, ...lines)));
}

/** @param {string} list Such as `name rows:int`. */
export const columnsOf = (list) =>
  list.split(" ").map((word) => ({ name: word.split(":")[0].replaceAll("_", " "), type: word.split(":")[1] ?? "" }));
