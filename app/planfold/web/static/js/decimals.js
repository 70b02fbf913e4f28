// Sums as a ledger makes them: 0.1 and 0.2 are 0.3, and no digit of a large amount is lost.

import { asText } from "./json.js";

const DECIMAL = /^([-+]?\d+)(?:\.(\d+))?(?:e([-+]?\d{1,3}))?$/i;

export const isDecimal = (value) => DECIMAL.test(asText(value));

/** The sum of numbers, or of numbers as text, as text. */
export function sum(values) {
  const terms = values.map((value) => {
    const [, whole, fraction = "", exponent = 0] = DECIMAL.exec(asText(value));
    return { digits: BigInt(whole + fraction), places: fraction.length - exponent };
  });
  const most = terms.reduce((so, { places }) => Math.max(so, places), 0);
  const total = terms.reduce((so, one) => so + one.digits * 10n ** BigInt(most - one.places), 0n);
  const [size, unit] = [total < 0 ? -total : total, 10n ** BigInt(most)];
  const fraction = most ? `.${String(size % unit).padStart(most, "0")}` : "";
  return `${total < 0 ? "-" : ""}${(size / unit).toLocaleString("en")}${fraction}`;
}
