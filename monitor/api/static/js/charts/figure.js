// A chart's frame: a title and a legend over a plot, or over a hint if there is nothing to plot.

import { html, render } from "../lit.js";
import { prose } from "../parts.js";

export class Figure {
  element = document.createElement("figure");
  box = document.createElement("div");

  constructor(name) {
    this.element.className = "chart";
    this.element.dataset.chart = name;
  }

  frame(title, legend, hint) {
    this.box.hidden = Boolean(hint);
    const content = html`
      <figcaption><h3>${title}</h3>${legend}</figcaption>
      ${this.box}${hint ? html`<p class="hint">${prose(hint)}</p>` : ""}`;
    render(content, this.element);
    // A screen reader follows the legend only while the keyboard moves this chart's cursor.
    this.element.querySelector("figcaption").ariaLive = this.box.matches(":focus-within") ? "polite" : "off";
  }
}

export const key = (label, value, tone) =>
  html`<span class="key ${tone}">${tone ? html`<i></i>` : ""}${label} <b>${value}</b></span>`;
