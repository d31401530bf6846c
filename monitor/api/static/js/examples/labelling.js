// Labelling a fair sample of an alert's episode, a key for each class.

import { selectNow } from "../actions.js";
import { post } from "../api.js";
import { scopeOf } from "../assignment.js";
import { capital, count } from "../format.js";
import { html } from "../lit.js";
import { obstaclesIn } from "../obstacles.js";
import { actionButton, facts, iconButton, prose } from "../parts.js";
import { currentView, href } from "../view.js";
import { intervals } from "./accuracy.js";
import { failure, picture, remark } from "./gallery.js";
import { answerTo, askAgain, redraw } from "./loading.js";

const DIGITS = 10; // with more classes, a class is found by typing its name
const MATCHES = 10;

let work = null; // the queue on show, and how far the person has come
let saving = Promise.resolve(); // in order, so that a correction lands after its mistake
let saved = 0;
let isEnhanced = true; // a dark or foggy picture is hard to label as it is

/** Changes whenever the episode's figures may have. */
export const editionOf = ({ now }) => `${now} ${saved}`;

export function labellingSheet(alert, scene) {
  const path = `alerts/${alert.id}/unlabelled`;
  const { value: episode } = answerTo(`alerts/${alert.id}/episode`, editionOf(scene));
  const scope = scopeOf(scene.status, alert.segment || null);
  const obstacles = obstaclesIn(scene, scope);
  const select = () => selectNow(scene.status, scope);
  return {
    title: `Label examples${alert.segment ? ` of ${alert.segment}` : ""}`,
    subtitle:
      "They are drawn fairly from the whole episode, so each label makes its accuracy surer.",
    isWide: true,
    body: obstacles.label
      ? remark(`${obstacles.label}.`)
      : html`
        <div class="labelling">
          <div>${bench(alert, path)}</div>
          <section class="panel" aria-label="Accuracy">
            <h3>Accuracy</h3>
            ${episode ? intervals(episode, { comparing: true }) : ""}
            <small>The truth lies within a bar nine times in ten. Selection and adaptation use
              these labels too.</small>
          </section>
        </div>`,
    buttons: html`
      ${episode?.labelled ? actionButton("Select with these labels", select, obstacles.select) : ""}
      <a class="button primary" href=${href({ label: null })}>Back to the alert</a>`,
  };
}

function bench({ stream }, path) {
  const { value: queue, error } = answerTo(path);
  if (work?.queue !== queue) work = queue && { queue, stream, at: 0, given: new Map(), search: "" };
  if (error) return failure(path, error);
  if (!queue) return html`<div class="stage blank" aria-busy="true"></div>`;
  if (queue.missing) return remark(queue.missing);
  const { items } = queue;
  const current = items[work.at];
  return html`
    <div class="progress">
      ${iconButton("left", "Previous (←)", () => move(-1))}
      <ol aria-hidden="true">${items.map(pip)}</ol>
      ${iconButton("right", "Skip (→)", () => move(1))}
    </div>
    <p class="news" role="status">
      ${count(work.given.size)} of ${count(items.length)} labelled. ${feedback()}
    </p>
    ${work.error ? html`<p class="error" role="alert">${prose(work.error)}</p>` : ""}
    ${current ? [stage(current), choices(current)] : finished(path)}`;
}

const saidOf = ({ id }) => work.queue.classes[work.given.get(id)];

function pip(item, index) {
  const tone = work.given.has(item.id) ? (saidOf(item) === item.prediction ? "good" : "bad") : "";
  return html`<li class="${tone} ${index === work.at ? "current" : ""}"></li>`;
}

/** The prediction is told only afterwards, so that it cannot sway the label. */
function feedback() {
  const { last } = work;
  if (!last || !work.given.has(last.id)) return "";
  if (saidOf(last) === last.prediction) return html`The model also said <b>${last.prediction}</b>.`;
  return html`You said <b>${saidOf(last)}</b>; the model said <b>${last.prediction}</b>.`;
}

const stage = (example) => html`
  <div class="stage ${isEnhanced ? "enhanced" : ""}" data-sample=${example.id}>
    ${example.image ? [picture(example, measureContrast), enhancer()] : ""}
    ${example.text == null ? "" : html`<p dir="auto">${example.text}</p>`}
    ${example.fields.length ? facts(example.fields) : ""}
  </div>`;

