// Names that the console makes up, and names that a person types.

const NAME = /^[A-Za-z0-9][\w.-]{0,99}$/;

export const randomName = () =>
  Array.from(crypto.getRandomValues(new Uint32Array(4)), (part) => part.toString(36)).join("");

/** The name of a recipe or a memory. It is checked here, since a slash would change its address. */
export function checkedName(text, kind) {
  const name = text.trim();
  if (NAME.test(name)) return name;
  const rule = "up to 100 letters from A to Z, digits, _, . and -, with a letter or digit first";
  throw new Error(`The name of a ${kind} has ${rule}.`);
}
