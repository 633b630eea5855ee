// DOM helpers shared by the screens. Text from logs and nets enters the page only as text nodes, never as HTML.
import { formatCount } from "./formatting.js";

const LIST_FIELD_NAMES = ["due", "keep", "accept", "case_column", "activity_column"]; // values are separated by semicolons

export const getElement = (id) => document.getElementById(id);

export function createElement(tagName, properties, ...children) {
  const element = Object.assign(document.createElement(tagName), properties);
  element.append(...children);
  return element;
}

function showError(message) {
  Object.assign(getElement("error"), { textContent: message, hidden: false }).scrollIntoView({ block: "nearest" });
}

// Return an event handler that hides the previous error, calls `handler`, and shows any error that it throws.
export const wrapHandler = (handler) => async (...args) => {
  getElement("error").hidden = true;
  try {
    await handler(...args);
  } catch (error) {
    showError(error.message);
  }
};

export function setSubmitHandler(form, handler) {
  form.onsubmit = wrapHandler((event) => {
    event.preventDefault();
    return handler();
  });
}

// Make the label around `fileInput` accept dropped files. `onFiles` receives the selected or dropped files.
export function initializeDropZone(fileInput, onFiles = () => {}) {
  const dropZone = fileInput.parentElement;
  const caption = dropZone.querySelector("span");
  const placeholderText = caption.textContent;
  fileInput.onclick = () => {
    fileInput.value = ""; // otherwise, selecting the same file again fires no change event
    caption.textContent = placeholderText;
  };
  fileInput.onchange = wrapHandler(() => {
    caption.textContent = [...fileInput.files].map((file) => file.name).join(", ") || placeholderText;
    return fileInput.files.length && onFiles([...fileInput.files]);
  });
  dropZone.ondragover = (event) => event.preventDefault();
  dropZone.ondrop = (event) => {
    event.preventDefault();
    fileInput.files = event.dataTransfer.files;
    fileInput.onchange();
  };
}

// Return the non-empty fields of `form`, with one entry for each item of a list field.
export function buildFormData(form) {
  const formData = new FormData();
  for (const [name, value] of new FormData(form)) {
    if (value instanceof File) {
      if (value.name) formData.append(name, value);
      continue;
    }
    const items = LIST_FIELD_NAMES.includes(name) ? value.split(";") : [value];
    for (const item of items.map((text) => text.trim())) if (item) formData.append(name, item);
  }
  return formData;
}

export const appendLogOptions = (form) => form.append(getElement("log-options").content.cloneNode(true));

export function renderMilestoneOptions(select, model) {
  select.replaceChildren(new Option("Case end", ""), ...model.milestones.map((name) => new Option(name, name)));
  select.parentElement.hidden = !model.milestones.length;
}

// `showPage` is called with the offset of the previous or next page.
export function renderPagination(container, offset, pageSize, totalCount, showPage) {
  const createPageButton = (label, targetOffset, disabled) =>
    createElement("button", { disabled, onclick: wrapHandler(() => showPage(targetOffset)) }, label);
  const focusedIndex = [...container.children].indexOf(document.activeElement);
  const rangeText = totalCount
    ? `${formatCount(offset + 1)} to ${formatCount(Math.min(totalCount, offset + pageSize))} of ${formatCount(totalCount)}`
    : "No entries";
  container.replaceChildren(
    createPageButton("Previous", offset - pageSize, offset === 0),
    ` ${rangeText} `,
    createPageButton("Next", offset + pageSize, offset + pageSize >= totalCount),
  );
  container.children[focusedIndex]?.focus();
}
