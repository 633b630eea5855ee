// The "Single case" screen: builds a running case step by step. Each request contains exactly the displayed values.
import { fetchPrediction } from "./api-client.js";
import { createElement, getElement, renderMilestoneOptions, setSubmitHandler, wrapHandler } from "./dom-utils.js";
import { formatPercent } from "./formatting.js";
import { renderPrediction } from "./prediction-view.js";

const MIN_HIGHLIGHT_PROBABILITY = 0.02;
const MIN_ACTIVITY_COUNT_FOR_FILTER = 30;
const MILLISECONDS_PER_MINUTE = 60000;
const MILLISECONDS_PER_HOUR = 3600000;
const form = getElement("case-form");
const stepList = getElement("steps");
const activityFilter = getElement("activity-filter");
const activityContainer = getElement("activities");
const attributeContainer = getElement("attributes");
const predictionContainer = getElement("prediction");
let model;
let steps = []; // { activity, time }, where `time` is the value of a datetime-local input
let buttonsByActivity = new Map();
let prediction = null;
let latestRequestId = 0;
let isPointerDown = false;

const getInputs = (container) => [...container.querySelectorAll("input, select")];
const getStorageKey = () => `case of ${model.name}`;

// Format `timestamp` for a datetime-local input, in the browser's time zone.
function toLocalInputValue(timestamp) {
  const date = new Date(timestamp);
  return new Date(date - MILLISECONDS_PER_MINUTE * date.getTimezoneOffset()).toISOString().slice(0, 16);
}

export function setModel(selectedModel) {
  model = selectedModel;
  const savedState = JSON.parse(sessionStorage[getStorageKey()] ?? "{}");
  steps = savedState.steps ?? [];
  Object.assign(activityFilter, { value: "", hidden: model.activities.length < MIN_ACTIVITY_COUNT_FOR_FILTER });
  attributeContainer.replaceChildren(...model.attributes.map(createAttributeField));
  renderMilestoneOptions(form.elements.until, model);
  getInputs(form).forEach((input, index) => (input.value = savedState.values?.[index] ?? ""));
  buttonsByActivity = new Map(model.activities.map((activity) => [activity, createActivityButton(activity)]));
  activityContainer.replaceChildren(...buttonsByActivity.values());
  prediction = null;
  renderSteps();
}

export const refreshScreen = () => updatePrediction({ shouldReorder: true });

function createAttributeField({ name, values }) {
  const input = values
    ? createElement("select", {}, ...["", ...values].map((value) => new Option(value, value)))
    : createElement("input", { type: "number", step: "any" });
  return createElement("label", {}, name, input);
}

function createActivityButton(activity) {
  return createElement("button", { title: activity, onclick: wrapHandler(() => addStep(activity)) },
    createElement("span", {}, activity),
    createElement("small", {}));
}

function addStep(activity) {
  const nextEvents = prediction?.suffixes.map((suffix) => suffix.events[0]).filter(Boolean) ?? [];
  const expectedEvent = nextEvents.find((event) => event.activity === activity) ?? nextEvents[0];
  const time = expectedEvent ? toLocalInputValue(expectedEvent.timestamp) : steps.at(-1)?.time ?? toLocalInputValue(new Date());
  steps.push({ activity, time });
  form.elements.idleHours.value = "";
  renderSteps();
  return updatePrediction({ shouldReorder: true });
}

function removeStep(index) {
  steps.splice(index, 1);
  renderSteps();
  (stepList.querySelector("li:last-child button") ?? activityContainer.firstChild).focus();
  return updatePrediction({ shouldReorder: true });
}

function setStepTime(step, time) {
  step.time = time;
  return updatePrediction({ shouldReorder: false });
}

