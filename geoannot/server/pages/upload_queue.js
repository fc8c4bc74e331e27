// The files that are being sent. A stored file leaves this list, so that its one status is in the list of files.
import { UNREACHABLE, createElement, encodePath, formatCount, formatSize, getElement, renderLine } from "./shared.js";

const CONCURRENT_UPLOADS = 2;
const RETRY_DELAYS_S = [1, 2, 5, 10, 15]; // the last is repeated until the file is sent or cancelled
const STALL_TIMEOUT_MS = 60000;
const TRANSIENT_STATUSES = [0, 408, 429, 502, 503, 504];
const PROXY_ERRORS = { 413: "The file is larger than the server accepts. Tell the organiser." };

const renderButton = (label, onclick) => createElement("button", { className: "small", onclick }, label);

// fetch() cannot report an upload's progress.
function putFile(file, signal, onProgress) {
  return new Promise((resolve) => {
    const request = new XMLHttpRequest();
    let stallTimer;
    // A lost connection may never report an error. After the last byte, the server may take minutes.
    const reportProgress = (fraction) => {
      clearTimeout(stallTimer);
      if (fraction < 1) stallTimer = setTimeout(() => request.abort(), STALL_TIMEOUT_MS);
      onProgress(fraction);
    };
    request.open("PUT", `files/${encodePath(file.name)}`);
    request.responseType = "json";
    request.upload.onprogress = ({ loaded, total }) => reportProgress(total ? loaded / total : 1);
    request.onloadend = () => {
      clearTimeout(stallTimer);
      resolve(request);
    };
    signal.onabort = () => request.abort();
    reportProgress(0);
    request.send(file);
  });
}

function waitForRetry(delayS, signal) {
  return new Promise((resolve) => {
    setTimeout(resolve, delayS * 1000);
    addEventListener("online", resolve, { once: true, signal });
    signal.onabort = resolve;
  });
}

export class UploadQueue {
  maxFileBytes = Infinity;
  #waiting = [];
  #listed = new Set();
  #runningCount = 0;
  #counts = { total: 0, stored: 0, failed: 0 };
  #onChange;

  /** `onChange` is called, and awaited, when the server may have new files. */
  constructor(onChange) {
    this.#onChange = onChange;
    addEventListener("beforeunload", (event) => this.#runningCount && event.preventDefault());
  }

  /** Return whether an upload with `name` is shown in this list. */
  isListed = (name) => [...this.#listed].some(({ file, serverName }) => name === (serverName ?? file.name));

  addFiles(files) {
    for (const file of files) {
      const outcome = createElement("div", {});
      const upload = { file, outcome, item: createElement("li", {}, createElement("strong", {}, file.name), outcome) };
      getElement("uploads").append(upload.item);
      this.#listed.add(upload);
      this.#counts.total += 1;
      this.#enqueueUpload(upload);
    }
  }

  #enqueueUpload(upload) {
    upload.outcome.replaceChildren(renderLine("soft", "Waiting to be sent."));
    this.#waiting.push(upload);
    this.#showCounts();
    if (this.#runningCount < CONCURRENT_UPLOADS) this.#processQueue();
  }

  async #processQueue() {
    this.#runningCount += 1;
    while (this.#waiting.length) {
      const upload = this.#waiting.shift();
      try {
        const response = await this.#sendWithRetry(upload);
        await this.#onChange();
        this.#showSuccess(upload, response);
      } catch (error) {
        this.#showFailure(upload, error);
      }
      this.#showCounts();
    }
    this.#runningCount -= 1;
  }

  async #sendWithRetry(upload) {
    const { file, outcome } = upload;
    if (file.size > this.maxFileBytes) {
      const advice = /\.(mp4|360)$/i.test(file.name) ? " For a GoPro video, send the .LRV file from the same card." : "";
      throw new Error(`A file may have at most ${formatSize(this.maxFileBytes)}.${advice}`);
    }
    const controller = new AbortController();
    const cancelButton = renderButton("Cancel", () => controller.abort());
    for (let attempt = 0; !controller.signal.aborted; attempt += 1) {
      // To XMLHttpRequest, an unreadable file looks like a lost connection.
      await (file.size ? file.slice(0, 1) : file).arrayBuffer().catch(() => {
        throw new Error("The file cannot be read. If it is a directory, zip it first.");
      });
      const [bar, note] = [createElement("progress", {}), renderLine("soft")];
      outcome.replaceChildren(bar, note, cancelButton);
      const { status, response } = await putFile(file, controller.signal, (fraction) => {
        bar.value = fraction;
        note.textContent = fraction < 1 ? "Sending." : "Reading the file.";
      });
      if (response?.files?.length) return response;
      upload.serverName = response?.rejected?.[0]?.upload; // without the characters that a file system forbids
      if (controller.signal.aborted) break;
      if (!TRANSIENT_STATUSES.includes(status)) {
        throw new Error(response?.error ?? PROXY_ERRORS[status] ?? `The server answered with status ${status}.`);
      }
      const delayS = RETRY_DELAYS_S[Math.min(attempt, RETRY_DELAYS_S.length - 1)];
      outcome.replaceChildren(renderLine("warn", `${response?.error ?? UNREACHABLE} Sending it again in ${delayS} s.`), cancelButton);
      await waitForRetry(delayS, controller.signal);
    }
    throw new Error("Sending was cancelled.");
  }

  #showSuccess(upload, { files, rejected }) {
    this.#counts.stored += 1;
    this.#listed.delete(upload);
    const newCount = files.filter((file) => file.new).length;
    if (files.length > 1 || rejected.length) {
      const parts = [
        `${formatCount(newCount, "ride")} stored`,
        newCount < files.length && `${files.length - newCount} stored before`,
        rejected.length && `${rejected.length} not kept, for the reasons listed below`,
      ];
      upload.outcome.replaceChildren(renderLine("soft", `${parts.filter(Boolean).join(", ")}.`));
    } else if (newCount) upload.item.remove();
    else upload.outcome.replaceChildren(renderLine("soft", `You have sent this file before, as ${files[0].name.split("/").pop()}.`));
  }

  #showFailure(upload, error) {
    this.#counts.failed += 1;
    const retry = () => {
      this.#counts.failed -= 1;
      this.#enqueueUpload(upload);
    };
    upload.outcome.replaceChildren(createElement("p", { className: "error", role: "alert" }, error.message), renderButton("Try again", retry));
    this.#onChange();
  }

  #showCounts() {
    const { total, stored, failed } = this.#counts;
    getElement("counts").textContent = `${stored} of ${total} stored${failed ? `, ${failed} not` : ""}.`;
  }
}
