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

function matrix({ classes, answers, counts }) {
  const cell = (row, own) => (times, column) => {
    const element = el(`td.${column === own ? "diagonal" : "mistake"}`, {}, times.toLocaleString("en"));
    element.style.setProperty("--share", `${(60 * times) / row.reduce((sum, each) => sum + each)}%`);
    return element;
  };
  const table = el(
    "table.matrix",
    {},
    el("caption.legend", {}, "Each row is a true class, and each column an answer of the model."),
    el("tr", {}, el("td"), answers.map((name) => el("th", { scope: "col" }, name))),
    counts.map((row, own) => el("tr", {}, el("th", { scope: "row" }, classes[own]), row.map(cell(row, own)))),
  );
  return el("details", { open: classes.length <= 6 }, el("summary", {}, "Confusion matrix"), el("div.scrolls", {}, table));
}

export const errors = (data) => [
  el("h1", {}, "Errors"),
  el("p", { id: "summary" }, data.summary),
  data.matrix && matrix(data.matrix),
  data.confusions.length > 0 && el("nav.options", { ariaLabel: "The commonest mistakes" }, data.confusions.map(confusion)),
  gallery(data),
];
