// The "Conformance" screen: checks an event log against a Petri net or BPMN diagram.
import { fetchBlob } from "./api-client.js";
import { appendLogOptions, buildFormData, getElement, initializeDropZone, setSubmitHandler } from "./dom-utils.js";
import { showReport } from "./report-viewer.js";

const form = getElement("conformance-form");
const { net: netInput, log: logInput } = form.elements;

async function checkConformance() {
  const body = buildFormData(form);
  body.set("format", "html");
  getElement("report").hidden = true;
  const htmlBlob = await fetchBlob("conformance", { method: "POST", body });
  if (!getElement("conformance").hidden) await showReport(htmlBlob);
}

appendLogOptions(form);
for (const fileInput of [netInput, logInput]) {
  initializeDropZone(fileInput, () => netInput.files.length && logInput.files.length && checkConformance());
}
setSubmitHandler(form, checkConformance);
