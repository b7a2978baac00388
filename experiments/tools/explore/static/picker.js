// Chooses a pane's run and its checkpoint.

import { fill, format, html, menu } from "./dom.js";

/** Returns a menu of runs, and a slider over the chosen one's steps. */
function picker(page, pane, onchange) {
  const slot = html("div.steps");
  const choose = (run, step) => {
    page.choose(pane, run, step);
    onchange();
  };

  function showSteps() {
    const { run, step } = page.checkpoints[pane];
    const { steps, metric, curve } = page.runs[run];
    const logged = new Map(curve);
    const caption = (at) => `step ${at}${logged.has(at) ? ` · ${metric} ${format(logged.get(at))}` : ""}`;
    const output = html("output", { title: "As logged on the validation data" }, caption(step));
    const oninput = ({ target }) => {
      output.textContent = caption(steps[target.value]);
      choose(run, steps[target.value]);
    };
    const limits = { max: steps.length - 1, value: steps.indexOf(step), disabled: steps.length < 2 };
    fill(slot, html("input", { type: "range", "aria-label": "Checkpoint", ...limits, oninput }), output);
  }

  const { view } = page.runs[page.checkpoints[0].run];
  const options = page.runs.map(({ name }, index) => [index, name]);
  const fitting = options.filter(([index]) => pane === 0 || page.runs[index].view === view);
  const runs = menu("Run", fitting, page.checkpoints[pane].run, (run) => {
    choose(run);
    showSteps();
  });
  showSteps();
  return html("div.picker", {}, runs, slot);
}

/** Returns a picker for each pane, over the config fields in which two runs differ. */
export function pickers(page) {
  const note = html("p.note.differences");
  function showDifferences() {
    const [left, right = left] = page.checkpoints.map(({ run }) => page.runs[run].config);
    note.title = note.textContent = Object.keys(left)
      .filter((field) => field in right && JSON.stringify(left[field]) !== JSON.stringify(right[field]))
      .map((field) => `${field}: ${format(left[field])} | ${format(right[field])}`)
      .join(" · ");
  }
  showDifferences();
  const each = page.checkpoints.map((_, pane) => picker(page, pane, showDifferences));
  return html("div.pickers", {}, html("div.panes", {}, each), note);
}
