// The address holds all of the page's state: `view`, that view's parameters as the server takes them, and `image`.

let draw;

export const current = () => Object.fromEntries(new URLSearchParams(location.search));

export function href(state) {
  const given = Object.entries(state).filter(([name, value]) => (value ?? "") !== "" && !(name === "page" && !value));
  return given.length ? `./?${new URLSearchParams(given)}` : "./";
}

/** The current state with other filters, which start again from the first page. */
export const filtered = (changes) => ({ ...current(), page: null, image: null, ...changes });

/** Resolves once the page shows the state. `note` is kept with the history entry. */
export function go(state, { replace = false, note = null } = {}) {
  const same = href(state) === href(current());
  history[replace || same ? "replaceState" : "pushState"](note, "", href(state));
  return draw();
}

export const isPlainClick = (event) => !(event.button || event.metaKey || event.ctrlKey || event.shiftKey || event.altKey);

/** Calls `onChange` whenever the address changes, and follows the page's own links without loading it again. */
export function watch(onChange) {
  draw = onChange;
  addEventListener("popstate", () => draw());
  addEventListener("click", (event) => {
    const link = event.target.closest("a[href]");
    if (link?.pathname !== location.pathname || event.defaultPrevented || !isPlainClick(event)) return;
    event.preventDefault();
    go(Object.fromEntries(new URLSearchParams(link.search)));
  });
}
