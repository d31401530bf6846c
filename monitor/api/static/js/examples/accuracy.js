// An episode's accuracy as intervals on one scale, which narrow as labels come.

import { count, percent } from "../format.js";
import { html } from "../lit.js";

function interval(name, note, tone, accuracy) {
  const { value, low = value, high = value } = accuracy;
  const ends = percent(low) === percent(high) ? "" : `${Math.round(100 * low)} to ${percent(high)}`;
  const at = (share) => `${100 * share}%`;
  return html`
    <div class="interval ${tone}" role="group" aria-label=${name}>
      <span><b>${name}</b> <small>${note}</small></span>
      <span><b>${percent(value)}</b> <small>${ends}</small></span>
      <span class="scale">
        <span class="span" .style=${`left: ${at(low)}; width: ${at(high - low)}`}></span>
        <span class="point" .style=${`left: ${at(value)}`}></span>
      </span>
    </div>`;
}

const tally = ({ right, samples }) => `${count(right)} of ${count(samples)} right`;

/** With `comparing`, the estimate stays on show beside what the labels make of it. */
export function intervals({ estimated, served, proposed, decision }, { comparing, usual }) {
  const isLabelled = served.samples > 0;
  const chosen = decision?.evidence.candidates.find(({ name }) => name === decision.to_model);
  const hope = proposed && !proposed.accuracy ? chosen?.estimated_accuracy : null;
  return [
    usual != null && interval("Usually", "", "good", { value: usual }),
    estimated &&
      (comparing || !isLabelled) &&
      interval("Estimated", "without labels", isLabelled ? "plain" : "accent", estimated),
    isLabelled && interval("With labels", tally(served), "accent", served.accuracy),
    proposed?.accuracy && interval("With the fix", tally(proposed), "swap", proposed.accuracy),
    hope != null && interval("With the fix", "estimated", "swap", { value: hope }),
  ].map((each) => each || "");
}
