// Signals over time: a line for each one's mean, and a band for its spread.

import { shortTime } from "../format.js";
import { html } from "../lit.js";
import { colour } from "../theme.js";
import { Figure, key } from "./figure.js";
import { drawThresholds } from "./marks.js";
import { Plot } from "./plot.js";

const FEW_POINTS = 60;

export class LineChart extends Figure {
  #plot;
  #layout;
  #scale;
  #lines = [];
  #rules = [];
  #spec;
  #series;

  /** `spec` has title, height, scale, hint, and the lines that `chartsOf` describes. */
  update(spec, scene) {
    this.#spec = spec;
    this.#series = scene.series;
    this.#lines = spec.lines.filter(({ name }) => scene.series.signals[name]);
    this.#rules = this.#lines.flatMap((line) => line.rules);
    if (!this.#lines.length) return this.frame(spec.title, "", spec.hint);
    this.box.hidden = false;
    this.#rebuildIfNeeded();
    this.#plot.show(scene, this.#columns(scene.series));
    this.#caption(this.#plot.uplot);
  }

  #rebuildIfNeeded() {
    const layout = this.#lines.map((line) => line.name).join();
    if (layout === this.#layout) return;
    this.#layout = layout;
    const limits = () => this.#rules.map((rule) => rule.limit);
    this.#scale = this.#spec.scale(limits);
    this.#plot?.destroy();
    // The lines go in reversed, so that the first is painted on top.
    this.#plot = new Plot(this.box, {
      ...this.#scale,
      height: this.#spec.height,
      label: this.#lines.map((line) => line.label).join(", "),
      series: this.#lines.toReversed().flatMap(seriesOf),
      bands: this.#lines.toReversed().map(({ tone }, index) => ({
        series: [3 * index + 1, 3 * index + 2],
        fill: () => colour(tone, 0.16),
      })),
      draw: (plot) => drawThresholds(plot, limits()),
      hover: (plot) => this.#caption(plot),
    });
  }

  #columns({ times, signals }) {
    const floored = (values) =>
      values.map((value) => (value == null ? value : Math.max(value, this.#scale.floor)));
    const columns = this.#lines.toReversed().flatMap(({ name }) => {
      const { high, low, mean } = signals[name];
      return [high, low, mean].map(floored);
    });
    return [times, ...columns];
  }

  /** The legend reads out the values under the cursor, or else the latest. */
  #caption(plot) {
    if (!this.#lines.length) return;
    const { format } = this.#scale;
    // Until the plot has redrawn, its cursor's index is into the series that it had before.
    const { left, idx } = plot.cursor;
    const hovered = left >= 0 && idx < this.#series.times.length ? idx : null;
    const keys = this.#lines.map((line) => {
      const { high, low, mean } = this.#series.signals[line.name];
      const at = mean.findLastIndex((value, i) => value !== undefined && i <= (hovered ?? i));
      const isWide = (line.hasInterval || hovered != null) && format(low[at]) !== format(high[at]);
      const spread = isWide ? ` (${format(low[at])} to ${format(high[at])})` : "";
      return key(line.label, format(mean[at]) + spread, line.tone);
    });
    const limits = this.#rules.map((rule) => key(rule.name, format(rule.limit), "bad dashed"));
    const when = hovered != null && (this.#spec.showsTime || plot.over.matches(":focus")) ? this.#moment(hovered) : "";
    this.frame(this.#spec.title, html`<span class="key">${when}</span>${keys}${limits}`);
  }

  #moment(index) {
    const { times, signals } = this.#series;
    const caveat = signals.drift?.undersized[index] ? " · too few samples" : "";
    return shortTime(times[index]) + caveat;
  }
}

function seriesOf({ tone }) {
  const edge = { stroke: "transparent", points: { show: false } };
  const stroke = () => colour(tone);
  const points = { show: true, filter: loneOrFew, size: 4, width: 0, fill: stroke };
  return [edge, edge, { stroke, width: 1.6, points }];
}

/** A line shows neither a point between two gaps nor how few points it has. */
function loneOrFew(plot, series) {
  const values = plot.data[series];
  const drawn = [...values.keys()].filter((index) => values[index] !== undefined);
  const isLone = (at) => values[drawn[at - 1]] == null && values[drawn[at + 1]] == null;
  const isFew = drawn.length < FEW_POINTS;
  return drawn.filter((index, at) => values[index] !== null && (isFew || isLone(at)));
}
