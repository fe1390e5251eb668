// The form field for one input. `getValue` returns its value, or undefined to omit the input.

import { ApiError, parseJson } from "../api.js";
import { generateId, h } from "../dom.js";
import { formatType } from "./schema.js";

const SCALAR_TYPES = ["string", "integer", "number"];
const MULTILINE_NAME_PATTERN = /(^|_)(body|text|prompt|query|content|message|instructions?)$/;

const isSingleLine = (item) =>
  ["string", "number"].includes(typeof item) && /^\S(.*\S)?$/.test(item);

function createSelectEditor(options, initialValue) {
  const selectedIndex = options.findIndex(
    (option) => JSON.stringify(option) === JSON.stringify(initialValue),
  );
  const formatOption = (option) => (typeof option === "string" ? option : JSON.stringify(option));
  const control = h(
    "select",
    h("option", { value: "" }, "—"),
    options.map((option, index) => h("option", { value: index }, formatOption(option))),
  );
  return {
    control,
    text: selectedIndex < 0 ? "" : String(selectedIndex),
    parse: (text) => options[text],
  };
}

function createJsonEditor({ name, type }, initialValue) {
  const acceptsString = type === undefined || [type].flat().includes("string");
  function parse(text) {
    try {
      // If the type accepts a string, only text that starts with [ or { must be valid JSON.
      return acceptsString && type && !/^\s*[[{]/.test(text) ? text : parseJson(text);
    } catch (error) {
      if (acceptsString && !/^\s*[[{]/.test(text)) return text;
      throw new ApiError("INVALID_PARAMS", `${name} is not valid JSON: ${error.message}`);
    }
  }
  const isUnquoted = typeof initialValue === "string" && acceptsString && type;
  const text = isUnquoted
    ? initialValue
    : initialValue === undefined
      ? ""
      : JSON.stringify(initialValue, null, 1);
  const placeholder = acceptsString ? "Text or JSON" : "JSON";
  return { control: h("textarea.mono", { placeholder }), text, parse };
}

// Numbers are sent as strings. The server converts them to the declared type without rounding.
function createEditor(property, initialValue) {
  const { type, items, guard } = property;
  if (property.enum) return createSelectEditor(property.enum, initialValue);
  if (type === "boolean") return createSelectEditor([true, false], initialValue);
  if (SCALAR_TYPES.includes(type)) {
    const text =
      typeof initialValue === "string" ? initialValue : (JSON.stringify(initialValue) ?? "");
    const isMultiline =
      type === "string" &&
      (MULTILINE_NAME_PATTERN.test(property.name) || /[\n\r]|.{60}/.test(text));
    const control = h(guard === "sql" ? "textarea.mono" : isMultiline ? "textarea" : "input");
    return {
      control,
      text,
      parse: (rawValue) => (type === "string" ? rawValue : rawValue.trim()),
      emptyValue: type === "string" ? "" : undefined,
    };
  }
  if (
    type === "array" &&
    SCALAR_TYPES.includes(items?.type) &&
    (initialValue ?? []).every?.(isSingleLine)
  ) {
    const placeholder = items.enum ? `One a line, of: ${items.enum.join(", ")}` : "One a line";
    const parse = (text) =>
      text
        .split("\n")
        .map((line) => line.trim())
        .filter(Boolean);
    return {
      control: h("textarea", { placeholder }),
      text: (initialValue ?? []).join("\n"),
      parse,
      emptyValue: [],
    };
  }
  return createJsonEditor(property, initialValue);
}

/** `previousValue` is the input's value in the run that is being repeated, if any. */
export function createField(property, previousValue) {
  const initialValue = previousValue ?? property.default ?? undefined;
  const { control, text, parse, emptyValue } = createEditor(property, initialValue);
  const description =
    property.description && h("p.muted.small.text", { id: generateId() }, property.description);
  Object.assign(control, { id: generateId(), value: text, spellcheck: false });
  control.required = property.isRequired && property.type !== "array";
  if (description) control.setAttribute("aria-describedby", description.id);
  const initialText = control.value;
  const typeHint = `${formatType(property)}${property.isRequired ? ", required" : ""}`;
  const label = h(
    "div.row",
    h("label", { for: control.id }, property.name),
    h("span.muted.small", typeHint),
  );
  function getValue() {
    if (control.value === initialText && initialValue !== undefined)
      return previousValue ?? undefined;
    if (control.value !== "") return parse(control.value);
    // Clearing a field that has a default sends `emptyValue`, so that the default does not apply.
    return property.isRequired || (property.default ?? null) !== null ? emptyValue : undefined;
  }
  return { element: h("div.field", label, control, description), getValue };
}
