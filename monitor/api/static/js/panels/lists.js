// Alerts, decisions and segments: the lists beside the timeline.

import { retire } from "../actions.js";
import { inWords, modelOf } from "../assignment.js";
import { count, plural, score, segmentName } from "../format.js";
import { alertState, decisionNews, decisionState, decisionTitle } from "../labels.js";
import { html } from "../lit.js";
import { badge, bar, card, empty, smallButton, time } from "../parts.js";
import { adjust, currentView, href } from "../view.js";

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
      const news = alert.diagnosis?.changes[0]?.text ?? alert.summary;
      const detail = [alert.segment, news].filter(Boolean).join(" · ");
      return entry(href({ alert: alert.id }), alert.rule, alertState(alert), alert.time, detail);
    });
  const otherwise = rules.length
    ? "None in this range."
    : html`This stream has no rules. Add one under <code>rules</code> in the config.`;
  return list("Alerts", entries, otherwise, howMany(alerts, more.alerts));
}

const whom = (segments) =>
  segments.length > 2 ? plural(segments.length, "segment") : inWords(segments);

export function decisionList({ swaps, more }) {
  const entries = swaps.map((swap) =>
    entry(
      href({ decision: swap.id }),
      decisionTitle(swap),
      decisionState(swap),
      swap.time,
      [swap.segments && whom(swap.segments), decisionNews(swap)].filter(Boolean).join(" · "),
    ),
  );
  const otherwise = html`None in this range. The zoo is scored when a rule with
    <code>select_model</code> fires, or when you choose Select now.`;
  return list("Decisions", entries, otherwise, howMany(swaps, more.swaps));
}

export function segmentList({ segments: { items: segments, total }, status, view, obstacles }) {
  if (!segments.some((each) => each.segment) && !view.search && !view.segment) return "";
  const byPeak = view.rank === "peak";
  const value = (each) => (byPeak ? each.max : each.mean);
  const pinned = new Set(status.pinned_segments);
  function model(segment) {
    const name = modelOf(status, segment);
    const own = name === status.active_model ? name : html`<b>${name}</b>`;
    return html`<small class="model clipped">${own}${pinned.has(segment) ? ", pinned" : ""}</small>`;
  }
  const most = Math.max(...segments.map(value));
  const entries = segments.map((each) => {
    const { segment, mean, max, windows, firing } = each;
    const isShown = segment === view.segment;
    const figures = `${plural(windows, "window")}, mean ${score(mean)}, peak ${score(max)}`;
    return html`
      <li><a class="ranked" href=${href({ segment: isShown ? null : segment })}
        aria-current=${isShown} title="${segmentName(segment)}: ${figures}">
        <span class="clipped">${segmentName(segment)}</span>
        ${bar(value(each) / most, firing.length ? "bad" : "accent")}
        <span class="number">${score(value(each))}</span>
        ${status.per_segment ? model(segment) : ""}
      </a></li>`;
  });
  const search = (event) => adjust({ search: event.target.value || null });
  const retireIt = () => retire(view.stream, view.segment);
  const tools = html`
    <div class="tools">
      <input type="search" aria-label="Search segments" placeholder="Search" maxlength="200"
        .value=${currentView().search ?? ""} @input=${search} />
      <nav class="choices" aria-label="Rank by drift">
        <a href=${href({ rank: null })} aria-current=${!byPeak}>Mean</a>
        <a href=${href({ rank: "peak" })} aria-current=${byPeak}>Peak</a>
      </nav>
      ${view.segment ? smallButton("Retire", retireIt, obstacles.retire, `Retire ${view.segment}`) : ""}
    </div>`;
  const shown =
    total > segments.length ? `top ${segments.length} of ${count(total)}` : count(total);
  const body = entries.length ? html`<ul class="entries">${entries}</ul>` : empty("None found.");
  return card("Segments", [tools, body], html`<small>${shown}, by drift</small>`);
}
