// The chosen utterance: its trellis in each pane, and the correction that is being made to it.

import { between, button, fill, html, menu, problem } from "./dom.js";
import { keepingPlace } from "./lists.js";
import { ask, follower } from "./requests.js";
import { isSame, set, state } from "./state.js";
import { drawTrellis } from "./trellis.js";

const REACHES = [[null, "Likely events"], [0, "All candidates"], [60, "Within 1 min"], [300, "Within 5 min"]];

/** Returns `[id, words]` for each event that has any words on that side. */
const linksOf = (rows, side) => rows.map((row) => [row.id, row[side]]).filter(([, words]) => words.length);

/**
 * The first pane's trellis takes the edits, and the second shows its own run's links.
 *
 * `chosen` gives the `panes`, `source`, `period` and `name` of the utterance, if there is one.
 * `coloured` gives the ids of the events that have a colour in the list already.
 */
export function correctionCard(page, chosen, coloured, onsave) {
  const [bar, legend] = [html("div.bar"), html("p.note")];
  const panes = page.panes().map(() => html("div.scrolls"));
  const element = html("section.card.stack.correction", {}, bar, html("div.stack.grows", {}, panes), legend);
  let shown, drawn, drag, drags = 0;

  const isCurrent = () => shown && shown.name === state.utterance && isSame(shown.period, state.period);
  const isSaved = () => shown.first.has.includes("label");
  const links = () => state.links ?? linksOf(shown.first.rows, isSaved() ? "label" : "predicted");

  // Edits stay tied to the label that they began from.
  const edit = (wanted, gesture) => set({ links: wanted, seen: state.links ? state.seen : shown.first.seen }, gesture);

  /** Links the words to the event, or unlinks them. By default, whichever changes something. */
  function toggle(id, words, on) {
    const all = new Map(links());
    const own = all.get(id) ?? [];
    on ??= !words.some((word) => own.includes(word));
    all.set(id, on ? [...new Set([...own, ...words])] : own.filter((word) => !words.includes(word)));
    edit([...all].filter(([, each]) => each.length), `drag ${drags}`);
    return on;
  }

  async function save(wanted) {
    if (!wanted && !confirm("Remove this utterance's label from the file?")) return;
    const { panes: [at], period, name, first } = shown;
    bar.ariaBusy = element.inert = true; // An edit made meanwhile would be lost.
    try {
      const seen = state.links ? state.seen : first.seen;
      await ask("correct", { at, period, name, seen, links: wanted && Object.fromEntries(wanted) });
      onsave();
    } catch (error) {
      showBar(problem(error));
    }
    bar.ariaBusy = element.inert = false;
  }

  function showBar(error) {
    const { name, first: { offset } } = shown;
    const status = state.links ? ["edited", "not saved"] : isSaved() && ["good", "saved"];
    fill(bar,
      html("b", {}, `Utterance ${name}`),
      status && html("span.tag", { class: status[0], role: "status" }, status[1]),
      Math.abs(offset) >= 1 &&
        html("span.note", {}, `${Math.abs(offset).toFixed(0)} s ${offset > 0 ? "behind" : "ahead of"} the log`),
      error,
      html("span.grows"),
      menu("Events", REACHES, state.margin, (margin) => set({ margin })),
      button("Clear", () => edit([]), { title: "It refers to no event" }),
      button("Discard edits", () => set({ links: null, seen: "" }), { disabled: !state.links }),
      button("Remove label", () => save(null), { disabled: !isSaved() }),
      button("Save label", () => save(links()), { class: "primary" }));
  }

  function draw() {
    const { found, first, name } = shown;
    const order = [...new Set([...coloured(), ...found.flatMap((each) => each.rows ?? []).map((row) => row.id)])];
    found.forEach((each, pane) => {
      const title = found.length > 1 && ["The left pane's run", "The right pane's run"][pane];
      const options = { numberOf: (id) => order.indexOf(id), isEditable: !pane, showsAll: state.margin !== null, title };
      const fault = each.rows ? { message: "The right pane's run has another corpus." } : each;
      const table = () => drawTrellis(each, new Map(pane ? linksOf(each.rows, "predicted") : links()), options);
      keepingPlace(panes[pane], name, () => fill(panes[pane], isSame(each.words, first.words) ? table() : problem(fault)));
    });
    fill(legend,
      first.legend ? `A cell gives ${first.legend} ` : "This method has no trellis to show. ",
      "Click or drag over cells to link words to an event. Links are underlined",
      first.has.includes("gold") ? ", and gold ones have a dot." : ".");
  }

  /** An edit only marks the cells again, so that no row moves or loses the focus under the user. */
  function mark() {
    const all = new Map(links());
    for (const cell of element.querySelectorAll("[data-word]")) {
      cell.ariaPressed = String(all.get(cell.dataset.event)?.includes(+cell.dataset.word) ?? false);
    }
    if (!isSame(drawn, (drawn = state.links))) showBar();
  }

  function clear(message) {
    shown = null;
    [legend, ...panes].forEach((each) => fill(each));
    fill(bar, message);
  }

  async function read({ panes: checkpoints, source, period, name, margin }) {
    const query = { source, period, name, margin: margin ?? 0, linked: (state.links ?? []).map(([id]) => id) };
    return checkpoints && Promise.all(checkpoints.map((at, pane) =>
      ask("utterance", { at, ...query }).catch((error) => (pane ? error : Promise.reject(error)))));
  }

  const inputs = () => ({ ...chosen(), margin: state.margin, colours: coloured() });
  const update = follower(element, inputs, read, (found, given) => {
    if (!found) return clear(html("span.note", {}, "Choose an utterance to see its trellis, and to correct it."));
    [shown, drawn] = [{ ...given, found, first: found[0] }, state.links];
    draw();
    showBar();
  }, (error) => clear(problem(error)));

  const cellOf = ({ target }) => isCurrent() && target.dataset.word && { id: target.dataset.event, word: +target.dataset.word };
  element.onpointerdown = (event) => {
    const cell = event.buttons === 1 && cellOf(event);
    drags += 1;
    drag = cell && { ...cell, on: toggle(cell.id, [cell.word]) };
  };
  element.onpointerover = (event) => {
    const cell = cellOf(event);
    if (event.buttons !== 1) drag = null;
    if (!drag || !cell) return;
    toggle(cell.id, cell.id === drag.id ? between(drag.word, cell.word) : [cell.word], drag.on); // A quick drag skips cells.
    drag = { ...drag, ...cell };
  };
  element.onclick = (event) => {
    const [cell, id] = [cellOf(event), event.target.closest("[data-row]")?.dataset.row];
    if (event.detail === 0) drags += 1; // From the keyboard.
    if (event.detail === 0 && cell) toggle(cell.id, [cell.word]);
    if (id !== undefined && isCurrent()) toggle(id, [...shown.first.words.keys()]);
  };
  return {
    element,
    update() {
      if (isCurrent()) mark();
      update();
    },
  };
}
