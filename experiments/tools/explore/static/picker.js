// Chooses a pane's run and its checkpoint.

import { fill, format, html, menu, range } from "./dom.js";
import { isSame, set } from "./state.js";

/** Returns a menu of runs, and a slider over the chosen one's steps. */
function picker(page, pane) {
  const run = () => page.runOf(page.panes()[pane].run);
  const oninput = ({ target }) =>
    set({ panes: page.panes().with(pane, { run: run().name, step: run().steps[target.value] }) }, "sliding");
  const slider = html("input", { type: "range", "aria-label": "Checkpoint", oninput });
  const output = html("output", { title: "As logged on the validation data" });
  const slot = html("span.runs");
  let listed;

  function update() {
    const [{ name, steps, metric, curve }, { step }] = [run(), page.at(pane)];
    const { view } = page.runOf(page.panes()[0].run);
    const names = page.runs().filter((each) => pane === 0 || each.view === view).map((each) => each.name);
    if (!isSame(listed, (listed = [name, names]))) {
      fill(slot, menu("Run", names.map((each) => [each, each]), name, (chosen) => page.chooseRun(pane, chosen)));
    }
    const isGone = !steps.includes(step);
    Object.assign(slider, { max: steps.length - 1, value: steps.indexOf(step), disabled: steps.length < 2 });
    const logged = new Map(curve).get(step);
    fill(output, `step ${step}`, logged != null && ` · ${metric} ${format(logged)}`, isGone && " · deleted ",
      isGone && html("button", { type: "button", onclick: () => set({ panes: page.panes().with(pane, { run: name }) }) }, "Latest"));
  }
  return { element: html("div.picker", {}, slot, html("div.steps", {}, slider, output)), update };
}

/** Returns a picker for each pane, over the config fields in which two runs differ. */
export function pickers(page) {
  const note = html("p.note.differences");
  const each = range(page.panes().length).map((pane) => picker(page, pane));
  return {
    element: html("div.pickers", {}, html("div.panes", {}, each.map(({ element }) => element)), note),
    update() {
      const [left, right = left] = page.panes().map(({ run }) => page.runOf(run).config);
      note.title = note.textContent = Object.keys(left)
        .filter((field) => field in right && !isSame(left[field], right[field]))
        .map((field) => `${field}: ${format(left[field])} | ${format(right[field])}`)
        .join(" · ");
      each.forEach(({ update }) => update());
    },
  };
}
