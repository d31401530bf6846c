// Asks before an action, and stays open to say why if the daemon refuses it.

import { act } from "../api.js";
import { capital } from "../format.js";
import { html, nothing, render } from "../lit.js";
import { prose } from "../parts.js";

const TOAST_MS = 8000;
// The daemon drops an action whose client has hung up, but it may have finished first.
const UNSURE = "If the daemon had already accepted it, it is listed under Operator actions.";
const dialog = document.querySelector("#question");
const toast = document.querySelector("#toast");
let toastTimer;
let sending;

/**
 * `request` makes the action from the form's fields. `done`, or what it makes of the answer, is
 * shown when it has succeeded.
 */
export function ask({ title, text, fields, verb, request, done }) {
  async function submit(event) {
    event.preventDefault();
    const answers = Object.fromEntries(new FormData(event.target));
    const { signal } = (sending = new AbortController());
    draw({ busy: true });
    try {
      const answer = await act(request(answers), signal);
      dialog.close();
      announce(typeof done === "function" ? done(answer) : done);
    } catch (error) {
      const why = error.isUnanswered ? `${capital(error.message)}. ${UNSURE}` : error.message;
      if (signal.aborted) announce(`Cancelled. ${UNSURE}`);
      else draw({ error: why });
    }
    dispatchEvent(new Event("acted"));
  }

  function draw({ busy = false, error }) {
    const form = html`
      <form class="sheet" aria-busy=${busy} @submit=${submit}>
        <h2 id="question-title">${title}</h2>
        <p class="muted">${text}</p>
        ${fields} ${error ? html`<p class="error" role="alert">${prose(error)}</p>` : ""}
        <footer class="buttons">
          ${busy ? html`<small role="status">Waiting for the daemon…</small>` : ""}
          <button type="button" @click=${() => dialog.close()}>Cancel</button>
          <button class="primary" ?disabled=${busy}>${verb}</button>
        </footer>
      </form>`;
    render(form, dialog);
    if (busy) dialog.querySelector("button").focus(); // a disabled button would drop the focus
  }

  render(nothing, dialog); // drops what was typed into the last question
  draw({});
  dialog.showModal();
}

dialog.addEventListener("close", () => sending?.abort());

export function announce(text) {
  toast.textContent = text;
  toast.togglePopover(false); // showing it anew puts it above a sheet that has opened since
  toast.togglePopover(true);
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => toast.replaceChildren(), TOAST_MS);
}
