// One image, large, over the view. It is open whenever the address has `image`.

import { current, go, href } from "./address.js";
import { read } from "./api.js";
import { byId, el, fill } from "./dom.js";
import { facts, outcome, probability, sliceLink } from "./figures.js";
import { picture } from "./pictures.js";
import { confidenceTitle, run } from "./run.js";

const dialog = byId("viewer");
const buttons = new Map([[-1, byId("viewer-previous")], [1, byId("viewer-next")]]);

let gallery; // the page of images under the viewer, if the view has one
let shownId;
let steps = Promise.resolve();

export const openImage = (id) => go({ ...current(), image: id }, { note: { openedFrom: href(current()) } });

/** Shows the image with this id, or closes if there is none. `page` is what the server gave for the view. */
export async function showImage(id, page, signal) {
  gallery = page?.members ? page : null;
  if (id === undefined) {
    if (dialog.open) dialog.close();
    if (shownId !== undefined) byId(`tile-${shownId}`)?.focus();
    shownId = undefined;
    return;
  }
  const image = await read("image", { id }, signal).catch((error) => error);
  if (signal.aborted) return;
  shownId = id;
  const failed = image instanceof Error;
  const index = indexOf(id);
  fill(byId("viewer-picture"), !failed && picture(image, "large"));
  fill(byId("viewer-name"), failed ? image.message : image.name);
  fill(byId("viewer-details"), !failed && current().view !== "mark" && details(image));
  fill(byId("viewer-place"), index >= 0 && `${(gallery.start + index + 1).toLocaleString("en")} of ${gallery.total.toLocaleString("en")}`);
  for (const [direction, button] of buttons) button.ariaDisabled = String(!neighbour(direction));
  if (!dialog.open) dialog.showModal();
  if (!dialog.contains(document.activeElement)) byId("viewer-close").focus();
}

function details(image) {
  const section = (title, ...content) => el("section", {}, el("h3", {}, title), content);
  return [
    facts(
      [
        [run.task === "unlabelled" ? "Predicted" : "Label", image.label],
        image.predicted !== null && ["Prediction", outcome(image)],
        [confidenceTitle(), probability(image.confidence)],
      ].filter(Boolean),
    ),
    run.task !== "multi-label" && section("Top predictions", topPredictions(image.top)),
    image.other_labels.length > 0 && section("Its other labels", el("ul.scores", {}, image.other_labels.map(otherLabel))),
    section("Slices", image.slices.length ? el("p.chips", {}, image.slices.map(sliceLink)) : el("p.soft", {}, "None")),
    !run.no_search_because && el("a.button.primary", { href: href({ view: "search", like: image.id }) }, "More like this"),
  ];
}

function score(name, value) {
  const row = el("li", {}, el("span", {}, name), el("span", {}, probability(value)));
  row.style.setProperty("--share", `${100 * value}%`);
  return row;
}

const prediction = (each) =>
  score([each.name, each.own && run.task !== "unlabelled" && el("span.soft", {}, " (label)")], each.probability);

const topPredictions = (top) =>
  top.length
    ? el("ol.scores", {}, top.map(prediction))
    : el("p.soft", {}, "This run does not hold them. Scan again with the model, or with a score for every class.");

const otherLabel = (each) => score([each.label, " ", outcome(each)], each.confidence);

const indexOf = (id) => gallery?.members.findIndex((image) => String(image.id) === id) ?? -1;

/** The change of address that leads to the image before (-1) or after (1), which may be on another page. */
function neighbour(direction) {
  const index = indexOf(current().image);
  if (index < 0) return null;
  const beside = gallery.members[index + direction];
  if (beside) return { image: beside.id };
  const beyond = direction < 0 ? gallery.before : gallery.after;
  return beyond === null ? null : { image: beyond, page: gallery.page + direction };
}

// Keys wait their turn, so that none is lost while the next page loads.
const inTurn = (action) => (steps = steps.then(action));

function step(direction) {
  const change = neighbour(direction);
  return change && go({ ...current(), ...change }, { replace: true, note: history.state });
}

function close() {
  const { image, ...rest } = current();
  if (image === undefined) return;
  // Going back, where that leads to the same place, keeps closed images out of the history.
  if (history.state?.openedFrom !== href(rest)) return go(rest, { replace: true });
  history.back();
  return new Promise((resolve) => addEventListener("popstate", resolve, { once: true }));
}

for (const [direction, button] of buttons) button.onclick = () => inTurn(() => step(direction));
byId("viewer-close").onclick = () => inTurn(close);
dialog.oncancel = (event) => {
  event.preventDefault();
  inTurn(close);
};
addEventListener("keydown", (event) => {
  const direction = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
  if (!dialog.open || !direction || event.altKey || event.metaKey || event.ctrlKey) return;
  event.preventDefault();
  inTurn(() => step(direction));
});
