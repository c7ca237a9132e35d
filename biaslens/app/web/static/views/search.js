// The matches of a text or of an example image, which can be kept as a slice.

import { current, href } from "../address.js";
import { write } from "../api.js";
import { choice } from "../controls.js";
import { decisionButton } from "../decision.js";
import { el } from "../dom.js";
import { facts } from "../figures.js";
import { gallery } from "../gallery.js";
import { picture } from "../pictures.js";
import { classTitle } from "../run.js";

function keepButton(data, query) {
  const offered = data.slice.given_name.slice(0, 300);
  return decisionButton({
    id: "keep",
    verb: "Keep as a slice",
    title: "Keep as a slice",
    effect: `All the matches are kept, whatever the filters show. ${data.summary}`,
    name: offered,
    async save(reason, name) {
      const { id } = await write("keep", { query, reason, name: name === data.slice.given_name ? null : name });
      return { view: "slice", id };
    },
  });
}

const inClass = (slice, query) =>
  el(
    "a.option",
    { href: href({ view: "search", ...query, label: slice.label.value }) },
    el("strong", {}, slice.label.name),
    el("span.soft", {}, slice.facts.slice(0, slice.gap ? 2 : 1).map(([title, text]) => `${title}: ${text}`).join(" · ")),
  );

export function search(data) {
  const { text, like, label } = current();
  const query = { text, like, label };
  const classChoice = choice("label", classTitle(), data.labels, "All classes");
  return [
    el(
      "div.title",
      {},
      el("div.heading", {}, data.example && el("span.example", {}, picture(data.example)), el("h1", {}, `“${data.query}”`)),
      data.slice?.gap && keepButton(data, query),
    ),
    el("p", { id: "summary" }, data.summary),
    data.slice
      ? [
          facts(data.slice.facts),
          data.by_class.length > 0 && el("nav.options", { ariaLabel: "The matches in each class" }, data.by_class.map((each) => inClass(each, query))),
          gallery(data, classChoice),
          data.slice.gap && el("p.legend", {}, data.method),
        ]
      : label && el("div.filters", {}, classChoice),
  ];
}
