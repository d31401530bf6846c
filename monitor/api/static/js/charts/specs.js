// Which signals share a chart, and how each chart looks. The daemon's table of signals says the
// rest, and a signal that is not named here is offered under More.

import { html } from "../lit.js";
import { fraction, linear, logarithmic } from "./scales.js";

export const DRIFT = {
  title: "Drift",
  height: 200,
  scale: logarithmic,
  showsTime: true,
  hint: "No window in this range has a finite score.",
  lines: [
    { signal: "drift", tone: "accent" },
    { signal: "adjusted_drift", label: "Adjusted", tone: "sky" },
  ],
};

export const ACCURACY = {
  title: "Accuracy",
  height: 124,
  scale: fraction,
  hint: html`Run <code>drift-monitor calibrate</code> on labelled data for an estimate that needs
    no further labels. Records that carry labels give the true figure.`,
  lines: [
    { signal: "estimated_accuracy", label: "Estimated", tone: "amber", interval: true },
    { signal: "accuracy", label: "True", tone: "good" },
  ],
};

export const UNCERTAINTY = {
  title: "Uncertainty",
  height: 136,
  scale: logarithmic,
  hint: html`It is read from the model's outputs: see <code>compute.outputs</code> and
    <code>uncertainty</code> in the config.`,
  lines: [
    { signal: "entropy", tone: "accent" },
    { signal: "aleatoric", tone: "sky" },
    { signal: "epistemic", tone: "swap" },
    { signal: "disagreement", tone: "amber" },
  ],
};

const LINES = [DRIFT, ACCURACY, UNCERTAINTY].flatMap((chart) => chart.lines);
const lineOf = (name) => LINES.find((line) => line.signal === name);

/** The last chart shows one signal, of those `stored` that have no chart of their own. */
export function otherSignals(stored, view) {
  const choices = stored.filter(({ name }) => !lineOf(name));
  return { choices, chosen: choices.find(({ name }) => name === view.signal) ?? choices[0] };
}

export function scaleOf({ name, max }) {
  if (name === "p_value") return logarithmic; // all that matters in it happens near zero
  return max === 1 ? fraction : linear;
}

export function signalsToChart(stored, view) {
  const { chosen } = otherSignals(stored, view);
  const names = stored
    .filter((each) => each === chosen || lineOf(each.name))
    .flatMap(({ name }) => (lineOf(name)?.interval ? [name, `${name}_low`, `${name}_high`] : name));
  // Drift is there as soon as a window is stored, before the list of signals has it.
  return [...new Set(["drift", ...names])];
}
