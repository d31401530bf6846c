// Why an action cannot be taken now. The daemon has the last word: this only spares a refusal.

import { isPinned } from "./assignment.js";

const IRREVERSIBLE = {
  rollback: "The last swap was a rollback",
  weights: "The last swap replaced the weights",
};
const EDITS = ["config", "weights"];

/**
 * For each action on `scope` the reason, or a falsy value. `swap` is the one that most of them
 * share, and `arrival` is the swap that a rollback would undo.
 */
export function obstaclesIn({ about, isOutdated, status, unfinished, zoo }, scope, arrival) {
  const barred =
    (isOutdated && "The daemon does not answer") || (!about.may_act && "This token is read-only");
  const unready = barred || (!status.model_version && "The stream has not run yet");
  const applying = unfinished.find((swap) => swap.phase === "applying");
  const busy = unready || (applying && `The swap to ${applying.to_model} is being applied`);
  const frozen = busy || (isPinned(status, scope) && "The model is pinned");
  const isEdited = unfinished.some((swap) => EDITS.includes(swap.trigger));
  return {
    select:
      frozen || (status.mode === "off" && "Swaps are off") || (isEdited && "An edit comes first"),
    swap: frozen,
    approve: frozen,
    rollback: frozen || rollbackObstacle(arrival, zoo),
    giveBack: busy,
    pin: busy,
    unpin: unready,
    silence: unready,
    retire: unready,
    restoreBaseline: barred,
    reload: barred,
    label: (!about.may_act && barred) || about.inputs_hidden,
  };
}

function rollbackObstacle(swap, zoo) {
  if (!swap) return "There has been no swap";
  if (swap.from_model === swap.to_model && !IRREVERSIBLE[swap.trigger])
    return "The segments had different models";
  const isGone = !zoo.some((model) => model.name === swap.from_model);
  return IRREVERSIBLE[swap.trigger] ?? (isGone && `${swap.from_model} has left the zoo`);
}
