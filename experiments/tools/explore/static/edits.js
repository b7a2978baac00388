// What a click does to a draft: a `task`, the path's `start`, and whether the user `placedGoal`.

const same = (one, other) => String(one) === String(other);
const isAt = (cell) => ([, row, column]) => same([row, column], cell);

export const hasObjects = (task, cell) => task.objects.some(isAt(cell));

/** Changes the words or the objects. An example's goal then no longer holds, so it is dropped. */
export function restate(draft, changes) {
  const stale = draft.placedGoal ? {} : { goal: null, goals: null, via: null, goal_heading: null };
  return { ...draft, task: { ...draft.task, ...stale, ...changes } };
}

/** Sets a cell's terrain. A wall is not built on the objects, the agent or a goal. */
export function paint(draft, cell, mark) {
  const { task, start } = draft;
  const taken = [task.agent, task.goal, ...(task.goals ?? []), ...(task.via ?? [])].some((each) => same(each, cell));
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

export const setGoal = (draft, goal) =>
  ({ ...draft, placedGoal: true, task: { ...draft.task, goal, goals: null, goal_heading: null } });
