// The tab of an agent: an instruction, a map to edit, each pane's answer, and a list of errors.

import { button, fill, format, html, hue, menu, pager, problem, range, textBox } from "./dom.js";
import * as edits from "./edits.js";
import { keepingPlace, searchBox } from "./lists.js";
import { drawMap, drawValues } from "./map.js";
import { pickers } from "./picker.js";
import { ask, follower } from "./requests.js";
import { isSame, set, state } from "./state.js";
import { colourScale, RAMP, tree } from "./tree.js";

const PAINTS = { Grass: ".", Water: "~", Wall: "#" };
const TOOLS = {
  Move: "Drag an object, or click where the path starts",
  Grass: "Click or drag to lay grass",
  Water: "Click or drag to flood cells",
  Wall: "Click or drag to build walls",
  Goal: "Click the true goal",
  Agent: "Click the object that moves",
  Erase: "Click an object to remove it",
  Add: "Click a cell to add the chosen object",
};
const DOUBTS = {
  changed_words: "Read as",
  unknown_words: "Unknown words",
  absent_objects: "Not on this map",
};

const isCell = (value) => Array.isArray(value) && value.length === 2 && value.every(Number.isFinite);

/** Returns those of an explanation's `mentions` that have a place on the map. */
const mentionsOf = (explanation) =>
  Object.entries(explanation?.mentions ?? {})
    .filter(([, each]) => isCell(each?.landmark) && isCell(each.offset))
    .map(([label, each]) => ({ ...each, label }));

function describeOffset([down, across]) {
  const parts = [[down, "up", "down"], [across, "left", "right"]]
    .filter(([cells]) => cells)
    .map(([cells, back, on]) => `${Math.abs(cells)} ${cells < 0 ? back : on}`);
  return parts.join(", ") || "none";
}

const mentionTable = (mentions) =>
  html("table.mentions", {},
    html("tr", {}, ["Mention", "Names", "Landmark", "Offset", "Leads to", "Weight"].map((each) => html("th", {}, each))),
    mentions.map(({ label, names, landmark, offset, leads_to: target, weight }, index) =>
      html("tr", {},
        html("td", {}, html("b.badge", { "--hue": hue(index) }, index + 1), label),
        [names, landmark, describeOffset(offset), target, weight]
          .map((each) => html("td", {}, format(each))))));

const markTag = ({ distance, right }) =>
  right ? html("span.tag.good", {}, "right") : html("span.tag.bad", {}, distance ? `${distance} off` : "wrong way");

function verdict(answer) {
  const belief = answer.top_goals.find(([cell]) => String(cell) === String(answer.goal));
  return html("div.verdict", {},
    html("p", {},
      html("b", {}, `Goal ${format(answer.goal)}`),
      answer.goal_heading && `, facing ${answer.goal_heading},`,
      answer.via && `, by way of ${answer.via.map((cell) => format(cell)).join(" and ")},`,
      belief && ` with probability ${format(belief[1])} `,
      "right" in answer && markTag(answer)),
    Object.entries(DOUBTS).map(([key, text]) =>
      answer[key]?.length > 0 && html("p.doubt", {}, `${text}: ${format(answer[key])}`)));
}

