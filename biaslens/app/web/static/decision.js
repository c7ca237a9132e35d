// Asks for the reason, and perhaps the name, that a change to the run is stored with.

import { go } from "./address.js";
import { announce, byId, el } from "./dom.js";
import { checkRun } from "./run.js";

const dialog = byId("decision");
const form = dialog.querySelector("form");
const fields = form.elements;

fields.cancel.onclick = () => dialog.close();

/**
 * A button that opens the form. `name`, if given, is offered for editing. `save(reason, name)` makes the write, and
 * resolves to the state to show next. If it fails, the form stays open with the message and what was typed.
 */
export function decisionButton({ id, verb, title, effect, name, save }) {
  async function submit(event) {
    event.preventDefault();
    fields.confirm.disabled = true;
    byId("decision-error").textContent = "";
    try {
      const next = await save(fields.reason.value, fields.name.value);
      dialog.close();
      await checkRun();
      await go(next);
      announce("Saved.");
    } catch (error) {
      byId("decision-error").textContent = error.message;
      if (!dialog.open) dialog.showModal();
    } finally {
      fields.confirm.disabled = false;
    }
  }

  function open() {
    form.reset();
    form.onsubmit = submit;
    byId("decision-title").textContent = title;
    byId("decision-effect").textContent = effect;
    byId("decision-error").textContent = "";
    byId("decision-name").hidden = fields.name.disabled = name === undefined;
    fields.name.value = name ?? "";
    fields.confirm.textContent = verb;
    dialog.showModal();
    if (name !== undefined) fields.name.select();
  }

  return el("button", { id, onclick: open }, `${verb}…`);
}
