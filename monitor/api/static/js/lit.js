// Every value in an `html` template is set as text, so a name can never become markup.
export { html, nothing, render } from "../vendor/lit-html/lit-html.js";
