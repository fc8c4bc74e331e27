import {
  createElement, encodePath, formatCount, formatDate, formatKilometres, formatSize, getBaseName, getElement, renderError,
  renderFigure, renderFileDetails, renderRejection, requestJson, runAction, startPolling, updateList,
} from "./shared.js";
import { UploadQueue } from "./upload_queue.js";

const PAGE_SIZE = 20;
const limits = { files: PAGE_SIZE, rejected: PAGE_SIZE };
let hasAgreed;

function renderStoredFile(file) {
  const [path, error] = [encodePath(file.name), renderError()];
  const deleteFile = async () => {
    await requestJson("DELETE", `files/${path}`).catch((failure) => {
      if (failure.status !== 404) throw failure; // an earlier attempt succeeded, but its response was lost
    });
    await refresh();
  };
  const onclick = ({ target }) =>
    confirm(`Delete ${getBaseName(file.name)} and all that was measured from it?`) && runAction(target, error, deleteFile);
  const hasTrack = file.rides > 0 || file.first_start || file.state === "paired";
  return createElement(
    "li",
    {},
    ...renderFileDetails(file),
    createElement(
      "div",
      { className: "row" },
      hasTrack && createElement("a", { className: "button small", href: `views/${path}`, target: "_blank" }, file.rides > 1 ? "View rides" : "View ride"),
      createElement("a", { className: "button small", href: `files/${path}`, download: "" }, "Download"),
      createElement("button", { className: "small", onclick }, "Delete"),
    ),
    error,
  );
}

function formatSchedule({ batched, earliest, min_riders: riderCount }) {
  if (!batched) return "New rides reach the public map within minutes.";
  const date = earliest && new Date(earliest) > Date.now() ? `on ${formatDate(earliest)} at the earliest, and only ` : "";
  return `New rides are released together, so that nobody's route stands out. The next release is ${date}when ${
    riderCount > 1 ? `${riderCount} riders have` : "someone has"} new rides on public streets.`;
}

function renderConsent(status) {
  const { privacy_radius_m: radiusM, release } = status;
  getElement("terms").textContent = status.terms;
  getElement("privacy").textContent = [
    radiusM
      ? `Nothing of yours is shown within ${radiusM} m of where you start, end or stay.`
      : "This campaign does NOT hide where you start and end: start recording well away from home.",
    release.min_riders > 1 ? `A street is shown only once ${release.min_riders} people have ridden it.` : "",
  ].join(" ");
  getElement("consent").hidden = status.agreed;
  getElement("send").hidden = !status.agreed;
  if (hasAgreed !== status.agreed) getElement("guide").open = !status.agreed;
  hasAgreed = status.agreed;
}

function renderContribution({ totals, release }) {
  getElement("contribution").hidden = !totals.files;
  getElement("totals").replaceChildren(
    renderFigure(totals.rides.toLocaleString("en"), totals.rides === 1 ? "ride" : "rides"),
    renderFigure(formatKilometres(totals.ridden_km), "km ridden"),
    renderFigure(formatKilometres(totals.published_km), "km on the map"),
  );
  getElement("outliers").textContent = totals.outliers
    ? `The roughness from ${formatCount(totals.outliers, "file")} of yours was rejected, because it contradicts other riders. Check that your phone is mounted firmly.`
    : "";
  getElement("schedule").textContent = formatSchedule(release);
}

async function updatePage() {
  const status = await requestJson("GET", `status?limit=${limits.files}`);
  const { totals } = status;
  queue.maxFileBytes = status.max_file_bytes;
  getElement("title").textContent = status.title;
  getElement("name").textContent = status.name;
  getElement("limit").textContent = formatSize(status.max_file_bytes);
  getElement("unavailable").hidden = status.available;
  renderConsent(status);
  renderContribution(status);

  getElement("stored").hidden = !totals.files;
  getElement("count").textContent = `${formatCount(totals.files, "file")}, ${formatSize(totals.bytes)}. The newest is first.`;
  updateList(getElement("files"), status.files, renderStoredFile);
  getElement("more-files").hidden = !status.next;

  const { rejected, next } = totals.rejected ? await requestJson("GET", `rejected?limit=${limits.rejected}`) : { rejected: [] };
  const unlisted = rejected.filter(({ upload, file }) => upload !== file || !queue.isListed(file));
  updateList(getElement("rejected"), unlisted, (rejection) => renderRejection(rejection));
  getElement("not-kept").hidden = !unlisted.length && !next;
  getElement("more-rejected").hidden = !next;
  return status.updating || !status.available;
}

const queue = new UploadQueue(() => refresh());
const refresh = startPolling(updatePage);

getElement("agree").onclick = ({ target }) =>
  runAction(target, getElement("consent-error"), () => requestJson("POST", "agree").then(refresh));
getElement("clear-rejected").onclick = ({ target }) =>
  runAction(target, getElement("rejected-error"), () => requestJson("DELETE", "rejected").then(refresh));
for (const key of Object.keys(limits)) {
  getElement(`more-${key}`).onclick = () => {
    limits[key] *= 3;
    refresh();
  };
}
getElement("picker").onchange = ({ target }) => {
  queue.addFiles([...target.files]);
  target.value = "";
};
for (const type of ["dragover", "dragleave", "drop"]) {
  addEventListener(type, (event) => {
    event.preventDefault();
    getElement("drop").classList.toggle("over", type === "dragover");
    if (type === "drop" && hasAgreed) queue.addFiles([...event.dataTransfer.files]);
  });
}
