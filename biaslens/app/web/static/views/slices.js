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
      el("span.soft", {}, [slice.label.name, slice.place].filter(Boolean).join(", ")),
      tags(slice.tags),
      gapPlot(slice.gap),
    ),
    el("p.finding", {}, slice.finding),
    strip(slice.members, sliceHref(slice)),
    facts(slice.facts),
  );

const family = ([whole, ...parts]) => [
  card(whole, "h2"),
  parts.length > 0 &&
    el("details.parts", {}, el("summary.soft", {}, `${parts.length} under ${whole.id}`), parts.map((part) => card(part, "h3"))),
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

const failure = ({ label, lead, figures, answers }) =>
  el("li", {}, el("a", { href: href({ view: "errors", label }) }, el("strong", {}, lead)), `, ${figures}. ${answers}`);

const opening = (data) =>
  el(
    "div.opening",
    {},
    el(
      "div",
      {},
      data.worst.length > 0 && el("ul", { id: "worst" }, data.worst.map(failure)),
      el("p", {}, data.remarks.join(" ")),
      el("p.soft", {}, `${data.summary} ${data.terms}`),
      el("p", {}, data.slices),
    ),
    data.remedies.length > 0 && el("div.remedies", {}, el("h2", {}, "What to do"), el("ul", {}, data.remedies.map((text) => el("li", {}, text)))),
  );

export const slices = (data) => [
  el("h1", {}, data.headline),
  opening(data),
  data.cautions.length > 0 && el("ul.notes", {}, data.cautions.map((text) => el("li", {}, text))),
  el("div.filters.spread", {}, tabs(data.lists), data.labels.length > 0 && choice("label", classTitle(), data.labels, "All classes")),
  data.families.length ? data.families.map(family) : el("p.empty", {}, "No slices in this list."),
  pager(data),
  el("p.legend", {}, data.method),
];
