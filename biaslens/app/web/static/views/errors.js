// The images that the model gets wrong, and what it takes them for.

import { filtered, href } from "../address.js";
import { el } from "../dom.js";
import { gallery } from "../gallery.js";

const confusion = ({ label, predicted, share }) =>
  el(
    "a.option",
    { href: href(filtered({ label: label.value, predicted: predicted.value })) },
    el("span", {}, el("strong", {}, label.name), " taken for ", el("strong", {}, predicted.name)),
    el("span.soft", {}, share),
  );

export const errors = (data) => [
  el("h1", {}, "Errors"),
  el("p", { id: "summary" }, data.summary),
  data.confusions.length > 0 && el("nav.options", { ariaLabel: "The commonest mistakes" }, data.confusions.map(confusion)),
  gallery(data),
];
