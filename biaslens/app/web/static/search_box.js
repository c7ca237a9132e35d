// The search box in the bar. It searches when typing pauses, and keeps the class of the search that is shown.

import { current, go } from "./address.js";
import { whenTyped } from "./controls.js";
import { byId } from "./dom.js";

const PAUSE_MS = 2500;

const form = byId("search");
const input = form.elements.text;

function search({ finished }) {
  const text = input.value.trim();
  const shown = current();
  if (!text) return;
  // A short pause in the middle of a query makes no entry in the history. A query that was looked at does.
  const replace = Date.now() - (history.state?.typedAt ?? 0) < PAUSE_MS && text.startsWith(shown.text);
  const label = shown.view === "search" ? shown.label : null;
  go({ view: "search", text, label }, { replace, note: { typedAt: finished ? 0 : Date.now() } });
}

const cancelTyped = whenTyped(input, () => search({ finished: false }));

form.onsubmit = (event) => {
  event.preventDefault();
  cancelTyped();
  search({ finished: true });
};

let shownAddress;

/** Makes the box agree with a new address. */
export function showQuery(state) {
  const text = (state.view === "search" && state.text) || "";
  const moved = shownAddress !== location.search;
  shownAddress = location.search;
  if (!moved || input.value.trim() === text) return;
  cancelTyped();
  input.value = text;
}