function renderSteps() {
  stepList.replaceChildren(...steps.map((step, index) => createElement("li", {},
    createElement("span", { className: "step" }, step.activity),
    createElement("input", {
      type: "datetime-local",
      value: step.time,
      ariaLabel: `Time of step ${index + 1}`,
      oninput: wrapHandler((event) => setStepTime(step, event.target.value)),
    }),
    createElement("button", { ariaLabel: `Remove step ${index + 1}`, onclick: wrapHandler(() => removeStep(index)) }, "Remove"))));
}

function buildRequest() {
  const attributeEntries = getInputs(attributeContainer).map((input, index) => [model.attributes[index].name, input.value]);
  const attributes = Object.fromEntries(attributeEntries.filter(([, value]) => value));
  const { idleHours, deadline, until } = form.elements;
  const timestamps = steps.map((step) => new Date(step.time));
  return {
    model: model.name,
    events: steps.map(({ activity }, index) => ({ activity, timestamp: timestamps[index], attributes })),
    as_of: new Date(Math.max(...timestamps) + MILLISECONDS_PER_HOUR * idleHours.value),
    deadline: deadline.value ? new Date(deadline.value) : null,
    until: until.value || null,
    explain: true,
  };
}

// Save the form, request a prediction and render it. `shouldReorder` moves the likely next activities to the front.
async function updatePrediction({ shouldReorder }) {
  const requestId = ++latestRequestId;
  const canPredict = steps.length && steps.every((step) => step.time);
  sessionStorage[getStorageKey()] = JSON.stringify({ steps, values: getInputs(form).map((input) => input.value) });
  prediction = null;
  predictionContainer.ariaBusy = true;
  try {
    const response = canPredict ? await fetchPrediction(buildRequest()) : null;
    if (requestId === latestRequestId) prediction = response;
  } finally {
    if (requestId === latestRequestId) { // otherwise a newer request supersedes this one
      predictionContainer.ariaBusy = false;
      if (prediction) renderPrediction(predictionContainer, prediction, form.elements.until.value);
      else predictionContainer.replaceChildren(steps.length && !canPredict ? "Enter a time for each step." : "");
      updateActivityButtons({ shouldReorder: shouldReorder && !isPointerDown });
    }
  }
}

// Replacing or moving a button while the pointer is down would lose the click, so the elements are reused.
function updateActivityButtons({ shouldReorder }) {
  const startEntries = steps.length ? [] : model.figures?.examples.map((example) => [example.prefix[0][0], null]) ?? [];
  const predictedEntries = prediction?.next_activities
    .filter(({ probability }) => probability >= MIN_HIGHLIGHT_PROBABILITY)
    .map(({ activity, probability }) => [activity, probability]);
  const probabilitiesByActivity = new Map(predictedEntries ?? startEntries);
  for (const [activity, button] of buttonsByActivity) {
    const probability = probabilitiesByActivity.get(activity);
    button.className = probabilitiesByActivity.has(activity) ? "highlighted" : "";
    button.hidden = !activity.toLowerCase().includes(activityFilter.value.toLowerCase());
    button.lastChild.textContent = probability ? formatPercent(probability) : "";
  }
  if (!shouldReorder) return;
  const focusedElement = document.activeElement;
  const orderedActivities = [...new Set([...probabilitiesByActivity.keys(), ...buttonsByActivity.keys()])];
  activityContainer.replaceChildren(...orderedActivities.map((activity) => buttonsByActivity.get(activity) ?? ""));
  activityContainer.scrollTop = 0;
  if (activityContainer.contains(focusedElement)) activityContainer.querySelector("button:not([hidden])").focus({ preventScroll: true });
}

activityContainer.onpointerdown = () => (isPointerDown = true);
for (const eventType of ["pointerup", "pointercancel"]) addEventListener(eventType, () => (isPointerDown = false));
activityFilter.oninput = () => updateActivityButtons({ shouldReorder: false });
form.oninput = wrapHandler(() => updatePrediction({ shouldReorder: false }));
setSubmitHandler(form, () => updatePrediction({ shouldReorder: true }));
