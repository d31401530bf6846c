// One alert: when the shift began, what moved, and where the records are.

import { retire, silence, unsilence } from "../actions.js";
import { capital, duration, fullTime, iso, seconds, segmentName } from "../format.js";
import { alertState, decisionTitle } from "../labels.js";
import { html } from "../lit.js";
import { actionButton, facts, gauge, prose } from "../parts.js";
import { href } from "../view.js";

const CAUSES = {
  inputs: "The inputs changed, beyond what the class mix explains.",
  class_mix: "The class mix changed; the inputs look as the reference does.",
};

export function alertSheet(alert, scene) {
  const { swaps, now, obstacles } = scene;
  const { explanation: why, stream, rule, segment } = alert;
  const state = alertState(alert);
  const at = (text) => fullTime(seconds(text));
  const [began, ended] = [seconds(why.began ?? alert.time), seconds(alert.resolved_at) || now];
  const decision = swaps.find((swap) => swap.alert_id === alert.id);
  const next = nextStep(alert, scene);
  const muted = silenceOf(alert, scene);
  const decisionLink = () =>
    html`<a href=${href({ alert: null, decision: decision.id })}>${decisionTitle(decision)}</a>`;
  return {
    title: segment ? `${rule} on ${segment}` : rule,
    state,
    subtitle: `Alert ${alert.id} · ${alert.severity}`,
    body: html`
      <p class="lead ${state[1]}">${prose(alert.summary)}</p>
      ${facts([
        next && ["Next", prose(next)],
        muted && ["Silenced", `until ${at(muted.until)}`],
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
        segment && !alert.resolved_at
          ? actionButton("Retire the segment", () => retire(stream, segment), obstacles.retire)
          : ""
      }
      ${
        muted
          ? actionButton("Lift silence", () => unsilence(stream, muted), obstacles.silence)
          : actionButton("Silence", () => silence(stream, rule, [], segment), obstacles.silence)
      }`,
  };
}

function nextStep(alert, { status, rules }) {
  const rule = rules.find(({ name }) => name === alert.rule);
  if (alert.state !== "firing" || !rule) return null;
  return rule.select_model ? status.next_step : "No model is changed, as the rule has no `select_model`.";
}

/** A silence of the whole rule comes first, since it must be lifted before a segment's can be. */
function silenceOf({ rule, segment }, { silences }) {
  const on = (name) => silences.find((each) => each.rule === rule && each.segment === name);
  return on(null) ?? on(segment);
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
