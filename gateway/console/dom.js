// Making elements. Text only ever becomes a text node, so nothing that a user wrote is read as markup.

/** @typedef {Node | string | false | null | undefined} Child */

/** @param {Element} parent @param {Child[]} children */
export function fill(parent, ...children) {
  parent.replaceChildren(...children.flatMap((child) => (child ? [child] : [])));
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag @param {Partial<HTMLElementTagNameMap[Tag]>} properties @param {Child[]} children
 */
export function make(tag, properties, ...children) {
  const element = document.createElement(tag);
  fill(element, ...children);
  Object.assign(element, properties);
  return element;
}

/** @param {string} tag @param {Record<string, string | number>} attributes @param {Child[]} children */
export function draw(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, String(value));
  fill(element, ...children);
  return element;
}

/** @param {string} className @param {Child[]} children */
export const box = (className, ...children) => make("div", { className }, ...children);

/** @param {string} text */
export const note = (text) => make("p", { className: "note" }, text);

/** @param {unknown} error */
export const alarm = (error) =>
  make("pre", { className: "error", role: "alert" }, error instanceof Error ? error.message : String(error));

/** The address of a page. @param {string} page @param {Record<string, string>} [choices] */
export const place = (page, choices = {}) => `#${page}?${new URLSearchParams(choices)}`;

/** Shows what `content` gives once it has, or why it failed. @param {() => Promise<Child[]>} content */
export function later(content) {
  const holder = box("later", note("Loading…"));
  content().then(
    (children) => fill(holder, ...children),
    (error) => fill(holder, alarm(error)),
  );
  return holder;
}

/** @param {Child[]} children @returns {Promise<string>} The value of the button that closed it. */
function dialog(...children) {
  const element = make("dialog", {}, make("form", { method: "dialog" }, ...children));
  document.body.append(element);
  element.showModal();
  return new Promise((resolve) => {
    element.onclose = () => {
      element.remove();
      resolve(element.returnValue);
    };
  });
}

/** A button that is busy during its work, and tells of a failure. @param {string} label @param {() => unknown} work */
export function button(label, work, className = "") {
  const element = make("button", { type: "button", className }, label);
  element.onclick = async () => {
    element.disabled = true;
    try {
      await work();
    } catch (error) {
      await dialog(alarm(error), box("bar", make("button", {}, "Close")));
    }
    element.disabled = false;
  };
  return element;
}

/** A button that asks first. @param {string} label @param {string} question @param {() => Promise<unknown>} work */
export function guarded(label, question, work) {
  return button(label, async () => {
    const choices = [make("button", {}, "Cancel"), make("button", { value: "yes", className: "main" }, "Confirm")];
    if ((await dialog(make("p", {}, question), box("bar", ...choices))) === "yes") await work();
  });
}

/** Draws the present page anew. */
export const refresh = () => window.dispatchEvent(new HashChangeEvent("hashchange"));
