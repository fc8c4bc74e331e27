import {
  createElement, formatCount, formatKilometres, formatSize, formatTime, getBaseName, getElement, renderError, renderFileDetails,
  renderLine, renderRejection, requestJson, runAction, startPolling, updateList,
} from "./shared.js";
import { updateMap, updateMarks } from "./surface_marks.js";

const PAGE_SIZE = 10;
const limits = { failures: PAGE_SIZE, rejected: PAGE_SIZE };
const expandedRiders = new Set();

function setStatus(id, className, text) {
  Object.assign(getElement(id), { className: `status ${className}`, textContent: text });
}

function renderLastRun({ last_run: run, updating, upload_error: uploadError }) {
  const outcome = run.finished ? `${run.error ? "Failed" : "Succeeded"} on ${formatTime(run.finished)}.` : "";
  setStatus("run-state", run.error ? "bad" : run.finished ? "good" : "soft", `${outcome} ${updating ? "A run is in progress." : ""}`);
  getElement("run-error").textContent = run.error ?? "";
  getElement("upload-error").textContent = uploadError ? `The last upload failed. ${uploadError}` : "";
  getElement("run-message").textContent = run.error ? "" : run.message;
  updateList(getElement("run-notes"), run.error ? [] : run.notes, (note) => renderLine("soft", note));
}

function renderRelease({ batched, earliest, last, interval_days: days, min_riders: minRiders, waiting_riders: riders, waiting_rides: rides }) {
  const missing = minRiders - riders;
  const conditions = [
    earliest && new Date(earliest) > Date.now() && `On ${formatTime(earliest)}`,
    missing > 0 && `once ${formatCount(missing, riders ? "more rider" : "rider")} ${missing > 1 ? "have" : "has"} new rides`,
  ];
  const schedule = conditions.filter(Boolean).join(" at the earliest, and ") || "with the next run";
  setStatus("release-state", "info", batched ? `${schedule[0].toUpperCase()}${schedule.slice(1)}.` : "Privacy is off, so every ride is published at once.");
  getElement("release-details").textContent = batched
    ? `Waiting: ${formatCount(rides, "ride")}. Riders who would add to the public map: ${riders} of the ${minRiders} needed. ` +
      `${last ? `The last release was on ${formatTime(last)}.` : "There has been no release yet."} Releases are at least ${formatCount(days, "day")} apart.`
    : "";
  getElement("release-now").hidden = !batched || !getElement("release-warning").hidden;
  getElement("release-now").disabled = !rides;
}

async function requestRelease(isForced) {
  let warning = "";
  await requestJson("POST", `release${isForced ? "?force=true" : ""}`).catch((error) => {
    if (error.status !== 409) throw error;
    warning = error.message;
  });
  showReleaseWarning(warning);
}

function showReleaseWarning(text) {
  getElement("release-warning-text").textContent = text;
  getElement("release-warning").hidden = !text;
  getElement("release-now").hidden = Boolean(text);
  refresh();
}

function renderRider(rider) {
  const facts = [
    formatCount(rider.rides, "ride"),
    rider.files && `${formatCount(rider.files, "file")}, ${formatSize(rider.bytes)}`,
    rider.files && `${formatKilometres(rider.published_km)} of ${formatKilometres(rider.ridden_km)} km public`,
    rider.waiting && `${rider.waiting} waiting`,
    rider.last_received && `last sent ${formatTime(rider.last_received)}`,
  ];
  const faults = [rider.unused && `${rider.unused} not used`, rider.outliers && formatCount(rider.outliers, "outlier"), rider.rejected && `${rider.rejected} not stored`];
  const item = createElement(
    "li",
    {},
    createElement("strong", {}, rider.name || "Loose files"),
    rider.state !== "agreed" && createElement("span", { className: "small warn" }, ` ${rider.state}`),
    renderLine("soft", facts.filter(Boolean).join(" · ")),
    faults.some(Boolean) && renderLine("bad", faults.filter(Boolean).join(" · ")),
  );
  if (rider.files) item.append(renderRiderFiles(rider.name));
  return item;
}

function renderRiderFiles(name) {
  const [list, error] = [createElement("ul", { className: "nested" }), renderError()];
  let next = `files?limit=${PAGE_SIZE}`;
  const loadPage = async () => {
    const page = await requestJson("GET", `riders/${encodeURIComponent(name)}/${next}`);
    list.append(...page.files.map((file) => createElement("li", {}, ...renderFileDetails(file))));
    next = page.next;
    moreButton.hidden = !next;
  };
  const moreButton = createElement("button", { className: "small", onclick: () => runAction(moreButton, error, loadPage) }, "Show more");
  const ontoggle = ({ target }) => {
    expandedRiders[target.open ? "add" : "delete"](name);
    if (target.open && !list.children.length) moreButton.click();
  };
  const summary = createElement("summary", { className: "small" }, "Files");
  return createElement("details", { open: expandedRiders.has(name), ontoggle }, summary, list, moreButton, error);
}

function renderFailure({ rider, file, code, problem }) {
  return createElement(
    "li",
    {},
    createElement("strong", {}, rider && `${rider}: `, getBaseName(file)),
    renderLine("", problem),
    renderLine("soft", `${code} · ${file}`),
  );
}

async function updatePage() {
  const [dashboard, { rejected, next }] = await Promise.all([
    requestJson("GET", "dashboard"),
    requestJson("GET", `rejected?limit=${limits.rejected}`),
    updateMarks(),
  ]);
  const { failures, failure_count: failureCount } = dashboard;
  getElement("title").textContent = dashboard.title;
  renderLastRun(dashboard);
  renderRelease(dashboard.release);
  updateMap(dashboard.map_version);
  updateList(getElement("riders"), dashboard.riders, renderRider);
  getElement("no-riders").hidden = dashboard.riders.length > 0;

  const remainder = failureCount > failures.length ? ` The first ${failures.length} are here, and all are in cache/files.csv in the store.` : "";
  getElement("failure-count").textContent = failureCount ? `${formatCount(failureCount, "file")} in the last run.${remainder}` : "No files.";
  updateList(getElement("failures"), failures.slice(0, limits.failures), renderFailure);
  getElement("more-failures").hidden = failures.length <= limits.failures;
  updateList(getElement("rejected"), rejected, (rejection) => renderRejection(rejection, rejection.rider));
  getElement("no-rejected").hidden = rejected.length > 0;
  getElement("more-rejected").hidden = !next;
  return dashboard.updating;
}

const refresh = startPolling(updatePage);
document.addEventListener("geoannot:mark", refresh);
getElement("release-now").onclick = ({ target }) => runAction(target, getElement("release-error"), () => requestRelease(false));
getElement("release-anyway").onclick = ({ target }) => runAction(target, getElement("release-error"), () => requestRelease(true));
getElement("release-cancel").onclick = () => showReleaseWarning("");
for (const key of Object.keys(limits)) {
  getElement(`more-${key}`).onclick = () => {
    limits[key] *= 3;
    refresh();
  };
}
