// The zoo, the rules, the silences and the baselines, with the actions on them.

import * as actions from "../actions.js";
import { count, percent, seconds, shortTime } from "../format.js";
import { condition, silenceName } from "../labels.js";
import { html } from "../lit.js";
import { badge, card, smallButton as button, table, time } from "../parts.js";

const BASELINE_TONES = { current: "good", stale: "warn", missing: "plain", earlier: "plain" };

export const baselineBadge = (state) => badge(state, BASELINE_TONES[state]);

const until = (word, end) => end && badge(`${word} until ${shortTime(seconds(end))}`, "warn");

export function zooPanel({ zoo, status, arrival, obstacles }) {
  const rows = zoo.map(({ name, accuracy, baseline, quarantined_until: quarantine }) => {
    const isActive = name === status.active_model;
    const swap = () => actions.swapTo(status, name);
    return html`
      <tr>
        <th scope="row">
          ${name} ${isActive ? badge(status.pinned ? "pinned" : "active", "accent") : ""}
          ${until("quarantined", quarantine)}
        </th>
        <td>${percent(accuracy)}</td>
        <td>${baselineBadge(baseline)}</td>
        <td class="number">
          ${isActive ? "" : button("Swap", swap, obstacles.swap, `Swap to ${name}`)}
        </td>
      </tr>`;
  });
  const buttons = html`
    <div class="buttons">
      ${button("Select now", () => actions.selectNow(status), obstacles.select)}
      ${button("Roll back", () => actions.rollBack(status, arrival), obstacles.rollback)}
      ${
        status.pinned
          ? button("Unpin", () => actions.unpin(status), obstacles.unpin)
          : button("Pin", () => actions.pin(status), obstacles.pin)
      }
    </div>`;
  const why = obstacles.swap ? html`<p class="obstacle"><small>${obstacles.swap}.</small></p>` : "";
  return card("Zoo", [why, table(["Model", "Validation", "Baseline", ">Action"], rows)], buttons);
}

export function rulePanel({ rules, signals, segments, view, obstacles }) {
  if (!rules.length) return "";
  const names = segments.items.map((each) => each.segment);
  const rows = rules.map((rule) => {
    const silence = () => actions.silence(view.stream, rule.name, names, view.segment);
    return html`
      <tr>
        <th scope="row">${rule.name} ${until("silenced", rule.silenced_until)}</th>
        <td>${condition(rule, signals[rule.signal])}${rule.select_model ? "; selects a model" : ""}</td>
        <td class="number">${button("Silence", silence, obstacles.silence, `Silence ${rule.name}`)}</td>
      </tr>`;
  });
  return card("Rules", table(["Rule", "Fires on", ">Action"], rows));
}

export function silencePanel({ silences, view, obstacles }) {
  if (!silences.length) return "";
  const rows = silences.map((each) => {
    const lift = () => actions.unsilence(view.stream, each);
    const label = `Lift the silence of ${silenceName(each)}`;
    return html`
      <tr>
        <th scope="row">${each.rule}</th>
        <td>${each.segment ?? html`<span class="muted">every segment</span>`}</td>
        <td>${time(each.until)}</td>
        <td class="number">${button("Lift", lift, obstacles.silence, label)}</td>
      </tr>`;
  });
  return card("Silences", table(["Alert", "On", "Until", ">Action"], rows));
}

export function baselinePanel({ baselines, status, obstacles }) {
  if (!baselines.length) return "";
  const isActive = ({ model }) => model === status.active_model;
  const rows = baselines
    .toSorted((a, b) => isActive(b) - isActive(a))
    .map((each) => {
      const { id, model, segment, state, stale } = each;
      const restore = () => actions.restoreBaseline(status.stream, each);
      const obstacle = obstacles.restoreBaseline || (stale && "It is for other weights or settings");
      return html`
        <tr>
          <th scope="row">${model}<small>${segment}</small></th>
          <td>${time(each.time)} <code class="whole">${id}</code></td>
          <td>${count(each.samples)}${each.labelled ? ", labelled" : ""}</td>
          <td>${baselineBadge(stale ? "stale" : state)}</td>
          <td class="number">
            ${state === "earlier" ? button("Restore", restore, obstacle, `Restore ${id}`) : ""}
          </td>
        </tr>`;
    });
  return card("Baselines", table(["Model", "Calibrated", "Samples", "State", ">Action"], rows));
}
