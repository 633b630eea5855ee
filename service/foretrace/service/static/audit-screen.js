// The "Audits" screen: uploads nets, and lists, compares and deletes stored audits.
import { fetchBlob, fetchJson } from "./api-client.js";
import { createElement, getElement, initializeDropZone, renderPagination, wrapHandler } from "./dom-utils.js";
import { formatTimestamp } from "./formatting.js";

const PAGE_SIZE = 10;
const MAX_COMPARED_AUDIT_COUNT = 9;
const selectedAuditIds = new Set();
let model, canDelete;

export function setModel(selectedModel, scopes) {
  model = selectedModel;
  canDelete = scopes.includes("admin");
  selectedAuditIds.clear();
}

export async function refreshScreen(offset = 0) {
  const { audits, total } = await fetchJson(`audits?limit=${PAGE_SIZE}&offset=${offset}&model=${model.name}`);
  if (offset && !audits.length) return refreshScreen(offset - PAGE_SIZE);
  getElement("audit-list").replaceChildren(...audits.map((audit) => createAuditItem(audit, offset)));
  renderPagination(getElement("audit-pagination"), offset, PAGE_SIZE, total, refreshScreen);
}

function createAuditItem(audit, offset) {
  const toggleSelection = () => selectedAuditIds.delete(audit.id) || selectedAuditIds.add(audit.id);
  return createElement("li", {},
    createElement("input", { type: "checkbox", checked: selectedAuditIds.has(audit.id), ariaLabel: `Compare ${audit.net_name}`, onchange: toggleSelection }),
    createElement("a", { href: `#audits/${audit.id}/report` }, audit.net_name),
    ` · ${formatGeneralization(audit)} · version ${audit.model.version} · ${formatTimestamp(audit.created_at)} `,
    canDelete ? createElement("button", { onclick: wrapHandler(() => deleteAudit(audit, offset)) }, "Delete") : "");
}

function formatGeneralization({ generalization, bounds }) {
  if (generalization === null) return "no generalization score (repeat the audit)";
  const roundDown = (score) => (Math.floor(100 * score) / 100).toFixed(2); // only a perfect score is shown as 1.00
  const roundUp = (score) => (Math.ceil(100 * score) / 100).toFixed(2);
  const { lower, upper } = bounds?.generalization ?? {};
  return `generalization ${lower < upper ? `${roundDown(lower)} to ${roundUp(upper)}` : roundDown(generalization)}`;
}

async function deleteAudit(audit, offset) {
  if (!confirm(`Delete the audit of ${audit.net_name}? This cannot be undone.`)) return;
  await fetchBlob(`audits/${audit.id}`, { method: "DELETE" });
  selectedAuditIds.delete(audit.id);
  await refreshScreen(offset);
}

function openAuditReport([firstId, ...otherIds]) {
  if (otherIds.length >= MAX_COMPARED_AUDIT_COUNT) throw new Error(`Select at most ${MAX_COMPARED_AUDIT_COUNT} audits to compare.`);
  const query = otherIds.length ? `?${otherIds.map((id) => `compare=${id}`).join("&")}` : "";
  location.hash = `audits/${firstId}/report${query}`;
}

// An error in one of `files` does not prevent the audits of the others.
async function auditNets(files) {
  const auditIds = [];
  const errorMessages = [];
  for (const file of files) {
    const body = new FormData();
    body.append("net", file);
    body.append("model", model.name);
    await fetchJson("generalization", { method: "POST", body }).then(
      ({ id }) => auditIds.push(id),
      (error) => errorMessages.push(`${file.name}: ${error.message}`),
    );
  }
  if (!errorMessages.length && auditIds.length <= MAX_COMPARED_AUDIT_COUNT) return openAuditReport(auditIds);
  if (auditIds.length) await refreshScreen();
  if (errorMessages.length) throw new Error(errorMessages.join(" "));
}

initializeDropZone(getElement("net-files"), auditNets);
getElement("compare-audits").onclick = wrapHandler(() => {
  if (selectedAuditIds.size < 2) throw new Error("Select at least two audits to compare.");
  openAuditReport([...selectedAuditIds]);
});
