// A result as a file for a spreadsheet. Unlike REST's CSV, which is exact, it keeps text from being read as a formula.

import { call, isNumeric, path, shown } from "./api.js";
import { make } from "./dom.js";

/** With the heading, as many as a sheet has. */
const MOST_ROWS = 1_048_575;

/** @param {string} text */
const asText = (text) => `"${/^\s*[=+\-@＝＋－＠]|^[\t\r\n]/.test(text) ? "'" : ""}${text.replaceAll('"', '""')}"`;

/** @param {string} request Its id. @param {number} count Its rows. */
export async function download(request, count) {
  if (count > MOST_ROWS) throw new Error("A spreadsheet cannot hold so many rows. Use `skep --output csv`.");
  /** @type {import("./api.js").Result} */
  let page = await call("GET", path("statements", request, "result"), { query: { limit: "20000" } });
  const areNumbers = page.columns.map(isNumeric);
  /** @type {(value: unknown, index: number) => string} */
  const field = (value, index) => (value === null ? "" : areNumbers[index] ? shown(value) : asText(shown(value)));
  // The mark tells a spreadsheet that this is UTF-8.
  const parts = [`\ufeff${page.columns.map((column) => asText(column.name)).join(",")}\r\n`];
  for (;;) {
    parts.push(page.rows.map((row) => `${row.map(field).join(",")}\r\n`).join(""));
    if (!page.next) break;
    page = await call("GET", page.next);
  }
  const href = URL.createObjectURL(new Blob(parts, { type: "text/csv" }));
  make("a", { href, download: "result.csv" }).click();
  URL.revokeObjectURL(href);
}
