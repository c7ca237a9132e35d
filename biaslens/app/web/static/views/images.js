// The whole pool, or one class.

import { el } from "../dom.js";
import { facts, sliceLink } from "../figures.js";
import { gallery } from "../gallery.js";

export const images = (data) => [
  el("div.heading", {}, el("h1", {}, data.class?.name ?? "Images"), data.class?.slices.map(sliceLink)),
  data.class ? facts(data.class.facts) : el("p.soft", {}, data.summary),
  gallery(data),
];
