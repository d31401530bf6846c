// The zoo and the rules, with the actions on them.

import { pin, rollBack, selectNow, silence, swapTo, unpin, unsilence } from "../actions.js";
import { percent, seconds, shortTime } from "../format.js";
import { condition } from "../labels.js";
import { html } from "../lit.js";
import { actionButton, badge, card, table } from "../parts.js";

const BASELINE_TONES = { current: "good", stale: "warn", missing: "plain" };

export const baselineBadge = (state) => badge(state, BASELINE_TONES[state]);

const button = (text, onClick, obstacle, label) =>
  actionButton(text, onClick, obstacle, { label, look: "small" });

const until = (times, name, word) =>
  Object.hasOwn(times, name)
    ? badge(`${word} until ${shortTime(seconds(times[name]))}`, "warn")
    : "";

export function zooPanel({ zoo, status, lastSwap, obstacles }) {
  const rows = zoo.map(({ name, accuracy, baseline }) => {
    const isActive = name === status.active_model;
    const swap = button("Swap", () => swapTo(status, name), obstacles.swap, `Swap to ${name}`);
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
  const buttons = html`
    <div class="buttons">
      ${button("Select now", () => selectNow(status), obstacles.select)}
      ${button("Roll back", () => rollBack(status, lastSwap), obstacles.rollback)}
      ${
        status.pinned
          ? button("Unpin", () => unpin(status), obstacles.unpin)
          : button("Pin", () => pin(status), obstacles.pin)
      }
    </div>`;
  const why = obstacles.held ? html`<p class="obstacle"><small>${obstacles.held}.</small></p>` : "";
  return card("Zoo", [why, table(["Model", "Validation", "Baseline", ">Action"], rows)], buttons);
}

export function rulePanel({ rules, signals, obstacles, status: { stream, silenced } }) {
  if (!rules.length) return "";
  const toggle = (name) =>
    Object.hasOwn(silenced, name)
      ? button("Lift silence", () => unsilence(stream, name), obstacles.silence, `Lift the silence of ${name}`)
      : button("Silence", () => silence(stream, name), obstacles.silence, `Silence ${name}`);
  const rows = rules.map(
    (rule) => html`
    <tr>
      <th scope="row">${rule.name} ${until(silenced, rule.name, "silenced")}</th>
      <td>${condition(rule, signals[rule.signal])}${rule.select_model ? "; selects a model" : ""}</td>
      <td class="number">${toggle(rule.name)}</td>
    </tr>`,
  );
  return card("Rules", table(["Rule", "Fires on", ">Action"], rows));
}
