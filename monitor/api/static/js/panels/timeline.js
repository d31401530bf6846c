// The card of charts that share one time axis.

import { Heatmap } from "../charts/heatmap.js";
import { lanes } from "../charts/lanes.js";
import { LineChart } from "../charts/lines.js";
import { ACCURACY, DRIFT, otherSignals, scaleOf, UNCERTAINTY } from "../charts/specs.js";
import { fullTime, period, segmentName } from "../format.js";
import { html } from "../lit.js";
import { card, iconButton } from "../parts.js";
import { panBy, zoomBy } from "../range.js";
import { go, href } from "../view.js";

const [drift, accuracy, uncertainty, other] = ["drift", "accuracy", "uncertainty", "other"].map(
  (name) => new LineChart(name),
);
const heatmap = new Heatmap("layers");

export function timeline(scene) {
  const { range, view } = scene;
  const controls = html`
    <small title="${fullTime(range.from)} to ${fullTime(range.to)}">
      ${view.segment == null ? "" : `${segmentName(view.segment)} · `}${period(range)}
    </small>
    <div class="buttons">
      ${iconButton("left", "Earlier", () => panBy(range, -0.5))}
      ${iconButton("minus", "Zoom out", () => zoomBy(range, 2))}
      ${iconButton("plus", "Zoom in (or drag across a chart)", () => zoomBy(range, 0.5))}
      ${iconButton("right", "Later", () => panBy(range, 0.5))}
    </div>`;
  return card(
    "Timeline",
    scene.series.times.length ? charts(scene) : nothingToShow(scene),
    controls,
  );
}

function charts(scene) {
  drift.update(DRIFT, scene);
  accuracy.update(ACCURACY, scene);
  heatmap.update(scene);
  uncertainty.update(UNCERTAINTY, scene);
  const spec = otherSpec(scene);
  if (spec) other.update(spec, scene);
  const shown = [drift, accuracy, heatmap, uncertainty, spec && other];
  return html`<div class="timeline">${lanes(scene)}${shown.map((chart) => chart?.element)}</div>`;
}

function otherSpec({ stored, view }) {
  const { choices, chosen } = otherSignals(stored, view);
  if (!chosen) return null;
  const option = (each) =>
    html`<option value=${each.name} .selected=${each === chosen}>${each.label}</option>`;
  const title = html`
    <label>More<select @change=${(event) => go({ signal: event.target.value })}>
      ${choices.map(option)}
    </select><small>${chosen.worse} is worse</small></label>`;
  const lines = [{ signal: chosen.name, tone: "accent" }];
  return { title, height: 112, scale: scaleOf(chosen), lines, hint: "None in this range." };
}

function nothingToShow({ status, view }) {
  const notice = (title, text) => html`<div class="notice"><h3>${title}</h3>${text}</div>`;
  if (status.last_window_at) {
    const everything = href({ range: "all", from: null, to: null, segment: null });
    const subject = view.segment == null ? "No windows" : "No windows of this segment";
    return notice(
      `${subject} in this range`,
      html`<a class="button" href=${everything}>Show all history</a>`,
    );
  }
  if (status.samples) {
    return notice(
      "The first window is filling",
      html`<p>Drift appears once a window has
      <code>window.samples</code> samples, or is <code>window.max_age</code> old.</p>`,
    );
  }
  if (status.rejected_records) {
    return notice("Every record so far was rejected", html`<p>The causes are listed below.</p>`);
  }
  return notice(
    "Waiting for the first record",
    html`
    <p>Publish your model's inputs to this stream's source, or try it with a few files:</p>
    <code>drift-monitor send --stream ${status.stream} FILE...</code>`,
  );
}
