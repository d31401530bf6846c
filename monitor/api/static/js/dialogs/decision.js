// One decision: its reason, the candidates side by side, and its steps.

import { approve, rollBack, unpin } from "../actions.js";
import { count, fullTime, percent, plural, score, seconds, shortVersion } from "../format.js";
import { decisionNews, decisionState, decisionTitle } from "../labels.js";
import { html } from "../lit.js";
import { obstaclesIn } from "../obstacles.js";
import { actionButton, badge, facts, gauge, segmentLinks, table, time } from "../parts.js";
import { href } from "../view.js";

const TRIGGERS = {
  rule: "a rule fired",
  request: "an operator asked for a selection",
  home: "the shift had passed",
  operator: "an operator named the model",
  rollback: "a rollback",
  weights: "the weights were replaced",
  config: "the config names another model",
  serving: "the servers differed from the database",
  retired: "its segments have gone",
};

const COLUMNS = [
  { key: "drift", heading: "Drift", format: score, share: logShare },
  {
    key: "estimated_accuracy",
    heading: "Estimated accuracy",
    format: percent,
    share: (value) => value,
  },
  { key: "adjusted_drift", heading: ">Adjusted", format: score },
  { key: "p_value", heading: ">p-value", format: score },
  { key: "accuracy", heading: ">Validation", format: percent },
];

export function decisionSheet(swap, scene) {
  const { status } = scene;
  const { evidence, segments, rollback } = swap;
  const obstacles = obstaclesIn(scene, rollback ? rollback.segments : segments, swap);
  const undo = () => rollBack(status, swap, rollback.segments);
  const samples = plural(evidence.samples, "sample");
  const state = decisionState(swap);
  const news = decisionNews(swap);
  const link = (changes, text) => html`<a class="button" href=${href(changes)}>${text}</a>`;
  return {
    title: decisionTitle(swap),
    state,
    subtitle: `Decision ${swap.id} · ${fullTime(seconds(swap.time))} · ${TRIGGERS[swap.trigger]}`,
    body: html`
      <p class="lead ${state[1]}">${news}</p>
      ${swap.problem && swap.problem !== news ? html`<p class="error">${swap.problem}</p>` : ""}
      ${news === swap.reason ? "" : html`<p class="muted">Why it was begun: ${swap.reason}</p>`}
      ${segments ? whom(swap) : ""}
      ${comparison(`Candidates, on the same ${samples}`, evidence.candidates, swap)}
      ${comparison("In shadow, on fresh windows", evidence.shadow, swap)}
      ${comparison("On probation, after the swap", evidence.probation, swap)}
      ${steps(swap)}`,
    buttons: html`
      ${swap.alert_id ? link({ decision: null, alert: swap.alert_id }, "See the alert") : ""}
      ${swap.undoes ? link({ decision: swap.undoes }, "See the swap it undoes") : ""}
      ${swap.joins ? link({ decision: swap.joins }, "See the swap it joins") : ""}
      ${rollback ? actionButton("Roll back", undo, obstacles.rollback) : ""}
      ${
        swap.phase === "held"
          ? actionButton("Unpin", () => unpin(status, segments), obstacles.unpin)
          : ""
      }
      ${
        swap.phase === "approval"
          ? actionButton("Approve", () => approve(status, swap), obstacles.approve, { look: "primary" })
          : ""
      }`,
  };
}

/** Segments may have joined the swap since, or left it for another model. */
function whom({ segments, rollback }) {
  const served = rollback?.segments;
  const hasMoved = served && JSON.stringify(served) !== JSON.stringify(segments);
  return facts([
    [`For ${plural(segments.length, "segment")}`, segmentLinks(segments)],
    hasMoved && [`Now serves ${count(served.length)}`, segmentLinks(served)],
  ]);
}

function comparison(title, candidates, swap) {
  if (!candidates.length) return "";
  const columns = COLUMNS.filter(({ key }) => candidates.some((each) => each[key] != null));
  const rows = candidates.map((candidate) => {
    const isChosen = candidate.name === swap.to_model;
    const cells = columns.map(({ key, format, share }) => {
      if (!share) return html`<td class="number">${format(candidate[key])}</td>`;
      const filled = share(
        candidate[key],
        candidates.map((each) => each[key]),
      );
      return html`<td>${gauge(candidate[key], filled, isChosen ? "swap" : "plain", format)}</td>`;
    });
    return html`
      <tr class=${isChosen ? "chosen" : candidate.excluded ? "excluded" : ""}>
        <th scope="row" title="Version ${shortVersion(candidate.version)}">
          ${candidate.name} ${role(candidate.name, swap)}<small>${candidate.excluded}</small>
        </th>
        ${cells}
      </tr>`;
  });
  const headings = ["Model", ...columns.map((column) => column.heading)];
  return html`<section><h3>${title}</h3>${table(headings, rows)}</section>`;
}

/** Drift spans decades, so its bars are on a log scale, as its chart is. */
function logShare(value, all) {
  const logs = all.filter((each) => each > 0).map(Math.log10);
  const [low, high] = [Math.min(...logs) - 0.5, Math.max(...logs)];
  return value > 0 ? (Math.log10(value) - low) / (high - low) : 0;
}

function role(name, { from_model: from, to_model: to, activated_at: activated, state }) {
  if (name === from) return badge(activated ? "was active" : "active");
  if (name !== to) return "";
  return state === "failed" ? badge("failed", "bad") : badge("chosen", "swap");
}

const steps = (swap) =>
  swap.steps.length
    ? html`
      <section>
        <h3>Steps</h3>
        <ol class="steps">
          ${swap.steps.map((step) => html`<li>${time(step.time)}${step.text}</li>`)}
        </ol>
      </section>`
    : "";
