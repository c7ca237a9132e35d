// Filters and paging. Each shows what the address says, and changes only the address.

import { current, filtered, go, href } from "./address.js";
import { el } from "./dom.js";

/** A choice of the parameter `name`. `any` is the text for leaving it out; without it, the first option is the default. */
export function choice(name, title, options, any, chosen = current()[name]) {
  const text = (option) => (option.count === undefined ? option.name : `${option.name} (${option.count.toLocaleString("en")})`);
  const select = el(
    "select",
    { id: `choose-${name}`, onchange: () => go(filtered({ [name]: select.value })) },
    any && new Option(any, ""),
    options.map((option) => new Option(text(option), option.value, false, option.value === chosen)),
  );
  return field(title, select);
}

export const field = (title, control) => el("div.field", {}, el("label", { htmlFor: control.id }, title), control);

export function pager({ page, pages }) {
  if (pages < 2) return null;
  // The address can change before the view is drawn again, so a link is made anew when it is clicked.
  const step = (id, text, to) =>
    to >= 0 && to < pages
      ? el("a.button", { id, href: href(filtered({ page: to })), onclick: (event) => (event.target.href = href(filtered({ page: to }))) }, text)
      : el("span.button", { ariaDisabled: "true" }, text);
  return el(
    "nav.pager",
    { ariaLabel: "Pages" },
    step("previous-page", "Previous", page - 1),
    el("span.soft", {}, `Page ${(page + 1).toLocaleString("en")} of ${pages.toLocaleString("en")}`),
    step("next-page", "Next", page + 1),
  );
}

/** Calls `search` with an input's text once typing pauses. Returns a function that cancels a call that is due. */
export function whenTyped(input, search) {
  let timer;
  const cancel = () => clearTimeout(timer);
  input.addEventListener("input", () => {
    cancel();
    timer = setTimeout(() => input.isConnected && search(input.value), 400);
  });
  return cancel;
}
