// Which model serves which segment. A scope is a list of segments, or null for the whole stream.

import { count, segmentName } from "./format.js";

export const NAMED = 3; // segments, before the others are only counted

/** What an action from the view or the alert of this segment is for. */
export const scopeOf = (status, segment) =>
  status.per_segment && status.segments && segment != null ? [segment] : null;

// Any text may be a segment's name, "constructor" too.
export const modelOf = ({ segment_models: own, active_model: usual }, segment) =>
  segment != null && Object.hasOwn(own, segment) ? own[segment] : usual;

/** The segments of each model but the default one. */
export const exceptionsOf = ({ segment_models: own }) =>
  Map.groupBy(Object.keys(own), (segment) => own[segment]);

/** The scope of the pin that holds any of `scope`, or undefined if none does. */
export function pinOn(status, scope) {
  if (status.pinned) return null;
  const pinned = new Set(status.pinned_segments);
  const held = scope?.filter((segment) => pinned.has(segment));
  return held?.length ? held : undefined;
}

export const isPinned = (status, scope) => pinOn(status, scope) !== undefined;

/** For each model, the segments that it is quarantined for, and until when. */
export function quarantinesOf({ segment_quarantines: bySegment }) {
  const rows = Object.entries(bySegment).flatMap(([segment, models]) =>
    Object.entries(models).map(([model, until]) => ({ model, segment, until })),
  );
  return Map.groupBy(rows, ({ model }) => model);
}

export function inWords(segments) {
  const names = segments.slice(0, NAMED + 1).map(segmentName);
  if (segments.length > names.length) names[NAMED] = `${count(segments.length - NAMED)} more`;
  return new Intl.ListFormat("en-GB").format(names);
}

export const forWhom = (scope) => (scope ? ` for ${inWords(scope)}` : "");
