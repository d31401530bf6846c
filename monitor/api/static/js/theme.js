// Light or dark: the system's choice, unless the viewer has made one.

const KEY = "drift-monitor.theme";
const root = document.documentElement;
const system = matchMedia("(prefers-color-scheme: dark)");
const colours = new Map();

if (localStorage.getItem(KEY)) root.dataset.theme = localStorage.getItem(KEY);

export const isDark = () => (root.dataset.theme ? root.dataset.theme === "dark" : system.matches);

export function toggleTheme() {
  const wantsDark = !isDark();
  if (wantsDark === system.matches) {
    delete root.dataset.theme;
    localStorage.removeItem(KEY);
  } else {
    root.dataset.theme = wantsDark ? "dark" : "light";
    localStorage.setItem(KEY, root.dataset.theme);
  }
  dispatchEvent(new Event("themechange"));
}

/** One of the colours of theme.css, in a form that a canvas takes. */
export function colour(name, opacity = 1) {
  const key = `${name} ${isDark()}`;
  if (!colours.has(key)) {
    const probe = document.body.appendChild(document.createElement("i"));
    probe.style.color = `var(--${name})`;
    colours.set(key, getComputedStyle(probe).color.match(/\d+/g).slice(0, 3).join(" "));
    probe.remove();
  }
  return `rgb(${colours.get(key)} / ${opacity})`;
}

system.addEventListener("change", () => dispatchEvent(new Event("themechange")));
