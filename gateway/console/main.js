// Logging in, and the way between the pages.

import { isLoggedIn, logIn, logOut, session } from "./api.js";
import { catalogPage } from "./catalog.js";
import { alarm, box, button, fill, make, note } from "./dom.js";
import { historyPage } from "./history.js";
import { lineagePage } from "./lineage.js";
import { queryPage } from "./query.js";
import { queuesPage, watchQueues } from "./queues.js";

/** @type {Map<string, (choices: Record<string, string>) => Node>} */
const PAGES = new Map(
  Object.entries({ query: queryPage, catalog: catalogPage, history: historyPage, lineage: lineagePage, queues: queuesPage }),
);

const brand = () => make("h1", {}, make("img", { src: "console/icon.svg", alt: "" }), "Skep");

async function start() {
  const { user } = await session();
  const links = ["Query", "Catalog", "History", "Queues"].map((name) => make("a", { href: `#${name.toLowerCase()}` }, name));
  const [main, manual] = [make("main", {}), make("a", { href: "v1/docs", target: "_blank" }, "API")];
  fill(document.body, make("header", {}, brand(), make("nav", {}, ...links, manual), note(user), button("Log out", logOut)), main);
  const route = () => {
    const [name, choices] = (location.hash.slice(1) || "query").split("?");
    links.forEach((link) => (link.ariaCurrent = link.hash === `#${name}` ? "page" : null));
    fill(main, (PAGES.get(name) ?? queryPage)(Object.fromEntries(new URLSearchParams(choices))));
  };
  window.onhashchange = route;
  route();
  watchQueues();
}

function askForLogin() {
  const user = make("input", { autocomplete: "username", placeholder: "none for a token" });
  const secret = make("input", { type: "password", autocomplete: "current-password", required: true });
  const fault = box("");
  const onsubmit = (/** @type {Event} */ event) => {
    event.preventDefault();
    logIn(user.value.trim(), secret.value)
      .then(start)
      .catch((error) => fill(fault, alarm(error.status === 401 ? "That user, password or token is not right." : error)));
  };
  const fields = [make("label", {}, "User", user), make("label", {}, "Password or token", secret)];
  const hint = note("The owner's token is in the file “token” in the server's home, by default ~/.skep.");
  const submit = make("button", { className: "main" }, "Log in");
  fill(document.body, make("form", { className: "login", onsubmit }, brand(), ...fields, submit, fault, hint));
  secret.focus();
}

if (isLoggedIn()) start().catch((error) => fill(document.body, alarm(error)));
else askForLogin();
