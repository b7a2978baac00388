// The frame of the page: which runs, which examples and which tab.
//
// A tab is a function of the `page` that returns its `element`, and `update`, which is called
// whenever a run, a step or the examples change.

import { agentTab } from "./agent.js";
import { alignerTab } from "./aligner.js";
import { button, fill, html, menu, problem } from "./dom.js";
import { ask } from "./requests.js";
import { learnedTab, scoresTab } from "./scores.js";

const TABS = new Map([
  ["agent", { Map: agentTab, Scores: scoresTab }],
  ["aligner", { Match: alignerTab, Scores: scoresTab, Learned: learnedTab }],
  ["scores", { Scores: scoresTab, Learned: learnedTab }],
]);

function start({ runs, sources, side_by_side: sideBySide }) {
  const latest = (run) => ({ run, step: runs[run].steps.at(-1) });
  const isAlike = (one, other) => runs[one.run].view === runs[other].view;
  const page = {
    runs,
    checkpoints: [latest(0)], // One for each pane.
    source: sources[0][0],
    kept: {}, // What a tab wants back when it is opened again.
    choose(pane, run, step = latest(run).step) {
      const isOtherView = !isAlike(page.checkpoints[pane], run);
      page.checkpoints[pane] = { run, step };
      if (!isOtherView) return tab.update();
      page.kept = {};
      page.checkpoints = [{ run, step }];
      open();
    },
  };
  let tab;

  /** Returns the next run of the same view, or else the same run at its first step. */
  function partner(first) {
    const run = runs.findIndex((_, index) => index !== first.run && isAlike(first, index));
    return run < 0 ? { run: first.run, step: runs[first.run].steps[0] } : latest(run);
  }

  function open(wanted) {
    const [first, second] = page.checkpoints;
    const tabs = TABS.get(runs[first.run].view) ?? TABS.get("scores");
    const name = wanted ?? Object.keys(tabs)[0];
    const split = () => {
      const [left, right] = page.checkpoints;
      page.checkpoints = right ? [left] : [left, partner(left)];
      open(name);
    };
    const useSource = (source) => {
      page.source = source;
      tab.update();
    };
    tab = tabs[name](page);
    document.body.classList.toggle("pair", Boolean(second));
    fill(document.body,
      html("header", {},
        html("h1", {}, "groundlab explore"),
        html("nav", {}, Object.keys(tabs).map((each) =>
          button(each, () => open(each), { "aria-current": each === name && "page" }))),
        html("label", {}, "Examples ", menu("Examples", sources, page.source, useSource)),
        html("label", {},
          html("input", { type: "checkbox", checked: Boolean(second), onchange: split }),
          " Side by side")),
      tab.element);
    tab.update();
  }

  const other = partner(page.checkpoints[0]);
  if (sideBySide && other.run !== 0) page.checkpoints.push(other);
  open();
}

ask("describe").then(start).catch((error) => fill(document.body, problem(error)));
