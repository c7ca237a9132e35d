// One slice: its figures, its images, what it is compared with, and the edits that tested its causes.

import { current } from "../address.js";
import { write } from "../api.js";
import { decisionButton } from "../decision.js";
import { el } from "../dom.js";
import { classHref, facts, figures, probability, sliceLink, tags } from "../figures.js";
import { gallery, tiles } from "../gallery.js";
import { picture } from "../pictures.js";
import { enlargePair } from "../pair.js";
import { markButton } from "./mark.js";

function reviewButtons(slice) {
  const button = (verb, effect, decision, name) =>
    decisionButton({
      id: `review-${verb.toLowerCase()}`,
      verb,
      title: `${verb} ${slice.id}, “${slice.name}”`,
      effect,
      name,
      save: (reason, newName) => write("review", { id: slice.id, reason, ...decision(newName) }).then(current),
    });
  return el(
    "div.actions",
    { role: "group", ariaLabel: "Review" },
    markButton({ id: slice.id }),
    button("Accept", "It counts among the findings, and every report gives your reason.", () => ({ accept: true })),
    button("Rename", "It counts among the findings under this name, with your reason.", (rename) => ({ rename }), slice.given_name),
    slice.list !== "dismissed" &&
      button("Dismiss", "It leaves the findings. Accepting it later brings it back.", () => ({ dismiss: true })),
  );
}

const edited = (image) =>
  el(
    "figure",
    {},
    picture(image, "tile", `${image.side} of ${image.name ?? "a generated image"}`),
    el("figcaption.caption", {}, image.side, " ", el("span.soft", {}, probability(image.confidence))),
  );

const cause = (tested) =>
  el(
    "article.card",
    {},
    el("div.heading", {}, el("h3", {}, tested.name), tags([tested.verdict])),
    el("p.soft", {}, tested.reason),
    tested.regions.length > 0 && el("div.strip", {}, tested.regions.map((place) => picture(place, "tile", `the region in ${place.name}`))),
    tested.pairs.length > 0 && el("div.pairs", {}, tested.pairs.map((pair) => el("button.pair", { onclick: () => enlargePair(tested.name, pair.map(edited)) }, pair.map(edited)))),
    facts(tested.facts),
  );

function causes(data) {
  const confirmed = data.causes.filter((each) => each.verdict === "confirmed");
  const others = data.causes.filter((each) => each.verdict !== "confirmed");
  return el(
    "section",
    { id: "causes" },
    el("h2", {}, "Causes"),
    !data.causes.length && el("p", {}, "To test its causes, run ", el("code", {}, `biaslens confirm RUN --slice ${data.slice.id}`), "."),
    confirmed.map(cause),
    others.length > 0 &&
      el("details", { open: !confirmed.length }, el("summary", {}, `Tested, and not confirmed (${others.length})`), others.map(cause)),
    el("p.legend", {}, data.method),
  );
}

export function slice(data) {
  const found = data.slice;
  return [
    el(
      "div.title",
      {},
      el(
        "div.heading",
        {},
        el("h1", {}, el("span.id", {}, found.id), ` ${found.name}`),
        el("a", { href: classHref(found.label) }, found.label.name),
        tags(found.list === "minor" ? ["minor", ...found.tags] : found.tags),
      ),
      reviewButtons(found),
    ),
    el("p", { id: "summary" }, data.summary),
    figures(found),
    found.remarks.length > 0 && el("ul.notes", {}, found.remarks.map((text) => el("li", {}, text))),
    data.parent && el("p.chips", {}, el("span.soft", {}, "Listed under"), sliceLink(data.parent)),
    data.parts.length > 0 && el("p.chips", {}, el("span.soft", {}, "Under it"), data.parts.map(sliceLink)),
    gallery(data),
    data.contrast.length > 0 && el("section", {}, el("h2", {}, "Outside the slice, for contrast"), tiles(data.contrast)),
    (data.testable || data.causes.length > 0) && causes(data),
  ];
}
