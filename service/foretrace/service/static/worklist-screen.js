// The "Open cases" screen: the worklist of an uploaded event log, highest risk first.
import { fetchBlob, fetchJson, fetchPrediction } from "./api-client.js";
import {
  appendLogOptions, buildFormData, createElement, getElement, initializeDropZone, renderMilestoneOptions, renderPagination,
  setSubmitHandler, wrapHandler,
} from "./dom-utils.js";
import { formatCount, formatDuration, formatPercent, formatTimestamp } from "./formatting.js";
import { computeElapsedSeconds, createTimelineRows, renderPrediction } from "./prediction-view.js";

const PAGE_SIZE = 50;
const RISK_KEY = "deadline_miss_probability";
const HIGH_RISK_THRESHOLD = 0.5;
const CSS_CLASSES_BY_KEY = { [RISK_KEY]: "risk", reasons: "reasons" };
const UNSEARCHABLE_KEYS = ["deadline", "finish_at"];
const DESCENDING_FIRST_KEYS = [RISK_KEY, "waiting_seconds"];
const collator = new Intl.Collator(undefined, { numeric: true });
const form = getElement("worklist-form");
const resultContainer = getElement("worklist-result");
const filterInput = getElement("worklist-filter");
const hideLateCheckbox = getElement("hide-late");
let model;
let submittedFormData; // the request that produced `worklist`
let worklist; // the /worklist response
let columns; // { key, title, formatCell }
let sortOrder; // { key, sign }, or null for the order of the response
let latestRequestId = 0;

export function setModel(selectedModel) {
  model = selectedModel;
  latestRequestId++;
  renderMilestoneOptions(form.elements.until, model);
  resultContainer.hidden = true;
}

export const refreshScreen = () => resultContainer.hidden && form.elements.log.files.length && loadWorklist();

async function loadWorklist() {
  if (!form.elements.log.files.length) throw new Error("Select an event log first.");
  const body = buildFormData(form);
  const requestId = ++latestRequestId;
  body.set("model", model.name);
  body.set("explain", true);
  body.set("events", true);
  resultContainer.hidden = true;
  const response = await fetchJson("worklist", { method: "POST", body });
  if (requestId !== latestRequestId) return;
  body.set("model", `${response.model.name}@${response.model.version}`);
  submittedFormData = body;
  worklist = response;
  sortOrder = null;
  hideLateCheckbox.parentElement.hidden = !hasDeadlines();
  columns = buildColumns();
  renderSummary();
  renderRows(0);
  renderListItems(getElement("worklist-warnings"), worklist.warnings);
  renderListItems(getElement("worklist-notes"), worklist.notes.filter((note) => !worklist.warnings.includes(note)));
  resultContainer.hidden = false;
}

const renderListItems = (list, texts) => list.replaceChildren(...texts.map((text) => createElement("li", {}, text)));
const hasDeadlines = () => submittedFormData.has("due") || submittedFormData.has("due_column");
const formatRisk = (probability, row) => ({ breached: "Late", met: "Met" })[row.sla_status] ?? formatPercent(probability);
const formatEndTime = (timestamp, row) => (row.reached ? "Reached" : formatTimestamp(timestamp));
const formatForecast = ({ expected, low, high }) => `${formatCount(expected)} (${formatCount(low)} to ${formatCount(high)})`;

function buildColumns() {
  const firstRow = worklist.cases[0] ?? {};
  // The service appends " (kept)" to a `keep` column whose name collides with an output column.
  const extraColumns = submittedFormData.getAll("keep").map((name) => [`${name} (kept)` in firstRow ? `${name} (kept)` : name, name]);
  return [
    ["case_id", "Case"],
    ...(hasDeadlines() ? [[RISK_KEY, "Risk", formatRisk], ["deadline", "Deadline", formatTimestamp]] : []),
    ["last_activity", "Last activity"],
    ["waiting_seconds", "Waiting", formatDuration],
    ["finish_at", submittedFormData.get("until") ?? "Expected end", formatEndTime],
    ...extraColumns,
    ["reasons", "Reasons"],
  ].map(([key, title, formatValue = String]) => ({ key, title, formatCell: (row) => (row[key] === null ? "" : formatValue(row[key], row)) }));
}

function createTable(headerCells, rows) {
  return createElement("table", {},
    createElement("thead", {}, createElement("tr", {}, ...headerCells)),
    createElement("tbody", {}, ...rows));
}

