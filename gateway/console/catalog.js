// Databases and tables, as they are or as they were.

import { call, path, quoted } from "./api.js";
import { box, button, later, make, note, place } from "./dom.js";
import { columnsOf, grid } from "./grid.js";
import { restorer } from "./history.js";
import { propose } from "./query.js";

const SHOWN_PARTITIONS = "200";

/** @param {string} database @param {string} table @param {Record<string, string>} query Has the version, if any. */
async function details(database, table, query) {
  const target = path("databases", database, "tables", table);
  const info = await call("GET", target, { query });
  const listed = { query: { ...query, limit: SHOWN_PARTITIONS } };
  const partitions = info.partition_keys.length ? await call("GET", `${target}/partitions`, listed) : null;
  /** @type {(role: string) => (column: import("./api.js").Column) => unknown[]} */
  const row = (role) => (column) => [column.name, column.type, role, column.comment ?? ""];
  const columns = [...info.columns.map(row("")), ...info.partition_keys.map(row("partition key"))];
  const facts = { kind: info.kind, owner: info.owner, location: info.location, serde: info.serde, ...info.properties };
  const past = query.version ? ` for system_version as of ${Number(query.version)}` : "";
  return [
    make("h2", {}, `${database}.${table}`),
    box(
      "bar",
      button("Query", () => propose(`select * from ${quoted(database)}.${quoted(table)}${past} limit 100`)),
      make("a", { href: place("history", { database, table }) }, "History"),
      make("a", { href: place("lineage", { database, table }) }, "Lineage"),
      query.version && restorer(database, table, Number(query.version)),
    ),
    grid(columnsOf("column type role comment"), columns),
    info.query && make("pre", {}, info.query),
    grid(columnsOf("property value"), Object.entries(facts).filter(([, value]) => value)),
    partitions && grid(columnsOf("partition"), partitions.items.map((/** @type {{ name: string }} */ it) => [it.name])),
    partitions?.after && note(`These are the first ${SHOWN_PARTITIONS}. SHOW PARTITIONS gives them all.`),
  ];
}

/** @param {Record<string, string>} choices @param {number} newest */
function picker({ version, ...others }, newest) {
  const go = (/** @type {string} */ chosen) =>
    (location.hash = place("catalog", chosen && Number(chosen) < newest ? { ...others, version: chosen } : others));
  const bounds = { min: "0", max: String(newest), value: version ?? String(newest) };
  const number = make("input", { type: "number", ...bounds, onchange: () => go(number.value) });
  const slider = make("input", { type: "range", ...bounds, ariaLabel: "earlier or later", onchange: () => go(slider.value) });
  slider.oninput = () => (number.value = slider.value);
  return box("bar", make("label", {}, "Version ", number), slider, note(version ? `of ${newest}` : "the newest"));
}

/** @param {Record<string, string>} choices */
export function catalogPage(choices) {
  const { database, table, version } = choices;
  /** @type {Record<string, string>} */
  const query = version ? { version } : {};
  /** @param {string} name */
  function branch(name) {
    const link = (/** @type {string} */ each) => {
      const href = place("catalog", { database: name, table: each, ...query });
      return make("a", { href, ariaCurrent: name === database && each === table ? "page" : null }, each);
    };
    const tables = async () => (await call("GET", path("databases", name, "tables"), { query })).items.map(link);
    const element = make("details", { open: name === (database ?? "default") }, make("summary", {}, name));
    element.addEventListener("toggle", () => element.append(later(tables)), { once: true });
    return element;
  }
  return later(async () => {
    const [now, then] = await Promise.all([call("GET", "databases"), call("GET", "databases", { query })]);
    const tree = make("aside", {}, ...then.items.map((/** @type {{ name: string }} */ it) => branch(it.name)));
    const chosen = table ? later(() => details(database, table, query)) : note("Choose a table.");
    return [picker(choices, now.version), box("split", tree, chosen)];
  });
}
