// Small pieces of markup that panels and dialogs share.

import { NAMED } from "./assignment.js";
import { capital, count, fullTime, score, seconds, segmentName, shortTime } from "./format.js";
import { html } from "./lit.js";
import { href } from "./view.js";

const ICONS = {
  close: "M4 4l8 8M12 4l-8 8",
  left: "M10 3.5L5.5 8l4.5 4.5",
  right: "M6 3.5L10.5 8L6 12.5",
  minus: "M3.5 8h9",
  plus: "M3.5 8h9M8 3.5v9",
  theme: "M13.5 9.5A5.75 5.75 0 0 1 6.5 2.5a5.75 5.75 0 1 0 7 7z",
};

export const iconButton = (icon, label, onClick) => html`
  <button class="square" type="button" title=${label} aria-label=${label} @click=${onClick}>
    <svg class="icon" viewBox="0 0 16 16" aria-hidden="true"><path d=${ICONS[icon]} /></svg>
  </button>`;

/** `obstacle` says why the action cannot be taken, if it cannot. */
export const actionButton = (text, onClick, obstacle, { label = text, look = "" } = {}) => html`
  <button class=${look} aria-label=${label} title=${obstacle || ""} ?disabled=${obstacle}
    @click=${onClick}>${text}</button>`;

export const smallButton = (text, onClick, obstacle, label) =>
  actionButton(text, onClick, obstacle, { label, look: "small" });

/** A message of the daemon's, in which backticks mark commands and keys. */
export const prose = (text) =>
  text.split(/`([^`]+)`/).map((part, index) => (index % 2 ? html`<code>${part}</code>` : part));

export const badge = (text, tone = "plain") => html`<span class="badge ${tone}">${text}</span>`;

export const card = (title, body, aside) => html`
  <section class="card" aria-label=${title}>
    <header><h2>${title}</h2>${aside}</header>
    ${body}
  </section>`;

export const empty = (text) => html`<p class="empty">${text}</p>`;

export const time = (text) =>
  html`<time datetime=${text} title=${fullTime(seconds(text))}>${shortTime(seconds(text))}</time>`;

/** Links to the timelines of some segments. Past the first few, they are folded away. */
export function segmentLinks(segments) {
  const link = (segment) =>
    html`<a href=${href({ segment, decision: null, alert: null })}>${segmentName(segment)}</a>`;
  const others = segments.length > NAMED + 1 ? segments.slice(NAMED) : [];
  const folded = html`
    <details>
      <summary>${count(others.length)} more</summary><div class="names">${others.map(link)}</div>
    </details>`;
  const first = segments.slice(0, segments.length - others.length);
  return html`<div class="names">${first.map(link)}${others.length ? folded : ""}</div>`;
}

/** Rows of [term, value]. Falsy rows are left out. */
export const facts = (rows) => html`
  <dl class="facts">
    ${rows.filter(Boolean).map(([term, value]) => html`<dt>${term}</dt><dd>${value}</dd>`)}
  </dl>`;

/** A heading that starts with > is for a column of numbers. */
export const table = (headings, rows) => html`
  <div class="scrolls">
    <table>
      <thead>
        <tr>
          ${headings.map((text) =>
            text.startsWith(">")
              ? html`<th scope="col" class="number">${text.slice(1)}</th>`
              : html`<th scope="col">${text}</th>`,
          )}
        </tr>
      </thead>
      <tbody>${rows}</tbody>
    </table>
  </div>`;

// The style goes through the DOM property, since the content security policy bars the attribute.
export const bar = (share, tone) =>
  html`<span class="bar ${tone}"><span .style=${`width: ${100 * (share || 0)}%`}></span></span>`;

export const gauge = (value, share, tone, format = score) => html`
  <span class="gauge">
    <span class="number">${format(value)}</span>${value == null ? "" : bar(share, tone)}
  </span>`;

export function movers(kind, moved = {}) {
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
