// The tab of an aligner: a period's commentary with its fragments coloured, over a correction.

import { correctionCard } from "./correction.js";
import { button, fill, html, hue, menu, problem } from "./dom.js";
import { pickers } from "./picker.js";
import { ask, updater } from "./requests.js";
import { clock } from "./trellis.js";

const UNSURE = 0.9;
const FILTERS = {
  "All utterances": () => true,
  "Wrong events": (line) => line.fault === "events",
  "Wrong events or words": (line) => Boolean(line.fault),
  Unsure: (line) => line.confidence !== null && line.confidence < UNSURE,
  Labelled: (line) => line.labelled,
};

/** Two runs may have different corpora, with ids in common. */
const isSame = (one, other) => one?.id === other?.id && one?.text === other?.text;

const describePeriod = ({ period: [game, period], count, gold }) =>
  `${[game && `Game ${game}`, period && `period ${period}`].filter(Boolean).join(", ") || "The corpus"}` +
  ` (${count}${gold ? `, ${gold} with gold` : ""})`;

/** Returns an utterance's text in the colours of its events, and those events. */
function reading({ pieces, events, confidence, fault, labelled }) {
  const piece = ([text, numbers]) =>
    numbers.length ? html("mark", { "--hue": hue(numbers[0]), "--other": hue(numbers.at(-1)) }, text) : text;
  return html("span.reading", {},
    html("span.said", {}, pieces.map(piece)),
    html("span.events", {}, events.map(({ text }, number) => html("span", { "--hue": hue(number), title: text }, text))),
    html("span.tags", {},
      labelled && html("span.tag.good", {}, "labelled"),
      fault && html("span.tag", { class: fault === "events" ? "bad" : "edited" }, `wrong ${fault}`),
      confidence !== null && html("span.note", { title: "The confidence of its least sure fragment" }, confidence.toFixed(2))));
}

export function alignerTab(page) {
  const { kept } = page;
  kept.filter ??= "All utterances";
  const [bar, list] = [html("div.bar"), html("ol.lines.scrolls.grows")];
  const card = html("section.card.stack.match", {}, bar, list);
  const correction = correctionCard(page, () => update());
  let periods = [], lines = [], heading = 0; // Where Next or Previous is looking: 1, -1, or nowhere.

  const mayLeave = () => !kept.chosen?.links || confirm("This utterance has edits that are not saved. Discard them?");
  const place = () => periods.findIndex(({ period }) => String(period) === String(kept.period));
  const read = (at, period) => ask("match", { at, source: page.source, period });

  function choose(line) {
    if (!isSame(line, kept.chosen)) kept.chosen = line && { id: line.id, text: line.text, period: kept.period };
    lines.forEach(({ id }, index) => (list.children[index].ariaCurrent = String(id === line?.id)));
    list.children[lines.indexOf(line)]?.scrollIntoView({ block: "nearest" });
    correction.update();
  }

  /** Goes to the next utterance that passes the filter, in this period or in a further one. */
  function advance(direction) {
    if (!mayLeave()) return;
    const next = lines[lines.findIndex(({ id }) => id === kept.chosen?.id) + direction];
    if (next) return choose(next);
    heading = direction;
    update();
  }

  async function findFurther(direction) {
    const further = direction > 0 ? periods.slice(place() + 1) : periods.slice(0, place()).reverse();
    for (const { period, gold } of further) {
      if (!gold && kept.filter.startsWith("Wrong")) continue;
      if ((await read(page.checkpoints[0], period)).lines.some(FILTERS[kept.filter])) return period;
    }
  }

  function showBar(status) {
    const change = (changes) => {
      if (mayLeave()) Object.assign(kept, changes, { chosen: null });
      update();
    };
    fill(bar,
      menu("Period", periods.map((each) => [each.period, describePeriod(each)]), kept.period, (period) => change({ period })),
      menu("Utterances", Object.keys(FILTERS).map((name) => [name, name]), kept.filter, (filter) => change({ filter })),
      button("Previous", () => advance(-1)),
      button("Next", () => advance(1)),
      status);
  }

  const update = updater(card, async () => {
    const [direction, found] = [heading, await ask("periods", { at: page.checkpoints[0], source: page.source })];
    [heading, periods] = [0, found.periods];
    const further = direction && (await findFurther(direction));
    kept.period = further || (periods[place()] ?? periods.find(({ gold }) => gold) ?? periods[0]).period;
    const [first, second] = await Promise.all(page.checkpoints.map((at, pane) =>
      read(at, kept.period).catch((error) => (pane ? { error, lines: [] } : Promise.reject(error)))));
    const others = new Map(second?.lines.map((line) => [line.id, line]));
    lines = first.lines.filter(FILTERS[kept.filter]);
    fill(list, lines.map((line) =>
      html("li", {}, button([
        html("time", {}, line.time === null ? line.id : clock(line.time)),
        reading(line),
        second && (isSame(line, others.get(line.id)) ? reading(others.get(line.id)) : html("span")),
      ], () => line.id !== kept.chosen?.id && mayLeave() && choose(line)))));
    showBar([
      html("span.note.grows", {}, `${lines.length} of ${first.lines.length}`, direction && !further ? ". There are no more." : ""),
      second?.error && problem(second.error),
      html("span.note.file", { title: found.file }, `${first.labels} labelled in ${found.file}`),
    ]);
    const same = !further && first.lines.find((line) => isSame(line, kept.chosen));
    choose(same || lines.at(direction < 0 ? -1 : 0));
  }, (error) => {
    lines = [];
    fill(list, problem(error));
    correction.update();
  });

  window.onbeforeunload = (event) => {
    if (page.kept.chosen?.links) event.preventDefault();
  };
  return { element: html("main.stack", {}, pickers(page), card, correction.element), update };
}
