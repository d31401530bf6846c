// A chart's frame: a title and a legend over a plot, or over a hint if there is nothing to plot.

import { html, render } from "../lit.js";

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
      ${this.box}${hint ? html`<p class="hint">${hint}</p>` : ""}`;
    render(content, this.element);
  }
}

export const key = (label, value, tone) =>
  html`<span class="key ${tone}">${tone ? html`<i></i>` : ""}${label} <b>${value}</b></span>`;
