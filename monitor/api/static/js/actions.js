// What an operator can do. Each action asks first.

import { exceptionsOf, forWhom, inWords, modelOf, pinOn } from "./assignment.js";
import { ask } from "./dialogs/question.js";
import { fullTime, plural, seconds } from "./format.js";
import { silenceName } from "./labels.js";
import { html } from "./lit.js";

const SILENCES = { "1 hour": "1h", "4 hours": "4h", "1 day": "1d", "1 week": "1w" };

/** Names the generation that the question was worded for, so that the daemon refuses a stale one. */
const asSeen = ({ stream, generation }, action, body) => () =>
  ({ stream, action, body: { ...body, generation } });

// `segments` is the scope of an action. Null, for the whole stream, is sent as it is.
const whom = (status, segments) => (segments ? inWords(segments) : status.stream);

export const selectNow = (status, segments) =>
  ask({
    title: `Select a model${forWhom(segments)} now?`,
    text: `The zoo is scored on the newest windows of ${whom(status, segments)}. A model that fits
      clearly better ${status.mode === "auto" ? "goes on to a swap" : "is recommended"}.`,
    verb: "Select",
    request: asSeen(status, "select", { segments }),
    done: "Selection requested. It will appear under Decisions.",
  });

export function approve(status, { id, from_model: from, to_model: to, segments }) {
  const all = exceptionsOf(status).size ? " that has no other model" : "";
  const where = segments
    ? `${inWords(segments)}. The other segments keep their models`
    : `every segment of ${status.stream}${all}`;
  ask({
    title: from === to ? `Approve the new weights of ${to}?` : `Approve the swap to ${to}?`,
    text: `${from === to ? "They replace the old ones" : `It replaces ${from}`} on ${where}.`,
    verb: "Approve",
    request: asSeen(status, "approve", { swap: id }),
    done: `Approved. Swapping to ${to}.`,
  });
}

export function swapTo(status, model, segments) {
  const spared = status.pinned_segments.length ? " that is not pinned" : "";
  const own = exceptionsOf(status).size ? ", also those with a model of their own" : "";
  const effect = segments
    ? `replaces ${modelOf(status, segments[0])} on ${inWords(segments)} alone`
    : `takes over every segment of ${status.stream}${spared}${own}`;
  ask({
    title: `Swap to ${model}${forWhom(segments)}?`,
    text: `It ${effect}, with no comparison first.`,
    verb: "Swap",
    request: asSeen(status, "swap", { model, segments }),
    done: `Swapping to ${model}.`,
  });
}

export const giveBack = (status) =>
  ask({
    title: `Give ${status.active_model} back to the servers?`,
    text: "It replaces whatever the serving target serves now.",
    verb: "Give back",
    request: asSeen(status, "swap", { model: status.active_model }),
    done: `Giving ${status.active_model} back to the servers.`,
  });

export function rollBack(status, { from_model: from, to_model: to }, segments) {
  const verb = segments?.length > 1 ? "return" : "returns";
  ask({
    title: `Roll back the last swap${forWhom(segments)}?`,
    text: `${whom(status, segments)} ${verb} to ${from}, and ${to} is
      quarantined${segments ? " there" : ""}.`,
    verb: "Roll back",
    request: asSeen(status, "rollback", { segments }),
    done: "Rolling back.",
  });
}

export function pin(status, segments) {
  const what = modelOf(status, segments?.[0]) + forWhom(segments);
  ask({
    title: `Pin ${what}?`,
    text: `${whom(status, segments)} makes no swap until it is unpinned. Alerts still fire.`,
    verb: "Pin",
    request: asSeen(status, "pin", { segments }),
    done: `${what} is pinned.`,
  });
}

/** Lifts the pin that holds `scope`, which may be that of the whole stream. */
export function unpin(status, scope) {
  const segments = pinOn(status, scope);
  const what = modelOf(status, segments?.[0]) + forWhom(segments);
  ask({
    title: `Unpin ${what}?`,
    text: `${whom(status, segments)} may swap models again, and a swap that the pin holds goes on.`,
    verb: "Unpin",
    request: asSeen(status, "unpin", { segments }),
    done: `${what} is no longer pinned.`,
  });
}

/** `segments` are offered beside the whole rule, and `chosen` is selected at first. */
export function silence(stream, rule, segments, chosen) {
  const names = [...new Set([...segments, chosen].filter(Boolean))].sort();
  // Options go by position, since any text at all may be a segment's name.
  const option = (name, index) =>
    html`<option value=${index} ?selected=${name === chosen}>${name}</option>`;
  const scope = html`
    <label>On<select name="index">
      <option value="">Every segment</option>${names.map(option)}
    </select></label>`;
  ask({
    title: `Silence ${rule}?`,
    text: "Its alerts are still recorded and can still lead to a swap, but nobody is notified.",
    fields: html`
      ${names.length ? scope : ""}
      <label>For<select name="span">
        ${Object.keys(SILENCES).map((length) => html`<option>${length}</option>`)}
      </select></label>`,
    verb: "Silence",
    request: ({ span, index }) => ({
      stream,
      action: "silence",
      body: { rule, segment: names[index], until: SILENCES[span] },
    }),
    done: `${rule} is silenced.`,
  });
}

export const unsilence = (stream, { rule, segment }) =>
  ask({
    title: `Lift the silence of ${silenceName({ rule, segment })}?`,
    text: "Receivers hear of its alerts again, including those that are firing now.",
    verb: "Lift silence",
    request: () => ({ stream, action: "silence", body: { rule, segment, until: "0s" } }),
    done: "The silence is lifted.",
  });

export const retire = (stream, segment) =>
  ask({
    title: `Retire ${segment}?`,
    text: "Its alerts end and it is no longer expected. Its history stays. If it sends again, it is back.",
    verb: "Retire",
    request: () => ({ stream, action: "retire", body: { segments: [segment] } }),
    done: `Retiring ${segment}.`,
  });

export const restoreBaseline = (stream, { id, model, segment, time }) =>
  ask({
    title: `Restore baseline ${id}?`,
    text: `${model}${segment ? ` on ${segment}` : ""} is judged against what was calibrated on
      ${fullTime(seconds(time))}. The baseline that this replaces can be restored in turn.`,
    verb: "Restore",
    request: () => ({ stream, action: "restore-baseline", body: { baseline: id } }),
    done: `Baseline ${id} is restored.`,
  });

export const reload = () =>
  ask({
    title: "Reload the config?",
    text: `Every replica reads its config and manifests again, for all streams. One that refuses
      them keeps its old settings.`,
    verb: "Reload",
    request: () => ({ action: "reload" }),
    done({ replicas }) {
      const left = [...new Set(replicas.flatMap((replica) => replica.needs_restart))];
      const caveat = left.length ? ` These changes need a restart: ${left.join(", ")}.` : "";
      return `${plural(replicas.length, "replica")} reloaded.${caveat}`;
    },
  });
