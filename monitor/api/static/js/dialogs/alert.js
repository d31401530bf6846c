// One alert: what happened, how much it hurts and what to do, with examples, and then the details.

import { approve, retire, selectNow, silence, unpin, unsilence } from "../actions.js";
import { forWhom, scopeOf } from "../assignment.js";
import { intervals } from "../examples/accuracy.js";
import { gallery } from "../examples/gallery.js";
import { editionOf } from "../examples/labelling.js";
import { answerTo } from "../examples/loading.js";
import { duration, fullTime, iso, plural, seconds } from "../format.js";
import { alertState, decisionNews, decisionState, decisionTitle, whoseSwap } from "../labels.js";
import { html } from "../lit.js";
import { obstaclesIn } from "../obstacles.js";
import { actionButton, badge, facts, movers, prose } from "../parts.js";
import { go, href } from "../view.js";

const CAUSES = {
  inputs: "The inputs changed, beyond what the class mix explains.",
  class_mix: "The class mix changed; the inputs look as the reference does.",
};

const IDLE = {
  pending: "Nothing yet: the rule has not fired.",
  firing: "Check where the inputs come from, or label some to train on.",
  resolved: "Nothing: the alert has ended.",
};

export function alertSheet(alert, scene) {
  const { now, obstacles } = scene;
  const { id, diagnosis, explanation: why, stream, rule, segment } = alert;
  const state = alertState(alert);
  const at = (text) => fullTime(seconds(text));
  const [began, ended] = [seconds(why.began ?? alert.time), seconds(alert.resolved_at) || now];
  const { value: episode } = answerTo(`alerts/${id}/episode`, editionOf(scene));
  const isOfInputs = Boolean(why.began || episode);
  const muted = silenceOf(alert, scene);
  const records = episode?.first
    ? [[...new Set([episode.first, episode.last])].join(" to ")]
    : why.records;
  return {
    title: segment ? `${rule} on ${segment}` : rule,
    state,
    subtitle: `Alert ${id} · ${alert.severity}`,
    isWide: isOfInputs,
    body: html`
      <p class="lead diagnosis ${state[1]}">${diagnosis?.summary ?? prose(alert.summary)}</p>
      ${isOfInputs ? story(alert, episode, scene) : ""}
      <div class="halves">
        ${facts([
          diagnosis && ["Rule", prose(alert.summary)],
          diagnosis?.changes.length && ["Changes", diagnosis.changes.map(({ text }) => line(text))],
          diagnosis?.resembles && ["Resembles", earlier(diagnosis.resembles.alert_id)],
          diagnosis?.notes.length && [
            "Not known",
            diagnosis.notes.map((note) => line(prose(note))),
          ],
          muted && ["Silenced", `until ${at(muted.until)}`],
          !diagnosis && why.cause && ["Cause", CAUSES[why.cause]],
          ["Began", fullTime(began)],
          alert.fired_at && ["Fired", at(alert.fired_at)],
          alert.resolved_at && [
            "Resolved",
            `${at(alert.resolved_at)}, after ${duration(ended - began)}`,
          ],
          why.model && ["Model", why.model],
          episode?.windows && [
            "Extent",
            `${plural(episode.samples, "sample")} in ${plural(episode.windows, "window")}`,
          ],
          records?.length && ["Records", records.map(line)],
          episode?.windows && [
            "To label more",
            html`<code>drift-monitor export --alert ${id} -o FOLDER</code>`,
          ],
        ])}
        <div>${["features", "segments", "layers"].map((kind) => movers(kind, why[kind]))}</div>
      </div>`,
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

const line = (text) => html`<div>${text}</div>`;
const earlier = (id) => html`<a href=${href({ alert: id })}>Alert ${id}</a>`;

const story = (alert, episode, scene) => html`
  <div class="halves even">${harm(alert, episode, scene)}${remedy(alert, episode, scene)}</div>
  ${gallery(`alerts/${alert.id}/examples`, scene)}`;

function harm({ diagnosis }, episode, { obstacles }) {
  const known = episode?.served.accuracy;
  const unknown = episode && html`<p class="muted">Unknown. A few dozen labels will tell.</p>`;
  return html`
    <section class="panel" aria-label="Accuracy">
      <h3>How much it hurts</h3>
      ${known ? intervals(episode, { usual: diagnosis?.accuracy?.usual }) : unknown}
      <div class="buttons">
        ${actionButton("Label examples", () => go({ label: 1 }), obstacles.label)}
        ${episode?.labelled ? html`<small>${plural(episode.labelled, "label")} so far</small>` : ""}
      </div>
    </section>`;
}

function remedy(alert, episode, scene) {
  // The lists come sooner than the episode, and are fresher.
  const isFix = (swap) => (episode ? swap.id === episode.decision?.id : swap.alert_id === alert.id);
  const fix = [...scene.unfinished, ...scene.swaps].find(isFix) ?? episode?.decision;
  const waits = ["approval", "held"].includes(fix?.phase);
  const next = !waits && (nextStep(alert, episode, scene) ?? (!fix && IDLE[alert.state]));
  const advice = !alert.resolved_at && alert.diagnosis?.advice;
  const decision = fix?.id;
  const title = fix && (waits ? whoseSwap(fix) : decisionTitle(fix) + forWhom(fix.segments));
  const link = html`<a class="button" href=${href({ alert: null, decision })}>See the decision</a>`;
  return html`
    <section class="panel ${waits ? "warn" : ""}" aria-label="What to do">
      <div class="buttons"><h3>What to do</h3>${fix ? badge(...decisionState(fix)) : ""}</div>
      ${fix ? html`<p><b>${title}:</b> ${prose(decisionNews(fix))}</p>` : ""}
      ${next ? html`<p class=${fix ? "muted" : ""}>${prose(next)}</p>` : ""}
      ${advice ? html`<p>${prose(advice)}</p>` : ""}
      <div class="buttons">${nextAction(alert, fix, scene)}${decision ? link : ""}</div>
    </section>`;
}

function nextAction(alert, fix, scene) {
  const { status } = scene;
  const scope = fix && fix.phase !== "done" ? fix.segments : scopeOf(status, alert.segment || null);
  const obstacles = obstaclesIn(scene, scope);
  if (fix?.phase === "approval") {
    return actionButton("Approve", () => approve(status, fix), obstacles.approve, {
      look: "primary",
    });
  }
  if (fix?.phase === "held")
    return actionButton("Unpin", () => unpin(status, scope), obstacles.unpin);
  if (alert.state !== "firing" || (fix && fix.phase !== "done")) return "";
  return actionButton("Look for a better model", () => selectNow(status, scope), obstacles.select);
}

function nextStep(alert, episode, { rules }) {
  const rule = rules.find(({ name }) => name === alert.rule);
  if (alert.state !== "firing" || !rule) return null;
  return rule.select_model
    ? episode?.next_step
    : "No model is changed, as the rule has no `select_model`.";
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
