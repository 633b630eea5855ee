// Shows an HTML report in a sandboxed iframe, which runs no scripts.
import { getElement } from "./dom-utils.js";

export async function showReport(htmlBlob) {
  const iframe = getElement("report").querySelector("iframe");
  // Replacing the iframe adds no browser history entry, unlike changing its srcdoc.
  iframe.replaceWith(Object.assign(iframe.cloneNode(), { srcdoc: await htmlBlob.text() }));
  const downloadLink = getElement("download-report");
  URL.revokeObjectURL(downloadLink.href);
  downloadLink.href = URL.createObjectURL(htmlBlob);
  getElement("report").hidden = false;
}
