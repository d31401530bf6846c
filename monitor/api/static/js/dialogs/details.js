// The sheet for the decision or alert that the address names.

import { html, nothing, render } from "../lit.js";
import { badge, iconButton } from "../parts.js";
import { currentView, go } from "../view.js";
import { alertSheet } from "./alert.js";
import { decisionSheet } from "./decision.js";

const dialog = document.querySelector("#details");

export function showDetails(scene) {
  const sheet = sheetOf(scene);
  render(sheet ? frame(sheet) : nothing, dialog);
  if (sheet && !dialog.open) dialog.showModal();
  if (!sheet && dialog.open) dialog.close();
}

function sheetOf(scene) {
  if (!scene) return null;
  const { decision, alert } = currentView();
  // Looking in the lists too opens the sheet before the view has loaded again.
  const [id, known, sheet] = decision
    ? [decision, [scene.decision, ...scene.unfinished, ...scene.swaps], decisionSheet]
    : [alert, [scene.alert, ...scene.alerts], alertSheet];
  const found = known.find((each) => each && String(each.id) === id);
  if (found?.isMissing) return { title: "Not found", subtitle: "Retention may have removed it." };
  return found && sheet(found, scene);
}

const frame = ({ title, state, subtitle, body, buttons }) => html`
  <div class="sheet">
    <header>
      <div>
        <div class="buttons"><h2 id="details-title">${title}</h2>${state && badge(...state)}</div>
        <small>${subtitle}</small>
      </div>
      ${iconButton("close", "Close", () => dialog.close())}
    </header>
    ${body} ${buttons && html`<footer class="buttons">${buttons}</footer>`}
  </div>`;

dialog.addEventListener("click", (event) => event.target === dialog && dialog.close());

dialog.addEventListener("close", () => {
  const { decision, alert } = currentView();
  if (decision || alert) go({ decision: null, alert: null });
});
