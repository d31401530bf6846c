// Alerts and swaps as stretches of time.

import { seconds } from "../format.js";
import { longestInterval, middleOf } from "../series.js";

/** The stretches in which anything fired, each with the alert that opened it. */
export function firingSpans(alerts, now) {
  const spans = alerts
    .filter((alert) => alert.fired_at)
    .map((alert) => ({
      from: seconds(alert.fired_at),
      to: alert.resolved_at ? seconds(alert.resolved_at) : now,
      alert,
    }))
    .sort((a, b) => a.from - b.from);
  const merged = [];
  for (const span of spans) {
    const last = merged.at(-1);
    if (last && span.from <= last.to) last.to = Math.max(last.to, span.to);
    else merged.push(span);
  }
  return merged;
}

/**
 * The stretches in which each model scored windows, each with the swap that began it if that is in
 * the range. They come as rows, of which there are several only if models served side by side.
 */
export function reignsOf({ models: { items, step }, range, now, status, view, activations }) {
  const tracks = items.map(({ model, times }) => ({
    model,
    times: times.map((time) => middleOf(time, step, range)),
  }));
  const mayShare = view.segment == null && status.per_segment;
  const reigns = tracks.flatMap(({ model, times }) => {
    const theirs = tracks.flatMap((track) => (track.model === model ? [] : track.times));
    const others = [...new Set(theirs)].sort((a, b) => a - b);
    const patience = mayShare ? longestInterval(times, range) : 0;
    return stretchesOf(times, others, patience, Math.min(range.to, now)).map((stretch) => {
      const brought = (swap) =>
        swap.to_model === model && seconds(swap.activated_at) <= stretch.from + (step ?? 0);
      return { ...stretch, model, swap: activations.find(brought) };
    });
  });
  const rows = [];
  for (const reign of reigns.sort((a, b) => a.from - b.from)) {
    const row = rows.find((each) => each.at(-1).to <= reign.from);
    if (row) row.push(reign);
    else rows.push([reign]);
  }
  return rows;
}

/** A stretch ends where other models go on without this one for longer than `patience`. */
function stretchesOf(times, others, patience, end) {
  const stretches = [{ from: times[0], to: end }];
  times.forEach((time, index) => {
    const next = times[index + 1] ?? Infinity;
    const meanwhile = others.filter((other) => time < other && other < next);
    if (!(meanwhile.at(-1) - time > patience)) return;
    // A point that stands for many windows has both models where one followed the other.
    stretches.at(-1).to = others.includes(time) ? time : meanwhile[0];
    if (next < Infinity) stretches.push({ from: next, to: end });
  });
  return stretches;
}
