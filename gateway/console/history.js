// The commits as a timeline, and taking them back.

import { call, path, shown } from "./api.js";
import { box, guarded, later, make, note, place, refresh } from "./dom.js";
import { grid } from "./grid.js";

const STEP = 50;

/** @param {string} database @param {string} table @param {number} version */
export function restorer(database, table, version) {
  const question = `Give ${database}.${table} its definition and rows of version ${version}? That is a new commit, which can be undone too.`;
  return guarded(`Restore to version ${version}`, question, async () => {
    await call("POST", path("databases", database, "tables", table, "restore"), { body: { version } });
    location.hash = place("history", { database, table });
    refresh();
  });
}

/** @param {unknown[]} commit @param {Record<string, string>} scope */
function entry([number, time, user, operation, objects, statement], scope) {
  const version = Number(number);
  const content = async () => {
    const query = { from: String(version - 1), to: String(version), ...(scope.table ? scope : {}) };
    const changes = await call("GET", "diff", { query });
    const revert = () => call("POST", path("versions", String(version), "revert")).then(refresh);
    return [
      changes.rows.length ? grid(changes.columns, changes.rows.slice(0, 1000)) : note("No table changed."),
      box(
        "bar",
        guarded("Revert", `Take back version ${version}? That is a new commit, which can be undone too.`, revert),
        scope.table && restorer(scope.database, scope.table, version),
        make("a", { href: place("catalog", { ...scope, version: String(version) }) }, "Browse this version"),
      ),
    ];
  };
  const head = make(
    "summary",
    {},
    make("b", {}, String(version)),
    make("time", {}, shown(time).slice(0, 19)),
    make("span", { className: "who" }, shown(user)),
    make("span", {}, `${shown(operation)} ${objects ?? ""}`),
    statement !== null && make("code", {}, shown(statement).slice(0, 4000)),
  );
  const element = make("details", {}, head);
  element.addEventListener("toggle", () => element.append(later(content)), { once: true });
  return make("li", {}, element);
}

/** @param {Record<string, string>} choices */
export function historyPage({ limit = String(STEP), ...scope }) {
  return later(async () => {
    /** @type {import("./api.js").Result} */
    const { rows } = await call("GET", "history", { query: { ...scope, limit } });
    const earlier = place("history", { ...scope, limit: String(2 * Number(limit)) });
    return [
      scope.table && make("h2", {}, `History of ${scope.database}.${scope.table}`),
      make("ol", { className: "timeline" }, ...rows.map((row) => entry(row, scope))),
      rows.length === Number(limit) && make("a", { href: earlier }, "Show earlier commits"),
    ];
  });
}
