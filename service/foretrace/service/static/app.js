// Entry point of the web UI: API key entry, model selection, and hash-based routing between the screens.
import { fetchBlob, fetchJson, isKeyRequired } from "./api-client.js";
import * as auditScreen from "./audit-screen.js";
import * as caseScreen from "./case-screen.js";
import "./conformance-screen.js";
import { createElement, getElement, setSubmitHandler, wrapHandler } from "./dom-utils.js";
import { showReport } from "./report-viewer.js";
import * as worklistScreen from "./worklist-screen.js";

// `capability` is the field of GET /models/{name} that must be true. A screen module exports setModel and refreshScreen.
const SCREENS = [
  { id: "worklist", title: "Open cases", scope: "predict", capability: "predicts", ...worklistScreen },
  { id: "case", title: "Single case", scope: "predict", capability: "predicts", ...caseScreen },
  { id: "audits", title: "Audits", scope: "audit", capability: "audits", ...auditScreen },
  { id: "conformance", title: "Conformance", scope: "audit" },
];
const REPORT_HASH_PATTERN = /^#((?:models|audits)\/\w[\w.-]*\/report(?:\?[\w=&]+)?)$/;
const modelSelect = getElement("model-select");
let scopes = null;
let model = null;

const getAvailableScreens = () => SCREENS.filter(({ scope, capability }) => scopes?.includes(scope) && (!capability || model?.[capability]));

// Show the child of <main> whose id is `sectionId`, hide the others, and update the navigation.
function showSection(sectionId) {
  for (const section of document.querySelector("main").children) section.hidden = section.id !== sectionId;
  document.querySelector("nav").replaceChildren(...getAvailableScreens().map((screen) =>
    createElement("a", { href: `#${screen.id}`, ariaCurrent: screen.id === sectionId ? "page" : null }, screen.title)));
  getElement("model-controls").hidden = !model;
  getElement("change-key").hidden = !sessionStorage.apiKey;
  getElement("back-link").hidden = sectionId !== "report";
}

function signOut() {
  delete sessionStorage.apiKey;
  scopes = model = null;
  showSection("sign-in");
  getElement("api-key").select();
}

// The state changes only after a successful response, so the displayed model is always the one that requests use.
async function selectModel(name) {
  try {
    const selectedModel = await fetchJson(`models/${name}`);
    const hasChanged = selectedModel.name !== model?.name || selectedModel.version !== model.version;
    model = selectedModel;
    sessionStorage.model = name;
    getElement("model-report").href = `#models/${name}/report`;
    if (hasChanged) for (const screen of SCREENS) screen.setModel?.(model, scopes);
  } finally {
    modelSelect.value = model?.name;
  }
}

async function loadScopesAndModels() {
  const [keyInfo, { models }] = await Promise.all([fetchJson("key"), fetchJson("models")]);
  scopes = keyInfo.scopes;
  modelSelect.replaceChildren(...models.map(({ name }) => new Option(name, name)));
  if (models.length) await selectModel((models.find(({ name }) => name === sessionStorage.model) ?? models[0]).name);
}

async function renderRoute() {
  if (isKeyRequired && !sessionStorage.apiKey) return showSection("sign-in");
  getElement("change-key").hidden = !isKeyRequired;
  if (!model) await loadScopesAndModels();
  const reportMatch = location.hash.match(REPORT_HASH_PATTERN);
  if (reportMatch) {
    showSection("report");
    getElement("report").hidden = true;
    return showReport(await fetchBlob(reportMatch[1]));
  }
  const screen = getAvailableScreens().find(({ id }) => location.hash === `#${id}`) ?? getAvailableScreens()[0];
  showSection(screen?.id ?? "no-model");
  if (!model) getElement("no-model").hidden = false;
  getElement("back-link").href = `#${screen?.id ?? ""}`;
  await screen?.refreshScreen?.();
}

setSubmitHandler(getElement("sign-in"), () => {
  const key = getElement("api-key").value.trim();
  if (/[^\x21-\x7e]/.test(key)) throw new Error("The API key contains an invalid character, such as a space or a curly quote. Copy it again.");
  sessionStorage.apiKey = key;
  return renderRoute();
});
getElement("change-key").onclick = wrapHandler(signOut);
modelSelect.onchange = wrapHandler(async () => {
  await selectModel(modelSelect.value);
  if (location.hash.startsWith("#models/")) location.hash = getElement("model-report").hash;
  else await renderRoute();
});
addEventListener("unauthorized", signOut);
addEventListener("hashchange", wrapHandler(renderRoute));
wrapHandler(renderRoute)();
