// Mark images as in or out of a group. No score is shown, so that the marks cannot bias the gap.

import { current, go, href } from "../address.js";
import { choice, pager } from "../controls.js";
import { el } from "../dom.js";
import { picture } from "../pictures.js";
import { openImage } from "../viewer.js";

const idsOf = (side) => (current()[side] ?? "").split(".").filter(Boolean);

/** The state of a search without what only chooses its pictures. */
export function queryOf({ id, text, like, label, judged, in: inside, out }) {
  return { id, text, like, label, judged, in: inside, out };
}

export const markButton = (query) => el("a.button", { id: "correct", href: href({ ...query, view: "mark" }) }, "Correct the members");

/** Each change is an image with the side to put it on: "in", "out", or null to take its mark away. */
function setMarks(changes) {
  const changed = new Set(changes.map(([image]) => String(image.id)));
  const ids = (side) => [
    ...idsOf(side).filter((id) => !changed.has(id)),
    ...changes.filter(([, to]) => to === side).map(([image]) => image.id),
  ];
  go({ ...current(), in: ids("in").join("."), out: ids("out").join(".") }, { replace: true });
}

function tile(image, place, isMarked) {
  const button = (side, text) => {
    const pressed = isMarked && image.inside === (side === "in");
    return el(
      "button",
      // By its place, so that the focus passes to the image that comes next.
      { id: `${place}-${side}`, ariaPressed: String(pressed), ariaLabel: `${text}: ${image.name}`, onclick: () => setMarks([[image, pressed ? null : side]]) },
      text,
    );
  };
  return el(
    "li",
    {},
    el("button.tile", { id: `tile-${image.id}`, title: image.name, onclick: () => openImage(image.id) }, picture(image)),
    el("div.marks", {}, button("in", "In"), button("out", "Out")),
  );
}

const side = (id, title, images, isMarked = false) =>
  images.length > 0 &&
  el("section.side", { id }, el("h2", {}, title), el("ul.tiles", {}, images.map((image, at) => tile(image, `${id}-${at}`, isMarked))));

export function mark(data) {
  const query = queryOf(current());
  const shown = [...data.inside, ...data.outside];
  const confirm = () => setMarks(shown.map((image) => [image, image.inside ? "in" : "out"]));
  // From the address as it is at the click: the last mark may not have been drawn yet.
  const done = (event) => {
    const marked = queryOf(current());
    event.preventDefault();
    go(marked.in || marked.out || !marked.id ? { ...marked, view: "search" } : { view: "slice", id: marked.id });
  };
  return [
    el(
      "div.title",
      {},
      el("h1", {}, `Correct “${data.query}”`),
      el("a.button.primary", { id: "done", href: href({ ...query, view: "search" }), onclick: done }, "Done: show the gap"),
    ),
    el("p.soft", {}, "Mark what is on the wrong side, and like images follow. The model's scores are hidden until you are done, so that they cannot sway you."),
    el("div.filters", {}, choice("order", "Order", data.orders), el("p.count", {}, el("span", { id: "count" }, data.count))),
    side("inside", "In the group", data.inside),
    side("outside", "Nearest outside it", data.outside),
    shown.length > 0 && el("p", {}, el("button", { id: "confirm", onclick: confirm }, "These are all on the right side")),
    pager(data),
    side("marked", `Your marks (${data.marked.length})`, data.marked, true),
  ];
}
