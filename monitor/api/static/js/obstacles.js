// Why an action cannot be taken now. The daemon has the last word: this only spares a refusal.

const IRREVERSIBLE = {
  rollback: "The last swap was a rollback",
  weights: "The last swap replaced the weights",
};

/** For each action the reason, or a falsy value. `all` is a reason that bars every one. */
export function obstaclesIn({ about, isOutdated, status, unfinished, lastSwap, zoo }) {
  const all =
    (isOutdated && "The daemon does not answer") ||
    (!about.may_act && "This token is read-only") ||
    (!status.model_version && "The stream has not run yet");
  const applying = unfinished.find((swap) => swap.phase === "applying");
  const busy = all || (applying && `The swap to ${applying.to_model} is being applied`);
  const held = busy || (status.pinned && "The model is pinned");
  return {
    all,
    held,
    select: held || (status.mode === "off" && "Swaps are off"),
    swap: held,
    approve: held,
    rollback: held || rollbackObstacle(lastSwap, zoo),
    pin: busy,
    unpin: all,
    silence: all,
  };
}

function rollbackObstacle(swap, zoo) {
  if (!swap) return "There has been no swap";
  const isGone = !zoo.some((model) => model.name === swap.from_model);
  return IRREVERSIBLE[swap.trigger] ?? (isGone && `${swap.from_model} has left the zoo`);
}
