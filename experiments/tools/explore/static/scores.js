// The tabs that fit every system: its scores, and what it has learned.

import { button, fill, format, html, pager, problem, range } from "./dom.js";
import { keepingPlace, searchBox } from "./lists.js";
import { pickers } from "./picker.js";
import { ask, follower } from "./requests.js";
import { leave, set, state } from "./state.js";
import { tree } from "./tree.js";

/** Returns a tab with a pane for each checkpoint. `makePane` takes its element, and gives its `update`. */
function paneTab(page, makePane, ...parts) {
  const panes = range(page.panes().length).map(() => html("section.card.stack.pane"));
  const above = [pickers(page), ...parts];
  const updates = [...above.map(({ update }) => update), ...panes.map(makePane)];
  return {
    element: html("main.stack", {}, above.map(({ element }) => element), html("div.panes.grows", {}, panes)),
    update: () => updates.forEach((update) => update()),
  };
}

/** Shows an error in a pane, which may be that its checkpoint has gone. */
const failIn = (pane, page) => (error) => fill(pane, problem(error)) && page.refresh();

/** Returns the examples as a table. A click on a heading sorts it, and one on a row opens that. */
function table({ columns, items }, open) {
  const { by, descending } = state;
  const heading = (key) =>
    html("th", { "aria-sort": key === by && (descending ? "descending" : "ascending") },
      button(key, () => set({ by: key, descending: key !== by || !descending, page: 0 })));
  const cell = (value, column) => html("td", { title: format(value) }, column ? format(value) : button(format(value)));
  return html("table.examples", {},
    html("tr", {}, columns.map(heading)),
    items.map((item) =>
      html("tr", { onclick: () => open(item), "aria-current": item.index === state.row && "true" },
        columns.map((key, column) => cell(item.cells[key], column)))));
}

export function scoresTab(page) {
  const scrollers = range(page.panes().length).map(() => html("div.scrolls.grows"));
  for (const one of scrollers) one.onscroll = () => scrollers.forEach((other) => (other.scrollLeft = one.scrollLeft));

  /** An agent's example opens on its map, an aligner's in its match, and any other's above the table. */
  async function open(item, at) {
    const { view } = page.runs()[at.run];
    const top = { tab: null, search: "", page: 0 };
    if (view === "aligner") return leave({ ...top, period: null, filter: null, utterance: String(item.cells.id) });
    if (view !== "agent") return set({ row: item.index === state.row ? null : item.index });
    set({ ...top, opened: await ask("task", { at, source: page.source(), index: item.index }), draft: null });
  }

  return paneTab(page, (pane, index) => {
    const [opened, scroller] = [new Set(), scrollers[index]];
    const inputs = () => {
      const { search, by, descending, row } = state;
      return { at: page.at(index), source: page.source(), page: state.page, search, by, descending, row };
    };
    return follower(pane, inputs, (given) => ask("scores", given), (found, given) => {
      const rest = found.record ? { "This example": found.record } : {};
      opened.add("/This example");
      keepingPlace(scroller, { ...given, at: null, row: null }, () => fill(pane,
        html("div.figures", {}, Object.entries(found.figures).map(([name, value]) =>
          html("div", {}, html("b", {}, format(value)), html("span.note", {}, name)))),
        found.note && html("p.note", {}, found.note),
        tree({ "All figures": found.summary, ...rest }, opened),
        found.columns.length > 0 && [
          pager(found, (to) => set({ page: to })),
          fill(scroller, table(found, (item) => open(item, given.at).catch(failIn(pane, page)))),
        ]));
    }, failIn(pane, page));
  }, searchBox());
}

export const learnedTab = (page) =>
  paneTab(page, (pane, index) => {
    let opened;
    return follower(pane, () => ({ at: page.at(index) }), (given) => ask("learned", given), (learned) => {
      const names = Object.keys(learned);
      opened ??= new Set(names.flatMap((name) =>
        [`/${name}`, ...Object.keys(learned[name] ?? {}).map((inner) => `/${name}/${inner}`)]));
      fill(pane, names.length
        ? html("div.learned.scrolls", {}, tree(learned, opened))
        : html("p.note", {}, "This run does not say what it has learned. Give it an `explain`."));
    }, failIn(pane, page));
  });
