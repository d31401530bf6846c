// The words and tones for the states of alerts and decisions.

import { forWhom } from "./assignment.js";
import { capital, score } from "./format.js";

const WAITING = {
  shadow: ["in shadow", "warn"],
  held: ["held by the pin", "warn"],
  approval: ["needs approval", "warn"],
  applying: ["applying", "warn"],
  reverting: ["failed, reverting", "bad"],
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

/** Whether a swap only gives servers the active model again. */
export const restores = (swap) =>
  swap.trigger === "serving" &&
  swap.from_model === swap.to_model &&
  swap.from_version === swap.to_version;

const stepThatSays = (swap, opening) => swap.steps.findLast(({ text }) => text.startsWith(opening));
const inconclusive = (swap) =>
  swap.state === "active" ? stepThatSays(swap, "Probation was inconclusive") : null;

/** Both return [text, tone]. */
export function decisionState(swap) {
  if (swap.phase === "applying" && swap.problem) return ["retrying", "warn"];
  if (inconclusive(swap)) return ["inconclusive", "warn"];
  if (swap.state === "active" && restores(swap)) return ["restored", "swap"];
  if (swap.state === "kept" && setback(swap)) return ENDED.recommended;
  return WAITING[swap.phase] ?? ENDED[swap.state];
}
export const alertState = (alert) => [alert.state, ALERT_TONES[alert.state]];

/** What became of a swap that did not happen, or did not last. */
function setback({ state, phase, steps }) {
  if (state === "recommended") return phase === "done" && "not made";
  if (state === "kept") return steps.length > 0 && "not made"; // it was begun, and withdrawn
  return { failed: "failed", rolled_back: "undone" }[state];
}

export function swapName(swap) {
  if (restores(swap)) return `restoring ${swap.to_model} on the servers`;
  return `swap to ${swap.trigger === "weights" ? "the new weights of " : ""}${swap.to_model}`;
}

export const whoseSwap = (swap) => capital(swapName(swap)) + forWhom(swap.segments);

export function decisionTitle(swap) {
  const { from_model: from, to_model: to } = swap;
  if (setback(swap)) return `${capital(swapName(swap))} ${setback(swap)}`;
  if (from !== to) return `${from} → ${to}`;
  return swap.state === "kept" ? from : capital(swapName(swap));
}

/** A swap's reason says why it was begun, which after a setback is no longer the news. */
export function decisionNews(swap) {
  if (!setback(swap)) return swap.problem ?? inconclusive(swap)?.text ?? swap.reason;
  return (stepThatSays(swap, "Failed") ?? swap.steps.at(-1))?.text ?? swap.reason;
}

export const silenceName = ({ rule, segment }) => (segment ? `${rule} on ${segment}` : rule);

export function condition(rule, { label, scale }) {
  if (rule.false_alarms) return `${label}, with ${rule.false_alarms} false alarms`;
  const subject = rule.layer ? `${label} of ${rule.layer}` : label;
  const unit = scale === "seconds" ? " s" : "";
  const streak = rule.for_windows > 1 ? `, ${rule.for_windows} times in a row` : "";
  const side = rule.above == null ? "below" : "above";
  return `${subject} ${side} ${score(rule[side])}${unit}${streak}`;
}
