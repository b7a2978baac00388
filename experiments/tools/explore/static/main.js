// The frame of the page: which runs, which examples and which tab.
//
// A tab is a function of the `page` that returns its `element`, and `update`, which draws the state.

import { agentTab } from "./agent.js";
import { alignerTab } from "./aligner.js";
import { button, fill, html, menu, problem } from "./dom.js";
import { ask } from "./requests.js";
import { learnedTab, scoresTab } from "./scores.js";
import { isSame, leave, set, state, watch } from "./state.js";

const TABS = new Map([
  ["agent", { Map: agentTab, Scores: scoresTab }],
  ["aligner", { Match: alignerTab, Scores: scoresTab, Learned: learnedTab }],
  ["scores", { Scores: scoresTab, Learned: learnedTab }],
]);
const LIST_TOP = { page: 0, row: null };

function start(described) {
  const runOf = (name) => described.runs.find((run) => run.name === name);
  const viewOf = (pane) => runOf(pane.run).view;

  /** Returns the next run of the same view, or else the same run at its first step. */
  function partner(first) {
    const other = described.runs.find(({ name, view }) => name !== first.run && view === viewOf(first));
    return other ? { run: other.name } : { run: first.run, step: runOf(first.run).steps[0] };
  }

  const first = { run: described.runs[0].name };
  const usual = described.side_by_side && partner(first).run !== first.run ? [first, partner(first)] : [first];
  const page = {
    runs: () => described.runs,
    runOf,
    panes: () => (state.panes?.length && state.panes.every((pane) => runOf(pane.run)) ? state.panes : usual),
    source: () => (described.sources.find(([name]) => name === state.source) ?? described.sources[0])[0],

    /** Returns a pane's checkpoint, as the server knows it. */
    at(index) {
      const { run, step } = page.panes()[index] ?? page.panes()[0];
      return { run: described.runs.indexOf(runOf(run)), step: step ?? runOf(run).steps.at(-1) };
    },

    /** Shows another run in a pane. A run of another view has the page to itself. */
    chooseRun(index, run) {
      if (viewOf({ run }) === viewOf(page.panes()[0])) return leave({ panes: page.panes().with(index, { run }) });
      const cleared = { tab: null, opened: null, draft: null, period: null, utterance: null, by: "", search: "" };
      leave({ panes: [{ run }], ...cleared, ...LIST_TOP });
    },

    /** Finds the steps that there are now, since a run that is training deletes its older ones. */
    async refresh() {
      const now = await ask("describe").catch(() => described);
      if (isSame(now, described)) return;
      described = now;
      draw();
    },
  };

  const header = html("header");
  let tab, built;

  function draw(anew) {
    const panes = page.panes();
    const tabs = TABS.get(viewOf(panes[0])) ?? TABS.get("scores");
    const name = Object.keys(tabs).find((each) => each === state.tab) ?? Object.keys(tabs)[0];
    const split = () => set({ panes: panes.length > 1 ? [page.panes()[0]] : [page.panes()[0], partner(page.panes()[0])] });
    const layout = [viewOf(panes[0]), name, panes.length];
    if (anew || !isSame([...layout, page.source()], built)) {
      fill(header,
        html("h1", {}, "groundlab explore"),
        html("nav", {}, Object.keys(tabs).map((each) =>
          button(each, () => set({ tab: each, search: "", ...LIST_TOP }), { "aria-current": each === name && "page" }))),
        html("label", {}, "Examples ",
          menu("Examples", described.sources, page.source(), (source) => set({ source, ...LIST_TOP }))),
        html("label", {}, html("input", { type: "checkbox", checked: panes.length > 1, onchange: split }), " Side by side"));
    }
    if (anew || !isSame(layout, built?.slice(0, -1))) {
      tab = tabs[name](page);
      document.body.classList.toggle("pair", panes.length > 1);
      fill(document.body, header, tab.element);
    }
    built = [...layout, page.source()];
    tab.update();
  }

  window.onfocus = page.refresh;
  watch(draw);
}

ask("describe").then(start).catch((error) => fill(document.body, problem(error)));
