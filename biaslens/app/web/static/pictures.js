// A pool's image falls back on the run's stored thumbnail, and then on its name.

import { el } from "./dom.js";
import { checkRun, run } from "./run.js";

/** `size` is "tile" or "large". The frame gets the class "reduced" if it shows less than the image itself. */
export function picture(image, size = "tile", alt = image.name) {
  const original = run.pictures && image.id !== undefined ? `image/${image.id}?size=${size}` : null;
  const sources = [original, image.stored && `stored/${image.stored}`].filter(Boolean);
  const frame = el("span.frame");

  function show([source, ...others]) {
    frame.classList.toggle("reduced", source !== original);
    if (!source) return frame.replaceChildren(el("span.absent", {}, image.name));
    const onerror = () => {
      checkRun();
      show(others);
    };
    frame.replaceChildren(el("img", { loading: size === "large" ? "eager" : "lazy", alt, onerror, src: source }));
  }

  show(sources);
  return frame;
}

/** A row of pictures that repeats the link beside it, and so is hidden from the keyboard and from screen readers. */
export const strip = (images, href) =>
  el("a.strip", { href, tabIndex: -1, ariaHidden: "true" }, images.map((image) => picture(image)));
