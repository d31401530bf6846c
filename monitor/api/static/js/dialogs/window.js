// One window: its figures, and its most shifted samples.

import { get } from "../api.js";
import { gallery } from "../examples/gallery.js";
import { answerTo } from "../examples/loading.js";
import { capital, count, fullTime, iso, percent, score, seconds } from "../format.js";
import { html } from "../lit.js";
import { facts, movers } from "../parts.js";
import { go } from "../view.js";
import { announce } from "./question.js";

const BLUR = 0.001; // seconds: the browser's times are coarser than the daemon's

export function windowSheet(window, scene) {
  const { id, segment, signals, spans } = window;
  const path = `windows/${id}/examples`;
  const changes = !scene.about.inputs_hidden && answerTo(path).value?.changes;
  const place = ({ file, partition, offset }) => file ?? `partition ${partition} offset ${offset}`;
  const records = [...new Set([window.first, spans.at(-1)].map(place))].join(" to ");
  const shown = (name, format) =>
    signals[name] != null && [scene.signals[name].label, format(signals[name])];
  return {
    title: segment ? `A window of ${segment}` : "A window",
    state: window.undersized ? ["too few samples", "warn"] : null,
    subtitle: `Window ${id} · ${fullTime(seconds(window.time))}`,
    isWide: true,
    body: html`
      ${changes?.length ? lead(`${capital(changes.join("; "))}.`) : ""}
      ${gallery(path, scene)}
      <div class="halves">
        ${facts([
          ["Drift", score(window.drift)],
          shown("adjusted_drift", score),
          shown("estimated_accuracy", percent),
          shown("accuracy", percent),
          ["Samples", count(window.samples)],
          ["Model", window.model],
          ["Records", records],
        ])}
        <div>${["features", "layers"].map((kind) => movers(kind, window[`moved_${kind}`]))}</div>
      </div>`,
    buttons: html`
      <button @click=${() => openNext(window, "newest")}>Earlier window</button>
      <button @click=${() => openNext(window, "oldest")}>Later window</button>`,
  };
}

const lead = (text) => html`<p class="lead diagnosis warn">${text}</p>`;

/** A point of a chart may stand for many windows, of which the one that drifted most opens. */
export async function openWindowAt(time, { view, series }) {
  const reach = (series.step ?? 0) / 2 + BLUR;
  const range = { since: iso(time - reach), until: iso(time + reach) };
  const found = get("windows/peak", { stream: view.stream, segment: view.segment, ...range });
  await open(found, "Only a summary of that time is left.");
}

async function openNext({ id, stream, segment, time }, order) {
  const bound = { [order === "newest" ? "until" : "since"]: time };
  // The windows of one record share its time, so the neighbour is found by its place in the list.
  const found = get("windows", { stream, segment, order, ...bound }).then(
    ({ items }) => items[items.findIndex((each) => each.id === id) + 1],
  );
  await open(found, `There is no ${order === "newest" ? "earlier" : "later"} window.`);
}

async function open(finding, otherwise) {
  try {
    const found = await finding;
    if (found) go({ window: found.id });
    else announce(otherwise);
  } catch (error) {
    announce(`The window cannot be opened: ${error.message}.`);
  }
}
