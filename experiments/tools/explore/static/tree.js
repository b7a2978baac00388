// Shows whatever a component offers: numbers, text, matrices, and dictionaries of them.

import { fill, format, html } from "./dom.js";

const VIRIDIS = ["#440154", "#3b528b", "#21918c", "#5ec962", "#fde725"];
const MOST_ITEMS = 200;

export const RAMP = `linear-gradient(to right, ${VIRIDIS})`;

/** Returns the least and the greatest of `numbers`, and the colour of each number between. */
export function colourScale(numbers) {
  const finite = numbers.filter(Number.isFinite).sort((a, b) => a - b);
  const [low, high] = [finite[0], finite.at(-1)];
  function colour(number) {
    if (!Number.isFinite(number)) return "magenta";
    const place = ((number - low) / (high - low || 1)) * (VIRIDIS.length - 1);
    const stop = Math.min(Math.floor(place), VIRIDIS.length - 2);
    return `color-mix(in srgb, ${VIRIDIS[stop]}, ${VIRIDIS[stop + 1]} ${(100 * (place - stop)).toFixed(1)}%)`;
  }
  return { low, high, colour };
}

const isScalar = (value) => !(value instanceof Object);
const isFlat = (value) => isScalar(value) || (Array.isArray(value) && value.every(isScalar));
const isMatrix = (value) =>
  Array.isArray(value) && value.length > 0 && value.every((row) =>
    Array.isArray(row) && row.length > 2 && row.length === value[0].length &&
    row.every((each) => each === null || typeof each === "number"));

function heatmap(matrix) {
  const { low, high, colour } = colourScale(matrix.flat());
  const canvas = html("canvas", { height: matrix.length, width: matrix[0].length });
  const context = canvas.getContext("2d");
  matrix.forEach((row, y) => row.forEach((number, x) => {
    context.fillStyle = colour(number);
    context.fillRect(x, y, 1, 1);
  }));
  const caption = `${matrix.length} × ${matrix[0].length}, from ${format(low)} to ${format(high)}`;
  return html("figure.heatmap", {}, canvas, html("figcaption.note", {}, caption));
}

/** Returns `value` as a list of its entries. Those that have parts are built when they are opened. */
export function tree(value, opened = new Set(), path = "") {
  if (isFlat(value)) return format(value);
  if (isMatrix(value)) return heatmap(value);
  const entries = Object.entries(value);
  const rows = entries.slice(0, MOST_ITEMS).map(([name, inner]) => {
    if (isFlat(inner)) return html("div.entry", {}, html("span.note", {}, name), html("span", {}, format(inner)));
    const here = `${path}/${name}`;
    const body = html("div");
    const show = () => body.hasChildNodes() || fill(body, tree(inner, opened, here));
    const ontoggle = ({ target }) => (target.open ? opened.add(here) && show() : opened.delete(here));
    if (opened.has(here)) show();
    return html("details", { open: opened.has(here), ontoggle }, html("summary", {}, name), body);
  });
  const more = entries.length - rows.length;
  return html("div.tree", {}, rows, more > 0 && html("p.note", {}, `and ${more} more`));
}
