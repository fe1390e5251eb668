// Helpers for the JSON Schemas of inputs and outputs.

const GUARD_LABELS = {
  input_path: "path",
  output_path: "path under output/",
  url: "URL",
  database: "database",
  sql: "SQL",
  table: "table",
};

/** Return `schema` with `$ref` resolved against `root` and null removed from its types. */
function normalizeSchema(schema, root) {
  if (typeof schema !== "object") return {};
  const { $ref, anyOf, ...rest } = schema;
  if ($ref) return { ...root.$defs?.[$ref.split("/").pop()], ...rest };
  const variants = anyOf?.filter((variant) => variant.type !== "null");
  if (variants?.length === 1) return { ...normalizeSchema(variants[0], root), ...rest };
  const types = [schema.type ?? variants?.map((variant) => variant.type ?? "any") ?? []].flat(2);
  const nonNullTypes = types.filter((type) => type !== "null");
  return { ...rest, type: nonNullTypes.length > 1 ? nonNullTypes : nonNullTypes[0] };
}

export function getProperties(root) {
  const rootSchema = normalizeSchema(root, root);
  return Object.entries(rootSchema.properties ?? {}).map(([name, rawSchema]) => {
    const schema = normalizeSchema(rawSchema, root);
    return {
      ...schema,
      name,
      guard: schema["x-skillway"],
      items: schema.items && normalizeSchema(schema.items, root),
      isRequired: Boolean(rootSchema.required?.includes(name)),
    };
  });
}

export function formatType({ type, items, guard, enum: choices }) {
  if (guard) return GUARD_LABELS[guard] ?? guard;
  if (choices) return "choice";
  if (type === "array") return items?.type ? `list of ${formatType(items)}` : "list";
  return [type ?? "any"].flat().join(" or ").replace("string", "text");
}
