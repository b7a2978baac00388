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
 * Returns a function that brings `element` up to date with what `inputs` gives.
 *
 * If that has changed, it awaits `job` of it, with `element` marked as busy, and hands the result
 * and the inputs to `show`. A result that is out of date by then is dropped, so typing and sliding
 * build no queue. By default, an error is shown in place of the element's contents.
 */
export function follower(element, inputs, job, show, fail = (error) => fill(element, problem(error))) {
  let asked;
  return async () => {
    if (element.ariaBusy === "true") return;
    while (asked !== JSON.stringify(inputs())) {
      element.ariaBusy = "true";
      const given = JSON.parse((asked = JSON.stringify(inputs())));
      const result = await job(given).catch((error) => error);
      if (asked !== JSON.stringify(inputs()) || !element.isConnected) continue;
      try {
        result instanceof Error ? fail(result) : show(result, given);
      } catch (error) {
        fail(error);
      }
    }
    element.ariaBusy = "false";
  };
}
