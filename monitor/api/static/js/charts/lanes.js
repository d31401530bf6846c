// The models that served and the alerts, as links along the time axis.

import { forWhom } from "../assignment.js";
import { decisionTitle } from "../labels.js";
import { html, nothing } from "../lit.js";
import { href } from "../view.js";

const MODEL_TONES = ["accent", "swap", "teal", "warn", "good", "plain"];

export function lanes({ range, reigns, firing, zoo }) {
  const share = (time) =>
    100 * Math.min(1, Math.max(0, (time - range.from) / (range.to - range.from)));
  const place = ({ from, to }) => `left: ${share(from)}%; width: ${share(to) - share(from)}%`;
  const names = zoo.map((model) => model.name);
  const tone = (model) => MODEL_TONES.at(names.indexOf(model) % MODEL_TONES.length);

  // The lists beside the timeline lead to the same places, so the keyboard passes these by.
  const reign = ({ model, swap, ...span }) => html`
    <a class=${tone(model)} .style=${place(span)}
      title=${swap ? decisionTitle(swap) + forWhom(swap.segments) : model}
      href=${swap ? href({ decision: swap.id }) : nothing} tabindex="-1"
    ><span class="clipped">${model}</span></a>`;
  const episode = (each) =>
    html`<a class="bad" .style=${place(each)} tabindex="-1" href=${href({ alert: each.alert.id })}
      title=${each.alert.rule}></a>`;

  const row = (own, index) => html`
    <div class="lane models">
      <small>${index ? "" : "Model"}</small><div class="track">${own.map(reign)}</div>
    </div>`;

  return html`
    ${reigns.map(row)}
    <div class="lane">
      <small>Alerts</small><div class="track thin">${firing.map(episode)}</div>
    </div>`;
}
