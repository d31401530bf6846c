// The most shifted samples beside earlier ones: pictures in a grid, rows in a table, text as text.

import { capital, count, percent, seconds, shortTime } from "../format.js";
import { html } from "../lit.js";
import { prose, smallButton, table } from "../parts.js";
import { answerTo, askAgain } from "./loading.js";

const PLACEHOLDERS = 12;

export function gallery(path, { about }) {
  return html`
    <section class="examples" aria-label="Examples">
      <h3>Examples</h3>
      ${about.inputs_hidden ? remark(`${about.inputs_hidden}.`) : contents(path)}
    </section>`;
}

export const remark = (text, button) => html`<p class="remark">${prose(text)} ${button}</p>`;

export const failure = (path, error) =>
  remark(
    `${capital(error.message)}.`,
    smallButton("Try again", () => askAgain(path)),
  );

function contents(path) {
  const { value, error } = answerTo(path);
  if (error) return failure(path, error);
  if (!value) {
    const blanks = Array(PLACEHOLDERS).fill(html`<li class="blank"></li>`);
    const side = html`
      <div><h4 class="muted">Reading…</h4><ul class="pictures">${blanks}</ul></div>`;
    return html`<div class="sides" aria-busy="true">${side}${side}</div>`;
  }
  const { shifted, before, model, drawn, missing, kept } = value;
  if (!shifted.length)
    return remark(
      missing,
      smallButton("Try again", () => askAgain(path)),
    );
  const [{ image, text }] = shifted;
  const list = image ? pictures : text == null ? (side) => rows(side, value) : texts;
  const then = before.length
    ? shortTime(Math.max(...before.map((each) => seconds(each.time))))
    : "";
  const side = (title, note, tone, examples) => html`
    <section class=${tone} aria-label=${title}>
      <h4><span class="dot"></span>${title} <small>${note}</small></h4>
      ${examples.length ? list(examples) : remark(missing)}
    </section>`;
  const predicted =
    shifted[0].prediction == null ? "" : html`Predictions are those of <b>${model}</b>. `;
  return html`
    <div class="sides ${image ? "" : text == null ? "stacked" : "wide"}">
      ${side("Most shifted", `of ${count(drawn)}`, "bad", shifted)}
      ${side("Before", then, "good", before)}
    </div>
    <small>${predicted}${kept ? "These were kept when the alert fired." : ""}</small>`;
}

const origin = ({ record, time }) => `${record}, ${shortTime(seconds(time))}`;

const verdict = ({ prediction, confidence }) =>
  prediction == null
    ? ""
    : html`<span class="verdict"><b class="clipped" title=${prediction}>${prediction}</b>
        <small>${percent(confidence)}</small></span>`;

/** Small images are enlarged without smoothing, which would look like blur. */
export const picture = (example, onLoad) =>
  html`<img src=${example.image} alt="A sample of ${origin(example)}" title=${origin(example)}
    @load=${onLoad} class=${example.image.startsWith("data:image/png") ? "coarse" : ""} />`;

const pictures = (examples) => html`
  <ul class="pictures">
    ${examples.map((each) => html`<li>${each.image && picture(each)}${verdict(each)}</li>`)}
  </ul>`;

const texts = (examples) => html`
  <ul class="texts" tabindex="0">
    ${examples.map(
      (each) => html`<li title=${origin(each)}><p dir="auto">${each.text}</p>${verdict(each)}</li>`,
    )}
  </ul>`;

function rows(examples, { shifted, before }) {
  const names = shifted[0].fields.map(([name]) => name);
  const unusual = names.map((_, column) =>
    isUnusualAmong(before.map((each) => each.fields[column]?.[1])),
  );
  // The features that moved come first, since a wide table scrolls.
  const odd = (column) =>
    shifted.filter((each) => unusual[column](each.fields[column]?.[1])).length;
  const columns = [...names.keys()].sort(
    (a, b) => (odd(b) > 2 ? odd(b) : 0) - (odd(a) > 2 ? odd(a) : 0),
  );
  const hasVerdicts = shifted[0].prediction != null;
  const cell = (value, column) =>
    html`<td>${unusual[column](value) ? html`<mark>${value}</mark>` : value}</td>`;
  const row = (each) => html`
    <tr title=${origin(each)}>
      ${hasVerdicts ? html`<th scope="row">${verdict(each)}</th>` : ""}
      ${columns.map((column) => cell(each.fields[column]?.[1], column))}
    </tr>`;
  // A space, since `table` gives a leading > a meaning.
  const headings = [
    ...(hasVerdicts ? ["Prediction"] : []),
    ...columns.map((column) => ` ${names[column]}`),
  ];
  return table(headings, examples.map(row));
}

/** Whether a value is a category that the earlier rows lack, or a number well outside theirs. */
function isUnusualAmong(values) {
  const numbers = values.map(Number);
  if (numbers.some(Number.isNaN)) {
    const repeats = new Set(values).size <= values.length / 2;
    return (value) => repeats && !values.includes(value);
  }
  const [low, high] = [Math.min(...numbers), Math.max(...numbers)];
  const margin = (high - low) / 2;
  return (value) =>
    values.length > 0 && !(Number(value) >= low - margin && Number(value) <= high + margin);
}
