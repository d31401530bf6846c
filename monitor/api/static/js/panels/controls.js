// The zoo, the rules, the silences and the baselines, with the actions on them.

import * as actions from "../actions.js";
import { exceptionsOf, inWords, isPinned, quarantinesOf } from "../assignment.js";
import { count, percent, seconds, shortTime } from "../format.js";
import { condition, silenceName } from "../labels.js";
import { html } from "../lit.js";
import { badge, card, segmentLinks, smallButton as button, table, time } from "../parts.js";
import { go } from "../view.js";

const BASELINE_TONES = { current: "good", stale: "warn", missing: "plain", earlier: "plain" };

export const baselineBadge = (state) => badge(state, BASELINE_TONES[state]);

const until = (word, end) => end && badge(`${word} until ${shortTime(seconds(end))}`, "warn");

/** With a scope, the zoo is as that segment sees it, and the actions are for that segment alone. */
export function zooPanel({ zoo, status, scope, arrival, obstacles }) {
  const pinned = isPinned(status, scope);
  const [exceptions, quarantines] = [exceptionsOf(status), quarantinesOf(status)];
  // A swap of the whole stream to its default model brings the other segments back to that.
  const isEverywhere = scope || !exceptions.size;
  const role = isEverywhere ? "active" : "default";
  const rows = zoo.map(({ name, active, accuracy, baseline, quarantined_until: quarantine }) => {
    const swap = () => actions.swapTo(status, name, scope);
    return html`
      <tr>
        <th scope="row">
          ${name} ${active ? badge(pinned ? "pinned" : role, "accent") : ""}
          ${until("quarantined", quarantine)}
          ${scope ? "" : segmentsOfModel(exceptions.get(name), quarantines.get(name))}
        </th>
        <td>${percent(accuracy)}</td>
        <td>${baselineBadge(baseline)}</td>
        <td class="number">
          ${active && isEverywhere ? "" : button("Swap", swap, obstacles.swap, `Swap to ${name}`)}
        </td>
      </tr>`;
  });
  const buttons = html`
    ${scope ? html`<small class="clipped">for <b>${inWords(scope)}</b> alone</small>` : ""}
    <div class="buttons">
      ${button("Select now", () => actions.selectNow(status, scope), obstacles.select)}
      ${rollBackButton(status, arrival, scope, obstacles.rollback)}
      ${
        pinned
          ? button("Unpin", () => actions.unpin(status, scope), obstacles.unpin)
          : button("Pin", () => actions.pin(status, scope), obstacles.pin)
      }
    </div>`;
  const why = obstacles.swap ? html`<p class="obstacle"><small>${obstacles.swap}.</small></p>` : "";
  const headings = ["Model", "Validation", "Baseline", ">Action"];
  const pins = !scope && status.pinned_segments.length > 0;
  const footer = html`
    <div class="tools">${badge("pinned", "accent")}${segmentLinks(status.pinned_segments)}</div>`;
  return card("Zoo", [why, table(headings, rows), pins ? footer : ""], buttons);
}

/** The stream's last swap may have been for some segments, which its own sheet names. */
function rollBackButton(status, arrival, scope, obstacle) {
  const isOfOthers = !scope && arrival?.segments;
  const begin = () =>
    isOfOthers ? go({ decision: arrival.id }) : actions.rollBack(status, arrival, scope);
  return button("Roll back", begin, obstacle);
}

function segmentsOfModel(served, barred) {
  const last = barred && Math.max(...barred.map((each) => seconds(each.until)));
  return [
    served ? segmentLinks(served) : "",
    barred
      ? html`<div class="barred">${badge(`quarantined until ${shortTime(last)}`, "warn")}
          ${segmentLinks(barred.map((each) => each.segment))}</div>`
      : "",
  ];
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
