// The API's points, reshaped into columns for the charts.

import { seconds } from "./format.js";

/**
 * Puts several series on one list of times. Under its `name`, each gets `low`, `mean` and
 * `high`, in which undefined means "another signal's time" and null "nothing came for a while".
 */
export function aligned(answers, range) {
  const filled = answers.filter((answer) => answer.points.length);
  const tracks = filled.map((answer) => withGaps(byTime(answer, range), range));
  const times = [...new Set(tracks.flatMap((track) => [...track.keys()]))].sort((a, b) => a - b);
  const signals = {};
  filled.forEach(({ name }, index) => {
    const points = times.map((time) => tracks[index].get(time));
    const column = (key) => points.map((point) => point && point[key]);
    signals[name] = {
      low: column("min"),
      mean: column("mean"),
      high: column("max"),
      undersized: column("undersized"),
    };
  });
  // An estimate's spread is its own interval, and not the extremes of a bucket.
  for (const [name, columns] of Object.entries(signals)) {
    const [low, high] = [signals[`${name}_low`], signals[`${name}_high`]];
    if (low && high) Object.assign(columns, { low: low.mean, high: high.mean });
  }
  return { times, signals, step: filled[0]?.step };
}

/** Gives each column of the heat map an end. One window's column reaches to the next, if near. */
export function cells({ layers, times: starts, values: rows, step }, range) {
  // Windows of one time would hide each other, so they show as the highest of them.
  const columns = Map.groupBy(starts.keys(), (index) => seconds(starts[index]));
  const times = [...columns.keys()];
  const values = rows.map((row) =>
    [...columns.values()].map((same) => highest(same.map((index) => row[index]))),
  );
  const usual = usualInterval(times) ?? (range.to - range.from) / 50;
  const longest = Math.max(longestInterval(times, range), step ?? 0);
  const ends = times.map((time, index) =>
    times[index + 1] - time <= longest ? times[index + 1] : time + Math.max(usual, step ?? 0),
  );
  return { names: layers, times, ends, values };
}

const highest = (values) => values.reduce((a, b) => (a == null || b > a ? b : a));

/** Where a bucket's point is drawn. */
export const middleOf = (start, step, range) =>
  Math.min(range.to, Math.max(range.from, seconds(start) + (step ?? 0) / 2));

/** The windows of one record share its time, so they become one point. */
function byTime({ points, step }, range) {
  const merged = new Map();
  for (const point of points) {
    const time = middleOf(point.time, step, range);
    merged.set(time, merged.has(time) ? together(merged.get(time), point) : point);
  }
  return merged;
}

function together(a, b) {
  if (a.undersized !== b.undersized) return a.undersized ? b : a;
  const samples = a.samples + b.samples;
  const mean = (a.mean * a.samples + b.mean * b.samples) / samples;
  return { ...a, samples, mean, min: Math.min(a.min, b.min), max: Math.max(a.max, b.max) };
}

function withGaps(track, range) {
  const times = [...track.keys()];
  const longest = longestInterval(times, range);
  times.forEach((time, index) => {
    if (times[index + 1] - time > longest) track.set((time + times[index + 1]) / 2, null);
  });
  return track;
}

/** Points further apart than this are not joined, since silence must not look like data. */
export const longestInterval = (times, range) =>
  Math.max(3.5 * (usualInterval(times) ?? 0), (range.to - range.from) / 40);

function usualInterval(times) {
  const intervals = times
    .slice(1)
    .map((time, index) => time - times[index])
    .filter(Boolean);
  return intervals.sort((a, b) => a - b)[(intervals.length - 1) >> 1];
}
