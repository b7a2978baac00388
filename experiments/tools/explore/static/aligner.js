// The tab of an aligner: a period's commentary with its fragments coloured, over a correction.

import { correctionCard } from "./correction.js";
import { button, fill, html, hue, menu, problem } from "./dom.js";
import { keepingPlace } from "./lists.js";
import { pickers } from "./picker.js";
import { ask, follower } from "./requests.js";
import { isSame, leave, set, state } from "./state.js";
import { clock } from "./trellis.js";

const UNSURE = 0.9;
const FILTERS = {
  "All utterances": () => true,
  "Wrong events": (line) => line.fault === "events",
  "Wrong events or words": (line) => Boolean(line.fault),
  Unsure: (line) => line.confidence !== null && line.confidence < UNSURE,
  Labelled: (line) => line.labelled,
  "Panes differ": (line) => Boolean(line.other) && !isSame(line.links, line.other.links),
};

/** Returns the ids of a line's events in both panes. An event's place among them gives its colour. */
const eventsOf = (line) => [...new Set([line, line?.other].flatMap((each) => each?.events ?? []).map(({ id }) => id))];

const describePeriod = ({ period: [game, period], count, gold }) =>
  `${[game && `Game ${game}`, period && `period ${period}`].filter(Boolean).join(", ") || "The corpus"}` +
  ` (${count}${gold ? `, ${gold} with gold` : ""})`;

/** Returns an utterance's text in the colours of its events, and those events. */
function reading({ pieces, events, confidence, fault, labelled }, order) {
  const colour = (number) => hue(order.indexOf(events[number].id));
  const piece = ([text, numbers]) =>
    numbers.length ? html("mark", { "--hue": colour(numbers[0]), "--other": colour(numbers.at(-1)) }, text) : text;
  return html("span.reading", {},
    html("span.said", {}, pieces.map(piece)),
    html("span.events", {}, events.map(({ text }, number) => html("span", { "--hue": colour(number), title: text }, text))),
    html("span.tags", {},
      labelled && html("span.tag.good", {}, "labelled"),
      fault && html("span.tag", { class: fault === "events" ? "bad" : "edited" }, `wrong ${fault}`),
      confidence !== null && html("span.note", { title: "The confidence of its least sure fragment" }, confidence.toFixed(2))));
}

/** Returns a period's lines in the first pane, each with the `other` pane's if that has the utterance. */
async function readPeriod({ panes, source }, period) {
  const [first, second] = await Promise.all(panes.map((at, pane) =>
    ask("match", { at, source, period }).catch((error) => (pane ? { error, lines: [] } : Promise.reject(error)))));
  const others = new Map(second?.lines.map((line) => [line.id, line]));
  // Two runs may have different corpora, with ids in common.
  const paired = (line) => ({ ...line, other: others.get(line.id)?.text === line.text ? others.get(line.id) : null });
  return { period, lines: first.lines.map(paired), labels: first.labels, error: second?.error };
}

export function alignerTab(page) {
  const [bar, list, status] = [html("div.bar"), html("ol.lines.scrolls.grows"), html("span.note.grows")];
  const card = html("section.card.stack.match", {}, bar, list);
  const filters = Object.keys(FILTERS).filter((name) => name !== "Panes differ" || page.panes().length > 1);
  const filter = () => (filters.includes(state.filter) ? state.filter : filters[0]);
  let saves = 0, shown = null, lines = [], marked;

  const runs = () => ({ panes: page.panes().map((_, pane) => page.at(pane)), source: page.source(), saves });
  const chosen = () => shown?.lines.find(({ id }) => id === state.utterance && isSame(shown.period, state.period));
  const picker = pickers(page);
  const correction = correctionCard(page, () => chosen() && { ...runs(), period: state.period, name: state.utterance },
    () => eventsOf(chosen()), () => {
      saves += 1;
      set({ links: null, seen: "" }, "settle");
    });

  /** Goes to the next utterance that passes the filter, in this period or in a further one. */
  async function advance(direction) {
    const next = lines[lines.findIndex(({ id }) => id === state.utterance) + direction];
    if (next) return leave({ utterance: next.id });
    const place = shown.periods.findIndex(({ period }) => isSame(period, state.period));
    const further = direction > 0 ? shown.periods.slice(place + 1) : shown.periods.slice(0, place).reverse();
    bar.ariaBusy = "true";
    try {
      for (const { period } of further.filter(({ gold }) => gold || !filter().startsWith("Wrong"))) {
        const passing = (await readPeriod(runs(), period)).lines.filter(FILTERS[filter()]);
        if (passing.length) return leave({ period, utterance: passing.at(direction > 0 ? 0 : -1).id });
      }
      fill(status, `${lines.length} of ${shown.lines.length}. There are no more.`);
    } catch (error) {
      fill(status, problem(error));
    } finally {
      bar.ariaBusy = "false";
    }
  }

  /** With no period in the state, it takes the utterance's, or else the first that has gold. */
  async function read(given) {
    const { periods, file, home } = await ask("periods", { at: given.panes[0], source: given.source, name: given.find });
    const wanted = periods.find(({ period }) => isSame(period, given.period ?? home));
    const { period } = wanted ?? periods.find(({ gold }) => gold) ?? periods[0];
    return { periods, file, ...(await readPeriod(given, period)) };
  }

  function show(found) {
    [shown, lines] = [found, found.lines.filter(FILTERS[filter()])];
    const isPair = page.panes().length > 1;
    keepingPlace(list, [found.period, filter()], () => fill(list, lines.map((line) =>
      html("li", {}, button([
        html("time", {}, line.time === null ? line.id : clock(line.time)),
        reading(line, eventsOf(line)),
        isPair && (line.other ? reading(line.other, eventsOf(line)) : html("span")),
      ], () => line.id !== state.utterance && leave({ utterance: line.id }))))));
    fill(bar,
      menu("Period", found.periods.map((each) => [each.period, describePeriod(each)]),
        found.periods.find(({ period }) => isSame(period, found.period)).period, (period) => leave({ period, utterance: null })),
      menu("Utterances", filters.map((name) => [name, name]), filter(), (name) => leave({ filter: name, utterance: null })),
      button("Previous", () => advance(-1)),
      button("Next", () => advance(1)),
      fill(status, `${lines.length} of ${found.lines.length}`),
      found.error && problem(found.error),
      html("span.note.file", { title: found.file }, `${found.labels} labelled in ${found.file}`));
    const isThere = found.lines.some(({ id }) => id === state.utterance);
    set({ period: found.period, ...(isThere ? {} : { utterance: lines[0]?.id ?? null, links: null }) }, "settle");
  }

  const inputs = () => ({ ...runs(), period: state.period, filter: filter(), find: state.period ? null : state.utterance });
  const updateList = follower(card, inputs, read, show, (error) => {
    [shown, lines] = [null, []];
    fill(list, problem(error));
    correction.update();
    page.refresh();
  });

  return {
    element: html("main.stack", {}, picker.element, card, correction.element),
    update() {
      const place = lines.findIndex(({ id }) => id === state.utterance);
      lines.forEach((_, index) => (list.children[index].ariaCurrent = String(index === place)));
      if (place >= 0 && marked !== (marked = state.utterance)) list.children[place].scrollIntoView({ block: "nearest" });
      [picker.update, updateList, correction.update].forEach((update) => update());
    },
  };
}
