// The page's one state. It lives in the address, so a reload, Back and a shared link all restore it.
//
// Everything is drawn from `state`, and only `set` changes it.

/** What a key is while the address does not have it. */
const USUAL = {
  tab: null, // The view's first.
  panes: null, // Each has a `run` by name, and a `step` unless it is the latest.
  source: null, // The first on offer.
  // A list of examples.
  search: "", page: 0, errors: true, by: "", descending: false, row: null,
  // An agent's map: the task that was opened, and the `draft` that edits have made of it.
  opened: null, draft: null,
  // An aligner's match. `links` are the unsaved edits, made to the label that was `seen`.
  period: null, filter: null, utterance: null, margin: null, links: null, seen: "",
};

export const state = {};
export const isSame = (one, other) => JSON.stringify(one) === JSON.stringify(other);

let draw = () => {};
let lastGesture;

function read() {
  let given = {};
  try {
    given = JSON.parse(decodeURIComponent(location.hash.slice(1)));
  } catch {} // An address with no state, or one that was cut short, opens the usual view.
  for (const [key, usual] of Object.entries(USUAL)) state[key] = given?.[key] ?? usual;
}

/**
 * Changes the state, and draws it. Back undoes a change, or all of one `gesture`, such as typing.
 * With the gesture "settle", the page has only filled in a choice, and there is nothing to undo.
 */
export function set(changes, gesture) {
  Object.assign(state, changes);
  const given = Object.entries(state).filter(([key, value]) => !isSame(value, USUAL[key]));
  const hash = `#${encodeURIComponent(JSON.stringify(Object.fromEntries(given)))}`;
  const goesOn = gesture === "settle" || (gesture && gesture === lastGesture);
  if (hash !== location.hash) history[goesOn ? "replaceState" : "pushState"](null, "", hash);
  if (gesture !== "settle") lastGesture = gesture;
  draw();
}

/** Does `set` with the unsaved edits dropped, if the user agrees. Otherwise it undraws the choice. */
export function leave(changes) {
  if (state.links && !confirm("This utterance has edits that are not saved. Discard them?")) return draw(true);
  set({ links: null, seen: "", ...changes });
}

/** Calls `drawAll` now and after each change. If its argument is true, it must build the page anew. */
export function watch(drawAll) {
  draw = drawAll;
  window.onpopstate = () => {
    lastGesture = undefined;
    read();
    draw();
  };
  read();
  draw();
}
