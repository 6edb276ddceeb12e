// A form in a modal dialog, and the short message that follows it.

import { Problem } from "./api.js";
import { h, show } from "./dom.js";
import { button } from "./parts.js";
import { refresh } from "./updates.js";

const TOAST_FOR = 5000;
let toastTimer;

export function toast(message) {
  const place = document.getElementById("toast");
  show(place, h("p", message));
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => show(place), TOAST_FOR);
}

export const field = (label, control, hint) => h("label.field", h("span", label), control, hint && h("small", hint));

/** `submit` gets the form's values and returns what to say. If it is refused, the form stays and shows why. */
export function ask({ title, about, fields, verb, danger, submit }) {
  const complaint = h("p.complaint", { role: "alert" });
  const confirm = h("button", { class: danger ? "danger" : "primary" }, verb);
  const footer = h(
    "footer",
    button("Close", () => dialog.close()),
    confirm,
  );
  const form = h("form", { onsubmit }, h("h2", title), about && h("p.muted", about), fields, complaint, footer);
  const dialog = h("dialog", { "aria-label": title, onclose: () => dialog.remove() }, form);

  async function onsubmit(event) {
    event.preventDefault();
    confirm.disabled = true;
    try {
      toast(await submit(Object.fromEntries(new FormData(form))));
      dialog.close();
      refresh();
    } catch (error) {
      if (!(error instanceof Problem)) throw error;
      show(complaint, error.message);
      form.elements.namedItem(error.field)?.focus();
    } finally {
      confirm.disabled = false;
    }
  }

  document.body.append(dialog);
  dialog.showModal();
}
