// Alerts, decisions and segments: the lists beside the timeline.

import { count, plural, score, segmentName } from "../format.js";
import { alertState, decisionNews, decisionState, decisionTitle } from "../labels.js";
import { html } from "../lit.js";
import { badge, bar, card, empty, time } from "../parts.js";
import { href } from "../view.js";

const URGENCY = ["firing", "pending", "resolved"];

const entry = (address, title, state, when, detail) => html`
  <li><a href=${address}>
    <span class="line"><b class="clipped">${title}</b>${badge(...state)}${time(when)}</span>
    <small class="clipped">${detail}</small>
  </a></li>`;

function list(title, entries, otherwise, note) {
  const body = entries.length ? html`<ul class="entries">${entries}</ul>` : empty(otherwise);
  return card(title, body, entries.length ? html`<small>${note}</small>` : "");
}

const howMany = (items, hasMore) => `${hasMore ? "newest " : ""}${count(items.length)}`;

export function alertList({ alerts, more, rules }) {
  const entries = alerts
    .toSorted((a, b) => URGENCY.indexOf(a.state) - URGENCY.indexOf(b.state))
    .map((alert) => {
      const detail = [alert.segment, alert.summary].filter(Boolean).join(" · ");
      return entry(href({ alert: alert.id }), alert.rule, alertState(alert), alert.time, detail);
    });
  const otherwise = rules.length
    ? "None in this range."
    : html`This stream has no rules. Add one under <code>rules</code> in the config.`;
  return list("Alerts", entries, otherwise, howMany(alerts, more.alerts));
}

export function decisionList({ swaps, more }) {
  const entries = swaps.map((swap) =>
    entry(
      href({ decision: swap.id }),
      decisionTitle(swap),
      decisionState(swap),
      swap.time,
      decisionNews(swap),
    ),
  );
  const otherwise = html`None in this range. The zoo is scored when a rule with
    <code>select_model</code> fires, or when you choose Select now.`;
  return list("Decisions", entries, otherwise, howMany(swaps, more.swaps));
}

export function segmentList({ segments: { items: segments, total }, view }) {
  if (!segments.some((each) => each.segment)) return "";
  const most = Math.max(...segments.map((each) => each.mean));
  const entries = segments.map(({ segment, mean, max, windows, firing }) => {
    const isShown = segment === view.segment;
    return html`
      <li><a class="ranked" href=${href({ segment: isShown ? null : segment })}
        aria-current=${isShown}
        title="${segmentName(segment)}: ${plural(windows, "window")}, peak drift ${score(max)}">
        <span class="clipped">${segmentName(segment)}</span>
        ${bar(mean / most, firing.length ? "bad" : "accent")}
        <span class="number">${score(mean)}</span>
      </a></li>`;
  });
  const shown =
    total > segments.length ? `top ${segments.length} of ${count(total)}` : count(total);
  return list("Segments", entries, "", `${shown}, by mean drift`);
}
