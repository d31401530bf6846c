// The words and tones for the states of alerts and decisions.

import { score } from "./format.js";

const WAITING = {
  shadow: ["in shadow", "warn"],
  approval: ["needs approval", "warn"],
  applying: ["applying", "warn"],
  reverting: ["reverting", "bad"],
  probation: ["on probation", "swap"],
};

const ENDED = {
  kept: ["kept", "plain"],
  recommended: ["not taken", "plain"],
  pending: ["pending", "warn"],
  active: ["swapped", "swap"],
  failed: ["failed", "bad"],
  rolled_back: ["rolled back", "bad"],
};

const ALERT_TONES = { pending: "warn", firing: "bad", resolved: "good" };

/** Both return [text, tone]. */
export const decisionState = (swap) => WAITING[swap.phase] ?? ENDED[swap.state];
export const alertState = (alert) => [alert.state, ALERT_TONES[alert.state]];

/** What became of a swap that did not happen, or did not last. */
function setback({ state, phase }) {
  if (state === "recommended") return phase === "done" && "not made";
  return { failed: "failed", rolled_back: "undone" }[state];
}

export function decisionTitle(swap) {
  const { from_model: from, to_model: to } = swap;
  if (setback(swap)) return `Swap to ${to} ${setback(swap)}`;
  return from === to ? from : `${from} → ${to}`;
}

/** A swap's reason says why it was begun, which after a setback is no longer the news. */
export function decisionNews(swap) {
  if (!setback(swap)) return swap.reason;
  const step = swap.steps.findLast(({ text }) => text.startsWith("Failed")) ?? swap.steps.at(-1);
  return step?.text ?? swap.reason;
}

export function condition(rule, { label, scale }) {
  if (rule.false_alarms) return `${label}, with ${rule.false_alarms} false alarms`;
  const subject = rule.layer ? `${label} of ${rule.layer}` : label;
  const unit = scale === "seconds" ? " s" : "";
  const streak = rule.for_windows > 1 ? `, ${rule.for_windows} times in a row` : "";
  const side = rule.above == null ? "below" : "above";
  return `${subject} ${side} ${score(rule[side])}${unit}${streak}`;
}
