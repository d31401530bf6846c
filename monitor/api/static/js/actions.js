// What an operator can do. Each action asks first.

import { ask } from "./dialogs/question.js";
import { html } from "./lit.js";

const SILENCES = { "1 hour": "1h", "4 hours": "4h", "1 day": "1d", "1 week": "1w" };

export const selectNow = ({ stream, mode }) =>
  ask({
    title: "Select a model now?",
    text: `The zoo is scored on the newest windows of ${stream}. A model that fits clearly better
      ${mode === "auto" ? "goes on to a swap" : "is recommended"}.`,
    verb: "Select",
    request: () => ({ stream, action: "select" }),
    done: "Selection requested. It will appear under Decisions.",
  });

export const approve = (swap) =>
  ask({
    title: `Approve the swap to ${swap.to_model}?`,
    text: `It replaces ${swap.from_model} on every segment of ${swap.stream}.`,
    verb: "Approve",
    request: () => ({ stream: swap.stream, action: "approve", body: { swap: swap.id } }),
    done: `Approved. Swapping to ${swap.to_model}.`,
  });

export const swapTo = ({ stream, active_model: active }, model) =>
  ask({
    title: `Swap to ${model}?`,
    text: `It replaces ${active} on every segment of ${stream}, with no comparison first.`,
    verb: "Swap",
    request: () => ({ stream, action: "swap", body: { model } }),
    done: `Swapping to ${model}.`,
  });

export const rollBack = ({ stream, active_model: active }, { from_model: before }) =>
  ask({
    title: "Roll back the last swap?",
    text: `${stream} returns to ${before}, and ${active} is quarantined.`,
    verb: "Roll back",
    request: () => ({ stream, action: "rollback" }),
    done: "Rolling back.",
  });

export const pin = ({ stream, active_model: active }) =>
  ask({
    title: `Pin ${active}?`,
    text: `${stream} makes no swap until it is unpinned. Alerts still fire.`,
    verb: "Pin",
    request: () => ({ stream, action: "pin" }),
    done: `${active} is pinned.`,
  });

export const unpin = ({ stream, active_model: active }) =>
  ask({
    title: `Unpin ${active}?`,
    text: `${stream} may swap models again.`,
    verb: "Unpin",
    request: () => ({ stream, action: "unpin" }),
    done: `${active} is no longer pinned.`,
  });

export const silence = (stream, rule) =>
  ask({
    title: `Silence ${rule}?`,
    text: "Its alerts are still recorded and can still lead to a swap, but nobody is notified.",
    fields: html`
      <label>For<select name="span">
        ${Object.keys(SILENCES).map((length) => html`<option>${length}</option>`)}
      </select></label>`,
    verb: "Silence",
    request: ({ span }) => ({
      stream,
      action: "silence",
      body: { rule, until: SILENCES[span] },
    }),
    done: `${rule} is silenced.`,
  });

export const unsilence = (stream, rule) =>
  ask({
    title: `Lift the silence of ${rule}?`,
    text: "Receivers hear of its alerts again, including those that are firing now.",
    verb: "Lift silence",
    request: () => ({ stream, action: "silence", body: { rule, until: "0s" } }),
    done: `${rule} notifies again.`,
  });
