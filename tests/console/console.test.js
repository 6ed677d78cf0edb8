// The web console in Chromium, against the binary that $SKEP_BIN names. With $SKEP_PICTURES, screenshots go there.

import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after, afterEach, before, test } from "node:test";
import { chromium } from "playwright-core";

const MARKUP = "<img src=x onerror=alert(1)>";
const ENDLESS = `select count(distinct i0 + i6) from sales ${[0, 1, 2, 3, 4, 5, 6]
  .map((n) => `lateral view posexplode(split(space(39), ' ')) v${n} as i${n}, s${n}`)
  .join(" ")}`;

const home = mkdtempSync(join(tmpdir(), "skep-"));
const env = { SKEP_HOME: home, HADOOP_USER_NAME: "nightly" };
const skep = (...flags) => execFileSync(process.env.SKEP_BIN, ["-S", ...flags], { env, encoding: "utf8" }).trim();
const faults = [];
let server, browser, page;

before(async () => {
  skep("--hivevar", "data=ops/example-warehouse", "-f", "ops/example-warehouse/night.hql");
  skep("-e", `create table shop.report as select tea, sum(amount) amount from shop.sales group by tea;
    create table shop.odd (a int comment '${MARKUP}'); create user ann identified by 'süßer tee'; grant admin to user ann`);
  const ports = ["--hiveconf", "skep.http.port=0", "--hiveconf", "hive.server2.thrift.port=-1"];
  server = spawn(process.env.SKEP_BIN, ["serve", ...ports], { env });
  const [address] = /http:[^; ]+/.exec(await once(server.stderr, "data"));
  const executablePath = process.env.CHROMIUM ?? execFileSync("which", ["chromium"], { encoding: "utf8" }).trim();
  browser = await chromium.launch({ executablePath, args: ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"] });
  page = await browser.newPage({ viewport: { width: 1180, height: 790 } });
  page.setDefaultTimeout(90_000);
  page.on("pageerror", (error) => faults.push(error));
  page.on("console", (message) => /Content Security|Trusted/.test(message.text()) && faults.push(message.text()));
  await page.goto(address);
});

afterEach(async () => {
  assert.deepEqual(faults, []);
  assert.equal(await page.locator("main img").count(), 0);
});

after(async () => {
  await browser?.close();
  server?.kill("SIGKILL");
  rmSync(home, { recursive: true, force: true, maxRetries: 5 });
});

const press = (name) => page.getByRole("button", { name, exact: true }).click();
const follow = (name) => page.locator("main").getByRole("link", { name, exact: true }).click();
const open = (name) => page.locator("nav").getByRole("link", { name }).click();
const see = (text) => page.getByText(text).first().waitFor();
const picture = (name) => process.env.SKEP_PICTURES && page.screenshot({ path: join(process.env.SKEP_PICTURES, `${name}.png`) });

async function run(script) {
  await open("Query");
  await page.getByLabel("HiveQL").fill(script);
  await press("Run");
}

test("a login needs the right password", async () => {
  await page.getByLabel("User").fill("ann");
  await page.getByLabel("Password or token").fill("wrong password");
  await press("Log in");
  await see("is not right");
  await picture("login");
  await page.getByLabel("Password or token").fill("süßer tee");
  await press("Log in");
  await page.getByLabel("HiveQL").waitFor();
  assert.doesNotMatch(await page.evaluate(() => JSON.stringify(sessionStorage)), /tee/);
});

test("a query gives coloured text, rows and a chart", async () => {
  await run(`use shop;

-- What each tea has brought in.
select tea, sum(amount) as revenue, sum(if(city = '杭州', amount, 0)) as in_hangzhou
from sales
where dt >= '2026-03-01'
group by tea
order by revenue desc;`);
  await page.getByRole("cell", { name: "sencha" }).waitFor();
  assert.equal(await page.locator(".editor .keyword").first().textContent(), "use");
  await picture("rows");
  await page.getByRole("tab", { name: "Chart" }).click();
  assert.equal(await page.locator(".chart rect").count(), 2 * Number(skep("-e", "select count(*) from shop.report")));
  await picture("chart");
});

test("tables and columns are completed", async () => {
  const area = page.getByLabel("HiveQL");
  await area.fill("");
  for (const [typed, offered] of [["select * from raw_o", "raw_orders"], [" where pla", "placed"]]) {
    await area.pressSequentially(typed, { delay: 150 });
    await area.press("Control+Space");
    await page.getByRole("option", { name: offered, selected: true }).waitFor();
    await picture("completion");
    await area.press("Tab");
  }
  assert.equal(await area.inputValue(), "select * from raw_orders where placed");
});

test("text stays text and numbers stay exact, in the page and in a download", async () => {
  await run(`select '${MARKUP}' \`=a\`, '=1+1' b, -5 c, 9007199254740993 d, cast(null as int) e, 'x"y' f, '-2' g`);
  await page.getByRole("cell", { name: MARKUP }).waitFor();
  await page.getByRole("cell", { name: "9007199254740993" }).waitFor();
  const [file] = await Promise.all([page.waitForEvent("download"), press("Download CSV")]);
  const expected = `\ufeff"'=a","b","c","d","e","f","g"\r\n"${MARKUP}","'=1+1",-5,9007199254740993,,"x""y","'-2"\r\n`;
  assert.equal(readFileSync(await file.path(), "utf8"), expected);
  await run("select 1;\nselct 2");
  assert.match(await page.getByRole("alert").textContent(), /^line 2:1: .*did you mean SELECT/);
});

test("a long statement shows its plan, and can be killed from the queues", async () => {
  await run(ENDLESS);
  await page.locator(".plan").getByText("Generate").first().waitFor();
  await picture("plan");
  await open("Queues");
  await page.waitForFunction(() => document.querySelector(".chart polyline")?.points.length > 3);
  await picture("queues");
  await press("Kill");
  await press("Confirm");
  await see("Nothing is running");
  await open("Query");
  await see("The script was cancelled");
});

test("the catalog shows the past, and a restore asks first", async () => {
  const [version, count] = [skep("-e", "select current_version()"), "select count(*) from shop.sales"];
  const rows = skep("-e", count);
  skep("-e", "truncate table shop.sales; drop table shop.odd");
  await open("Catalog");
  await page.getByLabel("Version").fill(version);
  await page.getByLabel("Version").press("Enter");
  await see(`of ${Number(version) + 2}`);
  await page.locator("summary", { hasText: "shop" }).click();
  await follow("odd");
  await page.getByRole("cell", { name: MARKUP }).waitFor();
  await follow("sales");
  await see("partition key");
  await picture("catalog");
  await press(`Restore to version ${version}`);
  await press("Cancel");
  assert.equal(skep("-e", count), "0");
  await press(`Restore to version ${version}`);
  await press("Confirm");
  await see("History of shop.sales");
  assert.equal(skep("-e", count), rows);
});

test("the history shows a commit's changes, and reverts it", async () => {
  await open("History");
  await page.locator("summary", { hasText: "drop table shop.odd" }).click();
  await page.getByRole("cell", { name: "shop.odd", exact: true }).waitFor();
  await picture("history");
  await press("Revert");
  await press("Confirm");
  await see("REVERT VERSION");
  assert.equal(skep("-e", "show tables in shop like 'odd'"), "odd");
});

test("lineage has the tables before and after", async () => {
  await page.evaluate(() => (location.hash = "lineage?database=shop&table=sales"));
  await page.locator(".graph").waitFor();
  const names = await page.locator(".graph text").allTextContents();
  assert.deepEqual([names.slice(0, 2).sort(), names.slice(2)], [["shop.raw_orders", "shop.teas"], ["shop.sales", "shop.report"]]);
  await picture("lineage");
});

test("logging out drops the token, and the owner's token logs in", async () => {
  await press("Log out");
  await page.getByLabel("Password or token").fill(readFileSync(join(home, "token"), "utf8"));
  assert.equal(skep("-e", "show tokens for user ann"), "");
  await press("Log in");
  await page.locator("header").getByText("admin").waitFor();
});
