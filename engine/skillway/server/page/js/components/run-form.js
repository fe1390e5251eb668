// The form that starts a run, generated from an input schema.

import { encodePath, postJson } from "../api.js";
import { h } from "../dom.js";
import { createField } from "./fields.js";
import { renderIcon } from "./icons.js";
import { getProperties } from "./schema.js";
import { runAction } from "./widgets.js";

function generateRunId() {
  const timestamp = new Date().toLocaleString("sv").replace(/[-:]/g, "").replace(" ", "-");
  const bytes = [...crypto.getRandomValues(new Uint8Array(5))];
  return `${timestamp}-${bytes.map((byte) => byte.toString(16).padStart(2, "0")).join("")}`;
}

/** Return a function that starts a run and opens it. Retrying a request reuses its `run_id`. */
export function createRunStarter() {
  let lastRequest = {};
  return async (request) => {
    const key = JSON.stringify(request);
    if (key !== lastRequest.key) lastRequest = { key, id: generateRunId() };
    const { run_id } = await postJson("runs", { ...request, run_id: lastRequest.id });
    location.hash = encodePath`#/runs/${run_id}`;
  };
}

function createFaultField(steps) {
  const options = ["", ...steps].map((step) => h("option", { value: step }, step || "No step"));
  const stepSelect = h("select", { "aria-label": "Step to fail" }, options);
  const codeInput = h("input.mono", { "aria-label": "Error code", value: "UNAVAILABLE" });
  const helpText = h("p.muted.small", "The step fails with this code. All others really run.");
  return {
    element: h(
      "details",
      h("summary", "Make a step fail"),
      h("div.field", stepSelect, codeInput, helpText),
    ),
    getValue: () => (stepSelect.value ? { [stepSelect.value]: codeInput.value.trim() } : undefined),
  };
}

/** `previousInputs` prefills the fields. The caller may inject a fault into `failableSteps`. */
export function renderRunForm(name, signature, previousInputs, failableSteps) {
  const properties = getProperties(signature.input_schema);
  const fields = properties.map((property) =>
    createField(property, previousInputs.get(property.name)),
  );
  const faultField = failableSteps.length > 0 ? createFaultField(failableSteps) : null;
  const [errorContainer, startRun] = [h("div"), createRunStarter()];
  const button = h("button.primary", renderIcon("play"), "Start run");
  function onsubmit(event) {
    event.preventDefault();
    runAction(button, errorContainer, () => {
      const inputs = Object.fromEntries(
        properties.map((property, index) => [property.name, fields[index].getValue()]),
      );
      return startRun({ name, inputs, fail: faultField?.getValue() });
    });
  }
  const elements = fields.map((field) => field.element);
  const emptyMessage = !fields.length && h("p.muted", "It takes no inputs.");
  return h(
    "form.stack",
    { onsubmit },
    elements,
    emptyMessage,
    faultField?.element,
    errorContainer,
    button,
  );
}
