// What is on show. It lives in the address, so links and the Back button keep it.

const listeners = [];

/** Any of stream, segment, range, from, to, signal, rank, search, decision, window, alert and label. */
export const currentView = () => Object.fromEntries(new URLSearchParams(location.search));

/** Whether `view` differs from the address in what it charts. An opened sheet does not count. */
export const isLeft = (view) =>
  ["stream", "segment", "range", "from", "to", "signal"].some(
    (key) => view[key] !== currentView()[key],
  );

/** The address of this view with some keys changed. Null removes a key. */
export function href(changes) {
  const entries = Object.entries({ ...currentView(), ...changes });
  return `?${new URLSearchParams(entries.filter(([, value]) => value != null))}`;
}

export const go = (changes) => navigate(href(changes));

/** Changes the address without a step for the Back button, and without telling the listeners. */
export const amend = (changes) => history.replaceState(null, "", href(changes));

/** Like `go`, for a change that comes a keystroke at a time. */
export function adjust(changes) {
  amend(changes);
  announce();
}

export const onViewChange = (listener) => listeners.push(listener);

export function navigate(address) {
  history.pushState(null, "", address);
  announce();
}

function announce() {
  for (const listener of listeners) listener();
}

addEventListener("popstate", announce);

addEventListener("click", (event) => {
  const link = event.target.closest?.('a[href^="?"]');
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
  event.preventDefault();
  navigate(link.href);
});
