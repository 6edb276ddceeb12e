// A value that fits a JSON Schema, for the user to edit.

const BLANKS = { string: "", integer: 0, number: 0, boolean: true, array: [], null: null };
const DEEPEST = 6;

export const exampleText = (schema) => (schema ? JSON.stringify(example(schema, schema.$defs, 0), null, 2) : "");

function example(schema, definitions, depth) {
  if ("default" in schema) return schema.default;
  if (depth > DEEPEST) return null;
  const inner = schema.$ref ? definitions?.[schema.$ref.split("/").pop()] : (schema.anyOf ?? schema.oneOf)?.[0];
  if (inner) return example(inner, definitions, depth + 1);
  if (schema.type !== "object") return schema.const ?? schema.enum?.[0] ?? BLANKS[schema.type] ?? null;
  const members = Object.entries(schema.properties ?? {});
  return Object.fromEntries(members.map(([name, member]) => [name, example(member, definitions, depth + 1)]));
}
