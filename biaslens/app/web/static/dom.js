// Builds elements. Strings become text nodes, never markup, so that users' text stays text.

export const byId = (id) => document.getElementById(id);

const present = (children) => children.flat(Infinity).filter(Boolean);

/** `el("p.soft", { id }, ...children)`. Children may be nested in arrays, and falsy ones are left out. */
export function el(selector, properties, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = Object.assign(document.createElement(tag), properties);
  if (classes.length) element.classList.add(...classes);
  element.append(...present(children));
  return element;
}

export function fill(element, ...children) {
  element.replaceChildren(...present(children));
}

/** Tells a screen reader. */
export function announce(text) {
  byId("status").textContent = text;
}
