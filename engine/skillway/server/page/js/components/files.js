// Download buttons for a run's files.

import { appendQuery, encodePath, getBlob } from "../api.js";
import { h } from "../dom.js";
import { formatBytes } from "../format.js";
import { renderIcon } from "./icons.js";
import { renderActionButton } from "./widgets.js";

async function downloadFile(runId, file) {
  const blob = await getBlob(appendQuery(encodePath`runs/${runId}/file`, { path: file.path }));
  // With its original MIME type, an HTML file could be opened in this page's origin.
  const href = URL.createObjectURL(new Blob([blob], { type: "application/octet-stream" }));
  h("a", { href, download: file.name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

export function renderDownloadButton(runId, file) {
  const errorContainer = h("div");
  const label = [renderIcon("download"), file.name];
  const button = renderActionButton("button.link", label, errorContainer, () =>
    downloadFile(runId, file),
  );
  return h(
    "div.file",
    button,
    h("span.muted.small.numeric", formatBytes(file.bytes)),
    errorContainer,
  );
}

/** Return a `renderFileLink` for `renderValue`: maps a path in `files` to a download button. */
export function createFileLinkRenderer(runId, files) {
  const filesByPath = new Map(files.map((file) => [file.path, file]));
  return (text) =>
    filesByPath.has(text) ? renderDownloadButton(runId, filesByPath.get(text)) : null;
}
