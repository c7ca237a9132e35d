// The matches of a text or of an example image, which can be kept as a slice.

import { current, href } from "../address.js";
import { write } from "../api.js";
import { choice } from "../controls.js";
import { decisionButton } from "../decision.js";
import { el } from "../dom.js";
import { figures } from "../figures.js";
import { gallery } from "../gallery.js";
import { picture } from "../pictures.js";
import { markButton, queryOf } from "./mark.js";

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

/** The figures of the matches in each class, as links where a search in that class gives the same images. */
function byClass(data, query) {
  const option = ({ value, name, figures }) => {
    const text = [el("strong", {}, name), el("span.soft", {}, figures)];
    return data.classes.same_matches
      ? el("a.option", { href: href({ view: "search", ...query, judged: null, label: value }) }, text)
      : el("div.option", {}, text);
  };
  return el("div.options", { role: "group", ariaLabel: "The matches in each class" }, data.by_class.map(option));
}

export function search(data) {
  const query = { ...queryOf(current()), judged: data.judged };
  const judging = data.can_be_judged && "This is a first answer. The judge is looking at the pictures, and may change it.";
  const { options, chosen, required } = data.classes;
  const classChoice = choice("label", "Search in", options, !required && "All classes", chosen);
  return [
    el(
      "div.title",
      {},
      el("div.heading", {}, data.example && el("span.example", {}, picture(data.example)), el("h1", {}, `“${data.query}”`)),
      data.slice && el("div.actions", {}, markButton(query), data.slice.gap && keepButton(data, query)),
    ),
    el(data.slice ? "p" : "p.empty", { id: "summary" }, data.summary),
    el("p.soft", { id: "judging", role: "status" }, judging || data.looked_at),
    data.slice
      ? [
          figures(data.slice),
          data.by_class.length > 0 && byClass(data, query),
          gallery(data, !data.marked && classChoice),
          data.slice.gap && el("p.legend", {}, data.method),
        ]
      : query.label && el("div.filters", {}, classChoice),
  ];
}
