// The cores that each queue has used since the console was opened, and what is running.

import { call, shown, sql } from "./api.js";
import { chart } from "./chart.js";
import { alarm, box, fill, guarded, make, note } from "./dom.js";
import { columnsOf, grid } from "./grid.js";

/**
 * @typedef {{ running: number, waiting: number, finished: number, cpu_seconds: number }} Account
 * @typedef {{ name: string, share?: number, cap?: number, users: Record<string, Account> }} Queue
 */

const PERIOD_MS = 2000;
const KEPT_SAMPLES = 300;

/** @type {{ time: number, seconds: Map<string, number> }[]} */
const samples = [];
const page = box("queues");

/** @param {Queue} queue @param {keyof Account} field */
const total = (queue, field) => Object.values(queue.users).reduce((sum, account) => sum + account[field], 0);

/** @param {Queue[]} queues */
function use(queues) {
  const series = queues.map(({ name }) => {
    const values = samples.slice(1).map(({ time, seconds }, before) => {
      const used = (seconds.get(name) ?? 0) - (samples[before].seconds.get(name) ?? 0);
      return Math.max(0, (1000 * used) / (time - samples[before].time));
    });
    return { name, values };
  });
  return chart("lines", samples.slice(1).map(({ time }) => new Date(time).toLocaleTimeString("en-GB")), series);
}

async function running() {
  const row = (/** @type {unknown[]} */ [id, user, , queue, state, seconds, , , text]) => {
    const kill = () => call("POST", "statements", { body: { sql: `kill query ${JSON.stringify(id)}` } }).then(sample);
    const killer = guarded("Kill", `Cancel this statement of ${user}? It then changes nothing.`, kill);
    return [killer, user, queue, state, seconds, make("code", {}, shown(text).slice(0, 300))];
  };
  const { rows } = await sql("show queries");
  return rows.length ? grid(columnsOf("action user queue state seconds:double statement"), rows.map(row)) : note("Nothing is running.");
}

async function sample() {
  try {
    /** @type {Queue[]} */
    const queues = await call("GET", "queues");
    const [time, seconds] = [Date.now(), new Map(queues.map((it) => [it.name, total(it, "cpu_seconds")]))];
    // Time is accounted in steps, so a shorter period would show peaks that never were.
    if (time - (samples.at(-1)?.time ?? 0) >= PERIOD_MS) samples.push({ time, seconds });
    samples.splice(0, samples.length - KEPT_SAMPLES);
    if (!page.isConnected) return;
    const row = (/** @type {Queue} */ it) => [
      ...[it.name, it.share ?? "", it.cap ?? "", total(it, "running"), total(it, "waiting"), total(it, "finished")],
      total(it, "cpu_seconds").toFixed(1),
    ];
    const heads = columnsOf("queue share:double cap:double running:int waiting:int finished:int CPU_seconds:double");
    const statements = await running();
    fill(page, make("h2", {}, "Cores in use"), use(queues), grid(heads, queues.map(row)), make("h2", {}, "Statements"), statements);
  } catch (error) {
    fill(page, alarm(error));
  }
}

export async function watchQueues() {
  await sample();
  setTimeout(watchQueues, PERIOD_MS);
}

export function queuesPage() {
  sample();
  return page;
}
