export const getElement = (id) => document.getElementById(id);

const BUSY_POLL_INTERVAL_MS = 2000;
const IDLE_POLL_INTERVAL_MS = 20000;
const REQUEST_TIMEOUT_MS = 20000;
export const UNREACHABLE = "The server cannot be reached.";

// Children are nodes or plain text, so that no name is ever read as markup. Falsy children are omitted.
export function createElement(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children.filter(Boolean));
  return node;
}

export const renderLine = (className, ...children) => createElement("p", { className: `small ${className}` }, ...children);
export const renderError = () => createElement("p", { className: "error", role: "alert" });
export const renderFigure = (value, label) => createElement("div", {}, createElement("dt", {}, label), createElement("dd", {}, value));

export const getBaseName = (name) => name.split("/").pop();
export const encodePath = (name) => name.toWellFormed().split("/").map(encodeURIComponent).join("/");
export const formatCount = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
export const formatKilometres = (km) => km.toLocaleString("en", { maximumFractionDigits: km < 1 ? 2 : km < 100 ? 1 : 0 });
export const formatDate = (time) => new Date(time).toLocaleDateString("en-GB", { dateStyle: "medium" });
export const formatTime = (time) => new Date(time).toLocaleString("en-GB", { dateStyle: "medium", timeStyle: "short" });

export function formatSize(bytes) {
  const power = Math.min(3, Math.floor(Math.log10(Math.max(bytes, 1)) / 3));
  return `${Number((bytes / 1000 ** power).toPrecision(3))} ${["bytes", "kB", "MB", "GB"][power]}`;
}

/** Resolve to the JSON response, or reject with an error that has a readable message and the HTTP `status`. */
export async function requestJson(method, path) {
  const response = await fetch(path, { method, signal: AbortSignal.timeout(REQUEST_TIMEOUT_MS) }).catch(() => null);
  const body = await response?.json().catch(() => null); // a proxy's error page is not JSON
  if (body && response.ok) return body;
  throw Object.assign(new Error(body?.error ?? UNREACHABLE), { status: response?.status ?? 0 });
}

/** Run `action` with `button` disabled, and show its failure in `errorElement`. */
export async function runAction(button, errorElement, action) {
  button.disabled = true;
  errorElement.textContent = "";
  try {
    await action();
  } catch (error) {
    errorElement.textContent = error.message;
  } finally {
    button.disabled = false;
  }
}

/**
 * Call `update` repeatedly: often while it resolves to true or fails, and seldom otherwise.
 * Return a function that requests a call now. Calls never overlap.
 */
export function startPolling(update) {
  let timer, lastCall = Promise.resolve(), queuedCall;
  const poll = async () => {
    queuedCall = null;
    clearTimeout(timer);
    let isBusy = true;
    try {
      isBusy = await update();
      getElement("connection").textContent = "";
    } catch (error) {
      isBusy = error.status !== 401;
      getElement("connection").textContent = `${error.message}${isBusy ? " Trying again…" : ""}`;
    }
    timer = setTimeout(refresh, isBusy ? BUSY_POLL_INTERVAL_MS : IDLE_POLL_INTERVAL_MS);
  };
  const refresh = () => (queuedCall ??= lastCall = lastCall.then(poll));
  addEventListener("online", refresh);
  document.addEventListener("visibilitychange", () => document.hidden || refresh());
  refresh();
  return refresh;
}

/** Make `list` show `items`. The element of an unchanged item is retained, with its focus and its error. */
export function updateList(list, items, renderItem) {
  const elements = new Map([...list.children].map((element) => [element.itemKey, element]));
  const children = items.map((item) => {
    const itemKey = JSON.stringify(item);
    const element = elements.get(itemKey) ?? Object.assign(renderItem(item), { itemKey });
    elements.delete(itemKey);
    return element;
  });
  if (children.length !== list.children.length || children.some((child, index) => child !== list.children[index])) {
    list.replaceChildren(...children);
  }
}

/** The heading and its style for each `state` of a file. */
const STATES = {
  processing: () => ["soft", "Stored, and being matched to streets."],
  waiting: () => ["info", "Accepted. Waiting for the next release."],
  published: ({ published_km: km }) => ["good", `${formatKilometres(km)} km on the map.`],
  withheld: () => ["warn", "Accepted, but not on the public map."],
  outlier: () => ["bad", "Rejected as an outlier."],
  photo: () => ["good", "Used as evidence of the surface. The photo itself is never published."],
  paired: () => ["good", "Used with another file."],
  unused: () => ["bad", "Not used."],
};

/** Render the name, the dates and the one status of a stored `file`. */
export function renderFileDetails(file) {
  const { first_start: first, last_start: last, rides, ridden_km: km } = file;
  const facts = [
    first && (first === last ? formatTime(first) : [...new Set([formatDate(first), formatDate(last)])].join(" to ")),
    rides > 1 && formatCount(rides, "ride"),
    km > 0 && `${formatKilometres(km)} km`,
    formatSize(file.bytes),
  ];
  const [className, heading] = STATES[file.state](file);
  return [
    createElement("strong", {}, getBaseName(file.name)),
    renderLine("soft", facts.filter(Boolean).join(" · ")),
    createElement("p", { className: `status ${className}` }, heading),
    ...file.messages.map((message) => renderLine("soft", message)),
  ];
}

/** Render a file that was not stored, with `owner` before its name. */
export function renderRejection({ upload, file, problem, start, received }, owner) {
  const facts = [start && `Started ${formatTime(start)}`, file !== upload && `in ${upload}`, `sent ${formatTime(received)}`];
  return createElement(
    "li",
    {},
    createElement("strong", {}, owner && `${owner}: `, getBaseName(file)),
    renderLine("soft", facts.filter(Boolean).join(" · ")),
    renderLine("", problem),
  );
}
