// What all views share about the run, and the messages about its folder and images.

import { read } from "./api.js";
import { byId, el, fill } from "./dom.js";

/** `recoveries` counts the times that all problems went, after which the pictures that failed are worth another try. */
export const run = { problems: [], recoveries: 0 };

let checking;

/** Asks the server again. Calls made meanwhile share the answer. */
export function checkRun() {
  checking ??= read("run")
    .catch((error) => ({ problems: [error.message] }))
    .then(show)
    .finally(() => (checking = null));
  return checking;
}

function show(latest) {
  // A screen reader would read an unchanged alert again.
  if (String(latest.problems) !== String(run.problems)) {
    fill(byId("problems"), latest.problems.map((text) => el("p.problem", {}, text)));
  }
  if (run.problems.length && !latest.problems.length) run.recoveries++;
  Object.assign(run, latest);
  if (byId("caveat").textContent !== (run.caveat ?? "")) byId("caveat").textContent = run.caveat ?? "";
  byId("run-name").textContent = run.name ?? "";
  byId("errors-link").hidden = run.predictions === false;
}

/** Without labels, an image is filed under its prediction. */
export const classTitle = () => (run.task === "unlabelled" ? "Predicted class" : "Class");

export const confidenceTitle = () =>
  run.task === "unlabelled" ? "Probability of the predicted class" : "Probability of the true class";
