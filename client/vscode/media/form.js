// Shows the form that src/form.ts describes.

/** @typedef {{key: string, label: string, value?: string, hint?: string, choices?: string[], lines?: boolean, completes?: boolean}} Field */

const editor = acquireVsCodeApi?.();
const form = document.createElement("form");
const problem = Object.assign(document.createElement("p"), { role: "alert" });
const values = () => Object.fromEntries([...new FormData(form)].map(([key, value]) => [key, String(value).trim()]));

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {object} properties
 */
function make(tag, properties) {
  const node = document.createElement(tag);
  Object.assign(/** @type {object} */ (node), properties);
  return node;
}

/** @param {Field} field */
function add({ key, label, value = "", hint = "", choices, lines, completes }) {
  const control = choices
    ? make("select", {})
    : make(lines ? "textarea" : "input", { placeholder: hint, spellcheck: false });
  control.append(...(choices ?? []).map((choice) => new Option(choice)));
  Object.assign(control, { id: key, name: key, value: value || (choices?.[0] ?? "") });
  form.append(make("label", { htmlFor: key, textContent: label }), control);
  if (!completes) return;
  document.body.append(make("datalist", { id: `${key}-list` }));
  control.setAttribute("list", `${key}-list`);
  control.addEventListener("input", () => editor?.postMessage({ key, values: values() }));
}

addEventListener("message", ({ data }) => {
  problem.textContent = data.error ?? "";
  if (data.completions && values()[data.key] === data.typed) {
    const options = /** @type {string[]} */ (data.completions).map((path) => new Option(path, path));
    document.getElementById(`${data.key}-list`)?.replaceChildren(...options);
  } else if (data.fields) {
    /** @type {Field[]} */ (data.fields).forEach(add);
    const buttons = make("div", {});
    buttons.append(.../** @type {string[]} */ (data.actions).map((action) => make("button", { textContent: action })));
    form.append(buttons, problem);
    document.body.append(make("h1", { textContent: data.title }), form);
    form.querySelector("input")?.focus();
  }
});
form.addEventListener("submit", (event) => {
  event.preventDefault();
  editor?.postMessage({ action: event.submitter?.textContent, values: values() });
});
editor?.postMessage({});