/** One checkpoint's answer to the `task`. Its explanation is asked for apart, since that may be slower. */
function answerPane(page, index, current) {
  const [map, values, facts, inner] = ["map", "values", "facts", "inner"].map((name) => html(`div.${name}`));
  const opened = new Set();
  let answer, mentions = [], about;

  // While a map is edited, its last answer stays until the next. Another task's is never drawn.
  function redraw() {
    const { task } = current();
    if (!isSame(about, state.opened)) {
      [about, answer, mentions] = [state.opened, null, []];
      [values, facts, inner].forEach((each) => fill(each));
    }
    if (task) fill(map, drawMap(task, answer, answer ? mentions : []));
  }

  const asking = (name) => async (given) => given.task && ask(name, given);
  const question = () => ({ at: page.at(index), opened: state.opened?.id, task: current().task });

  const updateAnswer = follower(values, () => ({ ...question(), start: current().start }), asking("answer"), (found, { task }) => {
    if (!(answer = found)) return;
    const scale = colourScale(answer.values.flatMap((row, r) => row.filter((_, c) => task.terrain[r][c] !== "#")));
    fill(values,
      drawValues(task, answer, scale),
      html("div.scale.note", {}, format(scale.low), html("span", { "--ramp": RAMP }), format(scale.high)));
    fill(facts, verdict(answer));
    redraw();
  }, (error) => {
    [answer, mentions] = [null, []];
    [values, inner].forEach((each) => fill(each));
    fill(facts, problem(error));
    redraw();
    page.refresh();
  });

  const updateExplanation = follower(inner, question, asking("explanation"), (explanation) => {
    if (!explanation) return;
    mentions = mentionsOf(explanation);
    const { values: _, ...rest } = explanation;
    if (mentions.length === Object.keys(rest.mentions ?? {}).length) delete rest.mentions;
    fill(inner, mentions.length > 0 && mentionTable(mentions), tree(rest, opened));
    redraw();
  }, (error) => {
    mentions = [];
    fill(inner, answer && problem(error)); // If the answer failed too, it has said why.
    redraw();
  });

  return {
    map,
    element: html("section.card.answer", {}, map, values, html("div.details.scrolls", {}, facts, inner)),
    update() {
      redraw();
      updateAnswer().then(() => values.ariaBusy === "false" && updateExplanation());
    },
  };
}

/** The tasks of the first pane's run, a page at a time. */
function taskList(page) {
  const [bar, list, footer] = [html("div.bar"), html("ol.tasks.scrolls.grows"), html("div")];
  const search = searchBox();
  const element = html("aside.card.stack", {}, bar, search.element, list, footer);
  let items = [];

  const item = ({ task, problem: fault, ...mark }) =>
    html("li", {}, button([
      html("span", {}, html("span.note.id", {}, String(task.id)), task.instruction),
      "right" in mark && markTag(mark),
      fault && html("span.tag.edited", { title: fault }, "unread"),
    ], () => set({ opened: task, draft: null })));
  const markOpened = () =>
    items.forEach(({ task }, n) => (list.children[n].firstChild.ariaCurrent = String(isSame(task, state.opened))));

  const inputs = () => ({ at: page.at(0), source: page.source(), errors: state.errors, search: state.search, page: state.page });
  const update = follower(element, inputs, (given) => ask("tasks", given), (found, given) => {
    const kinds = [[true, "Errors"], [false, "All tasks"]];
    fill(bar,
      menu("Tasks", kinds.slice(found.scored ? 0 : 1), state.errors, (errors) => set({ errors, page: 0 })),
      html("span.note", { title: "By the first pane's run" },
        found.scored ? `${found.wrong} of ${found.scored} wrong` : "No task has a goal"));
    keepingPlace(list, { ...given, at: null }, () => fill(list, (items = found.items).map(item)));
    fill(footer, found.note && html("p.note", {}, found.note), pager(found, (to) => set({ page: to })));
    markOpened();
  }, (error) => {
    items = [];
    [bar, footer].forEach((each) => fill(each));
    fill(list, problem(error));
  });
  return {
    element,
    update() {
      search.update();
      markOpened();
      update();
    },
  };
}

/** Returns the cells after `from` on the straight way to `to`. Each is next to the one before. */
function cellsOnTheWay(from, to) {
  const steps = Math.max(...[0, 1].map((axis) => Math.abs(to[axis] - from[axis])));
  return range(steps).map((n) => from.map((at, axis) => Math.round(at + ((to[axis] - at) * (n + 1)) / steps)));
}

