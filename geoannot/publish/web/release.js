// Keep the document, its data and its tiles from one release, whatever the host's caching headers are.
// The URL of each asset contains a version, so only the document itself can be stale in the browser's cache.
"use strict";

const readReleaseId = (root) => root.querySelector("meta[name=geoannot-release]")?.content ?? "none";
const RELEASE_ID = readReleaseId(document);
const RELEASE_RECHECK_DELAY_MS = 5000;

/** Load the script `name` from the assets of this release. */
function loadScript(name) {
  return new Promise((onload, reject) => {
    const onerror = () => reject(new Error(`The file assets/${name} is missing.`));
    document.head.append(createElement("script", { src: `assets/${name}?v=${RELEASE_ID}`, onload, onerror }));
  });
}

/** Return the text at `url` from the server, replacing any cached copy; null if the request fails. */
async function fetchLatestText(url) {
  try {
    const response = await fetch(url, { cache: "reload" });
    return response.ok ? await response.text() : null;
  } catch {
    return null;
  }
}

/** Reload the page if the host has another release, and resolve to true if so. The URL fragment preserves the view. */
async function reloadIfStale() {
  const html = location.protocol !== "file:" && (await fetchLatestText(location.pathname + location.search));
  if (!html) return;
  const latestId = readReleaseId(new DOMParser().parseFromString(html, "text/html"));
  if (latestId === RELEASE_ID && latestId === DATA.releaseId) return;
  // During an upload, the old data may have been cached under the new URL.
  const data = await fetchLatestText(`assets/data.js?v=${latestId}`);
  // Reloading only once for each state of the host prevents a loop.
  const hostState = `${latestId} ${data?.includes(latestId)}`;
  if (history.state?.hostState === hostState) return showReloadNotice("The map is being updated, and parts of it may be out of date.");
  history.replaceState({ hostState }, "");
  location.reload();
  return true;
}

/** Check for a release now and again later, because the tiles may be replaced before the document is. */
function handleArchiveChange() {
  reloadIfStale();
  setTimeout(reloadIfStale, RELEASE_RECHECK_DELAY_MS);
}

function showReloadNotice(message) {
  const reloadButton = createElement("button", { onclick: () => location.reload() }, "Reload");
  setNotice(createElement("p", {}, message), reloadButton, createElement("button", { onclick: () => setNotice() }, "Dismiss"));
}

document.addEventListener("visibilitychange", () => document.hidden || reloadIfStale());
