// Builds elements. A string only ever becomes a text node or an attribute, and never markup.

const present = (children) => children.flat(Infinity).filter((each) => each || each === 0);

/** Replaces an element's children. Lists are flattened, and what is null or false is left out. */
export function fill(element, ...children) {
  element.replaceChildren(...present(children));
  return element;
}

function build(namespace, selector, attributes, children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElementNS(`http://www.w3.org/${namespace}`, tag);
  element.classList.add(...classes);
  for (const [name, value] of Object.entries(attributes)) {
    if (value === false || value == null) continue;
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (name.startsWith("--")) element.style.setProperty(name, value);
    else if (name === "class") element.classList.add(...present([value]));
    else element.setAttribute(name, value);
  }
  return fill(element, children);
}

/** Returns an element, as in `html("p.note", {title: "Why"}, "Some ", child)`. */
export const html = (selector, attributes = {}, ...children) =>
  build("1999/xhtml", selector, attributes, children);

export const svg = (selector, attributes = {}, ...children) =>
  build("2000/svg", selector, attributes, children);

export const button = (text, onclick, attributes = {}) =>
  html("button", { type: "button", onclick, ...attributes }, text);

/** Returns a menu of `[value, text]` pairs, which calls `choose` with a value. */
export function menu(label, options, chosen, choose) {
  const onchange = (event) => choose(options[event.target.selectedIndex][0]);
  const items = options.map(([value, text]) => html("option", { selected: value === chosen }, text));
  return html("select", { "aria-label": label, onchange }, items);
}

export const pager = ({ page, pages }, turn) =>
  html("div.bar", {},
    button("Previous", () => turn(page - 1), { disabled: page === 0 }),
    html("span.note", {}, `Page ${page + 1} of ${pages}`),
    button("Next", () => turn(page + 1), { disabled: page + 1 === pages }));

/** Returns a text box that `show` keeps at a value, without moving the caret of whoever types in it. */
export function textBox(selector, attributes, oninput) {
  const element = html(selector, { ...attributes, oninput: () => oninput(element.value) });
  return { element, show: (value) => element.value !== value && (element.value = value) };
}

export const problem = (error) => html("p.problem", { role: "alert" }, error.message);

export const range = (count) => [...Array(count).keys()];

/** Returns the whole numbers from one to the other, both included. */
export const between = (from, to) => range(Math.abs(to - from) + 1).map((n) => from + n * Math.sign(to - from));

/** Returns any JSON value as short text. */
export function format(value) {
  if (typeof value === "number" && !Number.isInteger(value)) {
    return Math.abs(value) < 0.001 ? value.toExponential(1) : String(+value.toFixed(3));
  }
  if (Array.isArray(value)) {
    return value.map((each) => (Array.isArray(each) ? `[${format(each)}]` : format(each))).join(", ");
  }
  return value instanceof Object ? JSON.stringify(value) : String(value ?? "–");
}

/** Returns the colour of the nth mention or event. */
export const hue = (number) => `var(--hue-${number % 6})`;