const enhancer = () => html`
  <button class="small" aria-pressed=${isEnhanced} title="Stretch the contrast"
    @click=${() => ((isEnhanced = !isEnhanced), redraw())}>Enhance</button>`;

/** Works out the filter that takes the darkest pixel to black and the brightest to white. */
function measureContrast({ target: image }) {
  const { naturalWidth: width, naturalHeight: height } = image;
  const context = new OffscreenCanvas(width, height).getContext("2d");
  context.drawImage(image, 0, 0);
  const values = context.getImageData(0, 0, width, height).data.filter((_, at) => at % 4 < 3);
  const [low, high] = [Math.min, Math.max].map((pick) => values.reduce((a, b) => pick(a, b)) / 255);
  const filter = `brightness(${1 / (low + high)}) contrast(${(low + high) / (high - low)})`;
  image.style.setProperty("--stretch", high > low ? filter : "none");
}

const finished = (path) => html`
  <div class="stage">
    <h3>That is all of these</h3>
    <button @click=${() => saving.then(() => askAgain(path))}>Label more</button>
  </div>`;

function choices({ id }) {
  const isSearched = work.queue.classes.length > DIGITS;
  const key = (text) => html`<kbd aria-hidden="true">${text}</kbd>`;
  const choice = ([index, name], place) => html`
    <button aria-pressed=${work.given.get(id) === index} title=${name} @click=${() => give(index)}>
      ${isSearched ? (place || !work.search ? "" : key("↵")) : key(index)}
      <span class="clipped">${name}</span>
    </button>`;
  const search = (event) => ((work.search = event.target.value), redraw());
  const field = html`<input type="search" aria-label="Class" placeholder="Type a class, then Enter"
    .value=${work.search} @input=${search} />`;
  return html`
    ${isSearched ? field : ""}
    <div class="classes">${matches().map(choice)}</div>`;
}

/** As [index, name]: a whole name first, then those that start so, then those that hold it. */
function matches() {
  const typed = work.search.trim().toLowerCase();
  const rank = ([, name]) => {
    const own = name.toLowerCase();
    return [own === typed, own.startsWith(typed), own.includes(typed)].indexOf(true);
  };
  const found = [...work.queue.classes.entries()].filter((each) => rank(each) >= 0);
  return found.sort((a, b) => rank(a) - rank(b)).slice(0, MATCHES);
}

function move(step) {
  work.at = Math.min(Math.max(work.at + step, 0), work.queue.items.length);
  redraw();
}

function give(label) {
  const own = work;
  const item = own.queue.items[own.at];
  own.given.set(item.id, label);
  Object.assign(own, { last: item, search: "", error: null });
  saving = saving
    .then(() => post("labels", { stream: own.stream }, { labels: { [item.id]: [label] } }))
    .then(
      () => (saved += 1),
      (error) => {
        own.given.delete(item.id);
        own.error = `A label was not stored. ${capital(error.message)}.`;
        own.at = Math.min(own.at, own.queue.items.indexOf(item));
      },
    )
    .then(redraw);
  move(1);
}

addEventListener("keydown", (event) => {
  const isOnShow = currentView().label && document.querySelector("#details[open] .progress");
  const isTaken =
    event.ctrlKey || event.metaKey || event.altKey || document.querySelector("#question[open]");
  if (!isOnShow || isTaken) return;
  const field = document.querySelector(".labelling input");
  const step = work.search ? 0 : { ArrowLeft: -1, ArrowRight: 1 }[event.key];
  let label;
  if (field)
    label =
      event.key === "Enter" && event.target === field && work.search
        ? matches()[0]?.[0]
        : undefined;
  else if (/^\d$/.test(event.key) && work.queue.classes[event.key] != null)
    label = Number(event.key);
  if (step) move(step);
  // A key that is held down would label samples unseen.
  else if (label != null && !event.repeat && work.queue.items[work.at]) give(label);
  else return field && /^\S$/u.test(event.key) && field.focus();
  event.preventDefault();
});
