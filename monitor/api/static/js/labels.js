// The words and tones for the states of alerts and decisions.

import { score, words } from "./format.js";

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

export const decisionTitle = ({ from_model: from, to_model: to }) =>
  from === to ? from : `${from} → ${to}`;

export function condition(rule) {
  if (rule.false_alarms) return `${words(rule.signal)}, with ${rule.false_alarms} false alarms`;
  const subject = rule.layer ? `drift of ${rule.layer}` : words(rule.signal);
  const unit = rule.signal === "no_data" ? " s" : "";
  const streak = rule.for_windows > 1 ? `, ${rule.for_windows} times in a row` : "";
  const side = rule.above == null ? "below" : "above";
  return `${subject} ${side} ${score(rule[side])}${unit}${streak}`;
}
