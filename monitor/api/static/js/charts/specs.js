// Which signals share a chart, and how each chart looks.

import { html } from "../lit.js";
import { fraction, linear, logarithmic } from "./scales.js";

export const DRIFT = {
  title: "Drift",
  height: 200,
  scale: logarithmic,
  showsTime: true,
  hint: "No window in this range has a finite score.",
  lines: [
    { signal: "drift", label: "Drift", tone: "accent" },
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
    { signal: "entropy", label: "Entropy", tone: "accent" },
    { signal: "aleatoric", label: "Aleatoric", tone: "sky" },
    { signal: "epistemic", label: "Epistemic", tone: "swap" },
    { signal: "disagreement", label: "Disagreement", tone: "amber" },
  ],
};

const OTHERS = [
  { signal: "p_value", label: "p-value", scale: logarithmic },
  { signal: "class_mix_change", label: "Change of class mix", scale: fraction },
  { signal: "confidence", label: "Confidence", scale: fraction },
  { signal: "ece", label: "Calibration error", scale: linear },
  { signal: "nll", label: "Negative log-likelihood", scale: linear },
  { signal: "brier", label: "Brier score", scale: linear },
];

const INTERVAL = ["estimated_accuracy_low", "estimated_accuracy_high"];

/** The last chart shows one signal, of those `stored` that have no chart of their own. */
export function otherSignals(stored, view) {
  const choices = OTHERS.filter(({ signal }) => stored.includes(signal));
  return { choices, chosen: choices.find(({ signal }) => signal === view.signal) ?? choices[0] };
}

export function signalsToChart(stored, view) {
  const lines = [
    ...DRIFT.lines,
    ...ACCURACY.lines,
    ...UNCERTAINTY.lines,
    otherSignals(stored, view).chosen,
  ];
  const wanted = [...lines.map((line) => line?.signal), ...INTERVAL];
  // Drift is there as soon as a window is stored, before the list of signals has it.
  return wanted.filter((signal) => signal === "drift" || stored.includes(signal));
}
