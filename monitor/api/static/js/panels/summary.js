// The stream at a glance, and whatever waits for an operator.

import { approve } from "../actions.js";
import { ago, compact, count, percent, plural, score, seconds } from "../format.js";
import { html } from "../lit.js";
import { actionButton } from "../parts.js";
import { href } from "../view.js";

const SILENT_AFTER = 900; // seconds without a window, after which "no alerts" says little
const MODES = {
  auto: "swaps are automatic",
  recommend: "swaps need approval",
  off: "swaps are off",
};

export const banner = (tone, text, buttons) =>
  html`<div class="banner ${tone}"><p>${text}</p><div class="buttons">${buttons}</div></div>`;

export const unready = ({ about }) =>
  Object.entries(about.problems).map(([part, problem]) =>
    banner("bad", html`<b>Not ready (${part}):</b> ${problem}`),
  );

export function recommendation({ status, unfinished, obstacles }) {
  const swap = unfinished.find(({ id }) => id === status.awaiting_approval);
  if (!swap) return "";
  return banner(
    "warn",
    html`<b>A swap to ${swap.to_model} is recommended:</b> ${swap.reason}.`,
    html`
    <a class="button" href=${href({ decision: swap.id })}>Review</a>
    ${actionButton("Approve", () => approve(swap), obstacles.approve, { look: "primary" })}`,
  );
}

export function tiles(scene) {
  const tile = ([title, value, note, tone = ""]) => html`
    <section class="card tile ${tone}" aria-label=${title}>
      <h2>${title}</h2>
      <p class="clipped" title=${value}>${value}</p>
      <small>${note}</small>
    </section>`;
  const contents = [state, model, drift, accuracy, intake].map((describe) => describe(scene));
  return html`<div class="tiles">${contents.map(tile)}</div>`;
}

function state({ status, rules, alerts, now, isOutdated }) {
  if (isOutdated) return ["Status", "Unknown", "no word from the daemon", "bad"];
  const last = `last window ${ago(status.last_window_at, now)}`;
  if (status.firing_alerts)
    return ["Status", `${plural(status.firing_alerts, "alert")} firing`, last, "bad"];
  if (!status.last_window_at) return ["Status", "No data yet", "nothing has been scored", "plain"];
  if (now - seconds(status.last_window_at) > SILENT_AFTER)
    return ["Status", "No recent data", last, "warn"];
  const pending = alerts.filter((alert) => alert.state === "pending").length;
  if (pending) return ["Status", `${plural(pending, "alert")} pending`, last, "warn"];
  if (!rules.length)
    return ["Status", "No rules", "drift is recorded, but nothing can fire", "plain"];
  return ["Status", "No alerts", last, "good"];
}

const model = ({ status }) => [
  "Active model",
  status.active_model,
  status.pinned ? "pinned" : MODES[status.mode],
];

function drift({ status, rules }) {
  const limits = rules.filter(
    (rule) => rule.signal === "drift" && !rule.layer && rule.above != null,
  );
  const limit = Math.min(...limits.map((rule) => rule.above));
  const note = limits.length ? `alerts above ${score(limit)}` : "higher means more shift";
  return ["Latest drift", score(status.drift), note, status.drift > limit ? "bad" : ""];
}

function accuracy({ series, status, range }) {
  const title = range.name ? "Latest accuracy" : "Last accuracy in range";
  const latest = (signal) => series.signals[signal]?.mean.findLast((value) => value != null);
  const [known, estimated] = [latest("accuracy"), latest("estimated_accuracy")];
  if (known != null) {
    const note = estimated == null ? "from labels" : `from labels; estimated ${percent(estimated)}`;
    return [title, percent(known), note];
  }
  if (estimated != null) return [title, percent(estimated), "estimated, without labels"];
  return [
    title,
    percent(null),
    status.baseline === "current" ? "none in this range" : "needs a baseline or labels",
  ];
}

function intake({ status }) {
  const lag =
    status.lag == null
      ? "lag unknown"
      : status.lag
        ? `${plural(status.lag, "record")} behind`
        : "caught up";
  const rejected = status.rejected_records ? ` · ${count(status.rejected_records)} rejected` : "";
  return ["Samples", compact(status.samples), lag + rejected];
}
