// An utterance's trellis: a row for each event, and a column for each word.

import { html, hue } from "./dom.js";

/** Returns seconds as minutes and seconds. */
export function clock(seconds) {
  const whole = Math.round(Math.abs(seconds));
  return `${seconds < 0 ? "-" : ""}${Math.floor(whole / 60)}:${String(whole % 60).padStart(2, "0")}`;
}

const isLikely = (row) =>
  row.cells?.some((cell) => cell.path || cell.score > 0) ||
  [row.predicted, row.label, row.gold].some((words) => words.length);

/**
 * Returns the table of what `utterance` gave, with the words in `links` underlined.
 *
 * `links` holds the words of each event's id, and `numberOf` gives an event's colour. Unless
 * `showsAll`, unlikely events are left out. Only if it `isEditable` do its buttons name their links.
 */
export function drawTrellis({ words, rows, legend, no_event: noEvent }, links, { numberOf, isEditable, showsAll, title }) {
  const scores = rows.flatMap((row) => row.cells ?? []).map((cell) => Math.abs(cell.score));
  const top = scores.reduce((a, b) => Math.max(a, b), 1);
  const look = (cell) => ({ "--score": Math.max(cell?.score ?? 0, 0) / top, class: cell?.path });
  const score = (cell) => (Math.abs(cell?.score) >= 0.005 ? cell.score.toFixed(2) : "");

  function eventRow({ id, text, time, cells, gold }) {
    const box = (word, at) =>
      html("td", look(cells?.[at]),
        html("button", {
          type: "button",
          class: gold.includes(at) && "gold",
          title: cells?.[at].attribute || null,
          "aria-label": `${word}: ${id}`,
          "aria-pressed": String(links.get(id)?.includes(at) ?? false),
          "aria-disabled": !isEditable && "true",
          "data-event": isEditable && id,
          "data-word": isEditable && String(at),
        }, score(cells?.[at]), html("small", {}, score(cells?.[at]) && cells[at].attribute)));
    return html("tr", { "--hue": hue(numberOf(id)) },
      html("th", { scope: "row" },
        html("button", { type: "button", "data-row": isEditable && id, title: `${id}: ${text}` },
          time !== null && html("time", {}, clock(time)), text)),
      words.map(box));
  }

  const likely = rows.filter((row) => isLikely(row) || links.get(row.id)?.length);
  return html("table.trellis", {},
    html("tr", {}, html("th.note", { title: legend }, title), words.map((word) => html("th", { scope: "col" }, word))),
    (showsAll || !likely.length ? rows : likely).map(eventRow),
    noEvent && html("tr.none", {},
      html("th", { scope: "row" }, "No event"),
      noEvent.map((cell) => html("td", look(cell), html("span", {}, score(cell))))));
}
