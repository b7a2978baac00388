// The chosen utterance: its trellis in each pane, and the correction that is being made to it.

import { button, fill, html, menu, problem } from "./dom.js";
import { ask, updater } from "./requests.js";
import { drawTrellis } from "./trellis.js";

const REACHES = [[null, "Likely events"], [0, "All candidates"], [60, "Within 1 min"], [300, "Within 5 min"]];

const linksOf = (rows, side) => new Map(rows.map((row) => [row.id, new Set(row[side])]));

/** `page.kept.chosen` is the utterance. Its `links` are there once they have been edited. */
export function correctionCard(page, onsave) {
  const { kept } = page;
  const [bar, legend] = [html("div.bar"), html("p.note")];
  const panes = page.checkpoints.map(() => html("div.scrolls"));
  const element = html("section.card.stack.correction", {}, bar, html("div.stack.grows", {}, panes), legend);
  let shown, margin = null;
  let linking; // Whether the drag in progress links words, or unlinks them.

  const start = () => linksOf(shown.first.rows, shown.first.has.includes("label") ? "label" : "predicted");
  const links = () => shown.chosen.links ?? start();

  /** Links the words to the event, or unlinks them. By default, whichever changes something. */
  function toggle(id, words, on) {
    const all = (shown.chosen.links = links());
    const own = all.get(id) ?? all.set(id, new Set()).get(id);
    on ??= !words.some((word) => own.has(word));
    for (const word of words) own[on ? "add" : "delete"](word);
    for (const cell of element.querySelectorAll("[data-word]")) {
      cell.ariaPressed = String(all.get(cell.dataset.event)?.has(+cell.dataset.word) ?? false);
    }
    showBar();
    return on;
  }

  async function save(wanted) {
    const { chosen, at } = shown;
    const given = wanted && Object.fromEntries([...wanted].map(([id, words]) => [id, [...words]]));
    bar.ariaBusy = element.inert = true; // An edit made meanwhile would be lost.
    try {
      await ask("correct", { at, period: chosen.period, name: chosen.id, links: given, seen: chosen.seen });
      delete chosen.links;
      onsave();
    } catch (error) {
      showBar(problem(error));
    }
    bar.ariaBusy = element.inert = false;
  }

  function replace(wanted) {
    shown.chosen.links = wanted;
    draw();
  }

  function showBar(error) {
    const { chosen, first } = shown;
    const isSaved = first.has.includes("label");
    const state = chosen.links ? ["edited", "not saved"] : isSaved && ["good", "saved"];
    fill(bar,
      html("b", {}, `Utterance ${chosen.id}`),
      state && html("span.tag", { class: state[0], role: "status" }, state[1]),
      Math.abs(first.offset) >= 1 &&
        html("span.note", {}, `${Math.abs(first.offset).toFixed(0)} s ${first.offset > 0 ? "behind" : "ahead of"} the log`),
      error,
      html("span.grows"),
      menu("Events", REACHES, margin, (seconds) => {
        margin = seconds;
        update();
      }),
      button("Clear", () => replace(new Map()), { title: "It refers to no event" }),
      button("Discard edits", () => replace(undefined), { disabled: !chosen.links }),
      button("Remove label", () => save(null), { disabled: !isSaved }),
      button("Save label", () => save(links()), { class: "primary" }));
  }

  function draw() {
    const { chosen, found, first } = shown;
    if (!chosen.links) chosen.seen = first.seen; // Edits stay tied to the label that they began from.
    const linked = [...start()].filter(([, words]) => words.size).sort((a, b) => Math.min(...a[1]) - Math.min(...b[1]));
    const order = [...new Set([...linked.map(([id]) => id), ...found.flatMap((each) => each.rows ?? []).map((row) => row.id)])];
    const options = { numberOf: (id) => order.indexOf(id), toggle, showsAll: margin !== null };
    found.forEach((each, pane) => {
      const title = found.length > 1 && ["The left pane's run", "The right pane's run"][pane];
      const isSame = String(each.words) === String(first.words);
      const fault = each.rows ? { message: "The right pane's run has another corpus." } : each;
      fill(panes[pane], isSame ? drawTrellis(each, links(), { ...options, title }) : problem(fault));
    });
    fill(legend,
      first.legend ? `A cell gives ${first.legend} ` : "This method has no trellis to show. ",
      "Click or drag over cells to link words to an event. Links are underlined",
      first.has.includes("gold") ? ", and gold ones have a dot." : ".");
    showBar();
  }

  const update = updater(element, async () => {
    const { chosen } = kept;
    if (!chosen) return clear(html("span.note", {}, "Choose an utterance to see its trellis, and to correct it."));
    const linked = [...(chosen.links ?? [])].filter(([, words]) => words.size).map(([id]) => id);
    const query = { source: page.source, period: chosen.period, name: chosen.id, margin: margin ?? 0, linked };
    const [at] = page.checkpoints;
    const found = await Promise.all(page.checkpoints.map((each) =>
      ask("utterance", { at: each, ...query }).catch((error) => error)));
    if (!found[0].rows) throw found[0];
    shown = { chosen, at, found, first: found[0] };
    draw();
  }, (error) => clear(problem(error)));

  function clear(message) {
    [legend, ...panes].forEach((each) => fill(each));
    fill(bar, message);
  }

  const cellOf = ({ target: { dataset } }) => dataset.word && [dataset.event, [+dataset.word]];
  element.onpointerdown = (event) => {
    linking = event.buttons === 1 && cellOf(event) ? toggle(...cellOf(event)) : undefined;
  };
  element.onpointerover = (event) => {
    if (event.buttons !== 1) linking = undefined;
    else if (linking !== undefined && cellOf(event)) toggle(...cellOf(event), linking);
  };
  element.onclick = (event) => {
    if (event.detail === 0 && cellOf(event)) toggle(...cellOf(event)); // From the keyboard.
  };
  return { element, update };
}