function download(task) {
  const href = URL.createObjectURL(new Blob([`${JSON.stringify(task)}\n`], { type: "application/jsonl" }));
  html("a", { href, download: "task.jsonl" }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

export function agentTab(page) {
  const draft = () => state.draft ?? (state.opened && { task: state.opened });
  const current = () => (draft() ? { task: edits.taskOf(draft()), start: draft().start ?? null } : {});
  const panes = range(page.panes().length).map((index) => answerPane(page, index, current));
  const [tools, notice] = [html("div.bar.tools"), html("div.notice")];
  const instruction = textBox("input.instruction", { "aria-label": "Instruction", placeholder: "Type an instruction" },
    (text) => draft() && set({ draft: edits.restate(draft(), { instruction: text }) }, "typing"));
  const [list, picker] = [taskList(page), pickers(page)];
  let offered = { objects: [] }, tool = "Move", object, held, last, drags = 0;

  function showTools() {
    const use = (name) => {
      tool = name;
      showTools();
    };
    const { objects, has_agent: hasAgent = false } = offered;
    const names = Object.keys(TOOLS).filter((name) => ({ Agent: hasAgent, Add: objects.length })[name] ?? true);
    object = objects.includes(object) ? object : objects[0];
    fill(tools,
      names.map((name) => button(name, () => use(name), { "aria-pressed": String(name === tool), title: TOOLS[name] })),
      objects.length > 0 && menu("Object", objects.map((name) => [name, name]), object, (name) => {
        object = name;
        use("Add");
      }),
      button("Reset", () => set({ draft: null }), { title: "Undo all edits to this task" }),
      button("Save task", () => draft() && download(current().task), { title: "Download it as a line of a task file" }),
      html("span.note", {}, TOOLS[tool]));
  }

  /** Applies the tool where the pointer goes down, and at every cell that it is then dragged over. */
  function touch(event) {
    const cell = event.target.dataset.cell?.split(",").map(Number);
    const isFirst = event.type === "pointerdown";
    if (event.buttons !== 1 || isFirst) [held, last] = [];
    if (!cell || event.buttons !== 1 || isSame(cell, last)) return;
    drags += isFirst;
    const edit = (changed) => isSame(changed, draft()) || set({ draft: changed }, `drag ${drags}`);
    const isOpen = draft().task.terrain[cell[0]][cell[1]] !== "#";
    const isTaken = edits.hasObjects(draft().task, cell);
    if (tool in PAINTS) {
      const way = last ? cellsOnTheWay(last, cell) : [cell];
      edit(way.reduce((painted, each) => edits.paint(painted, each, PAINTS[tool]), draft()));
    } else if (isFirst) {
      held = tool === "Move" && isTaken && cell;
      const act = { Move: edits.setStart, Goal: edits.setGoal, Agent: edits.setAgent, Erase: edits.erase, Add: edits.place };
      if (!held && isOpen) edit(act[tool](draft(), cell, object));
    } else if (held && !isTaken && isOpen) {
      edit(edits.move(draft(), held, cell));
      held = cell;
    }
    last = cell;
  }

  for (const { map } of panes) {
    map.addEventListener("pointerdown", touch);
    map.addEventListener("pointermove", touch);
  }
  const updateTools = follower(notice, () => ({ at: page.at(0) }), (given) => ask("example", given), (example) => {
    offered = example;
    fill(notice);
    showTools();
    if (!state.opened) set({ opened: example.task }, "settle");
  }, (error) => {
    fill(notice, problem(error));
    page.refresh();
  });
  const key = html("p.key.note", {},
    [["predicted", "predicted goal"], ["true", "true goal"], ["path", "greedy path, from the dot"], ["mention", "landmark and offset"]]
      .map(([kind, text]) => html("span", { class: kind }, text)));
  showTools();
  return {
    element: html("main.agent", {},
      list.element,
      html("div.stack", {}, instruction.element, tools, notice, picker.element,
        html("div.panes.grows", {}, panes.map((pane) => pane.element)), key)),
    update() {
      instruction.show(draft()?.task.instruction ?? "");
      [updateTools, list.update, picker.update, ...panes.map((pane) => pane.update)].forEach((update) => update());
    },
  };
}
