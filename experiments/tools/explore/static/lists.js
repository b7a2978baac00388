// What the lists of examples share.

import { textBox } from "./dom.js";
import { set, state } from "./state.js";

const places = new WeakMap();

/** Refills a list. It stays scrolled as it was, unless it is now another `part` of the examples. */
export function keepingPlace(list, part, refill) {
  const { scrollTop, scrollLeft } = list;
  refill();
  list.scrollTo(scrollLeft, places.get(list) === JSON.stringify(part) ? scrollTop : 0);
  places.set(list, JSON.stringify(part));
}

/** Returns the box in which the state's `search` is typed. */
export function searchBox() {
  const attributes = { type: "search", "aria-label": "Search", placeholder: "Search ids and text" };
  const box = textBox("input.search", attributes, (search) => set({ search, page: 0 }, "searching"));
  return { element: box.element, update: () => box.show(state.search) };
}
