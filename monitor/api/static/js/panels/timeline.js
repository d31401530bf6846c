// The card of charts that share one time axis.

import { Heatmap } from "../charts/heatmap.js";
import { lanes } from "../charts/lanes.js";
import { LineChart } from "../charts/lines.js";
import { fullTime, period, segmentName } from "../format.js";
import { html } from "../lit.js";
import { card, iconButton } from "../parts.js";
import { panBy, zoomBy } from "../range.js";
import { go, href } from "../view.js";

const lineCharts = new Map();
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
  function drawn(spec) {
    if (!lineCharts.has(spec.name)) lineCharts.set(spec.name, new LineChart(spec.name));
    const chart = lineCharts.get(spec.name);
    chart.update(spec, scene);
    return chart.element;
  }
  const [main, ...others] = scene.charts.families;
  heatmap.update(scene);
  return html`
    <div class="timeline">
      ${lanes(scene)} ${drawn({ ...main, height: 200, showsTime: true })} ${heatmap.element}
      ${others.map((family) => drawn({ ...family, height: 130 }))}
      ${scene.charts.chosen ? drawn(otherSpec(scene.charts)) : ""}
      <small>Click a point to see its samples. Drag to zoom.</small>
    </div>`;
}

function otherSpec({ choices, chosen }) {
  const option = ({ line }) =>
    html`<option value=${line.name} .selected=${line === chosen.line}>${line.label}</option>`;
  const title = html`
    <label>More<select @change=${(event) => go({ signal: event.target.value })}>
      ${choices.map(option)}
    </select> <small>${chosen.worse} is worse</small></label>`;
  const { line, scale } = chosen;
  return { name: "other", title, height: 112, scale, lines: [line], hint: "None in this range." };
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
