// The sheet for the decision, alert or window that the address names.

import { labellingSheet } from "../examples/labelling.js";
import { forgetAnswers } from "../examples/loading.js";
import { html, nothing, render } from "../lit.js";
import { badge, iconButton } from "../parts.js";
import { currentView, go } from "../view.js";
import { alertSheet } from "./alert.js";
import { decisionSheet } from "./decision.js";
import { windowSheet } from "./window.js";

const dialog = document.querySelector("#details");

let shown; // the part of the address that names the sheet

export function showDetails(scene) {
  const { decision, alert, label, window } = currentView();
  const asked = JSON.stringify([decision, alert, label, window]);
  const sheet = scene && sheetOf(scene);
  // The next window has yet to load, and closing meanwhile would drop it from the address.
  if (scene && !sheet && dialog.open && (decision || alert || window)) return;
  if (!sheet) forgetAnswers();
  render(sheet ? frame(sheet) : nothing, dialog);
  if (sheet && !dialog.open) dialog.showModal();
  if (!sheet && dialog.open) dialog.close();
  if (sheet && asked !== shown) {
    dialog.scrollTop = 0;
    if (!window || !dialog.contains(document.activeElement)) dialog.querySelector("h2").focus();
  }
  shown = sheet && asked;
}

function sheetOf(scene) {
  const { decision, alert, label, window } = currentView();
  // Looking in the lists too opens the sheet before the view has loaded again.
  const [id, known, sheet] = [
    [decision, [scene.decision, ...scene.unfinished, ...scene.swaps], decisionSheet],
    [alert, [scene.alert, ...scene.alerts], label ? labellingSheet : alertSheet],
    [window, [scene.window], windowSheet],
  ].find(([asked]) => asked) ?? [null, []];
  const found = known.find((each) => each && String(each.id) === id);
  if (found?.isMissing) return { title: "Not found", subtitle: "Retention may have removed it." };
  return found && sheet(found, scene);
}

const frame = ({ title, state, subtitle, body, buttons, isWide }) => html`
  <div class="sheet ${isWide ? "wide" : ""}">
    <header>
      <div>
        <div class="buttons">
          <h2 id="details-title" tabindex="-1" autofocus>${title}</h2>${state && badge(...state)}
        </div>
        <small>${subtitle}</small>
      </div>
      ${iconButton("close", "Close", () => dialog.close())}
    </header>
    ${body} ${buttons && html`<footer class="buttons">${buttons}</footer>`}
  </div>`;

dialog.addEventListener("click", (event) => event.target === dialog && dialog.close());

dialog.addEventListener("close", () => {
  const { decision, alert, window } = currentView();
  // The sheet also closes for the sign-in form, after which the link must still lead to it.
  const isDismissed = dialog.querySelector(".sheet") && !dialog.open;
  if (isDismissed && (decision || alert || window))
    go({ decision: null, alert: null, label: null, window: null });
});
