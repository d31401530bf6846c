// What an open sheet asks for by itself, since reading the source may take longer than a refresh.

import { get } from "../api.js";

const PATIENCE_MS = 180_000; // a large model on a busy machine
const answers = new Map();

export const redraw = () => dispatchEvent(new Event("sheetchange"));

/**
 * Returns {value} or {error}, or neither until the answer has come and the sheet is drawn again.
 * A new `edition` asks again, and keeps the last value on show meanwhile.
 */
export function answerTo(path, edition) {
  if (!answers.has(path)) answers.set(path, { edition: Symbol("none yet") });
  const entry = answers.get(path);
  if (entry.edition !== edition && !entry.isLoading) {
    Object.assign(entry, { edition, isLoading: true });
    get(path, {}, null, PATIENCE_MS)
      .then(
        (value) => ({ value, error: null }),
        (error) => ({ error }),
      )
      .then((outcome) => Object.assign(entry, outcome, { isLoading: false }))
      .then(redraw);
  }
  return entry;
}

export function askAgain(path) {
  answers.delete(path);
  redraw();
}

export const forgetAnswers = () => answers.clear();
