// HTTP client for the service: adds the API key, shows the loading indicator, and throws errors with readable messages.
import { getElement } from "./dom-utils.js";

export const isKeyRequired = document.documentElement.dataset.access === "key";
let pendingRequestCount = 0;

// Return the response body as a Blob. A 401 response also dispatches the "unauthorized" event.
export async function fetchBlob(path, options = {}) {
  const headers = { ...options.headers, ...(isKeyRequired && { Authorization: `Bearer ${sessionStorage.apiKey}` }) };
  pendingRequestCount++;
  getElement("loading").hidden = false;
  let response, body;
  try {
    response = await fetch(path, { ...options, headers });
    body = await response.blob();
  } catch {
    throw new Error("The service cannot be reached. Check the connection, or select the file again if it has changed, and retry.");
  } finally {
    pendingRequestCount--;
    getElement("loading").hidden = pendingRequestCount === 0;
  }
  if (response.ok) return body;
  if (!body.type.includes("problem+json")) {
    const cause = response.status === 413 ? "The file exceeds the proxy's size limit." : "The service may be down. Retry later.";
    throw new Error(`A proxy in front of the service returned HTTP ${response.status}. ${cause}`);
  }
  if (response.status === 401) dispatchEvent(new Event("unauthorized"));
  throw new Error(JSON.parse(await body.text()).detail);
}

export async function fetchJson(path, options) {
  const body = await fetchBlob(path, options);
  if (!body.type.includes("json")) throw new Error("The response is not JSON. It may be a proxy's sign-in page. Reload this page.");
  return JSON.parse(await body.text());
}

export const fetchPrediction = (request) =>
  fetchJson("predict", { method: "POST", body: JSON.stringify(request), headers: { "Content-Type": "application/json" } });
