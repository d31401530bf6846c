// The bar that chooses the stream, the segment and the range.

import { signOut } from "../api.js";
import { capital, count, segmentName } from "../format.js";
import { html } from "../lit.js";
import { iconButton } from "../parts.js";
import { PRESETS } from "../range.js";
import { isDark, toggleTheme } from "../theme.js";
import { currentView, go, href, isLeft } from "../view.js";

export const header = (scene) => html`
  <header class="top">
    <h1><img src="icon.svg" alt="" width="24" height="24" />Drift Monitor</h1>
    ${scene && [streamPicker(scene), segmentPicker(scene)]}
    <span class="spacer"></span>
    ${scene && [rangePicker(scene.range), pulse(scene), session(scene.about)]}
    ${iconButton("theme", isDark() ? "Use the light theme" : "Use the dark theme", toggleTheme)}
  </header>`;

function streamPicker({ streams }) {
  const shown = currentView().stream ?? streams[0].stream;
  const choose = (event) => go({ stream: event.target.value, segment: null, search: null });
  const option = ({ stream, ...status }) => html`
    <option value=${stream} .selected=${stream === shown}>
      ${stream}${streams.length > 1 ? trouble(status) : ""}
    </option>`;
  return html`<select aria-label="Stream" @change=${choose}>${streams.map(option)}</select>`;
}

function trouble({ health, firing_alerts: firing }) {
  if (health === "failing") return " (failing)";
  return firing ? ` (${firing} firing)` : "";
}

function segmentPicker({ segments, view }) {
  const names = [
    ...new Set([...segments.items.map((each) => each.segment), view.segment ?? []].flat()),
  ].sort();
  if (!names.some(Boolean) && view.segment == null) return "";
  const unlisted = segments.total - segments.items.length;
  // Options go by position, since any text at all may be a segment's name.
  const choose = (event) => go({ segment: names[event.target.selectedIndex - 1] });
  const option = (name) =>
    html`<option .selected=${name === view.segment}>${segmentName(name)}</option>`;
  return html`
    <select aria-label="Segment" @change=${choose}>
      <option .selected=${view.segment == null}>All segments</option>
      ${names.map(option)}
      ${unlisted ? html`<option disabled>${count(unlisted)} more: search Segments</option>` : ""}
    </select>`;
}

function rangePicker(range) {
  const choice = (name) => html`
    <a href=${href({ range: name === "auto" ? null : name, from: null, to: null })}
      aria-current=${name === range.name}>${capital(name)}</a>`;
  const names = ["auto", ...PRESETS.keys(), "all"];
  return html`<nav class="choices" aria-label="Time range">${names.map(choice)}</nav>`;
}

function pulse(scene) {
  const [text, tone] = connection(scene);
  return html`<span class="pulse ${tone}"><span class="dot"></span>${text}</span>`;
}

// Not green: that the page is live says nothing of the stream's health.
function connection({ isOutdated, view, range }) {
  if (isOutdated) return ["Offline", "bad"];
  if (isLeft(view)) return ["Loading…", "plain"];
  return range.name ? ["Live", "accent"] : ["Zoomed", "plain"];
}

function session({ tokens, caller, may_act: mayAct }) {
  if (!tokens) return "";
  const who = [caller, mayAct ? "admin" : "read-only"].filter(Boolean).join(" · ");
  return html`
    <div class="session buttons">
      <span class="badge clipped ${mayAct ? "plain" : "warn"}">${who}</span>
      <button class="small" @click=${signOut}>Sign out</button>
    </div>`;
}
