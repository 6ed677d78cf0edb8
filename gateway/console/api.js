// The REST API, with the token of this tab.

/**
 * @typedef {{ name: string, type: string, comment?: string }} Column
 * @typedef {{ columns: Column[], rows: unknown[][], next?: string, version: number }} Result
 * @typedef {{ detail: string, hint?: string, line?: number, column?: number }} Problem
 */

const TOKEN = "skep.token";
const MADE_TOKEN = "skep.token.name";
const exactJson = /** @type {JSON & { rawJSON?: (text: string) => unknown }} */ (JSON);

export class Refusal extends Error {
  /** @param {Problem} problem @param {number} status */
  constructor({ detail, hint, line, column }, status = 0) {
    super(`${line ? `line ${line}:${column}: ` : ""}${detail}${hint ? `; ${hint}` : ""}`);
    this.status = status;
  }
}

/**
 * A number that JavaScript would round or spell otherwise keeps its text.
 * @param {string} _ @param {unknown} value @param {{ source?: string }} [context]
 */
function exact(_, value, context) {
  const isChanged = typeof value === "number" && context?.source && context.source !== String(value);
  return isChanged && exactJson.rawJSON ? exactJson.rawJSON(context.source ?? "") : value;
}

/**
 * @param {string} method @param {string} path Below `/v1/`.
 * @param {{ body?: object, query?: Record<string, string>, login?: string }} [options]
 * @returns {Promise<any>}
 */
export async function call(method, path, { body, query, login } = {}) {
  const headers = { Authorization: login ?? `Bearer ${sessionStorage.getItem(TOKEN)}` };
  const target = `v1/${path.replace(/^\/v1\//, "")}${query ? `?${new URLSearchParams(query)}` : ""}`;
  const response = await fetch(target, { method, headers, body: body && JSON.stringify(body) });
  const text = await response.text();
  if (response.status === 401 && !login) forget();
  if (!response.ok) {
    const isProblem = response.headers.get("Content-Type")?.includes("json");
    throw new Refusal(isProblem ? JSON.parse(text) : { detail: response.statusText }, response.status);
  }
  const answer = text ? JSON.parse(text) : null;
  return answer?.rows ? JSON.parse(text, exact) : answer;
}

/** @param {string} text @returns {Promise<Result>} */
export const sql = (text) => call("POST", "statements", { body: { sql: text } });

/** @param {string[]} parts */
export const path = (...parts) => parts.map(encodeURIComponent).join("/");

/** A name as HiveQL takes it. @param {string} name */
export const quoted = (name) => `\`${name.replaceAll("`", "``")}\``;

/** A value of a result, as text. @param {unknown} value */
export const shown = (value) => (typeof value === "string" ? value : value === null ? "NULL" : JSON.stringify(value));

/** @param {Column} column */
export const isNumeric = (column) => /^(tinyint|smallint|int|bigint|float|double|decimal)\b/.test(column.type);

export const isLoggedIn = () => sessionStorage.getItem(TOKEN) !== null;

/**
 * A password is traded for a token of a day, so that it is neither kept nor hashed for each request.
 * @param {string} user With none, the secret is a token. @param {string} secret
 */
export async function logIn(user, secret) {
  if (!user) {
    await call("GET", "statements", { login: `Bearer ${secret.trim()}` });
    return sessionStorage.setItem(TOKEN, secret.trim());
  }
  const login = `Basic ${btoa(String.fromCodePoint(...new TextEncoder().encode(`${user}:${secret}`)))}`;
  const name = `console_${crypto.getRandomValues(new Uint32Array(1)).join("")}`;
  const made = await call("POST", "statements", { login, body: { sql: `create token ${name} expires in 1 days` } });
  sessionStorage.setItem(TOKEN, made.rows[0][0]);
  sessionStorage.setItem(MADE_TOKEN, name);
}

function forget() {
  sessionStorage.clear();
  location.reload();
}

export async function logOut() {
  const made = sessionStorage.getItem(MADE_TOKEN);
  try {
    await call("DELETE", path("sessions", (await session()).id));
    if (made) await sql(`drop token if exists ${quoted(made)}`);
  } finally {
    forget();
  }
}

/**
 * The tab's session, which keeps `use` and `set`. A new one takes the place of one that has ended.
 * @returns {Promise<{ id: string, user: string, database: string }>}
 */
export async function session() {
  const id = sessionStorage.getItem("skep.session");
  try {
    if (id) return await call("GET", path("sessions", id));
  } catch (error) {
    if (!(error instanceof Refusal && error.status === 404)) throw error;
  }
  const opened = await call("POST", "sessions");
  sessionStorage.setItem("skep.session", opened.id);
  return opened;
}
