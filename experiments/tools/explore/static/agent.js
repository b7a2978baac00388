// The tab of an agent: an instruction, a map to edit, each pane's answer, and a list of errors.

import { button, fill, format, html, hue, menu, pager, problem } from "./dom.js";
import * as edits from "./edits.js";
import { drawMap, drawValues } from "./map.js";
import { pickers } from "./picker.js";
import { ask, updater } from "./requests.js";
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
const shape = (rows) => String([rows.length, rows[0].length]);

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

/** One checkpoint's answer. Its explanation is asked for apart, since that may be slower. */
function answerPane(page, index) {
  const { kept } = page;
  const [map, values, facts, inner] = ["map", "values", "facts", "inner"].map((name) => html(`div.${name}`));
  const opened = new Set();
  let answer, mentions = [];

  function redraw() {
    const { task } = kept.draft;
    const fits = answer && shape(answer.values) === shape(task.terrain);
    fill(map, fits ? drawMap(task, answer, mentions) : drawMap(task, null, []));
  }

  const updateAnswer = updater(values, async () => {
    const { task, start } = kept.draft;
    answer = await ask("answer", { at: page.checkpoints[index], task, start });
    const scale = colourScale(answer.values.flatMap((row, r) => row.filter((_, c) => task.terrain[r][c] !== "#")));
    fill(values,
      drawValues(task, answer, scale),
      html("div.scale.note", {}, format(scale.low), html("span", { "--ramp": RAMP }), format(scale.high)));
    fill(facts, verdict(answer));
    redraw();
  }, (error) => {
    answer = null;
    fill(values);
    fill(facts, problem(error));
    redraw();
  });

  const updateExplanation = updater(inner, async () => {
    const explanation = await ask("explanation", { at: page.checkpoints[index], task: kept.draft.task });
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
      updateAnswer().then(updateExplanation);
    },
  };
}

/** The tasks of the first pane's run, a page at a time. */
function taskList(page, show) {
  const element = html("aside.card.stack");
  const query = (page.kept.query ??= { errors: true, page: 0 });
  const change = (changes) => Object.assign(query, changes) && update();

  function item({ task, ...mark }) {
    const onclick = ({ currentTarget }) => {
      element.querySelector("[aria-current]")?.removeAttribute("aria-current");
      currentTarget.ariaCurrent = "true";
      show(task);
    };
    const tag = "right" in mark && markTag(mark);
    return html("li", {}, button([html("span", {}, task.instruction), tag], onclick, { title: task.id }));
  }

  const update = updater(element, async () => {
    const found = await ask("tasks", { at: page.checkpoints[0], source: page.source, ...query });
    const kinds = [[true, "Errors"], [false, "All tasks"]];
    fill(element,
      html("div.bar", {},
        menu("Tasks", kinds.slice(found.scored ? 0 : 1), query.errors, (errors) => change({ errors, page: 0 })),
        html("span.note", { title: "By the first pane's run" },
          found.scored ? `${found.wrong} of ${found.scored} wrong` : "No task has a goal")),
      html("ol.tasks.scrolls.grows", {}, found.items.map(item)),
      pager(found, (to) => change({ page: to })));
  });
  return { element, update };
}

export function agentTab(page) {
  const { kept } = page;
  const panes = page.checkpoints.map((_, index) => answerPane(page, index));
  const tools = html("div.bar.tools");
  const instruction = html("input.instruction", {
    "aria-label": "Instruction",
    placeholder: "Type an instruction",
    value: kept.draft?.task.instruction,
    oninput: () => edit(edits.restate(kept.draft, { instruction: instruction.value })),
  });
  const list = taskList(page, show);
  let tool = "Move", object, held;

  function edit(draft) {
    kept.draft = draft;
    panes.forEach((pane) => pane.update());
  }

  function show(task) {
    kept.original = task;
    instruction.value = task.instruction;
    edit({ task });
  }

  function showTools(example) {
    const use = (name) => {
      tool = name;
      showTools(example);
    };
    const { objects, has_agent: hasAgent } = example;
    const names = Object.keys(TOOLS).filter((name) => ({ Agent: hasAgent, Add: objects.length })[name] ?? true);
    object = objects.includes(object) ? object : objects[0];
    fill(tools,
      names.map((name) => button(name, () => use(name), { "aria-pressed": String(name === tool), title: TOOLS[name] })),
      objects.length > 0 && menu("Object", objects.map((name) => [name, name]), object, (name) => {
        object = name;
        use("Add");
      }),
      button("Reset", () => show(kept.original), { title: "Undo all edits to this task" }),
      html("span.note", {}, TOOLS[tool]));
  }

  /** Applies the tool where the pointer goes down, and where it is then dragged. */
  function touch(event) {
    const cell = event.target.dataset.cell?.split(",").map(Number);
    if (event.buttons !== 1) held = null;
    if (!cell || event.buttons !== 1) return;
    const { draft } = kept;
    const mark = draft.task.terrain[cell[0]][cell[1]];
    const isTaken = edits.hasObjects(draft.task, cell);
    if (tool in PAINTS) return mark !== PAINTS[tool] && edit(edits.paint(draft, cell, PAINTS[tool]));
    if (event.type === "pointerdown") {
      held = tool === "Move" && isTaken && cell;
      const act = { Move: edits.setStart, Goal: edits.setGoal, Agent: edits.setAgent, Erase: edits.erase, Add: edits.place };
      if (!held && mark !== "#") edit(act[tool](draft, cell, object));
    } else if (held && !isTaken && mark !== "#") {
      edit(edits.move(draft, held, cell));
      held = cell;
    }
  }

  for (const { map } of panes) {
    map.addEventListener("pointerdown", touch);
    map.addEventListener("pointermove", touch);
  }
  const key = html("p.key.note", {},
    [["predicted", "predicted goal"], ["true", "true goal"], ["path", "greedy path, from the dot"], ["mention", "landmark and offset"]]
      .map(([kind, text]) => html("span", { class: kind }, text)));
  return {
    element: html("main.agent", {},
      list.element,
      html("div.stack", {}, instruction, tools, pickers(page), html("div.panes.grows", {}, panes.map((pane) => pane.element)), key)),
    update: updater(tools, async () => {
      const example = await ask("example", { at: page.checkpoints[0] });
      showTools(example);
      if (kept.draft?.task.objects.every(([name]) => example.objects.includes(name))) edit(kept.draft);
      else show(example.task);
      list.update();
    }),
  };
}
