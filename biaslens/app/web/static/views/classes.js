// Each class as a card.

import { current, filtered, go } from "../address.js";
import { choice, field, pager, whenTyped } from "../controls.js";
import { el } from "../dom.js";
import { classHref, facts, sliceLink } from "../figures.js";
import { strip } from "../pictures.js";

// One input serves every drawing, so that what is typed while the list loads is not lost.
const name = el("input", { id: "class-name", type: "search", autocomplete: "off" });
whenTyped(name, (text) => go(filtered({ name: text }), { replace: "name" in current() }));
addEventListener("popstate", () => (name.value = current().name ?? ""));

const card = (each) =>
  el(
    "article.card",
    {},
    el("div.heading", {}, el("h2", {}, el("a", { href: classHref(each) }, each.name)), each.slices.map(sliceLink)),
    strip(each.members, classHref(each)),
    facts(each.facts),
  );

export function classes(data) {
  if (document.activeElement !== name) name.value = current().name ?? "";
  return [
    el("h1", {}, "Classes"),
    el("p.soft", {}, data.summary),
    el("div.filters", {}, field("Name", name), choice("order", "Order", data.orders)),
    data.classes.length ? data.classes.map(card) : el("p.empty", {}, "No class has such a name."),
    pager(data),
    el("p.legend", {}, "Each row of pictures runs from the class's surest image to its least sure."),
  ];
}
