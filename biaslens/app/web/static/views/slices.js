// The findings: each slice as a card, with its parts under it.

import { current, filtered, href } from "../address.js";
import { choice, pager } from "../controls.js";
import { el } from "../dom.js";
import { facts, gapPlot, sliceHref, tags } from "../figures.js";
import { strip } from "../pictures.js";
import { classTitle } from "../run.js";

const LISTS = { main: "Findings", minor: "Minor", dismissed: "Dismissed" };

const card = (slice, level) =>
  el(
    "article.card",
    {},
    el(
      "div.heading",
      {},
      el(level, {}, el("a", { href: sliceHref(slice) }, el("span.id", {}, slice.id), ` ${slice.name}`)),
      el("span.soft", {}, slice.label.name),
      tags(slice.tags),
      gapPlot(slice.gap),
    ),
    strip(slice.members, sliceHref(slice)),
    facts(slice.facts),
  );

const family = ([whole, ...parts]) => [
  card(whole, "h2"),
  parts.length > 0 &&
    el("details.parts", {}, el("summary.soft", {}, `${parts.length} within ${whole.id}`), parts.map((part) => card(part, "h3"))),
];

function tabs(counts) {
  const tab = ([list, title]) =>
    el(
      "a",
      { id: `list-${list}`, href: href(filtered({ list })), ariaCurrent: list === (current().list ?? "main") ? "true" : null },
      `${title} `,
      el("span.soft", {}, String(counts[list])),
    );
  return el("nav.tabs", { ariaLabel: "Lists of slices" }, Object.entries(LISTS).map(tab));
}

export const slices = (data) => [
  el("h1", {}, data.headline),
  el("p.soft", {}, data.summary),
  data.cautions.length > 0 && el("ul.notes", {}, data.cautions.map((text) => el("li", {}, text))),
  el("div.filters.spread", {}, tabs(data.lists), data.labels.length > 0 && choice("label", classTitle(), data.labels, "All classes")),
  data.families.length ? data.families.map(family) : el("p.empty", {}, "No slices in this list."),
  pager(data),
  el("p.legend", {}, data.method),
];
