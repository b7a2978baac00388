// Asks the server, and keeps a part of the page in step with its answers.

import { fill, problem } from "./dom.js";

/** Returns what the view's method of that name returns, or throws its message. The query has the token. */
export async function ask(name, parameters = {}) {
  const response = await fetch(`api/${name}${location.search}`, {
    method: "POST",
    headers: { "Content-Type": "application/json" },
    body: JSON.stringify(parameters),
  }).catch(() => {
    throw new Error("The server does not answer. Start `groundlab explore` again.");
  });
  const body = await response.json();
  if (!response.ok) throw new Error(body.error);
  return body;
}

/**
 * Returns a function that runs `job`, with `element` marked as busy. Calls that come meanwhile
 * become one more run, so typing and sliding never build a queue. By default, an error is shown
 * in place of the element's contents.
 */
export function updater(element, job, fail = (error) => fill(element, problem(error))) {
  let wanted = false;
  return async () => {
    wanted = true;
    if (element.ariaBusy === "true") return;
    element.ariaBusy = "true";
    while (wanted) {
      wanted = false;
      await job().catch(fail);
    }
    element.ariaBusy = "false";
  };
}
