// The zoo and the rules, with the actions on them.

import { pin, rollBack, selectNow, silence, swapTo, unpin, unsilence } from "../actions.js";
import { percent, seconds, shortTime } from "../format.js";
import { condition } from "../labels.js";
import { html } from "../lit.js";
import { badge, card, table } from "../parts.js";

const BASELINE_TONES = { current: "good", stale: "warn", missing: "plain" };

export const baselineBadge = (state) => badge(state, BASELINE_TONES[state]);

/** `obstacle` says why the button cannot be used, if it cannot. */
const button = (text, onClick, obstacle, label = text) => html`
  <button class="small" aria-label=${label} title=${obstacle || ""} ?disabled=${obstacle}
    @click=${onClick}>${text}</button>`;

const until = (times, name, word) =>
  Object.hasOwn(times, name)
    ? badge(`${word} until ${shortTime(seconds(times[name]))}`, "warn")
    : "";

export function zooPanel({ zoo, status }) {
  const pinned = status.pinned && "Unpin the model first";
  const off = status.mode === "off" && "Swaps are off";
  const unswapped = !status.generation && "There has been no swap";
  const rows = zoo.map(({ name, accuracy, baseline }) => {
    const isActive = name === status.active_model;
    const swap = button("Swap", () => swapTo(status, name), pinned, `Swap to ${name}`);
    return html`
      <tr>
        <th scope="row">
          ${name} ${isActive ? badge(status.pinned ? "pinned" : "active", "accent") : ""}
          ${until(status.quarantined, name, "quarantined")}
        </th>
        <td>${percent(accuracy)}</td>
        <td>${baselineBadge(baseline)}</td>
        <td class="number">${isActive ? "" : swap}</td>
      </tr>`;
  });
  return card(
    "Zoo",
    table(["Model", "Validation", "Baseline", ">Action"], rows),
    html`
    <div class="buttons">
      ${button("Select now", () => selectNow(status), pinned || off)}
      ${button("Roll back", () => rollBack(status), pinned || unswapped)}
      ${status.pinned ? button("Unpin", () => unpin(status)) : button("Pin", () => pin(status))}
    </div>`,
  );
}

export function rulePanel({ rules, status: { stream, silenced } }) {
  if (!rules.length) return "";
  const toggle = (name) =>
    Object.hasOwn(silenced, name)
      ? button("Lift silence", () => unsilence(stream, name), false, `Lift the silence of ${name}`)
      : button("Silence", () => silence(stream, name), false, `Silence ${name}`);
  const rows = rules.map(
    (rule) => html`
    <tr>
      <th scope="row">${rule.name} ${until(silenced, rule.name, "silenced")}</th>
      <td>${condition(rule)}${rule.select_model ? "; selects a model" : ""}</td>
      <td class="number">${toggle(rule.name)}</td>
    </tr>`,
  );
  return card("Rules", table(["Rule", "Fires on", ">Action"], rows));
}
