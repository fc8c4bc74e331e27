// Open the PMTiles archive over HTTP, with or without range requests, or from file://.
"use strict";

const ARCHIVE_NAME = "edges.pmtiles";

/**
 * A PMTiles source that bypasses the browser's cache. After a republish, the cache adds the old ETag as
 * If-Range to a request, and the library's own source rejects the resulting status 200.
 */
class UncachedSource {
  #version;
  #entireArchive;

  getKey() {
    return ARCHIVE_NAME;
  }

  async getBytes(offset, length, signal, expectedVersion) {
    const data = await this.#entireArchive?.slice(offset, offset + length).arrayBuffer();
    if (data) return this.#createResult(data, this.#version, expectedVersion);
    const response = await fetch(ARCHIVE_NAME, { headers: { Range: `bytes=${offset}-${offset + length - 1}` }, cache: "no-store", signal });
    // Status 416 means that a shorter archive has replaced the one whose directory gave this range.
    if (response.status === 416) throw new pmtiles.EtagMismatch(`${ARCHIVE_NAME} was replaced, or is truncated.`);
    if (!response.ok) throw new Error(`The server answered ${response.status} for ${ARCHIVE_NAME}.`);
    const body = await response.blob();
    const sizeBytes = response.headers.get("Content-Range")?.split("/")[1] ?? body.size;
    const version = `${sizeBytes} ${response.headers.get("ETag") ?? response.headers.get("Last-Modified")}`;
    if (response.status === 206) return this.#createResult(await body.arrayBuffer(), version, expectedVersion);
    // A server that does not support range requests responds with the entire file, which is then retained.
    this.#entireArchive = body;
    return this.#createResult(await body.slice(offset, offset + length).arrayBuffer(), version, expectedVersion);
  }

  #createResult(data, version, expectedVersion) {
    if (this.#version && this.#version !== version) handleArchiveChange();
    this.#version = version;
    // On this error, the library reads the directory again and retries.
    if (expectedVersion && expectedVersion !== version) throw new pmtiles.EtagMismatch(`${ARCHIVE_NAME} was replaced.`);
    return { data, etag: version };
  }
}

async function openArchive() {
  if (location.protocol !== "file:") return new pmtiles.PMTiles(new UncachedSource());
  const blob = (await loadEmbeddedArchive()) ?? (await promptForArchive());
  return new pmtiles.PMTiles(new pmtiles.FileSource(new File([blob], ARCHIVE_NAME)));
}

/** Load the archive from assets/tiles.js; resolve to null if it was too large to embed. */
async function loadEmbeddedArchive() {
  await loadScript("tiles.js");
  return EMBEDDED_TILES && (await fetch(`data:application/octet-stream;base64,${EMBEDDED_TILES}`)).blob();
}

function promptForArchive() {
  return new Promise((resolve) => {
    const onchange = ({ target }) => {
      setNotice();
      resolve(target.files[0]);
    };
    setNotice(
      createElement("p", {}, `A browser reads a file on your disk only if you pick it. Pick ${ARCHIVE_NAME}, which lies beside this page, or run “geoannot serve” on the directory.`),
      createElement("input", { type: "file", accept: ".pmtiles", ariaLabel: `Pick ${ARCHIVE_NAME}`, onchange }),
    );
  });
}
