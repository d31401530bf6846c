// How the stream is being read, and the records that could not be.

import { reload } from "../actions.js";
import { ago, count, plural, seconds, shortTime, shortVersion, words } from "../format.js";
import { html } from "../lit.js";
import { badge, card, facts, smallButton, table, time } from "../parts.js";
import { baselineBadge } from "./controls.js";

const MINUTES = 60;
const TONES = { ok: "good", warning: "warn", failing: "bad" };

export const healthPanel = (scene) =>
  card(
    "Stream health",
    [traffic(scene), figures(scene)],
    smallButton("Reload config", reload, scene.obstacles.reload),
  );

function traffic({ traffic: { since, points } }) {
  const start = Math.floor(seconds(since) / 60) * 60;
  const byMinute = new Map(points.map((point) => [seconds(point.time), point]));
  const most = Math.max(1, ...points.map((point) => point.records));
  const minutes = Array.from({ length: MINUTES }, (_, index) => {
    const minute = start + 60 * index;
    const { records = 0, rejected = 0 } = byMinute.get(minute) ?? {};
    const title = `${shortTime(minute)}: ${plural(records, "record")}, ${rejected} rejected`;
    const tone = rejected ? "warn" : records ? "accent" : "";
    const height = `height: ${(100 * records) / most}%`;
    return html`<span class=${tone} title=${title} .style=${height}></span>`;
  });
  return html`
    <div class="traffic">
      <div>${minutes}</div>
      <small>Records a minute, over the last hour</small>
    </div>`;
}

const figures = ({ status, outbox, now, isOutdated }) =>
  facts([
    ["Health", isOutdated ? badge("unknown") : badge(status.health, TONES[status.health])],
    ["Last record read", ago(status.last_read_at, now)],
    ["Lag", status.lag == null ? "unknown" : plural(status.lag, "record")],
    ["Records", count(status.records)],
    ["Rejected", count(status.rejected_records)],
    status.rejected_rows && ["Rows left out", count(status.rejected_rows)],
    status.sampled_out_records && ["Skipped while behind", count(status.sampled_out_records)],
    status.lost_records && ["Lost to retention", badge(count(status.lost_records), "bad")],
    [
      "Segments",
      html`${status.segments_overflowed ? badge("over the limit", "warn") : ""}
        ${count(status.segments)}`,
    ],
    ["Baseline", baselineBadge(status.baseline)],
    [
      "Model version",
      html`<code title=${status.model_version}>${shortVersion(status.model_version)}</code>`,
    ],
    ["Generation", count(status.generation)],
    ["Controller", status.controller ?? badge("none: nothing is decided", "bad")],
    ...outbox
      .filter((each) => each.error)
      .map((each) => [
        `Undelivered to ${each.destination}`,
        html`<span title=${each.error}>${badge(plural(each.messages, "message"), "warn")}</span>`,
      ]),
  ]);

export function rejectionPanel({ rejections }) {
  if (!rejections.length) return "";
  const rows = rejections.map(
    (each) => html`
    <tr>
      <td>${time(each.time)}</td>
      <td>${badge(words(each.cause), "warn")}</td>
      <td><code>${each.file ?? `partition ${each.partition}, offset ${each.offset}`}</code></td>
      <td>${each.detail}</td>
    </tr>`,
  );
  const note = html`<small>newest ${rejections.length}</small>`;
  return card("Rejected records", table(["Time", "Cause", "Position", "Detail"], rows), note);
}
