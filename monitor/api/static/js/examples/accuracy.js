// An episode's accuracy as intervals on one scale, which narrow as labels come.

import { count, percent } from "../format.js";
import { html } from "../lit.js";

function interval(name, note, tone, accuracy) {
  const { value, low, high } = accuracy;
  const ends = `${Math.round(100 * low)} to ${percent(high)}`;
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
export function intervals({ estimated, served, proposed }, { comparing = false } = {}) {
  const isLabelled = served.samples > 0;
  return [
    estimated &&
      (comparing || !isLabelled) &&
      interval("Estimated", "without labels", isLabelled ? "plain" : "accent", estimated),
    isLabelled && interval("With labels", tally(served), "accent", served.accuracy),
    proposed?.accuracy && interval("With the fix", tally(proposed), "swap", proposed.accuracy),
  ].map((each) => each || "");
}
