// Places the figures and names that the server has written out.

import { href } from "./address.js";
import { el } from "./dom.js";

export const probability = (value) => value.toFixed(2);

export const facts = (pairs) =>
  el("dl.facts", {}, pairs.map(([title, text]) => el("div", {}, el("dt", {}, title), el("dd", {}, text))));

/** A slice's or a query's figures: the gap leads, and the p-value is in second place. */
export const figures = (slice) => [
  el("div.figures", {}, facts(slice.facts), slice.gap && gapPlot(slice.gap)),
  slice.further.length > 0 && el("p.soft", { id: "further" }, slice.further.map(([title, text]) => `${title}: ${text}`).join(" · ")),
];

export const tags = (texts) => texts.map((text) => el("span.tag", {}, text));

export const sliceHref = (slice) => href({ view: "slice", id: slice.id });

export const classHref = (label) => href({ view: "images", label: label.value });

export const sliceLink = (slice) =>
  el("a.chip", { href: sliceHref(slice) }, el("span.id", {}, slice.id), ` ${slice.name}`, slice.list !== "main" && ` (${slice.list})`);

/** Right or wrong by a sign and by words, as well as by colour. */
export function outcome(image) {
  if (image.right === null) return null;
  return image.right
    ? el("span.right", {}, el("span", { ariaHidden: "true" }, "✓ "), "right")
    : el("span.wrong", {}, el("span", { ariaHidden: "true" }, "✗ "), `taken for ${image.predicted}`);
}

/** A gap and its interval, on a scale from -1 to 1. The same figures are always given as text. */
export function gapPlot([low, gap, high]) {
  const plot = el(`span.gap-plot.${gap < 0 ? "low" : "high"}`, { ariaHidden: "true" }, el("i"), el("b"));
  for (const [name, value] of Object.entries({ low, gap, high })) {
    plot.style.setProperty(`--${name}-at`, `${50 + 50 * Math.max(-1, Math.min(1, value))}%`);
  }
  return plot;
}
