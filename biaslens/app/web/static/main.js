// Draws the view that the address names, and draws it again when the address or the run changes.

import { current, href, watch } from "./address.js";
import { read } from "./api.js";
import { announce, byId, el, fill } from "./dom.js";
import { checkRun, run } from "./run.js";
import { showQuery } from "./search_box.js";
import { showImage } from "./viewer.js";
import { classes } from "./views/classes.js";
import { errors } from "./views/errors.js";
import { images } from "./views/images.js";
import { mark } from "./views/mark.js";
import { search } from "./views/search.js";
import { slice } from "./views/slice.js";
import { slices } from "./views/slices.js";

const VIEWS = new Map(Object.entries({ slices, slice, classes, errors, images, search, mark }));
const CHECK_EVERY_MS = 4000;
const JUDGE_AFTER_MS = 800;

const main = document.querySelector("main");
const scrollPositions = new Map();
let shown = {};
let pending;

const versionOfRun = () => JSON.stringify([run.revision, run.pictures, run.recoveries]);
const addressOfView = () => href({ ...current(), image: null });

async function draw() {
  pending?.abort();
  pending = new AbortController();
  const { signal } = pending;
  const { view = "slices", image, ...parameters } = current();
  showQuery(current());
  const stale = shown.address !== addressOfView() || shown.version !== versionOfRun();
  setWaiting(stale, view);
  if (stale) {
    const version = versionOfRun();
    const answer = await load(view, parameters, signal);
    if (signal.aborted) return;
    setWaiting(false);
    show(view, answer, version);
  }
  if (shown.data?.can_be_judged) refine(parameters, signal);
  await showImage(image, shown.data, signal);
}

/** Replaces a search's first answer with the judge's, unless the user moves on. */
async function refine(parameters, signal) {
  await new Promise((resolve) => setTimeout(resolve, JUDGE_AFTER_MS));
  if (signal.aborted) return;
  const answer = await load("search", { ...parameters, judged: 1 }, signal);
  const dialog = document.querySelector("dialog[open]");
  if (dialog) await new Promise((resolve) => dialog.addEventListener("close", resolve, { once: true }));
  if (signal.aborted) return;
  if (answer.error) fill(byId("judging"), `No judge looked at the pictures. ${answer.error}`);
  else show("search", answer, shown.version);
}

function setWaiting(waiting, view) {
  main.ariaBusy = String(waiting);
  byId("waiting").hidden = !(waiting && view === "search");
}

async function load(view, parameters, signal) {
  if (!VIEWS.has(view)) return { error: `This page has no view “${view}”.` };
  return read(view, parameters, signal).then((data) => ({ data }), (error) => ({ error: error.message }));
}

const failure = (message) => [
  el("h1", {}, "This cannot be shown"),
  el("p.problem", { role: "alert" }, message),
  el("p", {}, el("a", { href: "./" }, "Go to the slices")),
];

function show(view, { data, error }, version) {
  // The server gives the last page for one past the end.
  if (data && data.page !== Number(current().page ?? 0)) {
    history.replaceState(history.state, "", href({ ...current(), page: data.page }));
  }
  const before = shown;
  const focused = main.contains(document.activeElement) ? document.activeElement : null;
  const { id, text, like } = current();
  scrollPositions.set(before.address, scrollY);
  shown = { address: addressOfView(), subject: href({ view, id, text, like }), version, data };
  fill(main, data ? VIEWS.get(view)(data) : failure(error));

  const heading = main.querySelector("h1");
  document.title = `${heading.textContent} · biaslens`;
  for (const link of document.querySelectorAll("[data-views]")) {
    link.ariaCurrent = link.dataset.views.split(" ").includes(view) ? "page" : null;
  }
  if (!before.address) return;
  if (shown.subject !== before.subject) scrollTo(0, scrollPositions.get(shown.address) ?? 0);
  else if (data?.page !== before.data?.page) main.querySelector(".filters")?.scrollIntoView({ block: "nearest" });
  restoreFocus(focused, heading, shown.subject !== before.subject);
  if (shown.address !== before.address) announce([heading.textContent, data?.count].filter(Boolean).join(": "));
}

/** Drawing replaces the control that had the focus. Its successor gets it, or else the heading. */
function restoreFocus(focused, heading, moved) {
  if (document.activeElement.closest("#search, dialog[open]") || !(focused || moved)) return;
  heading.tabIndex = -1;
  ((!moved && focused.id && byId(focused.id)) || heading).focus({ preventScroll: true });
}

async function follow() {
  if (document.hidden) return;
  await checkRun();
  if (shown.version !== versionOfRun() && main.ariaBusy !== "true") draw();
}

await checkRun();
watch(draw);
draw();
setInterval(follow, CHECK_EVERY_MS);
addEventListener("focus", follow);
