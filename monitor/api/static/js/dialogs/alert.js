// One alert: when the shift began, what moved, and where the records are.

import { silence, unsilence } from "../actions.js";
import { capital, duration, fullTime, iso, seconds, segmentName } from "../format.js";
import { alertState, decisionTitle } from "../labels.js";
import { html } from "../lit.js";
import { actionButton, facts, gauge } from "../parts.js";
import { href } from "../view.js";

const CAUSES = {
  inputs: "The inputs changed, beyond what the class mix explains.",
  class_mix: "The class mix changed; the inputs look as the reference does.",
};

export function alertSheet(alert, { status, swaps, now, obstacles }) {
  const { explanation: why, stream, rule } = alert;
  const state = alertState(alert);
  const at = (text) => fullTime(seconds(text));
  const [began, ended] = [seconds(why.began ?? alert.time), seconds(alert.resolved_at) || now];
  const decision = swaps.find((swap) => swap.alert_id === alert.id);
  const decisionLink = () =>
    html`<a href=${href({ alert: null, decision: decision.id })}>${decisionTitle(decision)}</a>`;
  return {
    title: alert.segment ? `${rule} on ${alert.segment}` : rule,
    state,
    subtitle: `Alert ${alert.id} · ${alert.severity}`,
    body: html`
      <p class="lead ${state[1]}">${alert.summary}</p>
      ${facts([
        why.cause && ["Cause", CAUSES[why.cause]],
        ["Began", fullTime(began)],
        alert.fired_at && ["Fired", at(alert.fired_at)],
        alert.resolved_at && [
          "Resolved",
          `${at(alert.resolved_at)}, after ${duration(ended - began)}`,
        ],
        why.model && ["Model", why.model],
        decision && ["Decision", decisionLink()],
        why.records?.length && ["Records", why.records.map((range) => html`<div>${range}</div>`)],
      ])}
      ${["layers", "features", "segments"].map((kind) => movers(kind, why[kind]))}`,
    buttons: html`
      <a class="button" href=${around(began, ended, alert)}>Show on the timeline</a>
      ${
        Object.hasOwn(status.silenced, rule)
          ? actionButton("Lift silence", () => unsilence(stream, rule), obstacles.silence)
          : actionButton("Silence the rule", () => silence(stream, rule), obstacles.silence)
      }`,
  };
}

function around(began, ended, alert) {
  const margin = Math.max(10, ended - began);
  const span = { from: iso(began - margin), to: iso(ended + margin), range: null };
  return href({ ...span, alert: null, segment: alert.segment || null });
}

function movers(kind, moved = {}) {
  const entries = Object.entries(moved);
  if (!entries.length) return "";
  const most = Math.max(...entries.map(([, value]) => Math.abs(value)));
  const rows = entries.map(
    ([name, value]) => html`
    <span class="clipped" title=${name}>${segmentName(name)}</span>
    ${gauge(value, Math.abs(value) / most, "bad")}`,
  );
  return html`
    <section>
      <h3>${capital(kind)} that moved most</h3>
      <div class="movers">${rows}</div>
    </section>`;
}
