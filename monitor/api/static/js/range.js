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
  const [from, to] = [seconds(view.from), seconds(view.to)];
  if (from < to) return { from, to, name: null };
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
