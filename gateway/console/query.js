// The page for running HiveQL. It is made once, so that a statement goes on while other pages are looked at.

import { Refusal, call, isNumeric, path, session, shown } from "./api.js";
import { chart } from "./chart.js";
import { forgetNames } from "./completion.js";
import { download } from "./csv.js";
import { alarm, box, button, fill, make, note } from "./dom.js";
import { Editor, hasSeveralStatements } from "./editor.js";
import { columnsOf, grid } from "./grid.js";

/** @typedef {{ depth: number, text: string, rows: number, seconds: number }} Operator */

const SHOWN_ROWS = 1000;
const POLL_SECONDS = "0.25";

const editor = new Editor(() => runner.click());
const runner = button("Run", () => run(editor.script()), "main");
const explainer = button("Explain", () => run(`explain ${editor.script()}`, true));
const stopper = button("Stop", () => call("POST", path("statements", latest, "cancel")));
const meter = make("progress", { hidden: true, ariaLabel: "files read" });
const status = make("span", { className: "note", role: "status" }, "Ctrl+Enter runs the selection, or all. Tab completes.");
const outcome = box("outcome");
const page = box("query", editor.element, box("bar", runner, explainer, stopper, meter, status), outcome);
stopper.hidden = true;
/** The id of the latest request. */
let latest = "";

/** @param {Operator[]} operators */
function planOf(operators) {
  const row = (/** @type {Operator} */ it) => [
    make("code", {}, "  ".repeat(it.depth) + it.text),
    it.rows.toLocaleString("en"),
    it.seconds.toFixed(2),
  ];
  return box("plan", grid(columnsOf("operator rows:int seconds:double"), operators.map(row)));
}

/** The first column that is no number labels all that are. @param {import("./api.js").Result} result */
function chartOf({ columns, rows }) {
  const label = Math.max(0, columns.findIndex((column) => !isNumeric(column)));
  const series = columns.flatMap((column, index) => {
    const values = rows.map((row) => Number(shown(row[index])));
    return isNumeric(column) && (index !== label || columns.length === 1) ? [{ name: column.name, values }] : [];
  });
  if (!series.length) return note("A chart needs a column of numbers.");
  const [holder, labels] = [box(""), rows.map((row) => shown(row[label]))];
  const onchange = () => fill(holder, chart(kind.value, labels, series.slice(0, 6)));
  const kinds = ["bars", "lines"].map((name) => make("option", {}, name));
  const kind = make("select", { ariaLabel: "kind of chart", onchange, value: rows.length > 60 ? "lines" : "bars" }, ...kinds);
  onchange();
  return box("", kind, holder);
}

/** @param {[string, () => Node][]} views @param {import("./dom.js").Child[]} others */
function tabs(views, ...others) {
  const holder = box("");
  const heads = views.map(([name, view]) => {
    const onclick = () => {
      heads.forEach((head) => (head.ariaSelected = String(head.textContent === name)));
      fill(holder, view());
    };
    return make("button", { role: "tab", onclick }, name);
  });
  heads[0].click();
  return box("", box("bar tabs", ...heads, ...others), holder);
}

/** Follows a request to its end, and gives its status with the last that was seen of its plan. @param {string} id */
async function follow(id) {
  /** @type {Operator[]} */
  let operators = [];
  for (;;) {
    const now = await call("GET", path("statements", id), { query: { wait: POLL_SECONDS } });
    const { statements, statements_done: done, seconds } = now.progress;
    if (!["waiting", "running"].includes(now.state)) return { ...now, operators };
    const plan = await call("GET", path("statements", id, "plan"));
    operators = plan.operators.length ? plan.operators : operators;
    if (plan.share_read === null) meter.removeAttribute("value");
    else meter.value = plan.share_read;
    status.textContent = `Statement ${done + 1} of ${statements} is ${now.state}: ${seconds.toFixed(1)} s`;
    fill(outcome, planOf(operators));
  }
}

/** @param {string} script */
async function run(script, isExplain = false) {
  // Of a script, only the first statement would be explained, and the others would run.
  if (isExplain && hasSeveralStatements(script)) return fill(outcome, alarm("Select one statement to explain."));
  [runner.disabled, explainer.disabled, meter.hidden] = [true, true, false];
  fill(outcome);
  try {
    if (latest) call("DELETE", path("statements", latest)).catch(() => {});
    const { id } = await call("POST", "statements", { body: { sql: script, session: (await session()).id, wait: 0 } });
    [latest, stopper.hidden] = [id, false];
    const { state, error, progress, warnings, version, operators } = await follow(id);
    const ending = `${progress.seconds.toFixed(2)} s, in ${(await session()).database}`;
    status.textContent = `The script ${state === "cancelled" ? "was cancelled" : state} after ${ending}`;
    fill(outcome, ...warnings.map((/** @type {string} */ warning) => make("pre", { className: "warning" }, warning)));
    if (error) throw new Refusal(error);
    const result = await call("GET", path("statements", id, "result"), { query: { limit: String(SHOWN_ROWS) } });
    if (!result.columns.length) return;
    status.textContent = `${progress.rows.toLocaleString("en")} ${progress.rows === 1 ? "row" : "rows"} in ${ending}`;
    if (version !== null) status.append(`, at version ${version}`);
    /** @type {[string, () => Node][]} */
    const views = [["Rows", () => grid(result.columns, result.rows)], ["Chart", () => chartOf(result)]];
    if (operators.length) views.push(["Plan", () => box("", note("As last seen while it ran."), planOf(operators))]);
    const cut = result.next && note(`Only the first ${result.rows.length.toLocaleString("en")} are shown.`);
    outcome.append(tabs(views, button("Download CSV", () => download(id, progress.rows)), cut));
  } catch (error) {
    outcome.append(alarm(error));
  } finally {
    [runner.disabled, explainer.disabled, stopper.hidden, meter.hidden] = [false, false, true, true];
    forgetNames();
  }
}

/** Puts a statement after what the editor has, and selects it. @param {string} statement */
export function propose(statement) {
  const before = editor.area.value.trimEnd().replace(/([^;]);*$/, "$1;\n\n");
  editor.set(before + statement);
  editor.area.setSelectionRange(before.length, editor.area.value.length);
  location.hash = "query";
}

export function queryPage() {
  queueMicrotask(() => editor.area.focus());
  return page;
}
