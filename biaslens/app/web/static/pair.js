// A control and its edit, large and side by side.

import { byId, fill } from "./dom.js";

export function enlargePair(title, figures) {
  fill(byId("pair-title"), title);
  fill(byId("pair-pictures"), figures);
  byId("pair").showModal();
}

byId("pair-close").onclick = () => byId("pair").close();
