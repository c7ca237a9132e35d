// A page of images under its filters.

import { current, filtered, href, isPlainClick } from "./address.js";
import { choice, pager } from "./controls.js";
import { el } from "./dom.js";
import { outcome, probability } from "./figures.js";
import { picture } from "./pictures.js";
import { classTitle, confidenceTitle } from "./run.js";
import { openImage } from "./viewer.js";

function tile(image) {
  const onclick = (event) => {
    if (!isPlainClick(event)) return;
    event.preventDefault();
    openImage(image.id);
  };
  return el(
    "a.tile",
    { id: `tile-${image.id}`, href: href({ ...current(), image: image.id }), title: image.name, onclick },
    picture(image),
    el("span.caption", {}, el("span.label", {}, image.label), " ", el("span.soft", {}, probability(image.confidence))),
    outcome(image),
    image.slices && el("span.holders", {}, `in ${image.slices.join(", ") || "no slice"}`),
  );
}

export const tiles = (images) => el("ul.tiles", {}, images.map((image) => el("li", {}, tile(image))));

/** `leading` is a control to put before the filters. */
export function gallery(data, leading) {
  const state = current();
  const titles = { label: [classTitle(), "All classes"], outcome: ["Outcome", "Right or wrong"], predicted: ["Predicted", "Any class"] };
  // A filter with one value can change nothing, unless it is in use.
  const filters = Object.entries(data.filters).filter(([name, options]) => options.length > 1 || name in state);
  const cleared = filtered(Object.fromEntries(filters.map(([name]) => [name, null])));
  return el(
    "section",
    { id: "gallery", ariaLabel: "Images" },
    el(
      "div.filters",
      {},
      leading,
      filters.map(([name, options]) => choice(name, titles[name][0], options, titles[name][1])),
      choice("order", "Order", data.orders),
      el(
        "p.count",
        {},
        el("span", { id: "count" }, data.count),
        filters.some(([name]) => name in state) && el("a", { href: href(cleared) }, "Clear filters"),
      ),
    ),
    data.total ? tiles(data.members) : el("p.empty", {}, "No images to show."),
    data.total > 0 && el("p.legend", {}, `Under each picture: its ${classTitle().toLowerCase()}, and the ${confidenceTitle().toLowerCase()}.`),
    pager(data),
  );
}
