// The search box in the bar. It searches when typing pauses, and keeps the class of the search that is shown.

import { current, go } from "./address.js";
import { whenTyped } from "./controls.js";
import { byId } from "./dom.js";

const form = byId("search");
const input = form.elements.text;

function search({ finished }) {
  const text = input.value.trim();
  const shown = current();
  if (!text) return;
  // One query makes one entry in the history, however often its typing pauses.
  const replace = Boolean(history.state?.typing);
  const label = shown.view === "search" ? shown.label : null;
  go({ view: "search", text, label }, { replace, note: { typing: !finished } });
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