function renderSummary() {
  const { overall, groups } = worklist.summary;
  const finishLabel = submittedFormData.has("until") ? "Reach milestone" : "Finish";
  const columnCount = hasDeadlines() ? 7 : 4;
  const titles = [
    "", "Open", `${finishLabel} within a day`, `${finishLabel} within a week`,
    "Already late", "Become late within a day", "Become late within a week",
  ];
  const rows = [["All", overall], ...Object.entries(groups)].map(([groupName, forecast]) => [
    groupName || "(none)", formatCount(forecast.open_cases), formatForecast(forecast.finish_in_day), formatForecast(forecast.finish_in_week),
    formatCount(forecast.already_late), formatForecast(forecast.late_in_day), formatForecast(forecast.late_in_week),
  ]);
  const createCells = (tagName, texts) => texts.slice(0, columnCount).map((text) => createElement(tagName, {}, text));
  const asOfText = worklist.cases.length ? `As of ${formatTimestamp(worklist.cases[0].as_of)}, the latest timestamp in the log. ` : "";
  getElement("worklist-summary").replaceChildren(
    createTable(createCells("th", titles), rows.map((row) => createElement("tr", {}, ...createCells("td", row)))),
    createElement("p", { className: "muted" },
      `${asOfText}Model: ${worklist.model.name}, version ${worklist.model.version}. The ranges are 80% intervals. `,
      hasDeadlines() ? "" : "Enter a deadline to rank the cases by risk."),
  );
}

// Return the lowercase text that the filter searches. It is cached in `row`.
function getSearchText(row) {
  row.searchText ??= columns
    .filter(({ key }) => !UNSEARCHABLE_KEYS.includes(key))
    .map((column) => column.formatCell(row))
    .join("\n")
    .toLowerCase();
  return row.searchText;
}

// Return the filtered and sorted cases. Null values sort last in both directions.
function getVisibleCases() {
  const query = filterInput.value.trim().toLowerCase();
  const cases = worklist.cases.filter((row) => !(hideLateCheckbox.checked && row.already_late) && (!query || getSearchText(row).includes(query)));
  if (!sortOrder) return cases;
  const compareValues = (left, right) => (typeof left === "number" ? left - right : collator.compare(left, right));
  return cases.sort(({ [sortOrder.key]: left }, { [sortOrder.key]: right }) =>
    (left === null) - (right === null) || sortOrder.sign * compareValues(left, right));
}

function sortByColumn(key) {
  const initialSign = DESCENDING_FIRST_KEYS.includes(key) ? -1 : 1;
  sortOrder = { key, sign: sortOrder?.key === key ? -sortOrder.sign : initialSign };
  renderRows(0);
  getElement("worklist-table").querySelector("[aria-sort] button").focus();
}

function createHeaderCell({ key, title }) {
  const ariaSort = sortOrder?.key !== key ? null : sortOrder.sign > 0 ? "ascending" : "descending";
  return createElement("th", { className: CSS_CLASSES_BY_KEY[key] ?? "", ariaSort },
    createElement("button", { onclick: () => sortByColumn(key) }, title));
}

function createCaseRow(row) {
  const className = row.already_late ? "late" : row[RISK_KEY] >= HIGH_RISK_THRESHOLD ? "high-risk" : "";
  const cells = columns.map(({ key, formatCell }, index) => createElement("td", { className: CSS_CLASSES_BY_KEY[key] ?? "" },
    index ? formatCell(row) : createElement("button", { onclick: wrapHandler(() => openCaseDialog(row)) }, formatCell(row))));
  return createElement("tr", { className }, ...cells);
}

function renderRows(offset) {
  const cases = getVisibleCases();
  const rows = cases.slice(offset, offset + PAGE_SIZE).map(createCaseRow);
  getElement("worklist-table").replaceChildren(createTable(columns.map(createHeaderCell), rows));
  renderPagination(getElement("worklist-pagination"), offset, PAGE_SIZE, cases.length, renderRows);
}

async function openCaseDialog({ case_id, events, as_of, deadline }) {
  const until = submittedFormData.get("until");
  const startTime = events[0].timestamp;
  const prediction = await fetchPrediction({ model: submittedFormData.get("model"), events, as_of, deadline, until, top_k: 1, explain: true });
  const dialog = getElement("case-dialog");
  dialog.querySelector("h2").textContent = `Case ${case_id}`;
  renderPrediction(getElement("case-dialog-prediction"), prediction, until);
  getElement("case-dialog-history").replaceChildren(
    createElement("b", {}, "History"),
    ...createTimelineRows(events, startTime, computeElapsedSeconds(startTime, as_of)),
  );
  dialog.showModal();
}

async function downloadCsv() {
  const body = new FormData();
  for (const [name, value] of submittedFormData) body.append(name, value);
  body.set("format", "csv");
  const href = URL.createObjectURL(await fetchBlob("worklist", { method: "POST", body }));
  createElement("a", { href, download: "worklist.csv" }).click();
}

appendLogOptions(form);
initializeDropZone(form.elements.log, loadWorklist);
setSubmitHandler(form, loadWorklist);
filterInput.oninput = hideLateCheckbox.onchange = () => renderRows(0);
getElement("download-csv").onclick = wrapHandler(downloadCsv);
