// What a click does to a draft: a `task`, the path's `start`, and the question that its goal `answers`.

const same = (one, other) => String(one) === String(other);
const isAt = (cell) => ([, row, column]) => same([row, column], cell);

/** Returns all that the true goal depends on. Spaces, and the order of the objects, change nothing. */
const question = ({ instruction, objects, agent }) =>
  JSON.stringify([instruction.trim().split(/\s+/), objects.map((each) => JSON.stringify(each)).sort(), agent]);

/** Returns the draft's task. It has its goal only while it asks what that is the answer to. */
export function taskOf({ task, answers = question(task) }) {
  const { goal, goals, via, goal_heading: heading, ...rest } = task;
  return answers === question(task) ? task : rest;
}

export const hasObjects = (task, cell) => task.objects.some(isAt(cell));

/** Changes the words or the objects. */
export const restate = (draft, changes) =>
  ({ answers: question(draft.task), ...draft, task: { ...draft.task, ...changes } });

/** Sets a cell's terrain. A wall is not built on the objects, the agent or a goal. */
export function paint(draft, cell, mark) {
  const { task, start } = draft;
  const { goal, goals, via } = taskOf(draft);
  const taken = [task.agent, goal, ...(goals ?? []), ...(via ?? [])].some((each) => same(each, cell));
  if (mark === "#" && (taken || hasObjects(task, cell))) return draft;
  const terrain = task.terrain.with(cell[0], [...task.terrain[cell[0]]].with(cell[1], mark).join(""));
  return { ...draft, task: { ...task, terrain }, start: mark === "#" && same(start, cell) ? null : start };
}

/** Moves the objects of one cell to another, and the agent with them. */
export function move(draft, from, to) {
  const { objects, agent } = draft.task;
  return restate(draft, {
    objects: objects.map((each) => (isAt(from)(each) ? each.toSpliced(1, 2, ...to) : each)),
    agent: same(agent, from) ? to : agent,
  });
}

export function place(draft, cell, name) {
  const others = draft.task.objects.filter((each) => !same(each, [name, ...cell]));
  return restate(draft, { objects: [...others, [name, ...cell]] });
}

export function erase(draft, cell) {
  const { objects, agent } = draft.task;
  if (!hasObjects(draft.task, cell)) return draft;
  return restate(draft, {
    objects: objects.filter((each) => !isAt(cell)(each)),
    agent: same(agent, cell) ? null : agent,
  });
}

export const setAgent = (draft, agent) => restate(draft, { agent });

export const setStart = (draft, start) => ({ ...draft, start: same(start, draft.start) ? null : start });

export function setGoal(draft, goal) {
  const { goals, goal_heading: heading, ...task } = taskOf(draft);
  return { start: draft.start, task: { ...task, goal } };
}
