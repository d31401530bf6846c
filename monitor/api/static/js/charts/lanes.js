// The active model and the alerts, as links along the time axis.

import { decisionTitle } from "../labels.js";
import { html } from "../lit.js";
import { href } from "../view.js";

const MODEL_TONES = ["accent", "swap", "teal", "warn", "good", "plain"];

export function lanes({ range, reigns, firing, zoo }) {
  const share = (time) => 100 * Math.min(1, Math.max(0, (time - range.from) / (range.to - range.from)));
  const place = ({ from, to }) => `left: ${share(from)}%; width: ${share(to) - share(from)}%`;
  const names = zoo.map((model) => model.name);
  const tone = (model) => MODEL_TONES.at(names.indexOf(model) % MODEL_TONES.length);

  const reign = (each) =>
    each.swap
      ? html`<a class="clipped ${tone(each.model)}" .style=${place(each)} tabindex="-1"
          href=${href({ decision: each.swap.id })} title=${decisionTitle(each.swap)}>${each.model}</a>`
      : html`<span class="clipped ${tone(each.model)}" .style=${place(each)}>${each.model}</span>`;
  const episode = (each) =>
    html`<a class="bad" .style=${place(each)} tabindex="-1" href=${href({ alert: each.alert.id })}
      title=${each.alert.rule}></a>`;

  return html`
    <div class="lane"><small>Model</small><div class="track">${reigns.map(reign)}</div></div>
    <div class="lane"><small>Alerts</small><div class="track thin">${firing.map(episode)}</div></div>`;
}
