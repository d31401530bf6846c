// The stretch of time on show, in seconds since the epoch.

import { iso, seconds } from "./format.js";
import { go } from "./view.js";

const HOUR = 3600;
const DAY = 24 * HOUR;
const SHORTEST = 2;
const LONGEST = 20 * 365 * DAY;

export const PRESETS = new Map([
  ["15m", HOUR / 4],
  ["1h", HOUR],
  ["6h", 6 * HOUR],
  ["24h", DAY],
  ["7d", 7 * DAY],
  ["30d", 30 * DAY],
]);

/** `first` and `last` are the times of the stream's oldest and newest windows, if it has any. */
export function rangeOf(view, now, first = now, last = now) {
  const problem = problemOf(view);
  if (!problem && view.from) return { from: seconds(view.from), to: seconds(view.to), name: null };
  return { ...namedRange(view, now, first, last), problem };
}

function problemOf({ range, from, to }) {
  if (from != null || to != null) {
    const bad = Object.entries({ from, to }).find(([, text]) => !isTime(text));
    if (bad) return `\`${bad[0]}\` needs a time like 2030-01-31T12:00:00Z`;
    return seconds(from) < seconds(to) ? null : "`from` is not before `to`";
  }
  const names = [...PRESETS.keys(), "all", "auto"];
  return range == null || names.includes(range) ? null : `\`range\` is one of ${names.join(", ")}`;
}

// `Date.parse` makes a date of nearly anything, and the API takes only these years.
const isTime = (text) => /^(19|2\d)\d\d-/.test(text) && !Number.isNaN(seconds(text));

function namedRange(view, now, first, last) {
  if (PRESETS.has(view.range)) {
    return { from: now - PRESETS.get(view.range), to: now, name: view.range };
  }
  if (view.range === "all") return { from: Math.min(first - 1, now - 30), to: now, name: "all" };
  // A stream that stopped long ago, or that replays old records, would otherwise show nothing.
  const end = now - last > Math.max(last - first, HOUR / 4) || now - last > DAY ? last + 1 : now;
  return { from: Math.max(Math.min(first - 1, end - 30), end - DAY), to: end, name: "auto" };
}

export function zoomTo(from, to) {
  const middle = (from + to) / 2;
  const half = Math.min(Math.max(to - from, SHORTEST), LONGEST) / 2;
  go({ range: null, from: iso(middle - half), to: iso(middle + half) });
}

export function zoomBy({ from, to }, factor) {
  const margin = ((to - from) * (factor - 1)) / 2;
  zoomTo(from - margin, to + margin);
}

export function panBy({ from, to }, share) {
  const shift = (to - from) * share;
  zoomTo(from + shift, to + shift);
}

export const resetZoom = () => go({ range: null, from: null, to: null });
