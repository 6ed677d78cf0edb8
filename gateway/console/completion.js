// What may follow in a script: keywords, functions, databases, tables, and the columns of the tables that it names.

import { call, path, session, shown, sql } from "./api.js";

export const keywords = new Set((await (await fetch("console/keywords.txt")).text()).split(" "));

/** @type {Map<string, Promise<string[]>>} */
const known = new Map();

/** Call it when the catalog, or the current database, may have changed. */
export const forgetNames = () => known.clear();

/** @param {string} key @param {() => Promise<string[]>} ask */
function once(key, ask) {
  const names = known.get(key) ?? ask().catch(() => []);
  known.set(key, names);
  return names;
}

/** @param {{ name: string }[]} things */
const namesOf = (things) => things.map((thing) => thing.name);
const databases = () => once("databases", async () => namesOf((await call("GET", "databases")).items));
const functions = () => once("functions", async () => (await sql("show functions")).rows.map((row) => shown(row[0])));

/** @param {string} database @returns {Promise<string[]>} */
async function tables(database) {
  const list = path("databases", database, "tables");
  return (await databases()).includes(database) ? once(list, async () => (await call("GET", list)).items) : [];
}

/** @param {string} script @param {string} current The database. */
async function columns(script, current) {
  const names = [];
  for (const word of new Set(script.toLowerCase().match(/[\p{L}\d_.]+/gu))) {
    const [database, table] = word.includes(".") ? word.split(".") : [current, word];
    if (!(await tables(database)).includes(table)) continue;
    const target = path("databases", database, "tables", table);
    const ask = () => call("GET", target).then((info) => namesOf([...info.columns, ...info.partition_keys]));
    names.push(...(await once(target, ask)));
  }
  return names;
}

/** @param {string} script @param {number} caret @returns {Promise<{ typed: string, choices: string[] }>} */
export async function complete(script, caret) {
  const before = script.slice(Math.max(0, caret - 200), caret);
  const [, previous = "", qualifier, typed] = /(?:(\w+)\s+)?(?:(\w+)\.)?([\p{L}\d_]*)$/u.exec(before) ?? [];
  const [current] = await once("current", async () => [(await session()).database]);
  let names = await tables(qualifier?.toLowerCase() ?? current);
  if (qualifier) names = names.length ? names : await columns(script, current);
  else if (/^use$/i.test(previous)) names = await databases();
  else if (/^(from|join|table|into|update|describe|desc)$/i.test(previous)) names = [...names, ...(await databases())];
  else {
    const words = [...keywords, ...(await functions())].map((it) => (/^[A-Z]/.test(typed) ? it.toUpperCase() : it));
    names = [...(await columns(script, current)), ...names, ...words];
  }
  const fits = (/** @type {string} */ name) => name.toLowerCase().startsWith(typed.toLowerCase()) && name !== typed;
  return { typed, choices: [...new Set(names)].filter(fits).slice(0, 12) };
}
