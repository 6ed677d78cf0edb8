// Which tables a table was filled from, and which were filled from it.

import { sql } from "./api.js";
import { box, draw, later, make, note, place } from "./dom.js";

const [WIDTH, HEIGHT, COLUMN, ROW] = [200, 34, 270, 54];
const EDGES = `select distinct concat(source_db_name, '.', source_table_name), concat(db_name, '.', table_name)
  from sys.lineage where table_name is not null and source_table_name is not null`;

/**
 * The column of each table that `start` leads to or comes from: that of its longest way, as far as cycles allow.
 * @param {string[][]} edges @param {string} start
 */
function columnsAround(edges, start) {
  const columns = new Map([[start, 0]]);
  for (const [near, far, step] of [[0, 1, 1], [1, 0, -1]]) {
    const [next, order, seen] = [Map.groupBy(edges, (edge) => edge[near]), /** @type {string[]} */ ([]), new Set(columns.keys())];
    const visit = (/** @type {string} */ name) => {
      for (const edge of next.get(name) ?? []) if (!seen.has(edge[far]) && seen.add(edge[far])) visit(edge[far]);
      order.push(name);
    };
    visit(start);
    const waiting = new Set(order);
    for (const name of order.reverse()) {
      waiting.delete(name);
      const distance = Math.abs(columns.get(name) ?? 0) + 1;
      for (const { [far]: other } of next.get(name) ?? []) {
        if (waiting.has(other)) columns.set(other, step * Math.max(distance, Math.abs(columns.get(other) ?? 0)));
      }
    }
  }
  return columns;
}

/** @param {string[][]} edges @param {string} start */
function graph(edges, start) {
  const columns = [...Map.groupBy(columnsAround(edges, start), ([, column]) => column)].sort(([a], [b]) => a - b);
  const tallest = Math.max(...columns.map(([, members]) => members.length));
  const corners = new Map(
    columns.flatMap(([, members], column) =>
      members.map(([name], row) => [name, { x: 2 + column * COLUMN, y: 2 + (row + (tallest - members.length) / 2) * ROW }]),
    ),
  );
  const arrows = edges.map(([source, target]) => {
    const [from, to] = [corners.get(source), corners.get(target)];
    if (!from || !to || from === to) return null;
    const [x1, y1, x2, y2] = [from.x + WIDTH, from.y + HEIGHT / 2, to.x, to.y + HEIGHT / 2];
    return draw("path", { d: `M${x1} ${y1}C${x1 + 40} ${y1} ${x2 - 40} ${y2} ${x2} ${y2}m-7 -4l7 4l-7 4` });
  });
  const nodes = [...corners].map(([name, { x, y }]) => {
    const [database, table] = name.split(".");
    const label = name.length > 26 ? `…${name.slice(-25)}` : name;
    return draw(
      "a",
      { href: place(name === start ? "catalog" : "lineage", { database, table }), class: name === start ? "start" : "" },
      draw("title", {}, name),
      draw("rect", { x, y, width: WIDTH, height: HEIGHT, rx: 6 }),
      draw("text", { x: x + WIDTH / 2, y: y + HEIGHT / 2 + 5, "text-anchor": "middle" }, label),
    );
  });
  const size = { width: (columns.length - 1) * COLUMN + WIDTH + 4, height: tallest * ROW };
  return box("graph", draw("svg", size, ...arrows, ...nodes));
}

/** @param {Record<string, string>} choices */
export function lineagePage({ database, table }) {
  return later(async () => [
    make("h2", {}, `Lineage of ${database}.${table}`),
    note("An arrow leads from a table to one that was written from it, at any time in the history."),
    graph(/** @type {string[][]} */ ((await sql(EDGES)).rows), `${database}.${table}`),
  ]);
}
