// Asks before an action, and stays open to say why if the daemon refuses it.

import { act } from "../api.js";
import { html, nothing, render } from "../lit.js";

const TOAST_MS = 5000;
const dialog = document.querySelector("#question");
const toast = document.querySelector("#toast");
let toastTimer;

export const tokenField = (label) => html`
  <label>${label}<input name="token" type="password" autocomplete="off" required
    pattern="\\s*[!-~]+\\s*" title="A token has no spaces or accents" /></label>`;

/** `request` makes the action from the form's fields. `done` is shown when it has succeeded. */
export function ask({ title, text, fields, verb, request, done }) {
  let needsToken = false;

  async function submit(event) {
    event.preventDefault();
    const answers = Object.fromEntries(new FormData(event.target));
    draw({ busy: true });
    try {
      await act(request(answers), answers.token?.trim());
    } catch (error) {
      needsToken ||= error.needsToken;
      const advice = answers.token ? "That token was not accepted." : "This needs the admin token.";
      draw({ error: error.needsToken ? advice : error.message });
      dialog.querySelector("[name=token], .primary").focus();
      return;
    }
    dialog.close();
    announce(done);
    dispatchEvent(new Event("acted"));
  }

  function draw({ busy = false, error }) {
    const form = html`
      <form class="sheet" @submit=${submit}>
        <h2 id="question-title">${title}</h2>
        <p class="muted">${text}</p>
        ${fields} ${needsToken ? tokenField("Admin token") : ""}
        ${error ? html`<p class="error" role="alert">${error}</p>` : ""}
        <footer class="buttons">
          <button type="button" @click=${() => dialog.close()}>Cancel</button>
          <button class="primary" ?disabled=${busy}>${verb}</button>
        </footer>
      </form>`;
    render(form, dialog);
  }

  render(nothing, dialog); // drops what was typed into the last question
  draw({});
  dialog.showModal();
}

function announce(text) {
  toast.textContent = text;
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => toast.replaceChildren(), TOAST_MS);
}
