// Draws a task, and an agent's answer to it. A cell is one unit wide, and is [row, column].

import { format, hue, range, svg } from "./dom.js";

const TERRAIN = { ".": "grass", "~": "water", "#": "wall" };
const DEGREES = { east: 0, south: 90, west: 180, north: 270 };
const MARGIN = 0.45; // For the numbers of the rows and the columns.
const NOTABLE = 0.05; // A goal that is less likely goes unmarked.

const centre = ([row, column]) => [column + 0.5, row + 0.5];
const box = (selector, [row, column], inset = 0, attributes = {}, ...children) =>
  svg(selector, { x: column + inset, y: row + inset, width: 1 - 2 * inset, height: 1 - 2 * inset, ...attributes }, children);
const cells = (task, draw) =>
  task.terrain.map((marks, row) => [...marks].map((mark, column) => draw([row, column], mark)));

/** Returns lines of text in a cell. They are scaled down, since browsers have a least font size. */
function label(selector, cell, lines, size) {
  const spans = lines.map((line, index) =>
    svg("tspan", { x: 0, y: 16 * (index - (lines.length - 1) / 2) }, line));
  return svg(selector, { transform: `translate(${centre(cell)}) scale(${size / 16})` }, spans);
}

/** Returns a tile for each cell that has objects, and their names. */
function objects(task) {
  const groups = [...Map.groupBy(task.objects, ([, row, column]) => String([row, column])).values()];
  const drawn = groups.map((here) => {
    const cell = here[0].slice(1, 3);
    const lines = here.flatMap(([name, , , attributes]) =>
      [...Object.values(attributes ?? {}), name].join(" ").split(/\s+/));
    const size = 1.6 / Math.max(5.6, 2.2 * lines.length, ...lines.map((line) => line.length));
    const moves = String(cell) === String(task.agent) && "moves";
    return [box("rect.object", cell, 0.05, { rx: 0.12, class: moves }), label("text.name", cell, lines, size)];
  });
  return { tiles: drawn.map(([tile]) => tile), names: drawn.map(([, name]) => name) };
}

/** Returns a numbered ring on the landmark, and an arrow as long as the offset. Light ones fade. */
function mention({ landmark, offset: [down, across], weight }, index, all) {
  const [x, y] = centre(landmark);
  const length = Math.hypot(down, across);
  const arrow = `M0.5 0H${length}m-0.2 -0.16l0.2 0.16l-0.2 0.16`;
  const turn = `translate(${x} ${y}) rotate(${(Math.atan2(down, across) * 180) / Math.PI})`;
  const earlier = all.slice(0, index).filter((each) => String(each.landmark) === String(landmark));
  const corner = [landmark[0] - 0.42, landmark[1] - 0.42 + 0.4 * earlier.length].map((at) => Math.max(at, -0.3));
  const share = weight / Math.max(...all.map((each) => each.weight));
  return svg("g.mention", { "--hue": hue(index), opacity: 0.35 + 0.65 * (share || 1) },
    box("rect.landmark", landmark, 0.01, { rx: 0.2 }),
    length > 0 && svg("path.offset", { d: arrow, transform: turn }),
    svg("circle", { cx: centre(corner)[0], cy: centre(corner)[1], r: 0.19 }),
    label("text", corner, [String(index + 1)], 0.28));
}

/** Returns an arrowhead on the side of a cell that a heading faces. */
const arrowhead = (kind, cell, heading, reach) =>
  cell && heading && svg(`path.heading.${kind}`, {
    d: `M${reach} -0.2l0.26 0.2l-0.26 0.2z`,
    transform: `translate(${centre(cell)}) rotate(${DEGREES[heading]})`,
  });

function marks(task, answer) {
  const [cx, cy] = answer?.path.length ? centre(answer.path[0]) : [];
  return [
    answer && svg("polyline.path", { points: answer.path.map(centre).join(" ") }),
    cx && svg("circle.start", { cx, cy, r: 0.14 }),
    answer && [answer.goal, ...(answer.via ?? [])].map((cell) => box("rect.predicted", cell, 0.09)),
    [task.goal, ...(task.goals ?? []), ...(task.via ?? [])].map((cell) => cell && box("rect.true", cell, 0.18)),
    arrowhead("start", task.agent, task.agent_heading, 0.14),
    arrowhead("predicted", answer?.goal, answer?.goal_heading, 0.5),
    arrowhead("true", task.goal, task.goal_heading, 0.14),
  ];
}

function board(task, name, ...children) {
  const [height, width] = [task.terrain.length, task.terrain[0].length];
  const number = (cell, text) => label("text.number", cell, [String(text)], 0.3);
  const viewBox = [-MARGIN, -MARGIN, width + MARGIN, height + MARGIN].join(" ");
  return svg("svg.board", { role: "img", "aria-label": name, viewBox },
    range(height).map((row) => number([row, -0.5 - MARGIN / 2], row)),
    range(width).map((column) => number([-0.5 - MARGIN / 2, column], column)),
    children);
}

/** Returns the terrain and the objects, under the path and the mentions, whose rings go around a goal's box. */
export function drawMap(task, answer, mentions) {
  const { tiles, names } = objects(task);
  const ground = cells(task, (cell, mark) =>
    box("rect.cell", cell, 0, { class: TERRAIN[mark], "data-cell": cell }));
  return board(task, "Map", ground, tiles, marks(task, answer), mentions.map(mention), names);
}

/** Returns the values in the colours of `scale`, with the probability of each likely goal. */
export function drawValues(task, answer, scale) {
  const ground = cells(task, (cell, mark) => {
    const value = answer.values[cell[0]][cell[1]];
    const look = mark === "#" ? { class: "wall" } : { "--fill": scale.colour(value) };
    return box("rect.cell", cell, 0, look, svg("title", {}, `${format(cell)}: ${format(value)}`));
  });
  const beliefs = answer.top_goals
    .filter(([, probability]) => probability >= NOTABLE)
    .map(([cell, probability]) => label("text.name", cell, [`${Math.round(100 * probability)}%`], 0.36));
  return board(task, "Values", ground, marks(task, answer), beliefs);
}
