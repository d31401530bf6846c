// Alerts and swaps as stretches of time.

import { seconds } from "../format.js";
import { restores } from "../labels.js";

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

/** Which model was active when, with the swap that brought it if that lies in the range. */
export function reignsOf(swaps, range, modelIfNoSwap) {
  if (range.from >= range.to) return [];
  const activations = swaps
    .filter((swap) => swap.activated_at)
    .map((swap) => ({ from: seconds(swap.activated_at), model: swap.to_model, swap }))
    .sort((a, b) => a.from - b.from);
  const later = activations.filter(({ from, swap }) => from > range.from && !restores(swap));
  const model = later[0]?.swap.from_model ?? activations.at(-1)?.model ?? modelIfNoSwap;
  const reigns = [{ from: range.from, model }, ...later.filter(({ from }) => from < range.to)];
  return reigns.map((reign, index) => ({ ...reign, to: reigns[index + 1]?.from ?? range.to }));
}
