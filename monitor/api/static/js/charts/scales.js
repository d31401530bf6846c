// The vertical scales, as uPlot options. `limits` gives the thresholds that must stay in view.

import { percent, score } from "../format.js";

/** Zero has no place on a log axis, so lower values are drawn here. */
const LOG_FLOOR = 1e-9;

const labels = (format) => (_plot, ticks) =>
  ticks.map((tick) => (tick == null ? "" : format(tick)));

function decades(plot, _axis, low, high) {
  const [first, last] = [Math.ceil(Math.log10(low)), Math.floor(Math.log10(high))];
  const stride = Math.ceil((last - first + 1) / Math.max(2, plot.height / 30));
  const ticks = [];
  for (let power = last; power >= first; power -= stride) ticks.unshift(Number(`1e${power}`));
  return ticks;
}

export const logarithmic = (limits) => ({
  format: score,
  floor: LOG_FLOOR,
  y: {
    distr: 3,
    range(_plot, low, high) {
      const shown = [low ?? 1, high ?? 1, ...limits()].filter((value) => value > 0);
      const top = 1.6 * Math.max(...shown);
      // Two decades always hold two labels, and keep noise from filling the chart.
      return [Math.min(Math.min(...shown) / 1.6, top / 100), top];
    },
  },
  yAxis: { splits: decades, filter: (_plot, ticks) => ticks, values: labels(score) },
});

export const fraction = () => ({
  format: percent,
  floor: 0,
  y: { range: [0, 1] },
  yAxis: { splits: [0, 0.5, 1], values: labels(percent) },
});

export const linear = (limits) => ({
  format: score,
  floor: -Infinity,
  y: { range: (_plot, low, high) => [Math.min(0, low), 1.1 * Math.max(high, ...limits()) || 1] },
  yAxis: { space: 26, values: labels(score) },
});
