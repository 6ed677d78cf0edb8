// A text area that lies, transparent, over a coloured copy of its text.

import { complete, keywords } from "./completion.js";
import { box, fill, make } from "./dom.js";

const TOKEN =
  /(?<comment>--.*|\/\*[^]*?(?:\*\/|$))|(?<string>'(?:\\[^]|[^'\\])*'?|"(?:\\[^]|[^"\\])*"?)|`[^`]*`?|(?<variable>\$\{[^}\n]*\}?)|(?<number>\d[\w.]*)|(?<word>[\p{L}_][\p{L}\d_]*)|\s+|[^]/gu;
/** A longer text is left plain, since each key colours all of it anew. */
const MOST_COLOURED = 50_000;

/** @param {string} text */
function coloured(text) {
  const copy = document.createDocumentFragment();
  if (text.length > MOST_COLOURED) return text;
  for (const { 0: token, groups = {} } of text.matchAll(TOKEN)) {
    const ofWord = keywords.has(token.toLowerCase()) ? "keyword" : "";
    const className = groups.word ? ofWord : ["comment", "string", "variable", "number"].find((kind) => groups[kind]);
    copy.append(className ? make("span", { className }, token) : token);
  }
  return copy;
}

/** @param {string} text */
export function hasSeveralStatements(text) {
  const tokens = [...text.matchAll(TOKEN)].filter((token) => token[0].trim() && !token.groups?.comment);
  return tokens.slice(0, -1).some((token) => token[0] === ";");
}

export class Editor {
  area = make("textarea", { spellcheck: false, ariaLabel: "HiveQL", wrap: "off", placeholder: "show databases" });
  #copy = make("pre", { ariaHidden: "true" });
  #menu = make("ul", { role: "listbox", hidden: true });
  element = box("editor", this.#copy, this.area, this.#menu);
  /** @type {{ typed: string, choices: string[] }} */
  #offer = { typed: "", choices: [] };
  #chosen = 0;

  /** @param {() => void} run */
  constructor(run) {
    this.area.oninput = (event) => {
      this.#paint();
      const before = this.area.value.slice(Math.max(0, this.area.selectionEnd - 2), this.area.selectionEnd);
      const isTyping = /** @type {InputEvent} */ (event).data?.length === 1;
      if (isTyping && /[\p{L}_][\p{L}\d_.]$/u.test(before)) this.#suggest();
      else this.#close();
    };
    this.area.onscroll = () => this.#copy.scrollTo(this.area.scrollLeft, this.area.scrollTop);
    this.area.onblur = this.area.onclick = () => this.#close();
    this.area.onkeydown = (event) => {
      const [isCommand, count] = [event.ctrlKey || event.metaKey, this.#offer.choices.length];
      if (isCommand && event.key === "Enter") run();
      else if (isCommand && event.key === " ") this.#suggest();
      else if (count && event.key === "Tab") this.#accept(this.#offer.choices[this.#chosen]);
      else if (count && event.key === "ArrowDown") this.#choose((this.#chosen + 1) % count);
      else if (count && event.key === "ArrowUp") this.#choose((this.#chosen + count - 1) % count);
      else return this.#close();
      event.preventDefault();
    };
    this.set(sessionStorage.getItem("skep.script") ?? "");
  }

  /** @param {string} text */
  set(text) {
    this.area.value = text;
    this.#paint();
  }

  /** The selection, or with none, all. */
  script() {
    this.#close();
    return this.area.value.slice(this.area.selectionStart, this.area.selectionEnd) || this.area.value;
  }

  #paint() {
    fill(this.#copy, coloured(this.area.value), "\n\n");
    if (this.area.value.length <= MOST_COLOURED) sessionStorage.setItem("skep.script", this.area.value);
  }

  #close() {
    this.#offer = { typed: "", choices: [] };
    this.#menu.hidden = true;
  }

  async #suggest() {
    const [{ value, selectionEnd: caret }, asked] = [this.area, this.#offer];
    const offer = await complete(value, caret);
    if (asked !== this.#offer || value !== this.area.value) return;
    const lines = value.slice(0, caret - offer.typed.length).split("\n");
    this.#menu.style.left = `calc(${lines[lines.length - 1].length}ch + 4px - ${this.area.scrollLeft}px)`;
    this.#menu.style.top = `calc(${lines.length}lh + 12px - ${this.area.scrollTop}px)`;
    this.#offer = offer;
    this.#choose(0);
  }

  /** @param {number} chosen */
  #choose(chosen) {
    const items = this.#offer.choices.map((choice, index) => {
      const onmousedown = (/** @type {Event} */ event) => (event.preventDefault(), this.#accept(choice));
      return make("li", { role: "option", ariaSelected: String(index === chosen), onmousedown }, choice);
    });
    fill(this.#menu, ...items);
    [this.#chosen, this.#menu.hidden] = [chosen, items.length === 0];
  }

  /** @param {string} choice */
  #accept(choice) {
    this.area.selectionStart = this.area.selectionEnd - this.#offer.typed.length;
    // Unlike a change of the value, this can be undone.
    document.execCommand("insertText", false, choice);
    this.#close();
  }
}
