// The stream at a glance.

import { isPinned, modelOf } from "../assignment.js";
import { ago, compact, count, percent, plural, score, seconds, words } from "../format.js";
import { html } from "../lit.js";

const IDLE_AFTER = 900; // seconds without a record, after which "no alerts" says little
const MODES = {
  auto: "swaps are automatic",
  recommend: "swaps need approval",
  off: "swaps are off",
};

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

const state = (scene) => ["Status", ...verdict(scene)];

/** Green takes the daemon's word that it is watching, recent records, and no alert. */
function verdict({ status, rules, pending, now, isOutdated }) {
  if (isOutdated) return ["Unknown", "no word from the daemon", "bad"];
  const causes = [...new Set(status.problems.map(({ cause }) => words(cause)))];
  const firing = status.firing_alerts ? `${plural(status.firing_alerts, "alert")} firing` : "";
  const heardAt = status.last_read_at ?? status.last_window_at;
  const note = causes.join(", ") || `last record ${ago(heardAt, now)}`;
  if (status.health === "failing") return ["Failing", firing ? `${note} · ${firing}` : note, "bad"];
  if (firing) return [firing, note, "bad"];
  if (status.health !== "ok") return ["Warning", note, "warn"];
  if (!status.last_window_at) return ["No data yet", "nothing has been scored", "plain"];
  const waiting = `${pending.next ? "Over " : ""}${plural(pending.items.length, "alert")} pending`;
  if (pending.items.length) return [waiting, note, "warn"];
  if (now - seconds(heardAt) > IDLE_AFTER) return ["No recent data", note, "plain"];
  if (!rules.length) return ["No rules", "drift is recorded, but nothing can fire", "plain"];
  return ["No alerts", note, "good"];
}

function model({ status, scope }) {
  const [segment] = scope ?? [];
  const others = Object.keys(status.segment_models).length;
  let note = isPinned(status, scope) ? "pinned" : MODES[status.mode];
  if (!scope && others)
    note = html`<b>except for ${plural(others, "segment")}</b> ${note}`;
  return ["Active model", modelOf(status, segment), ofSegment({ segment }, note)];
}

const titled = (noun, range) => (range.name ? `Latest ${noun}` : `Last ${noun} in range`);
const ofSegment = ({ segment }, note) =>
  segment ? html`<b class="clipped" title=${segment}>${segment}</b> ${note}` : note;

function drift({ latest, rules, range }) {
  const limits = rules.filter(
    (rule) => rule.signal === "drift" && !rule.layer && rule.above != null,
  );
  const limit = Math.min(...limits.map((rule) => rule.above));
  const note = limits.length ? `alerts above ${score(limit)}` : "higher means more shift";
  const tone = latest.drift > limit ? "bad" : "";
  return [titled("drift", range), score(latest.drift), ofSegment(latest, note), tone];
}

function accuracy({ latest, status, range }) {
  const { labelled, estimated } = latest;
  let note = status.baseline === "current" ? "none in this range" : "needs a baseline or labels";
  if (estimated != null) note = "estimated, without labels";
  if (labelled != null) {
    note = estimated == null ? "from labels" : `from labels; estimated ${percent(estimated)}`;
  }
  return [titled("accuracy", range), percent(labelled ?? estimated), ofSegment(latest, note)];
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
