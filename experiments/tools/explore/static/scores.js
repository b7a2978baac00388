// The tabs that fit every system: its scores, and what it has learned.

import { button, fill, format, html, pager } from "./dom.js";
import { pickers } from "./picker.js";
import { ask, updater } from "./requests.js";
import { tree } from "./tree.js";

/** Returns a tab with a pane for each checkpoint. `makeJob` gives what fills one. */
function paneTab(page, makeJob) {
  const panes = page.checkpoints.map(() => html("section.card.scrolls"));
  const updates = panes.map((pane, index) => {
    const job = makeJob(() => updates[index]());
    return updater(pane, async () => fill(pane, await job(page.checkpoints[index])));
  });
  return {
    element: html("main.stack", {}, pickers(page), html("div.panes.grows", {}, panes)),
    update: () => updates.forEach((update) => update()),
  };
}

/** Returns the examples as a table, which a click on a heading sorts. */
function table(items, { by, descending }, sort) {
  const keys = [...new Set(items.flatMap(Object.keys))].filter((key) => items.some((item) => item[key] != null));
  const heading = (key) =>
    html("th", { "aria-sort": key === by && (descending ? "descending" : "ascending") },
      button(key, () => sort({ by: key, descending: key !== by || !descending, page: 0 })));
  const cell = (value) => html("td", { title: format(value) }, format(value));
  return html("div.scrolls", {}, html("table.examples", {},
    html("tr", {}, keys.map(heading)),
    items.map((item) => html("tr", {}, keys.map((key) => cell(item[key]))))));
}

export const scoresTab = (page) =>
  paneTab(page, (update) => {
    const [query, opened] = [{}, new Set()];
    const change = (changes) => Object.assign(query, changes) && update();
    return async (at) => {
      const found = await ask("scores", { at, source: page.source, ...query });
      return [
        html("div.figures", {}, Object.entries(found.figures).map(([name, value]) =>
          html("div", {}, html("b", {}, format(value)), html("span.note", {}, name)))),
        tree({ "All figures": found.summary }, opened),
        found.count > 0 && [pager(found, (to) => change({ page: to })), table(found.items, query, change)],
      ];
    };
  });

export const learnedTab = (page) =>
  paneTab(page, () => {
    let opened;
    return async (at) => {
      const learned = await ask("learned", { at });
      const names = Object.keys(learned);
      opened ??= new Set(names.flatMap((name) =>
        [`/${name}`, ...Object.keys(learned[name] ?? {}).map((inner) => `/${name}/${inner}`)]));
      if (names.length) return html("div.learned", {}, tree(learned, opened));
      return html("p.note", {}, "This run does not say what it has learned. Give it an `explain`.");
    };
  });
