// The bar that chooses the stream, the segment and the range.

import { capital, segmentName } from "../format.js";
import { html } from "../lit.js";
import { iconButton } from "../parts.js";
import { PRESETS } from "../range.js";
import { isDark, toggleTheme } from "../theme.js";
import { go, href } from "../view.js";

export const header = (scene, problem) => html`
  <header class="top">
    <h1><img src="icon.svg" alt="" width="24" height="24" />Drift Monitor</h1>
    ${scene && [streamPicker(scene), segmentPicker(scene)]}
    <span class="spacer"></span>
    ${scene && [rangePicker(scene.range), pulse(scene.range, problem)]}
    ${iconButton("theme", isDark() ? "Use the light theme" : "Use the dark theme", toggleTheme)}
  </header>`;

function streamPicker({ streams, status }) {
  const choose = (event) => go({ stream: event.target.value, segment: null });
  const option = ({ stream, firing_alerts: firing }) => html`
    <option value=${stream} .selected=${stream === status.stream}>
      ${stream}${firing && streams.length > 1 ? ` (${firing} firing)` : ""}
    </option>`;
  return html`<select aria-label="Stream" @change=${choose}>${streams.map(option)}</select>`;
}

function segmentPicker({ segments, view }) {
  const names = [
    ...new Set([...segments.items.map((each) => each.segment), view.segment ?? []].flat()),
  ].sort();
  if (!names.some(Boolean) && view.segment == null) return "";
  // Options go by position, since any text at all may be a segment's name.
  const choose = (event) => go({ segment: names[event.target.selectedIndex - 1] });
  const option = (name) =>
    html`<option .selected=${name === view.segment}>${segmentName(name)}</option>`;
  return html`
    <select aria-label="Segment" @change=${choose}>
      <option .selected=${view.segment == null}>All segments</option>
      ${names.map(option)}
    </select>`;
}

function rangePicker(range) {
  const choice = (name) => html`
    <a href=${href({ range: name === "auto" ? null : name, from: null, to: null })}
      aria-current=${name === range.name}>${capital(name)}</a>`;
  const names = ["auto", ...PRESETS.keys(), "all"];
  return html`<nav class="choices" aria-label="Time range">${names.map(choice)}</nav>`;
}

function pulse(range, problem) {
  const [text, tone] = problem
    ? ["Offline", "bad"]
    : range.name
      ? ["Live", "good"]
      : ["Zoomed", "plain"];
  return html`<span class="pulse ${tone}"><span class="dot"></span>${text}</span>`;
}
